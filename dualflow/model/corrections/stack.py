"""What is done to the network's forecast: before the online combination, and after it.

Every change counts under the target's own past, and reads only the target's own inputs.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from dualflow.data.angles import TURN, whole_turns
from dualflow.data.windows.series import PLAUSIBLE_RANGES, Series
from dualflow.model.corrections.input_flags import input_flags
from dualflow.model.corrections.limits import RestingValues, resting_values
from dualflow.model.corrections.outage_correction import recent_residuals
from dualflow.model.model import Model
from dualflow.nn.forecaster import Forecast


class Corrected(NamedTuple):
    """Forecasts from some `origins`. Every tensor has the batch last.

    Attributes:
        variance: (targets, horizons, batch) what is added to it, in usual squared errors, or None.
        fresh: (targets, 1, batch) the last reading, or NaN where the next is overdue.
        upset: like that, the target's reading where it is upset, and otherwise NaN.
        shift: what the online combination has added to the forecast, if anything yet.
    """

    origins: Tensor
    forecast: Forecast
    variance: Tensor | None
    fresh: Tensor
    upset: Tensor
    rests: RestingValues
    shift: Tensor | None = None

    @property
    def for_sizing(self) -> Forecast:
        """The forecast, with the linear flow's shifted too, so that they differ as in training."""
        if self.shift is None:
            return self.forecast
        return self.forecast._replace(linear=self.forecast.linear + self.shift)

    def widened(self, size: Tensor) -> Tensor:
        """Return an error's size as a multiple of the usual one, from that with healthy inputs."""
        return size if self.variance is None else (size.square() + self.variance).sqrt()

    def only(self, mask: np.ndarray) -> "Corrected":
        """Return the forecasts from the origins in the `mask`."""
        if mask.all():
            return self
        places = torch.from_numpy(np.flatnonzero(mask))
        return tree_map_only(Tensor, lambda values: values.index_select(-1, places), self)

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what the combination takes: the origins, the forecast and the fresh readings."""
        return self.origins.numpy(), self.forecast.model.numpy(), self.fresh.numpy()


def mended(model: Model, series: Series, origins: Tensor) -> Corrected:
    """Return the network's forecast from the sorted `origins`, mended where inputs are lacking."""
    ranges = model.training_ranges
    network = partial(model.run_network, series)
    raw = network(origins)
    flags = input_flags(ranges, series, origins)
    point, variance = raw.model, None
    if model.sparse is not None:
        point = torch.lerp(raw.last, point, model.sparse.gain(series, origins))
    if (outages := model.outage_correction) is not None:
        if flags.age.any() or flags.beyond.max() > PLAUSIBLE_RANGES:
            residuals = recent_residuals(network, series, origins, raw)
            shift, variance = outages.shift(series, origins, point - raw.last, flags, residuals)
            point = point + shift
        variance = _sum(variance, outages.after_gaps(series, origins))
    if model.drift.labs:
        shift, unsure = model.drift(model, series, origins, raw.model)
        point = point + shift
        variance = _sum(variance, unsure)

    own = series.own.numpy()
    is_overdue = torch.from_numpy(flags.age[:, own].T[:, None] > 0)
    fresh = raw.last[:, :1].masked_fill(is_overdue, torch.nan)
    upset = torch.from_numpy(flags.upset[:, own].T[:, None])
    rests = resting_values(ranges, series, origins, fresh, model.combination.memory)
    return Corrected(origins, raw._replace(model=point), variance, fresh, upset, rests)


def finished(
    model: Model, series: Series, part: Corrected, shift: Tensor | None = None
) -> Corrected:
    """Return the forecast with the combination's `shift`, on its dial and within its limits.

    A target that is upset is forecast to stay as it reads.
    """
    point, linear, last = part.forecast
    if shift is not None:
        if model.sparse is not None:
            shift = shift * model.sparse.gain(series, part.origins)
        point = point + shift
    if series.upsets is not None:
        is_sound = part.upset.isnan()
        point = torch.where(is_sound, point, part.upset)
        last = torch.where(is_sound, last, part.upset)
    if model.task.angles:
        scaling = model.scaling.of(model.task.target_nodes)
        middle = torch.from_numpy(((scaling.low >= 0) * TURN / 2 - scaling.mean) / scaling.scale)
        turn = series.turn[series.own, None, None]
        point = point - whole_turns(point - middle.float()[:, None, None], turn)
    return part._replace(forecast=Forecast(part.rests.clip(point), linear, last), shift=shift)


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """Return the sum of two variances, where None stands for zero."""
    if first is None or second is None:
        return second if first is None else first
    return first + second
