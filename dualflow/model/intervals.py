"""Intervals whose width follows the state, and then the misses already seen.

A log-linear model gives the size of each error from the state of its series. The bounds are order
statistics of the validation errors over that size: normalised conformal prediction (Papadopoulos
and others, 2008). As in adaptive conformal inference (Gibbs and Candès, 2021), they widen while
recent forecasts miss too often and narrow while they miss too seldom, but from a window of the
past, so that a forecast does not depend on where its file begins.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dualflow.data.lags import DAY
from dualflow.data.series import Series
from dualflow.errors import DualFlowError
from dualflow.nn.forecaster import Forecast
from dualflow.stats.ridge import NormalEquations

MOST_ERRORS = 1001  # order statistics kept per target and horizon
PROBES = 4  # horizons whose errors are modelled, and whose misses are counted
FLOOR = 0.1  # of a typical size, added before taking a logarithm
PENALTY = 30.0  # on the size model's slopes, in effective samples
NARROWEST, WIDEST = 0.2, 10.0  # the factors that misses can call for
PRIOR = 0.15  # the validation rows count as this share of a full memory of misses


def probes(horizons: int) -> Tensor:
    return torch.linspace(0, horizons - 1, 2 * PROBES + 1)[1::2].round().long().unique()


@dataclass(frozen=True)
class ErrorSize:
    """A gamma regression of the absolute error, with slopes that change along the horizon.

    Attributes:
        usual: (2, targets, horizons, 1) the mean absolute error, and the mean absolute step.
        weights: (targets, 2, features) on the `_state` at the first horizon and at the last.
    """

    usual: Tensor
    weights: Tensor

    @classmethod
    def fit(
        cls, series: Series, origins: Tensor, forecast: Forecast, errors: Tensor
    ) -> "ErrorSize":
        step = series.roughness(origins)[:, -1:].nanmean(2, keepdim=True)
        size = errors.abs().nanmean(2, keepdim=True)
        usual = torch.stack([size, step.expand_as(size)]).nan_to_num(1.0).clamp(min=1e-6)
        chosen, state = probes(errors.shape[1]), _state(series, origins, forecast, usual)
        x = torch.stack([part.expand_as(errors)[:, chosen] for part in state], 1)
        x = (x[:, None] * _along(errors.shape[1])[chosen].T[:, None, :, None]).flatten(1, 2)
        x, y = x.flatten(2), (errors.abs() / usual[0])[:, chosen].flatten(1)[:, None]
        known, y = ~y.isnan(), y.nan_to_num(0.0)
        penalty = torch.full((2, len(state)), PENALTY * len(chosen) * errors.shape[1] ** 0.5)
        penalty[:, 0] = 1e-3
        equations = NormalEquations.of(x, y, known)
        fit = torch.zeros_like(y)
        for _ in range(8):  # Fisher scoring; the cap keeps one wild error from setting the size
            working = fit + (y / fit.exp()).clamp(max=8) - 1
            equations = equations._replace(moment=(working * known @ x.mT).double())
            weights = equations.solve(penalty.flatten()).float()
            fit = (weights @ x).clamp(-5, 5)
        return cls(usual, weights.view(len(x), 2, -1))

    def __call__(self, series: Series, origins: Tensor, forecast: Forecast) -> Tensor:
        """(targets, horizons, batch) the expected error, as a multiple of the usual one."""
        weights = _along(forecast.model.shape[1]) @ self.weights
        total = torch.zeros_like(forecast.model)
        for weight, part in zip(
            weights.split(1, 2), _state(series, origins, forecast, self.usual), strict=True
        ):
            total.addcmul_(weight, part)
        return total.clamp_(-5, 5).exp_()


def _along(horizons: int) -> Tensor:
    """(horizons, 2) how much the first horizon's weights count, and the last one's."""
    far = torch.arange(1, horizons + 1).log() / np.log(max(2, horizons))
    return torch.stack([1 - far, far], 1)


def _state(series: Series, origins: Tensor, forecast: Forecast, usual: Tensor) -> list[Tensor]:
    """What an error's size may depend on; each broadcasts to (targets, horizons, batch)."""
    rough = (series.roughness(origins) / usual[1, :, :1]).nan_to_num_(1.0).add_(FLOOR).log_()
    move = (forecast.model - forecast.last).abs_().div_(usual[0])
    sizes = [move.mean(1, keepdim=True), move, (forecast.model - forecast.linear).abs() / usual[0]]
    level = forecast.model.clamp(-4, 4)
    found = [torch.ones(1, 1, 1), *rough.split(1, 1), level, level.abs()]
    found += [(size + 1).log_() for size in sizes]
    for season in series.lags.seasons:
        if season.seconds == DAY:
            now = series.times[0][origins.numpy()] % DAY / DAY if series.times else 0 * origins
            phase = torch.as_tensor(now).float() + series.steps[:, None] / season.rows
            angles = 2 * np.pi * phase * torch.arange(1, 4)[:, None, None]
            found += (torch.cat([angles.sin(), angles.cos()]) * bool(series.times)).unbind()
    return found


