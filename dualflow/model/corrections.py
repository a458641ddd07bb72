"""What is done to the network's forecast where its inputs are doubtful, and at a tag's limits.

Every change counts under the target's own past, and reads only the target's own inputs.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.data.scaling import TURN
from dualflow.data.series import FARTHEST, Samples, Series, whole_turns
from dualflow.model.doubts import STRANGE, WILD, Doubts, doubts, heeded, training_ranges, usual_gaps
from dualflow.model.limits import within_limits
from dualflow.model.model import Model
from dualflow.model.outages import (
    AGES,
    CHANGE,
    RESIDUALS,
    History,
    Outages,
    between_knots,
    knots,
)
from dualflow.nn.forecaster import Forecast

# `Outages` is fitted on so many contributions, within these numbers of rows.
HISTORY_CELLS, HISTORY_ROWS = 2**19, (512, 4096)


class Corrected(NamedTuple):
    """`doubt` (targets, horizons, batch) is added variance, in usual squared errors, or None."""

    forecast: Forecast
    doubt: Tensor | None

    def widened(self, size: Tensor) -> Tensor:
        """The size of an error, as a multiple of the usual one, given that with healthy inputs."""
        return size if self.doubt is None else (size.square() + self.doubt).sqrt()


def corrected(model: Model, series: Series, origins: Tensor, raw: Forecast) -> Corrected:
    """The network's forecast from the sorted `origins`, as it is given out."""
    point, last, doubt = raw.model, raw.last, None
    if model.outages is not None and len(origins):
        if model.conditioning.gaps and not model.task.hidden:
            point = last + (point - last) * _ripeness(model, model.outages, series, origins)
        found = doubts(model, series, origins)
        if found.age.any() or found.beyond.max() > STRANGE or not np.isnan(found.upset).all():
            shift, doubt = _mend(model, model.outages, series, origins, raw, found)
            upset = torch.from_numpy(found.upset)[:, series.own].T[:, None]
            point, last = (torch.where(upset.isnan(), x, upset) for x in (point + shift, last))
    if model.task.angles:
        scaling = model.scaling.of(model.task.target_nodes)
        middle = torch.from_numpy(((scaling.low >= 0) * TURN / 2 - scaling.mean) / scaling.scale)
        turn = series.turn[series.own, None, None]
        point = point - whole_turns(point - middle.float()[:, None, None], turn)
    [point] = within_limits(model, series, origins, point)
    return Corrected(Forecast(point, raw.linear, last), doubt)


def _ripeness(model: Model, outages: Outages, series: Series, origins: Tensor) -> Tensor:
    """How much of the forecast change to expect of a sparse target that was read only lately.

    Its model has learned the change over a whole gap. Part of the way through, as much of that
    change has happened, but all of its error is there: this is the Wiener gain between the two.
    """
    own, horizons = model.task.own_taps, len(series.steps)
    delay = torch.tensor([model.task.taps[tap].delay for tap in own])[:, None, None]
    age = 0 if series.age is None else series.age[origins][:, series.own].T[:, None]
    gap = torch.from_numpy(usual_gaps(model)[own])[:, None, None]
    part = ((age + delay + series.steps[:, None]) / gap).clamp(max=1)
    signal = outages.healthy[..., CHANGE, CHANGE] / outages.noise
    signal = between_knots(signal, horizons)[..., None] * part
    return torch.where(part < 1, signal / (signal + 1 - part), 1)


def _mend(
    model: Model, outages: Outages, series: Series, origins: Tensor, raw: Forecast, found: Doubts
) -> tuple[Tensor, Tensor]:
    """What to add to the forecast, and its `doubt`."""
    cause, effect = (torch.from_numpy(ends) for ends in model.task.link_ends)
    (targets, horizons, _), width = raw.model.shape, training_ranges(model)[1]
    age, upset = torch.from_numpy(found.age), torch.from_numpy(found.upset)
    strange, wild = (
        torch.from_numpy((found.beyond - start).clip(0) * width).float()
        for start in (STRANGE, WILD)
    )
    # An upset reading may be true, or may end: after n rows, with a chance of about 1 in n.
    leap = (upset - series.last(origins)).abs().nan_to_num(0.0)
    offset = (strange + leap).clamp(max=FARTHEST)
    risk = wild.clamp(max=FARTHEST).square() + leap.clamp(max=FARTHEST).square() / age.clamp(
        1, AGES[-1]
    )

    shift, doubt = torch.zeros(2, *raw.model.shape)
    batch, edges = (
        (((age > 0) | (offset > 0))[:, cause] & torch.from_numpy(heeded(model))).nonzero().T
    )
    if not len(edges):
        return shift, doubt
    taps, loop = cause[edges], cause[edges] == series.own[effect[edges]]
    pairs, group, counts = (batch * targets + effect[edges]).unique_consecutive(True, True)
    at, target = pairs // targets, pairs % targets
    added = outages.added(edges, age[batch, taps], offset[batch, taps], counts.cumsum(0) - counts)

    residuals = _residuals(model, series, origins, raw)[target, at]
    fed = torch.stack([residuals[:, -1], residuals[:, :-1].mean(1)], 1)
    usable = torch.cat([torch.ones(len(fed), 1, dtype=torch.bool), ~fed.isnan()], 1)
    usable &= not model.task.hidden  # a soft sensor has no reading of its own to fall back on
    alone = (counts == 1) & (age[at, series.own[target]] > 0)
    gains, left = outages.filter(target, added, usable, alone)
    slope = torch.where(loop[:, None], 1, outages.slope[edges])
    left.index_add_(
        0, group, risk[batch, taps, None] * slope.square() / outages.noise[effect[edges]]
    )

    read = [(raw.model - raw.last)[target, :, at], *fed.nan_to_num(0.0).T[..., None]]
    for gain, values in zip(gains.unbind(2), read, strict=True):
        shift[target, :, at] += between_knots(gain, horizons) * values
    doubt[target, :, at] = between_knots(left, horizons)
    return shift, doubt


def _residuals(model: Model, series: Series, origins: Tensor, raw: Forecast) -> Tensor:
    """(targets, batch, RESIDUALS) a target's last readings less the forecast a row before each.

    NaN where either reading was missing, or the stretch is too young.
    """
    rows = (origins[:, None] - torch.arange(RESIDUALS, -1, -1)).clamp(min=0)
    others = rows.unique()
    others = others[~torch.isin(others, origins)]
    more = model.run_network(series, others)
    place, order = torch.cat([origins, others]).sort()
    rows_at = order[torch.searchsorted(place, rows)]
    first, last = (
        torch.cat([mine[:, 0], theirs[:, 0]], 1)[:, rows_at]
        for mine, theirs in [(raw.model, more.model), (raw.last, more.last)]
    )
    sound = (rows >= series.first[origins, None] + series.span - 1).expand_as(last)
    if series.age is not None:
        sound = sound & (series.age[:, series.own][rows] == 0).permute(2, 0, 1)
    residuals = series.errors(last[..., 1:], first[..., :-1])
    return residuals.masked_fill_(~(sound[..., 1:] & sound[..., :-1]), torch.nan)


def fit_outages(model: Model, samples: Samples) -> Outages | None:
    """From the latest of these samples; None if there are too few."""
    network, series = model.network, samples.series
    count = int(np.clip(HISTORY_CELLS // len(model.task.links), *HISTORY_ROWS))
    origins, at = samples.origins[-count:], knots(len(series.steps))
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
    labels = torch.cat([series.labels(part, samples.rows)[:, at] for part in origins.split(256)], 2)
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
