"""Fitting `Outages` to a model, and mending its forecasts while inputs are out or wild."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.angles import whole_turns
from dualflow.data.windows.running_sums import LARGEST_INPUT
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import PLAUSIBLE_RANGES, Series
from dualflow.model.corrections.input_flags import InputFlags
from dualflow.model.corrections.outages import (
    AGES,
    ERROR,
    RESIDUALS,
    History,
    Outages,
    between_knots,
    knots,
)
from dualflow.model.corrections.sparse import SparseTargets
from dualflow.model.model import Model
from dualflow.nn.decoder import profile_rows
from dualflow.nn.forecaster import Forecast

# `Outages` is fitted on so many contributions, within these numbers of rows.
HISTORY_ROWS = (512, 4096)


def recent_residuals(
    network: Callable[[Tensor], Forecast], series: Series, origins: Tensor, raw: Forecast
) -> Tensor:
    """Return the one-step errors in each origin's last rows. Shape (targets, batch, RESIDUALS).

    `raw` is what the `network` forecasts from the sorted `origins`. The oldest error comes first.
    It is NaN where a reading was missing, or the stretch is too young.
    """
    rows = (origins[:, None] - torch.arange(RESIDUALS, -1, -1)).clamp(min=0)
    others = rows.unique()
    others = others[~torch.isin(others, origins)]
    more = network(others)
    sorted_rows, order = torch.cat([origins, others]).sort()
    places = order[torch.searchsorted(sorted_rows, rows)]
    next_step = torch.cat([raw.model[:, 0], more.model[:, 0]], 1)[:, places]
    last = torch.cat([raw.last[:, 0], more.last[:, 0]], 1)[:, places]

    is_read = (rows >= series.first[origins, None] + series.span - 1).expand_as(last)
    if series.age is not None:
        is_read = is_read & (series.age[rows][..., series.own] == 0).permute(2, 0, 1)
    labels = last[..., 1:].masked_fill(~(is_read[..., 1:] & is_read[..., :-1]), torch.nan)
    return series.errors(labels, next_step[..., :-1])


def outage_shift(
    model: Model,
    series: Series,
    origins: Tensor,
    raw: Forecast,
    found: InputFlags,
    residuals: Tensor,
) -> tuple[Tensor, Tensor]:
    """What to add to the forecast, and to its variance as a multiple of the usual one."""
    outages, (targets, horizons, _) = model.outages, raw.model.shape
    cause, effect = (torch.from_numpy(ends) for ends in model.task.link_ends)
    age, width = torch.from_numpy(found.age), model.training_ranges.width
    wild = (
        torch.from_numpy((found.beyond - PLAUSIBLE_RANGES).clip(0) * width)
        .float()
        .clamp(max=LARGEST_INPUT)
    )
    leap = torch.from_numpy(found.upset) - series.last(origins)
    leap = leap.abs().nan_to_num(0.0).clamp(max=LARGEST_INPUT)
    # An upset reading may be true, or may end: after n rows, with a chance of about 1 in n.
    risk = wild.square() + leap.square() / age.clamp(1, AGES[-1])

    shift, variance = torch.zeros(2, *raw.model.shape)
    troubled = ((age > 0) | (wild > 0))[:, cause] & torch.from_numpy(model.training_ranges.heeded)
    if outages is None or not troubled.any():
        return shift, variance
    batch, edges = troubled.nonzero().T
    cells, loop = (batch, cause[edges]), cause[edges] == series.own[effect[edges]]
    pairs, group, counts = (batch * targets + effect[edges]).unique_consecutive(True, True)
    at, target = pairs // targets, pairs % targets
    added = outages.added(edges, age[cells], leap[cells], counts.cumsum(0) - counts)

    residuals = residuals[target, at]
    fed = torch.stack([residuals[:, -1], residuals[:, :-1].mean(1)], 1)
    usable = torch.cat([torch.ones(len(fed), 1, dtype=torch.bool), ~fed.isnan()], 1)
    usable &= not model.task.hidden  # a soft sensor has no reading of its own to fall back on
    if series.lags.seasons:  # the clock and the profiles run on while a target is out
        usable[:, 0] &= ~_seasonal(model)[target] | (age[at, series.own[target]] == 0)
    mostly_healthy = 2 * counts <= effect.bincount()[target] + 1
    gains, left = outages.filter(
        target, added, usable, mostly_healthy & (age[at, series.own[target]] > 0)
    )
    slope = torch.where(loop[:, None], 1, outages.slope[edges])
    left.index_add_(0, group, risk[cells][:, None] * slope.square() / outages.noise[effect[edges]])

    read = [(raw.model - raw.last)[target, :, at], *fed.nan_to_num(0.0).T[..., None]]
    for gain, values in zip(gains.unbind(2), read, strict=True):
        shift[target, :, at] += between_knots(gain, horizons) * values
    variance[target, :, at] = between_knots(left, horizons)
    return shift, variance


def _seasonal(model: Model) -> Tensor:
    """(targets,) whether the farthest linear forecast follows under half of the target's level."""
    linear, (offsets, _) = (
        model.network.linear,
        profile_rows(model.task.lags, len(model.task.steps)),
    )
    return (
        linear.weight[linear.loops, -1].sum(1) + linear.season_weight[:, -1, offsets].sum(1) < 0.5
    )