@dataclass(frozen=True)
class Intervals:
    """What turns a forecast into bounds.

    Attributes:
        errors: (targets, horizons, ranks) evenly spaced order statistics of the scaled errors.
        count: (targets, horizons, 1) how many there were.
        size: None for one width throughout.
        memory: the rows whose misses steer the width; 0 for none.
    """

    errors: Tensor
    count: Tensor
    size: ErrorSize | None = None
    memory: int = 0

    @classmethod
    def fit(cls, errors: Tensor, size: ErrorSize | None = None, memory: int = 0) -> "Intervals":
        """From held-out `errors` (targets, horizons, samples), already divided by their size."""
        count = (~errors.isnan()).sum(2, keepdim=True)
        share = torch.linspace(0, 1, min(max(2, errors.shape[2]), MOST_ERRORS))
        ranks = (share * (count - 1).clamp(min=0)).round().long()
        ordered = torch.from_numpy(np.sort(errors.numpy(), 2))
        return cls(ordered.gather(2, ranks), count, size, memory)

    def offsets(self, level: float) -> tuple[Tensor, Tensor]:
        """What to add to a forecast of usual size for each bound: (targets, horizons, 1).

        A new error falls below the r-th of n with probability r / (n + 1). Both are NaN where n is
        too small for the level, and they always enclose the forecast.
        """
        if not 0 < level < 1:
            raise DualFlowError(f"The level must lie between 0 and 1, such as 0.9; got {level:g}.")
        errors, count = self.errors, self.count
        rank = ((count + 1).double() * (1 - level) / 2 + 1e-9).floor() - 1
        last = errors.shape[2] - 1
        place = (rank / (count - 1).clamp(min=1) * last).round().long().clamp(0, last)
        lower, upper = errors.gather(2, place), errors.gather(2, last - place)
        lower, upper = lower.clamp_(max=0), upper.clamp_(min=0)
        return lower.masked_fill_(rank < 0, torch.nan), upper.masked_fill_(rank < 0, torch.nan)

    def factor(self, level: float, missed: Tensor, seen: Tensor) -> Tensor:
        """(targets, batch) what to multiply the offsets by, when `missed` of `seen` fell outside.

        If errors have grown by one factor, it is the width at `level` over the width at the level
        that was really reached.
        """
        ranks = self.errors.shape[2] - 1
        prior = PRIOR * seen.new_tensor(2 * self.memory * len(probes(self.errors.shape[1])))
        rate = (missed + prior * (1 - level)) / (seen + prior)
        rate = torch.cat([rate, torch.full_like(rate[:, :1], 1 - level)], 1)
        errors = self.errors[:, probes(self.errors.shape[1])].nanmean(1)
        widths = errors.flip(1) - errors
        place = rate * (ranks / 2)
        near, far = (widths.gather(1, (place.long() + n).clamp_(max=ranks)) for n in (0, 1))
        width = near.lerp_(far, place.frac_())
        return (width[:, -1:] / width[:, :-1]).nan_to_num_(1.0).clamp_(NARROWEST, WIDEST)


class Misses:
    """Counts of the misses that are known by each origin, as origins are fed in order.

    Args:
        lateness: (targets, probes) the rows after an origin by which its label has arrived.
    """

    def __init__(self, memory: int, lateness: Tensor) -> None:
        self.memory, self.lateness = memory, lateness[..., None]
        self.origins = torch.zeros(0, dtype=torch.int64)
        self.events = torch.zeros(2, *lateness.shape, 0)

    def known(self, origins: Tensor, missed: Tensor, seen: Tensor) -> Tensor:
        """(2, targets, batch) recent misses and labels, from masks (targets, probes, batch).

        The latest quarter of the memory counts five times, so the total is twice the memory.
        """
        kept = self.origins >= origins[0] - self.memory - self.lateness.max()
        self.origins = torch.cat([self.origins[kept], origins])
        self.events = torch.cat([self.events[..., kept], torch.stack([missed, seen])], 3)
        totals = torch.nn.functional.pad(self.events.cumsum(3), (1, 0))
        late = self.lateness[:1] if (self.lateness == self.lateness[:1]).all() else self.lateness
        now, recent, old = (
            totals.gather(
                3, torch.searchsorted(self.origins, origins - late - back, right=True).expand_as(
                    totals[..., : len(origins)]
                ),
            )
            for back in (0, self.memory // 4, self.memory)
        )  # fmt: skip
        return (5 * now - 4 * recent - old).sum(2)
