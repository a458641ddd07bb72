"""What is set after the weights: the contributions' centres, and the intervals."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.corrections.drift import Drift
from dualflow.model.corrections.outage_correction import fit_corrections
from dualflow.model.corrections.stack import Corrected, corrected
from dualflow.model.intervals.conformal import Intervals, ShortPast
from dualflow.model.intervals.error_size import ErrorSize
from dualflow.model.intervals.missing_covariates import MissingCovariateVariance
from dualflow.model.model import Model
from dualflow.model.problem import Problem

CELLS = 2**20  # forecasts that one of these fits looks at
SHORT_CELLS = 2**17
FEWEST_SAMPLES, MOST_SAMPLES = 512, 8192
MEMORY, HORIZONS = 96, 12  # misses are remembered for so many labels, or so many horizons


def affordable(samples: Samples, most: int = MOST_SAMPLES) -> Samples:
    """As many of the samples as a calibration needs, and memory allows."""
    cells = samples.series.readings.shape[1] * len(samples.series.steps)
    return samples.thinned(min(most, max(FEWEST_SAMPLES, CELLS // cells)))


def calibrate(problem: Problem, finished: bool) -> None:
    """Centre the contributions and size the intervals; roughly, unless training is `finished`."""
    model, series = problem.model, problem.train.series
    if finished:
        model.drift = Drift.fit(model, problem.train, problem.val)
        model.provenance.summary.update({"Drift": model.drift.note} if model.drift.note else {})
    _fit_centres(model, affordable(problem.train, 4 * MOST_SAMPLES if finished else 256))
    if finished:
        fit_corrections(model, series, problem.train.rows | problem.val.rows)
    held_out, most = problem.val, FEWEST_SAMPLES * 2 if model.drift.labs else MOST_SAMPLES
    if model.drift.labs and len(held_out.origins) < MEMORY:  # each is foretold from those before
        seen = Samples.within(series, problem.train.rows | held_out.rows)
        held_out = replace(seen, origins=seen.origins[-MEMORY:])
    val = _Errors.of(model, affordable(held_out, 4 * most))
    if not finished:
        model.intervals = Intervals.fit(val.errors)
        return
    train = _Errors.of(model, affordable(problem.train, most))
    size = ErrorSize.fit(
        series, train.origins, train.made.forecast, train.errors, model.config.train.seed
    )
    read = float((~series.readings[problem.train.rows].isnan()).float().mean(0).median())
    memory = round(max(MEMORY / max(read, 0.02), HORIZONS * model.task.horizon))
    if model.task.hidden and set(model.task.hidden).isdisjoint(model.task.delays):
        memory = 0  # such a soft sensor never reads its targets
    intervals = replace(Intervals.fit(val.scaled(series, size), size, memory), read=max(read, 0.02))
    if held_out is not problem.val:  # errors on training labels flatter, so never go below them
        intervals = replace(intervals, narrowest=1.0)
    intervals = intervals.pooled(train.scaled(series, size), series.steps)
    few = problem.val.thinned(min(256, max(64, SHORT_CELLS // model.network.scale.numel())))
    short, unforeseen = _short_past(model, few, size), _unforeseen(model, few)
    model.intervals = replace(intervals, size=replace(size, unforeseen=unforeseen), short=short)


def _short_past(model: Model, val: Samples, size: ErrorSize) -> ShortPast | None:
    """From the same validation forecasts, made from ever more of their past."""
    lags = model.task.lags
    if lags.enough == lags.least:
        return None
    lengths = {lags.least, 4 * lags.least, lags.reach // 4, *(s.rows + 1 for s in lags.profiled)}
    rows = [n for n in sorted(lengths) if lags.least <= n < lags.reach]
    means = []
    for series in (*map(val.series.shortened, rows), val.series):
        errors = _Errors.of(model, replace(val, series=series)).scaled(series, size)
        means.append(errors.abs().nanmean(2))
    growth = (torch.stack(means, 2) / means[-1][..., None]).nan_to_num(1.0, 1.0).clamp(min=1)
    return ShortPast(torch.tensor([*rows, lags.reach]), growth)


def _unforeseen(model: Model, val: Samples) -> MissingCovariateVariance | None:
    """From the same validation forecasts, made with and without the known columns' future."""
    task, linear = model.task, model.network.linear
    if not (task.known and task.horizon):
        return None
    seeing, blind = (
        _Errors.of(model, replace(val, series=series)).errors.abs().nanmean(2, keepdim=True)
        for series in (val.series, val.series.blinded())
    )
    variance = (blind.square() - seeing.square()) / seeing.clamp(min=1e-6).square()
    reads, edges = torch.zeros(len(task.targets), len(task.known)), linear.foreseen
    reads[linear.effect[edges], linear.column] = model.network.live[linear.cause[edges], 0, 0]
    return MissingCovariateVariance(reads, variance.nan_to_num(0.0).clamp(min=0))


class _Errors(NamedTuple):
    origins: Tensor
    made: Corrected
    errors: Tensor

    @classmethod
    def of(cls, model: Model, samples: Samples) -> "_Errors":
        series, origins = samples.series, samples.origins
        made = corrected(model, series, origins, model.run_network(series, origins))
        return cls(origins, made, series.errors(samples.labels(), made.forecast.model))

    def scaled(self, series: Series, size: ErrorSize) -> Tensor:
        """Each error over the size of its own side."""
        below, above = self.made.widened(size(series, self.origins, self.made.forecast))
        return self.errors / torch.where(self.errors < 0, below, above)


def _fit_centres(model: Model, samples: Samples) -> None:
    """Centre each edge's contribution on its mean over these training samples."""
    network = model.network
    network.centre.zero_()
    parts = model.batches(network.explain, samples.series, samples.origins)
    total = sum(part.contributions.sum(2, keepdim=True).double() for _, part in parts)
    network.centre += total / len(samples.origins)
