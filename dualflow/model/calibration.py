"""What is set after the weights: the contributions' centres, and the intervals."""

from dualflow.data.series import Samples
from dualflow.model.corrections import corrected
from dualflow.model.forecast import forecast
from dualflow.model.intervals import ErrorSize, Intervals
from dualflow.model.mending import fit_corrections
from dualflow.model.model import Model
from dualflow.model.problem import Problem

CELLS = 2**21  # forecasts that one of these fits looks at
FEWEST_SAMPLES, MOST_SAMPLES = 1024, 8192
MEMORY, HORIZONS = 96, 24  # misses are remembered for so many labels, or so many horizons


def affordable(samples: Samples, most: int = MOST_SAMPLES) -> Samples:
    """As many of the samples as a calibration needs, and memory allows."""
    cells = samples.series.readings.shape[1] * len(samples.series.steps)
    return samples.thinned(min(most, max(FEWEST_SAMPLES, CELLS // cells)))


def calibrate(problem: Problem, finished: bool) -> None:
    """Centre the contributions and size the intervals; roughly, unless training is `finished`."""
    model, series = problem.model, problem.train.series
    _fit_centres(model, affordable(problem.train, 4 * MOST_SAMPLES if finished else 256))
    size, memory, held_out = None, 0, affordable(problem.val, 4 * MOST_SAMPLES)
    if finished:
        fit_corrections(model, series, problem.train.rows | problem.val.rows)
    mended = corrected(model, series, held_out.origins, model.run_network(series, held_out.origins))
    point = mended.forecast
    errors = series.errors(held_out.labels(), point.model)
    if finished:
        train = affordable(problem.train)
        seen = forecast(model, series, train.origins)
        size = ErrorSize.fit(series, train.origins, seen, series.errors(train.labels(), seen.model))
        errors /= mended.widened(size(series, held_out.origins, point))
        read = float((~series.readings[train.rows].isnan()).float().mean(0).median())
        if not model.task.hidden or set(model.task.hidden) & set(model.task.delays):
            memory = round(max(MEMORY / max(read, 0.02), HORIZONS * model.task.horizon))
    model.intervals = Intervals.fit(errors, size, memory)


def _fit_centres(model: Model, samples: Samples) -> None:
    """Centre each edge's contribution on its mean over these training samples."""
    network = model.network
    network.centre.zero_()
    parts = model.batches(network.explain, samples.series, samples.origins)
    total = sum(part.contributions.sum(2, keepdim=True).double() for _, part in parts)
    network.centre += total / len(samples.origins)
