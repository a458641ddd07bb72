"""Intervals whose width follows the state, and then the misses already seen.

`ErrorSize` gives the size of each error from the state of its series. The bounds are order
statistics of the validation errors over that size: conformalised quantile regression (Romano and
others, 2019). As in adaptive conformal inference (Gibbs and Candès, 2021), they widen while recent
forecasts miss too often and narrow while they miss too seldom. But they count a window of the past,
so that a forecast does not depend on where its file begins.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError
from dualflow.model.intervals.error_size import ErrorSize
from dualflow.nn.forecaster import Forecast
from dualflow.stats.effective_samples import overlapping_samples

_RANKS = 401  # order statistics per target and horizon: a quarter of a percent apart
_TRIMMED_RANKS = 20  # 5% at each end, so that a stop or two do not set the scale of all errors
_PROBES = 4  # horizons whose misses are counted
_FOR_SHAPE, _FOR_SCALE = 200, 20  # effective samples at which validation errors count for half
_LEAST_OVERLAP = 4  # even errors one step ahead come in spells, so so many count as one
_NARROWEST, _WIDEST = 0.2, 10.0  # the factors that misses can call for
_PRIOR = 0.3  # a label that the memory lacks counts as this much of one that misses as it should


@cache
def probes(horizons: int) -> Tensor:
    """Return the places of the horizons whose misses are counted: the middle of each quarter."""
    return torch.linspace(0, horizons - 1, 2 * _PROBES + 1)[1::2].round().long().unique()


class ShortPast(NamedTuple):
    """How much larger errors are when part of the past has to be backcast.

    Attributes:
        rows: (lengths,) rising lengths of the past; the last lacks nothing.
        growth: (targets, horizons, lengths) the factor from each length up to the next.
    """

    rows: Tensor
    growth: Tensor


@dataclass(frozen=True)
class Intervals:
    """What turns a forecast into bounds.

    Attributes:
        errors: (targets, horizons, ranks) evenly spaced order statistics of the scaled errors.
        count: (targets, horizons, 1) how many there were.
        size: None for one width throughout.
        memory: the rows whose misses steer the width; 0 for none.
        read: the share of rows that have a label.
        narrowest: the least factor that misses can call for.
        short: None if no forecast can lack history.
    """

    errors: Tensor
    count: Tensor
    size: ErrorSize | None = None
    memory: int = 0
    read: float = 1.0
    narrowest: float = _NARROWEST
    short: ShortPast | None = None

    @classmethod
    def fit(cls, errors: Tensor, size: ErrorSize | None = None, memory: int = 0) -> "Intervals":
        """Return those of held-out `errors` (targets, horizons, samples), divided by their size."""
        count = (~errors.isnan()).sum(2, keepdim=True)
        return cls(_quantiles(errors, torch.linspace(0, 1, _RANKS)), count, size, memory)

    def pooled(self, seen: Tensor, steps: Tensor) -> "Intervals":
        """Return the intervals with their tails drawn toward those of the training errors `seen`.

        A few validation errors, which overlap along the horizon, tell a scale but hardly a tail. So
        the training errors give the shape, once they are scaled up to match.
        """
        ranks = torch.linspace(0, 1, self.errors.shape[2]) * (self.count - 1)
        trained = _quantiles(seen, (ranks + 1) / (self.count + 1))
        inner = slice(_TRIMMED_RANKS, -_TRIMMED_RANKS)
        held_out_size = self.errors[..., inner].abs().mean(2, keepdim=True) + 1e-9
        trained_size = trained[..., inner].abs().mean(2, keepdim=True) + 1e-9
        growth = (held_out_size / trained_size).log()

        effective = overlapping_samples(self.count, steps[:, None], _LEAST_OVERLAP)
        growth = torch.lerp(growth.nanmedian(), growth, effective / (effective + _FOR_SCALE))
        errors = trained.mul_(growth.exp()).lerp_(self.errors, effective / (effective + _FOR_SHAPE))
        has_more = (~seen.isnan()).sum(2, keepdim=True) > self.count
        return replace(self, errors=torch.where(has_more, errors, self.errors))

    def sizes(self, series: Series, origins: Tensor, forecast: Forecast) -> Tensor:
        """Return what multiplies each offset. It broadcasts to (2, targets, horizons, batch)."""
        size = self.size(series, origins, forecast) if self.size else torch.ones(len(origins))
        if self.short is None:
            return size
        history = origins - series.first[origins] + 1
        length = torch.bucketize(history, self.short.rows, right=True) - 1
        return size * self.short.growth[..., length.clamp(min=0)]

    def offsets(self, level: float) -> Tensor:
        """Return what to add to a forecast of usual size for each bound: (2, targets, horizons, 1).

        A new error falls below the r-th of n with probability r / (n + 1). Both are NaN where n is
        too small for the level, and they always enclose the forecast.
        """
        if not 0 < level < 1:
            raise DualFlowError(f"The level must lie between 0 and 1, such as 0.9; got {level:g}.")
        rank = ((self.count + 1).double() * (1 - level) / 2 + 1e-9).floor() - 1
        last = self.errors.shape[2] - 1
        place = (rank / (self.count - 1).clamp(min=1) * last).round().long().clamp(0, last)
        below = self.errors.gather(2, place).clamp_(max=0)
        above = self.errors.gather(2, last - place).clamp_(min=0)
        return torch.stack([below, above]).masked_fill_(rank < 0, torch.nan)

    def factor(self, level: float, missed: np.ndarray, seen: np.ndarray) -> Tensor:
        """Return the offsets' factor (targets, batch) when `missed` of `seen` fell outside.

        If errors have grown by one factor, it is the width at `level` over the width at the level
        that was really reached.
        """
        full_memory = 2 * self.memory * self.read * len(probes(self.errors.shape[1]))
        to_widen = _PRIOR * np.maximum(full_memory - seen, full_memory / 10)
        to_narrow = _PRIOR * full_memory / 2  # far out in a heavy tail, a few hits say little
        rates = [(missed + prior * (1 - level)) / (seen + prior) for prior in (to_widen, to_narrow)]

        reached = self._width(np.maximum(*rates))
        wanted = self._width(np.full((len(reached), 1), 1 - level))
        factor = np.divide(wanted, reached + 1e-30, dtype=np.float32).clip(self.narrowest, _WIDEST)
        return torch.from_numpy(np.where(wanted > 0, factor, 1))

    def _width(self, miss_rate: np.ndarray) -> np.ndarray:
        """Return the width of the interval that misses at each rate. Shape (targets, batch)."""
        last = self.errors.shape[2] - 1
        place = miss_rate * (last / 2)
        below = place.astype(int)
        target = np.arange(len(place))[:, None]
        near, far = self._widths[target, below], self._widths[target, np.minimum(below + 1, last)]
        return near + (far - near) * (place - below)

    @cached_property
    def _widths(self) -> np.ndarray:
        """The distance from each order statistic to its mirror image. Shape (targets, ranks)."""
        errors = self.errors[:, probes(self.errors.shape[1])].nanmean(1)
        return (errors.flip(1) - errors).numpy()


def _quantiles(errors: Tensor, shares: Tensor) -> Tensor:
    """Return the order statistics at these `shares` of each target's and horizon's known errors."""
    count = (~errors.isnan()).sum(2, keepdim=True)
    ranks = (shares * (count - 1)).round_().clamp_(min=0).long()
    return torch.from_numpy(np.sort(errors.numpy(), 2)).gather(2, ranks)
