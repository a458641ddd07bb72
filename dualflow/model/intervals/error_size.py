"""How far below and above a forecast its reading may lie, given the state of the series.

A small quantile regression (Koenker and Bassett, 1978) for the 5% and 95% points of the error. Its
logarithm is one hidden layer that all targets share, plus a linear term that is each target's own.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dualflow.data.time.durations import DAY
from dualflow.data.windows.series import Series
from dualflow.model.intervals.missing_covariates import MissingCovariateVariance
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.forecaster import Forecast
from dualflow.stats.harmonics import harmonics

UNITS, HARMONICS = 16, 3
STEPS, CELLS, RATE = 400, 1024, 0.02  # cells: the errors in one step
HORIZONS = 6  # on which it is trained
FLOOR = 0.1  # of a typical size, added before taking a logarithm
PRIOR = 2.0  # on a target's own slopes, against its mean loss
OVERFIT = 30.0  # on every weight, against the summed loss
USUAL = 2.0  # mean absolute errors from the forecast to either point, for a normal error


class _Weights(NamedTuple):
    """`first` is (units + 2, features), whose last two pass straight on; `own` adds to those."""

    first: Tensor
    last: Tensor
    own: Tensor

    def log_size(self, state: Tensor, targets: Tensor | slice = slice(None)) -> Tensor:
        """(targets, features, cells) -> (targets, 2, cells)."""
        mixed = torch.bmm(self.first + functional.pad(self.own[targets], (0, 0, UNITS, 0)), state)
        last = self.last.expand(len(state), -1, -1)
        return torch.baddbmm(mixed[:, UNITS:], last, functional.silu(mixed[:, :UNITS])).clamp(-5, 5)


@dataclass(frozen=True)
class ErrorSize:
    """`usual` (2, targets, horizons, 1) is the mean absolute error, and the mean absolute step."""

    usual: Tensor
    weights: _Weights
    unforeseen: MissingCovariateVariance | None = None

    @classmethod
    def fit(
        cls, series: Series, origins: Tensor, forecast: Forecast, errors: Tensor, seed: int
    ) -> "ErrorSize":
        # A gap anywhere in the table changes the layout, and with it the rounding of a sum.
        step = series.roughness(origins)[:, -1:].contiguous().nanmean(2, keepdim=True)
        size = errors.abs().nanmean(2, keepdim=True)
        usual = torch.stack([size, step.expand_as(size)]).nan_to_num(1.0).clamp(min=1e-6)
        chosen = torch.linspace(0, errors.shape[1] - 1, HORIZONS).round().long().unique()
        state = _state(series, origins, forecast, usual, chosen).flatten(2).mT.contiguous()
        y = (errors / (USUAL * usual[0]))[:, chosen].flatten(1)
        known, y = ~y.isnan(), torch.stack([-y, y], 2).nan_to_num_(0.0)

        (targets, cells, features), random = state.shape, torch.Generator().manual_seed(seed)
        first = torch.randn(UNITS + 2, features, generator=random) / math.sqrt(3 * features)
        first[UNITS:] = 0
        start = first, torch.zeros(2, UNITS), torch.zeros(targets, 2, features)
        weights = _Weights(*map(nn.Parameter, start))
        steps = max(20, min(STEPS, 20 * int(known.sum()) // CELLS))
        adam = FlatAdam(weights, RATE, steps)  # type: ignore[arg-type]
        adam.prior += OVERFIT * len(chosen) / max(1, int(known.sum()))
        adam.prior[-weights.own.numel() :] += PRIOR / targets
        for rates in adam.schedule(torch.arange(1, steps + 1), torch.ones(steps)):
            some = torch.randperm(targets, generator=random)[:64]
            at = some[:, None] * cells + torch.randint(
                cells, (CELLS // len(some),), generator=random
            )
            x, goal = (
                a.flatten(0, 1).index_select(0, at.flatten()).unflatten(0, at.shape)
                for a in (state, y)
            )
            out = weights.log_size(x.mT, some).mT
            size = out.detach().exp()
            # The interval score's slope, with wide intervals counting for less than their width.
            slope = (1 - 20 * (goal > size)) * size / size.sum(2, keepdim=True).sqrt()
            adam.update(out, slope.mul_(known.take(at)[..., None] / at.numel()), rates)
        parts = adam.average.clone().split([part.numel() for part in start])
        return cls(usual, _Weights(*(p.view_as(s) for p, s in zip(parts, start, strict=True))))

    def __call__(self, series: Series, origins: Tensor, forecast: Forecast) -> Tensor:
        """(2, targets, horizons, batch) the size below and above, as a multiple of the usual."""
        state = _state(series, origins, forecast, self.usual, slice(None))
        size = self.weights.log_size(state.flatten(2)).exp_()
        size = size.unflatten(2, state.shape[2:]).transpose(0, 1)
        return self.unforeseen.widened(size, series, origins) if self.unforeseen else size


def _state(
    series: Series, origins: Tensor, forecast: Forecast, usual: Tensor, at: Tensor | slice
) -> Tensor:
    """(targets, features, horizons, batch) what an error's size may depend on."""
    rough = (series.roughness(origins) / usual[1, :, :1]).nan_to_num_(1.0).add_(FLOOR).log_()
    moves = (forecast.model - torch.stack([forecast.last, forecast.linear])) / usual[0]
    sizes, level = moves.abs().log1p_(), forecast.model[:, at].clamp(-4, 4)
    far = (series.steps.clamp(min=1).log() / math.log(len(series.steps) + 1) * 2 - 1)[at, None]
    parts = [far, torch.ones(1), *rough.split(1, 1), level, level.abs(), sizes[0].mean(1, True)]
    parts += [*sizes[:, :, at], *sizes.copysign(moves)[:, :, at]]
    for season in series.lags.seasons:
        if season.seconds == DAY:
            now = series.times.local[origins.numpy()] % DAY / DAY if series.times else 0 * origins
            phase = torch.as_tensor(now).float() + series.steps[at, None] / season.rows
            parts += (torch.cat(harmonics(phase, HARMONICS)) * bool(series.times)).unbind()
    return torch.stack(torch.broadcast_tensors(*parts), 1).clamp_(-6, 6)
