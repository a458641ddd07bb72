"""How far below and above a forecast its reading may lie, given the state of the series.

A small quantile regression (Koenker and Bassett, 1978) for the 5% and 95% points of the error. Its
logarithm is one hidden layer that all targets share, plus a linear term that is each target's own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dualflow.data.time.durations import DAY
from dualflow.data.windows.running_sums import take_rows
from dualflow.data.windows.series import Series
from dualflow.model.intervals.missing_covariates import MissingCovariateVariance
from dualflow.model.training.adam import FlatAdam
from dualflow.nn.forecaster import Forecast
from dualflow.stats.harmonics import harmonics

_UNITS, _HARMONICS = 16, 3  # in the hidden layer; of the time of day
_TRAINED_HORIZONS = 6  # the others lie between, and the step ahead is a feature
_FEWEST_STEPS, _MOST_STEPS, _PASSES, _RATE = 20, 400, 20, 0.02
_ERRORS_PER_STEP, _TARGETS_PER_STEP = 1024, 64
_OWN_PRIOR = 2.0  # on a target's own slopes, against its mean loss
_SHARED_PRIOR = 30.0  # on every weight, against the summed loss
_MISS_COST = 20  # in the interval score of a 90% interval
_USUAL_REACH = 2.0  # mean absolute errors from the forecast to either point, for a normal error
_LEAST_ROUGHNESS = 0.1  # of the usual, added before taking a logarithm
# Bounds that keep a wild reading from giving a wild size: in standard deviations, and in logs.
_FARTHEST_LEVEL, _LARGEST_FEATURE, _LARGEST_LOG = 4, 6, 5


class _Weights(NamedTuple):
    """The network's weights.

    Attributes:
        first: (units + 2, features) the hidden layer, and two rows that pass straight on.
        last: (2, units) from the hidden layer to the sizes below and above.
        own: (targets, 2, features) what each target adds to those two rows.
    """

    first: Tensor
    last: Tensor
    own: Tensor

    def log_size(self, features: Tensor, targets: Tensor | slice = slice(None)) -> Tensor:
        """Return the log sizes (targets, 2, cells) for `features` (targets, features, cells)."""
        first = self.first + functional.pad(self.own[targets], (0, 0, _UNITS, 0))
        hidden, direct = torch.bmm(first, features).split(_UNITS, 1)
        last = self.last.expand(len(features), -1, -1)
        log_size = torch.baddbmm(direct, last, functional.silu(hidden))
        return log_size.clamp(-_LARGEST_LOG, _LARGEST_LOG)


@dataclass(frozen=True)
class ErrorSize:
    """The fitted regression.

    Attributes:
        usual: (2, targets, horizons, 1) the mean absolute error, and the mean absolute step.
        unforeseen: what is added where a known column's future is missing.
    """

    usual: Tensor
    weights: _Weights
    unforeseen: MissingCovariateVariance | None = None

    @classmethod
    def fit(
        cls, series: Series, parts: Sequence[tuple[Tensor, Forecast]], errors: Tensor, seed: int
    ) -> "ErrorSize":
        """Return the fit to the `errors` of some forecasts, given in `parts` with their origins."""
        origins = torch.cat([origins for origins, _ in parts])
        # A gap anywhere in the table changes the layout, and with it the rounding of a sum.
        step = series.roughness(origins)[:, -1:].contiguous().nanmean(2, keepdim=True)
        size = errors.abs().nanmean(2, keepdim=True)
        usual = torch.stack([size, step.expand_as(size)]).nan_to_num(1.0).clamp(min=1e-6)

        horizons = torch.linspace(0, errors.shape[1] - 1, _TRAINED_HORIZONS).round().long().unique()
        features = torch.cat([_features(series, *part, usual, horizons) for part in parts], 3)
        scaled = errors[:, horizons] / (_USUAL_REACH * usual[0][:, horizons])
        return cls(usual, _train(features, scaled, seed))

    def __call__(self, series: Series, origins: Tensor, forecast: Forecast) -> Tensor:
        """Return the sizes below and above, over the usual. Shape (2, targets, horizons, batch)."""
        features = _features(series, origins, forecast, self.usual, slice(None))
        size = self.weights.log_size(features.flatten(2)).exp_()
        size = size.unflatten(2, features.shape[2:]).transpose(0, 1)
        return self.unforeseen.widened(size, series, origins) if self.unforeseen else size


def _train(features: Tensor, errors: Tensor, seed: int) -> _Weights:
    """Return the weights of the best interval score on `errors` (targets, horizons, samples)."""
    targets, count, horizons, samples = features.shape
    cells = horizons * samples
    x = features.flatten(2).mT.reshape(-1, count)
    is_known = ~errors.isnan().flatten()
    below_and_above = torch.stack([-errors, errors], 3).nan_to_num_(0.0).view(-1, 2)

    random = torch.Generator().manual_seed(seed)
    first = torch.randn(_UNITS + 2, count, generator=random) / math.sqrt(3 * count)
    first[_UNITS:] = 0
    start = first, torch.zeros(2, _UNITS), torch.zeros(targets, 2, count)
    weights = _Weights(*map(nn.Parameter, start))
    labels = max(1, int(is_known.sum()))
    steps = max(_FEWEST_STEPS, min(_MOST_STEPS, _PASSES * labels // _ERRORS_PER_STEP))
    adam = FlatAdam(weights, _RATE, steps)  # type: ignore[arg-type]
    adam.prior += _SHARED_PRIOR * horizons / labels
    adam.prior[-weights.own.numel() :] += _OWN_PRIOR / targets

    for rates in adam.schedule(torch.arange(1, steps + 1), torch.ones(steps)):
        some = torch.randperm(targets, generator=random)[:_TARGETS_PER_STEP]
        drawn = torch.randint(cells, (_ERRORS_PER_STEP // len(some),), generator=random)
        at = some[:, None] * cells + drawn
        log_size = weights.log_size(take_rows(x, at).mT, some).mT
        size = log_size.detach().exp()
        # The interval score's slope, with wide intervals counting for less than their width.
        is_miss = take_rows(below_and_above, at) > size
        slope = (1 - _MISS_COST * is_miss) * size / size.sum(2, keepdim=True).sqrt()
        adam.update(log_size, slope.mul_(is_known[at, None] / at.numel()), rates)

    parts = adam.average.clone().split([part.numel() for part in start])
    return _Weights(*(part.view_as(like) for part, like in zip(parts, start, strict=True)))


def _features(
    series: Series, origins: Tensor, forecast: Forecast, usual: Tensor, horizons: Tensor | slice
) -> Tensor:
    """Return what an error's size may depend on. Shape (targets, features, horizons, batch).

    That is the step ahead, how rough the target has been, its level, how far the forecast moves
    from the last reading and from the linear flow's, and the time of day.
    """
    usual_error, usual_step = usual
    steps = series.steps[horizons, None]
    how_far = steps.clamp(min=1).log() / math.log(len(series.steps) + 1) * 2 - 1
    roughness = (series.roughness(origins) / usual_step[:, :1]).nan_to_num_(1.0)
    roughness = roughness.add_(_LEAST_ROUGHNESS).log_()
    low, high = series.training_range[:, series.own, None, None]  # it was learned only there
    level = forecast.model[:, horizons].fmax(low).fmin(high)
    level = level.clamp_(-_FARTHEST_LEVEL, _FARTHEST_LEVEL)

    from_last = (forecast.model - forecast.last) / usual_error
    from_linear = (forecast.model - forecast.linear)[:, horizons] / usual_error[:, horizons]
    change, surplus = from_last.abs().log1p_(), from_linear.abs().log1p_()
    features = [how_far, torch.ones(1), *roughness.split(1, 1), level, level.abs()]
    features += [change.mean(1, keepdim=True), change[:, horizons], surplus]
    features += [change.copysign(from_last)[:, horizons], surplus.copysign(from_linear)]

    for season in series.lags.seasons:
        if season.seconds == DAY:
            now = series.times.local[origins.numpy()] % DAY / DAY if series.times else 0 * origins
            phase = torch.as_tensor(now).float() + steps / season.rows
            features += (torch.cat(harmonics(phase, _HARMONICS)) * bool(series.times)).unbind()
    stacked = torch.stack(torch.broadcast_tensors(*features), 1)
    return stacked.clamp_(-_LARGEST_FEATURE, _LARGEST_FEATURE)
