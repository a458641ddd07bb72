"""What is set after the weights: the contributions' centres, the corrections and the intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.corrections.drift import Drift
from dualflow.model.corrections.fitting import fit_outages, fit_sparse
from dualflow.model.corrections.stack import Corrected, finished, mended
from dualflow.model.intervals.conformal import Intervals, ShortPast
from dualflow.model.intervals.error_size import ErrorSize
from dualflow.model.intervals.missing_covariates import MissingCovariateVariance
from dualflow.model.model import Model
from dualflow.model.online.state import OnlineState, origins_at_a_time
from dualflow.model.problem import Problem

# Samples for one fit, as the budget allows. The lower number gives a 90% bound to 1.3 points.
_ENOUGH_SAMPLES, _MOST_SAMPLES = 512, 8192
_ENOUGH_FOR_MEANS, _MOST_FOR_MEANS = 64, 256  # where only a mean is needed
_REMEMBERED_LABELS, _REMEMBERED_HORIZONS = 96, 12  # whose misses steer the intervals
_LEAST_SHARE_READ = 0.02  # bounds that memory for a target with hardly any labels


def affordable(samples: Samples, most: int = _MOST_SAMPLES) -> Samples:
    """Return at most `most` of the samples, and fewer if their forecasts exceed the budget."""
    cells = samples.series.readings.shape[1] * len(samples.series.steps)
    return samples.thinned(min(most, max(_ENOUGH_SAMPLES, BUDGETS.sample_cells // 2 // cells)))


def calibrate(problem: Problem, is_final: bool) -> None:
    """Fit all that follows from the network's weights; roughly, unless they are final."""
    model = problem.model
    if not is_final:
        _fit_centres(model, affordable(problem.train, _MOST_FOR_MEANS))
        errors = _Errors.of(model, affordable(problem.val, 4 * _MOST_SAMPLES))
        model.intervals = Intervals.fit(errors.errors)
        return
    model.drift = Drift.fit(model, problem.train, problem.val)
    if model.drift.note:
        model.provenance.summary["Drift"] = model.drift.note
    _fit_centres(model, affordable(problem.train, 4 * _MOST_SAMPLES))
    series, seen = problem.train.series, problem.train.rows | problem.val.rows
    model.outages = fit_outages(model, series, seen)
    model.sparse = fit_sparse(model, series, seen, model.training_ranges.gap)
    model.intervals = _fit_intervals(problem)


def _fit_centres(model: Model, samples: Samples) -> None:
    """Centre each edge's contribution on its mean over these training samples."""
    network = model.network
    network.centre.zero_()
    parts = model.batches(network.explain, samples.series, samples.origins)
    total = sum(part.contributions.sum(2, keepdim=True).double() for _, part in parts)
    network.centre += total / len(samples.origins)


def _fit_intervals(problem: Problem) -> Intervals:
    """Return intervals whose size is learned on training errors, and scaled on held-out ones."""
    model, series = problem.model, problem.train.series
    most = 2 * _ENOUGH_SAMPLES if model.drift.labs else _MOST_SAMPLES  # kriging is slow
    held_out = problem.val
    lacks_labels = bool(model.drift.labs) and len(held_out.origins) < _REMEMBERED_LABELS
    if lacks_labels:  # training labels may serve, since each is foretold from those before
        seen = Samples.within(series, problem.train.rows | held_out.rows)
        held_out = replace(seen, origins=seen.origins[-_REMEMBERED_LABELS:])
    size, seen_errors = _fit_size(model, affordable(problem.train, most))

    is_read = ~series.readings[problem.train.rows].isnan()
    share_read = max(float(is_read.float().mean(0).median()), _LEAST_SHARE_READ)
    memory = round(max(_REMEMBERED_LABELS / share_read, _REMEMBERED_HORIZONS * model.task.horizon))
    if model.task.hidden and set(model.task.hidden).isdisjoint(model.task.delays):
        memory = 0  # such a soft sensor never reads its targets
    val = _Errors.of(model, affordable(held_out, 4 * most), online=True).scaled(series, size)
    intervals = replace(Intervals.fit(val, size, memory), read=share_read)
    if lacks_labels:  # errors on training labels flatter, so never go below them
        intervals = replace(intervals, narrowest=1.0)
    intervals = intervals.pooled(seen_errors, series.steps)

    count = BUDGETS.sample_cells // 16 // model.network.scale.numel()
    few = problem.val.thinned(int(np.clip(count, _ENOUGH_FOR_MEANS, _MOST_FOR_MEANS)))
    short = _short_past(model, few, size)
    size = replace(size, unforeseen=_missing_covariate_variance(model, few))
    return replace(intervals, size=size, short=short)


