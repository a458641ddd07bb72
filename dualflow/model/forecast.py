"""From the network's output to what a user is given: forecasts, bounds and contributions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.inputs import Inputs
from dualflow.data.windows.series import Series
from dualflow.model.corrections.limits import bounds_within_limits
from dualflow.model.corrections.stack import corrected
from dualflow.model.intervals.conformal import Misses, probes
from dualflow.model.model import Model
from dualflow.nn.flow import Attention
from dualflow.nn.forecaster import Explanation, Forecast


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
        attention: by layer, on channels.
    """

    origins: Tensor
    forecast: Forecast
    contributions: Tensor
    rest: Tensor
    attention: dict[str, Attention]


def forecast(model: Model, series: Series, origins: Tensor) -> Forecast:
    """Return the forecast and baselines from each of the sorted `origins`."""
    return corrected(model, series, origins, model.run_network(series, origins)).forecast


def bounded(model: Model, series: Series, origins: Tensor, level: float) -> Iterator[Bounded]:
    """Yield forecasts with intervals from the sorted `origins`, some at a time.

    Earlier origins of the series are forecast as well, where their misses steer the width.
    """
    intervals, wanted = model.intervals, origins.numpy()
    every = wanted
    offsets = intervals.offsets(level)
    chosen = probes(len(series.steps))
    if intervals.memory:
        every = series.origins().numpy()
        every = every[(every >= wanted[0] - model.hindsight) & (every <= wanted[-1])]
        misses = Misses(intervals.memory, model.lateness[:, chosen])
    count = max(64, BUDGETS.chunk_cells // offsets[0].numel())
    for rows in (every[start : start + count] for start in range(0, len(every), count)):
        chunk = torch.from_numpy(rows)
        corrected_part = corrected(model, series, chunk, model.run_network(series, chunk))
        point = corrected_part.forecast
        reach = offsets * corrected_part.widened(intervals.sizes(series, chunk, point))
        if intervals.memory:
            errors = series.errors(series.labels(chunk), point.model).index_select(1, chosen)
            below, above = reach.index_select(2, chosen)
            missed = (errors < below) | (errors > above)
            seen = ~errors.isnan()
            if corrected_part.variance is not None and not model.drift.labs:
                seen &= missed | (
                    corrected_part.variance[:, chosen] < 1
                )  # an outage's wide bounds say little
            misses.add(rows, missed, seen)
            at = np.flatnonzero(wanted[wanted.searchsorted(rows)] == rows)
            if not len(at):
                continue
            if len(at) < len(rows):
                kept = torch.from_numpy(at)
                chunk, reach, *parts = (x.index_select(-1, kept) for x in (chunk, reach, *point))
                point = Forecast(*parts)
            reach = reach * intervals.factor(level, *misses.known(rows[at]))[:, None]
        lower, upper = reach
        bounds = bounds_within_limits(
            model, series, chunk, point.last, point.model + lower, point.model + upper
        )
        yield Bounded(chunk, point, *bounds)


def explained(model: Model, series: Series, origins: Tensor) -> Iterator[Explained]:
    """Yield forecasts from the sorted `origins`, some at a time, split exactly by cause."""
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