def after_gaps(model: Model, series: Series, origins: Tensor) -> Tensor | None:
    """The variance added by causes that came back in the last two rows; None if none did.

    The line across a gap misses the readings just before its end, and is counted as a reading two
    rows old. A row later it weighs less: by the square of its lag.
    """
    if model.outages is None or series.age is None:
        return None
    ages, rows = series.age.numpy(), origins.numpy()
    before = ages[np.maximum(rows - np.array([[1], [2]]), series.first.numpy()[rows])]
    if not (gaps := before > 0).any():
        return None
    weight = np.maximum(gaps[0], gaps[1] / 4) * (ages[rows] == 0) * (model.training_ranges.gap == 1)
    cause, effect = model.task.link_ends
    edges = np.flatnonzero(weight.any(0)[cause] & (cause != model.task.own_channels[effect]))
    if not len(edges):
        return None
    targets, outages = torch.from_numpy(effect[edges]), model.outages
    added = outages.stale[torch.from_numpy(edges), 1, :, ERROR, ERROR] / outages.noise[targets]
    added = between_knots(added, len(series.steps))[..., None]
    added = added * torch.from_numpy(weight[:, cause[edges]].T).float()[:, None]
    return torch.zeros(len(series.own), *added.shape[1:]).index_add_(0, targets, added)


def fit_corrections(model: Model, series: Series, rows: np.ndarray) -> None:
    """Give a trained model its `outages` and `sparse`, from the mask `rows` that it has seen."""
    model.outages, model.sparse = (
        _fit_outages(model, series, rows),
        _fit_sparse(model, series, rows),
    )


def _fit_sparse(model: Model, series: Series, rows: np.ndarray) -> SparseTargets | None:
    task, gap = model.task, torch.from_numpy(model.training_ranges.gap)[series.own]
    if task.hidden or not (gap > 1).any():
        return None
    read = ~series.readings.isnan() & torch.from_numpy(rows)[:, None]
    samples = Samples.within(series, read[:, gap > 1].any(1).numpy())
    samples = samples.thinned(
        max(256, 4 * BUDGETS.sample_cells // 4 // model.network.scale.numel())
    )
    raw, labels = model.run_network(series, samples.origins), samples.labels()
    delay = torch.tensor([task.channels[channel].delay for channel in task.own_channels])
    gap, delay, count = (part[:, None, None] for part in (gap, delay, read.sum(0)))
    errors, steps = (series.errors(labels, by) for by in (raw.model, raw.last))
    return SparseTargets.fit(gap, delay, errors, steps, count)


def _fit_outages(model: Model, series: Series, rows: np.ndarray) -> Outages | None:
    """From the latest of the rows; None if there are too few."""
    network, origins = model.network, series.origins()
    count = int(np.clip(BUDGETS.sample_cells // 4 // len(model.task.links), *HISTORY_ROWS))
    origins, at = origins[rows[origins.numpy()]][-count:], knots(len(series.steps))
    if len(origins) < 4 * RESIDUALS:
        return None
    cause, effect, loop = network.linear.cause, network.linear.effect, network.linear.loops
    batches = model.batches(network.explain, series, origins)
    changes = torch.cat([part.contributions[:, at] for _, part in batches], 2)
    point = network.constant[:, at].expand(-1, -1, len(origins)).index_add(0, effect, changes)
    levels = series.last(origins).T
    last = (levels - whole_turns(levels, series.turn[:, None]))[series.own, None]
    changes[loop] -= last[effect[loop]]
    place = origins + series.first[origins]  # leaps at each new stretch
    labels = torch.cat([series.labels(part, rows)[:, at] for part in origins.split(256)], 2)
    residuals = series.errors(last[..., 1:], point[:, :1, :-1])[:, 0] * (place.diff() == 1)
    history = History(
        place,
        changes,
        levels[cause],
        point - last,
        series.errors(labels, point),
        torch.nn.functional.pad(residuals, (1, 0)),
    )
    return Outages.fit(history, effect, cause == series.own[effect])