def _fit_size(model: Model, train: Samples) -> tuple[ErrorSize, Tensor]:
    """Return the fit of each error's size, and the training errors over their sizes."""
    errors = _Errors.of(model, train)
    parts = [(part.origins, part.forecast) for part in errors.made]
    size = ErrorSize.fit(train.series, parts, errors.errors, model.config.train.seed)
    return size, errors.scaled(train.series, size)


def _short_past(model: Model, val: Samples, size: ErrorSize) -> ShortPast | None:
    """Return how much errors grow with a short history, or None if no history can be short.

    The same validation forecasts are made again from ever more of their past.
    """
    lags = model.task.lags
    if lags.enough == lags.least:
        return None
    lengths = {lags.least, 4 * lags.least, lags.reach // 4, *(s.rows + 1 for s in lags.profiled)}
    rows = [length for length in sorted(lengths) if lags.least <= length < lags.reach]
    mean_errors = []
    for series in (*map(val.series.shortened, rows), val.series):
        errors = _Errors.of(model, replace(val, series=series)).scaled(series, size)
        mean_errors.append(errors.abs().nanmean(2))
    growth = torch.stack(mean_errors, 2) / mean_errors[-1][..., None]
    return ShortPast(torch.tensor([*rows, lags.reach]), growth.nan_to_num(1.0, 1.0).clamp(min=1))


def _missing_covariate_variance(model: Model, val: Samples) -> MissingCovariateVariance | None:
    """Return how much errors grow without the known columns' future, or None if none is read.

    The same validation forecasts are made with that future and without it.
    """
    task, linear = model.task, model.network.linear
    if not (task.known and task.horizon):
        return None
    seeing, blind = (
        _Errors.of(model, replace(val, series=series)).errors.abs().nanmean(2, keepdim=True)
        for series in (val.series, val.series.blinded())
    )
    variance = (blind.square() - seeing.square()) / seeing.clamp(min=1e-6).square()
    edges = linear.foreseen
    reads = torch.zeros(len(task.targets), len(task.known))
    reads[linear.effect[edges], linear.column] = model.network.live[linear.cause[edges], 0, 0]
    return MissingCovariateVariance(reads, variance.nan_to_num(0.0).clamp(min=0))


class _Errors(NamedTuple):
    """The corrected forecasts that were `made` from some origins, in parts, and their errors."""

    made: list[Corrected]
    errors: Tensor

    @classmethod
    def of(cls, model: Model, samples: Samples, online: bool = False) -> "_Errors":
        """Return those of the samples; with `online`, after the combination as well.

        That has to replay the rows between the samples, and hardly changes training errors.
        """
        series, origins = samples.series, samples.origins
        if online:
            made = list(OnlineState(model).corrected(series, origins))
        else:
            parts = (
                mended(model, series, some) for some in origins.split(origins_at_a_time(model))
            )
            made = [finished(model, series, part) for part in parts]
        errors = [
            series.errors(series.labels(part.origins, samples.rows), part.forecast.model)
            for part in made
        ]
        return cls(made, torch.cat(errors, 2))

    def scaled(self, series: Series, size: ErrorSize) -> Tensor:
        """Return each error over the `size` that was expected on its side of the forecast."""
        scaled = self.errors.clone()
        counts = [len(part.origins) for part in self.made]
        for part, errors in zip(self.made, scaled.split(counts, 2), strict=True):
            below, above = part.widened(size(series, part.origins, part.for_sizing))
            errors /= torch.where(errors < 0, below, above)
        return scaled
