"""What is done to the network's forecast where its inputs are doubtful, and at a tag's limits.

Every change counts under the target's own past, and reads only the target's own inputs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dualflow.data.angles import TURN, whole_turns
from dualflow.data.windows.series import Series
from dualflow.model.corrections.input_flags import STRANGE, InputFlags, input_flags
from dualflow.model.corrections.limits import within_limits
from dualflow.model.corrections.outage_correction import (
    Recent,
    after_gaps,
    outage_shift,
    recent_errors,
)
from dualflow.model.corrections.outages import Outages
from dualflow.model.model import Model
from dualflow.nn.forecaster import Forecast


class Corrected(NamedTuple):
    """`variance` (targets, horizons, batch) is added variance, in usual squared errors, or None."""

    forecast: Forecast
    variance: Tensor | None

    def widened(self, size: Tensor) -> Tensor:
        """The size of an error, as a multiple of the usual one, given that with healthy inputs."""
        return size if self.variance is None else (size.square() + self.variance).sqrt()


def corrected(model: Model, series: Series, origins: Tensor, raw: Forecast) -> Corrected:
    """The network's forecast from the sorted `origins`, as it is given out."""
    point, last, variance = raw.model, raw.last, None
    if model.sparse is not None:
        point = model.sparse.shrunk(series, origins, raw)
    if model.outages is not None and len(origins):
        found = input_flags(model, series, origins)
        if found.age.any() or found.beyond.max() > STRANGE:
            recent = recent_errors(model, series, origins, raw)
            shift, variance = outage_shift(
                model, series, origins, raw._replace(model=point), found, recent
            )
            point = torch.where(_lost(model, model.outages, found, recent), last, point + shift)
            upset = torch.from_numpy(found.upset)[:, series.own].T[:, None]
            point, last = (torch.where(upset.isnan(), x, upset) for x in (point, last))
        if (back := after_gaps(model, series, origins)) is not None:
            variance = back if variance is None else variance + back
    if model.drift.memory and len(origins):
        shift, unsure = model.drift(model, series, origins, raw.model)
        point, variance = point + shift, unsure if variance is None else variance + unsure
    if model.task.angles:
        scaling = model.scaling.of(model.task.target_nodes)
        middle = torch.from_numpy(((scaling.low >= 0) * TURN / 2 - scaling.mean) / scaling.scale)
        turn = series.turn[series.own, None, None]
        point = point - whole_turns(point - middle.float()[:, None, None], turn)
    point = within_limits(model, series, origins, point)
    return Corrected(Forecast(point, raw.linear, last), variance)


def _lost(model: Model, outages: Outages, found: InputFlags, recent: Recent) -> Tensor:
    """(targets, 1, batch) where inputs are strange and the last value did far better of late."""
    cause, effect = model.task.link_ends
    strange = torch.from_numpy(found.beyond[:, cause] > STRANGE).T.float()
    strange = torch.zeros(recent.steps.shape[:2]).index_add_(0, torch.from_numpy(effect), strange)
    missed = recent.residuals.square()
    beaten = (missed > 4 * recent.steps.square()) & (missed > outages.noise[:, :1, None])
    return ((strange > 0) & beaten.all(2) & (not model.task.hidden))[:, None]
