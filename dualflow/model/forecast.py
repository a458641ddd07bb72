"""From the network's output to what a user is given: forecasts, bounds and contributions."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dualflow.data.inputs import Inputs
from dualflow.data.series import Series
from dualflow.model.corrections import corrected
from dualflow.model.intervals import Misses, probes
from dualflow.model.limits import bounds_within_limits
from dualflow.model.model import Model
from dualflow.nn.flow import Attention
from dualflow.nn.forecaster import Explanation, Forecast

CELLS = 2**20  # forecasts that are held at a time


class Bounded(NamedTuple):
    """Forecasts from some `origins`. The rest are standardised, (targets, horizons, batch)."""

    origins: Tensor
    forecast: Forecast
    lower: Tensor
    upper: Tensor


class Explained(NamedTuple):
    """A forecast is the network's `constant`, its edges' `contributions`, and its `rest`.

    Attributes:
        contributions: (links, horizons, batch); a self-loop's includes the corrections.
        rest: like the forecast: the corrections of targets that have no self-loop.
        attention: by layer, on taps.
    """

    origins: Tensor
    forecast: Forecast
    contributions: Tensor
    rest: Tensor
    attention: dict[str, Attention]


def forecast(model: Model, series: Series, origins: Tensor) -> Forecast:
    """The forecast and baselines from each of the sorted `origins`."""
    return corrected(model, series, origins, model.run_network(series, origins)).forecast


def bounded(model: Model, series: Series, origins: Tensor, level: float) -> Iterator[Bounded]:
    """Forecasts with intervals from the sorted `origins`, some at a time.

    Earlier origins of the series are forecast as well, where their misses steer the width.
    """
    intervals, every = model.intervals, origins
    offsets, chosen = intervals.offsets(level), probes(len(series.steps))
    if intervals.memory:
        every = series.origins()
        every = every[
            (every >= origins[0] - model.hindsight + model.drift.memory) & (every <= origins[-1])
        ]
        misses = Misses(intervals.memory, model.lateness[:, chosen])
    for chunk in every.split(max(64, CELLS // offsets[0].numel())):
        mended = corrected(model, series, chunk, model.run_network(series, chunk))
        point = mended.forecast
        size = intervals.sizes(series, chunk, point)
        lower, upper = torch.stack(offsets) * mended.widened(size)
        if intervals.memory:
            errors = series.errors(series.labels(chunk), point.model)[:, chosen]
            missed = (errors < lower[:, chosen]) | (errors > upper[:, chosen])
            counts = misses.known(chunk, missed, ~errors.isnan())
            if not (wanted := torch.isin(chunk, origins)).any():
                continue
            at = wanted.nonzero()[:, 0]
            factor = intervals.factor(level, *counts[..., at])[:, None]
            chunk, point = chunk[at], Forecast(*(part[..., at] for part in point))
            lower, upper = lower[..., at] * factor, upper[..., at] * factor
        bounds = bounds_within_limits(
            model, series, chunk, point.last, point.model + lower, point.model + upper
        )
        yield Bounded(chunk, point, *bounds)


def explained(model: Model, series: Series, origins: Tensor) -> Iterator[Explained]:
    """Forecasts from the sorted `origins`, some at a time, split exactly by cause."""
    network = model.network
    effect, loops, constant = network.linear.effect, network.linear.loops, network.constant

    def look(inputs: Inputs) -> tuple[Explanation, Tensor, Tensor]:
        return network.explain(inputs), network.linear(inputs), inputs.windows[network.own, -1:]

    for batch, ((parts, attention), linear, last) in model.batches(look, series, origins):
        total = constant.expand_as(linear).index_add(0, effect, parts)
        final = corrected(
            model, series, batch, Forecast(total, linear, last.expand_as(linear))
        ).forecast
        rest = final.model - total
        parts.index_add_(0, loops, rest[effect[loops]])
        yield Explained(batch, final, parts, rest.index_fill_(0, effect[loops], 0), attention)
