"""Intervals whose width follows the state, and then the misses already seen.

`ErrorSize` gives the size of each error from the state of its series. The bounds are order
statistics of the validation errors over that size: conformalised quantile regression (Romano and
others, 2019).
As in adaptive conformal inference (Gibbs and Candès, 2021), they widen while
recent forecasts miss too often and narrow while they miss too seldom, but from a window of the
past, so that a forecast does not depend on where its file begins.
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

RANKS = 401  # order statistics per target and horizon: a quarter of a percent apart
PROBES = 4  # horizons whose misses are counted
FOR_SHAPE, FOR_SCALE = 200, 20  # effective samples at which validation errors count for half
NARROWEST, WIDEST = 0.2, 10.0  # the factors that misses can call for
PRIOR = 0.3  # a label that the memory lacks counts as this much of one that misses as it should


@cache
def probes(horizons: int) -> Tensor:
    return torch.linspace(0, horizons - 1, 2 * PROBES + 1)[1::2].round().long().unique()


def _ranked(errors: Tensor, ranks: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(errors.numpy(), 2)).gather(2, ranks.round().long().clamp(min=0))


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
    narrowest: float = NARROWEST
    short: ShortPast | None = None

    @classmethod
    def fit(cls, errors: Tensor, size: ErrorSize | None = None, memory: int = 0) -> "Intervals":
        """From held-out `errors` (targets, horizons, samples), already divided by their size."""
        count = (~errors.isnan()).sum(2, keepdim=True)
        share = torch.linspace(0, 1, RANKS)
        return cls(_ranked(errors, share * (count - 1)), count, size, memory)

    def pooled(self, seen: Tensor, steps: Tensor) -> "Intervals":
        """With the tails drawn toward those of the training errors `seen`, scaled up to match.

        A few validation errors, which overlap along the horizon, tell a scale but hardly a tail.
        """
        share = (torch.linspace(0, 1, self.errors.shape[2]) * (self.count - 1) + 1) / (
            self.count + 1
        )
        count = (~seen.isnan()).sum(2, keepdim=True)
        usual = _ranked(seen, share * (count - 1))
        held_out, fitted = (
            part.abs().mean(2, keepdim=True) + 1e-9 for part in (self.errors, usual)
        )
        growth, effective = (
            (held_out / fitted).log(),
            overlapping_samples(self.count, steps[:, None], 4),
        )
        growth = torch.lerp(growth.nanmedian(), growth, effective / (effective + FOR_SCALE))
        errors = torch.lerp(usual * growth.exp(), self.errors, effective / (effective + FOR_SHAPE))
        return replace(self, errors=torch.where(count > self.count, errors, self.errors))

    def sizes(self, series: Series, origins: Tensor, forecast: Forecast) -> Tensor:
        """What each offset is multiplied by; broadcasts to (2, targets, horizons, batch)."""
        size = self.size(series, origins, forecast) if self.size else torch.ones(len(origins))
        if self.short is None:
            return size
        length = torch.bucketize(origins - series.first[origins] + 1, self.short.rows, right=True)
        return size * self.short.growth[..., (length - 1).clamp(min=0)]

    def offsets(self, level: float) -> Tensor:
        """What to add to a forecast of usual size for each bound: (2, targets, horizons, 1).

        A new error falls below the r-th of n with probability r / (n + 1). Both are NaN where n is
        too small for the level, and they always enclose the forecast.
        """
        if not 0 < level < 1:
            raise DualFlowError(f"The level must lie between 0 and 1, such as 0.9; got {level:g}.")
        if level not in self._offsets:
            self._offsets.clear()
            self._offsets[level] = self._ranked_offsets(level)
        return self._offsets[level]

    @cached_property
    def _offsets(self) -> dict[float, Tensor]:
        return {}

    @cached_property
    def _widths(self) -> np.ndarray:
        """(targets, ranks) from each order statistic to its mirror image."""
        errors = self.errors[:, probes(self.errors.shape[1])].nanmean(1)
        return (errors.flip(1) - errors).numpy()

    def _ranked_offsets(self, level: float) -> Tensor:
        errors, count = self.errors, self.count
        rank = ((count + 1).double() * (1 - level) / 2 + 1e-9).floor() - 1
        last = errors.shape[2] - 1
        place = (rank / (count - 1).clamp(min=1) * last).round().long().clamp(0, last)
        lower, upper = errors.gather(2, place), errors.gather(2, last - place)
        bounds = torch.stack([lower.clamp_(max=0), upper.clamp_(min=0)])
        return bounds.masked_fill_(rank < 0, torch.nan)

    def factor(self, level: float, missed: np.ndarray, seen: np.ndarray) -> Tensor:
        """(targets, batch) what to multiply the offsets by, when `missed` of `seen` fell outside.

        If errors have grown by one factor, it is the width at `level` over the width at the level
        that was really reached.
        """
        ranks = self.errors.shape[2] - 1
        full = 2 * self.memory * self.read * len(probes(self.errors.shape[1]))
        priors = PRIOR * np.maximum(full - seen, full / 10), PRIOR * full / 2
        # Narrowing takes more evidence: far out in a heavy tail, a few hits say little.
        rate = np.maximum(*((missed + prior * (1 - level)) / (seen + prior) for prior in priors))
        place = np.hstack([rate, np.full((len(rate), 1), 1 - level)]) * (ranks / 2)
        target, below = np.arange(len(place))[:, None], place.astype(int)
        near, far = (self._widths[target, np.minimum(below + n, ranks)] for n in (0, 1))
        width = near + (far - near) * (place - below)
        factor = np.divide(width[:, -1:], width[:, :-1] + 1e-30, dtype=np.float32)
        factor = factor.clip(self.narrowest, WIDEST)
        return torch.from_numpy(np.where(width[:, -1:] > 0, factor, 1))
