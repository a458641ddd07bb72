"""What is set after the weights: how far to trust the attention flow, centres, and intervals."""

import torch

from dualflow.data.series import Samples
from dualflow.model.corrections import corrected, fit_outages
from dualflow.model.forecast import forecast
from dualflow.model.intervals import ErrorSize, Intervals
from dualflow.model.model import Model
from dualflow.model.problem import Problem

DOUBT = 44.0  # in squared errors' worth of evidence: what it takes to depart from the common shrink
CELLS = 2**21  # forecasts that one of these fits looks at
FEWEST_SAMPLES, MOST_SAMPLES = 1024, 8192
MEMORY, HORIZONS = 96, 24  # misses are remembered for so many labels, or so many horizons


def affordable(samples: Samples, most: int = MOST_SAMPLES) -> Samples:
    """As many of the samples as a calibration needs, and memory allows."""
    cells = samples.series.readings.shape[1] * len(samples.series.steps)
    return samples.thinned(min(most, max(FEWEST_SAMPLES, CELLS // cells)))


def fit_shrink(model: Model, samples: Samples) -> float:
    """Set each target's shrink by least squares, drawn toward the one that suits its kind.

    Returns the RMSE as a share of that without the attention flow, as a geometric mean. Targets
    without causes are a kind apart and do not count in it: they leave the flow little to learn.
    """
    network, samples = model.network, affordable(samples, 4 * MOST_SAMPLES)
    network.shrink.fill_(1)
    found = model.run_network(samples.series, samples.origins)
    base = found.linear * network.uses_linear
    goal = samples.labels() - base
    known = ~goal.isnan()
    goal, flow = goal.nan_to_num(0.0), (found.model - base) * known
    count = known.sum(2, keepdim=True)
    noise = goal.square().sum(2, keepdim=True) / count.clamp(min=1) + 1e-12
    agreement, power = ((flow * other).sum(2, keepdim=True) / noise for other in (goal, flow))
    voice = (count / (power + 1e-6)).clamp(max=1)  # one wild target must not speak for all
    driven = {link.effect for link in model.task.links if link.hops}
    caused = torch.tensor([name in driven or not driven for name in model.task.targets])
    common = torch.empty_like(power)
    for group in (caused, ~caused):
        agreed, total = ((part * voice)[group].sum() + 1e-6 for part in (agreement, power))
        common[group] = (agreed / total).clamp(0, 1)
    left = (goal - flow * common).square().sum(2, keepdim=True) / count / noise
    doubt = DOUBT * samples.series.steps[:, None].clamp(min=1)  # errors overlap for so many rows
    network.shrink.copy_(((agreement + doubt * common) / (power + doubt)).clamp(0, 1))
    scored = left[caused[:, None, None] & (network.scale > 0) & (noise > 2e-12)]
    return float(scored.clamp(min=1e-6).log().mean().exp().sqrt()) if len(scored) else 1.0


def calibrate(problem: Problem, finished: bool) -> None:
    """Centre the contributions and size the intervals; roughly, unless training is `finished`."""
    model, series = problem.model, problem.train.series
    _fit_centres(model, problem.train if finished else problem.train.thinned(256))
    size, memory, held_out = None, 0, affordable(problem.calibrate, 4 * MOST_SAMPLES)
    if finished:
        model.outages = fit_outages(
            model, Samples.within(series, problem.train.rows | problem.choose.rows)
        )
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
