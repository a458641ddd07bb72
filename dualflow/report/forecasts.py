"""Each target's readings, forecasts, bounds and contributions over time, and its fans."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.series import Series
from dualflow.model.forecast import CELLS, bounded, explained, forecast
from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.report.budget import Budget
from dualflow.report.render import Json, as_text, packed, time_axis
from dualflow.report.thinning import joined, kept_rows

LEVEL = 0.9
LINES = 6  # contributions drawn for a target: its own past first, and last all that remain
LEAD_IN = 8  # rows before a fan's origin, at least


class Cells:
    """Values that are wanted at some (target, horizon, origin), collected as chunks of them pass.

    The three arrays broadcast to the shape of each of the `count` results. Origin -1 gives NaN.
    """

    def __init__(self, count: int, target: np.ndarray, horizon: np.ndarray, origin: np.ndarray):
        places = np.broadcast_arrays(target, horizon, origin)
        self.values = np.full((count, *places[0].shape), np.nan, np.float32)
        self._order = places[2].argsort(None)
        self._target, self._horizon, self._origin = (p.ravel()[self._order] for p in places)

    @property
    def origins(self) -> Tensor:
        return torch.from_numpy(np.unique(self._origin[self._origin >= 0]))

    def take(self, origins: Tensor, values: Tensor) -> None:
        """From `values` (count, targets, horizons, batch) at the sorted `origins`."""
        rows = origins.numpy()
        span = slice(*self._origin.searchsorted([rows[0], rows[-1] + 1]))
        at = self._target[span], self._horizon[span], rows.searchsorted(self._origin[span])
        self.values.reshape(len(values), -1)[:, self._order[span]] = values.numpy()[:, *at]


def forecasts(
    model: Model, subset: Subset, edges: pd.DataFrame, figures: Mapping[str, Json], room: int
) -> Json:
    """The charts of the targets in `figures`, or of as many of the first as fit into `room` bytes.

    A chart includes its target's figures. By the `importance` in `edges`, causes get a line of
    their own. Rows without a reading count too, so that a soft sensor is seen between its labels.
    """
    series, task, steps = subset.samples.series, model.task, np.array(model.task.steps)
    is_origin = np.zeros(len(series.first), bool)
    is_origin[series.origins()] = True
    rows = np.flatnonzero(subset.samples.rows)
    rows = rows[_origins(series, is_origin, rows, steps[0]) >= 0]

    slots, causes = _lines(model, edges)
    about = [{"target": name, "causes": causes[name]} | figures[name] for name in figures]
    around = np.arange(-max(LEAD_IN, task.horizon), task.horizon + 1)  # the rows of a fan
    budget = Budget.within(
        room,
        np.array([len(as_text(chart).encode()) + 6 * len(steps) for chart in about]),
        np.array([len(causes[name]) for name in figures]),
        len(rows),
        len(steps),
        (len(around) + 3 * len(steps)) * (len(steps) > 1),
    )
    targets = pd.Index(task.targets).get_indexer(pd.Index(list(figures)[: budget.targets]))
    kept = _thinned(
        model, series, rows, _origins(series, is_origin, rows, steps[-1]), targets, budget.points
    )
    padded = np.full((len(kept), 1, max(map(len, kept))), -1)
    for line, own in zip(padded, kept, strict=True):
        line[0, : len(own)] = own

    shown = budget.horizons[:, None]
    where = targets[:, None, None], shown, _origins(series, is_origin, padded, steps[shown])
    starts = (rows - steps[0])[:: -(-len(rows) // budget.fans)] if budget.fans else rows[:0]
    lines, parts = Cells(3, *where), Cells(LINES, *where)
    fans = Cells(3, targets[:, None, None], np.arange(len(steps)), starts[:, None])
    for part in bounded(model, series, torch.cat([lines.origins, fans.origins]).unique(), LEVEL):
        point = part.forecast.model
        values = torch.stack([point, part.lower - point, part.upper - point])
        for cells in (lines, fans):
            cells.take(part.origins, values)
    for found in explained(model, series, parts.origins):
        sums = torch.cat(
            [found.rest, found.rest.new_zeros(LINES - 1, *found.rest.shape).flatten(0, 1)]
        )
        sums.index_add_(0, slots, found.contributions)
        parts.take(found.origins, sums.unflatten(0, (LINES, -1)))

    clock, axis = time_axis(subset.table.frame.index)
    readings, first = series.readings.numpy(), series.first.numpy()
    scored = np.isin(np.arange(len(first)), rows)
    near = (starts[:, None] + around).clip(0, len(first) - 1)
    in_fan = (near == starts[:, None] + around) & (first[near] == first[starts, None])
    zeros = model.in_units(torch.zeros(len(task.targets), 1, 1)).ravel()
    constants = model.in_units(model.network.constant.detach())[:, budget.horizons, 0]
    for at, (chart, k, own) in enumerate(zip(about, targets, kept, strict=False)):
        scale, size = model.target_scale[k], len(own)
        unbroken = np.append(False, np.diff(first[own]) == 0)
        chart |= {
            "angle": task.targets[k] in task.angles,
            "x": packed(clock[own], "float64"),
            "joined": packed(unbroken & joined(own, scored), "uint8"),
            "read": packed(unbroken & joined(own, scored & ~np.isnan(readings[:, k])), "uint8"),
            "actual": packed(readings[own, k], "float32", scale, zeros[k]),
            "forecast": packed(lines.values[0, at, :, :size], "float32", scale, zeros[k]),
            "offsets": packed(lines.values[1:, at, :, :size], "float16", scale),
            "parts": packed(parts.values[: len(chart["causes"]), at, :, :size], "float16", scale),
            "constant": packed(constants[k]),
        }
        if budget.fans:
            actual = np.where(in_fan, readings[near, k], np.nan)
            chart["fans"] = _fans(fans.values[:, at], actual, scale, zeros[k])
    return {
        "charts": about[: budget.targets],
        "axis": axis,
        "period": [clock[rows].min(), clock[rows].max()],
        "steps": steps.tolist(),
        "shown": steps[budget.horizons].tolist(),
        "origins": packed(clock[starts], "float64"),
        "rows": len(rows),
        "points": min(len(rows), budget.points),
    }


def _origins(
    series: Series, is_origin: np.ndarray, rows: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The origin from which each of the `rows` lies so many `steps` ahead; -1 if there is none."""
    origins = rows - steps
    inside = origins >= series.first.numpy()[rows]
    return np.where(inside & is_origin[origins.clip(0)], origins, -1)


def _thinned(
    model: Model,
    series: Series,
    rows: np.ndarray,
    origins: np.ndarray,
    targets: np.ndarray,
    most: int,
) -> list[np.ndarray]:
    """For each target, at most `most` of the `rows`, among them the worst from these `origins`."""
    if len(rows) <= most:
        return [rows] * len(targets)
    farthest = np.full((len(targets), len(rows)), np.nan, np.float32)
    known, size = np.flatnonzero(origins >= 0), max(64, CELLS // model.network.scale.numel())
    for start in range(0, len(known), size):
        chunk = known[start : start + size]
        point = forecast(model, series, torch.from_numpy(origins[chunk])).model
        farthest[:, chunk] = point.numpy()[targets, -1]
    readings = series.readings.numpy()
    return [
        rows[kept_rows(readings[rows, k], point, most)]
        for k, point in zip(targets, farthest, strict=True)
    ]


def _lines(model: Model, edges: pd.DataFrame) -> tuple[Tensor, dict[str, list[str | int]]]:
    """The line of each link among all (LINES × targets), and each line's cause or count of them.

    A target's first line is its own: its past, and any correction to its forecast.
    """
    links = pd.DataFrame(model.task.links).merge(edges, "left")
    others = links[links["hops"] > 0].sort_values(["importance", "contribution"], ascending=False)
    groups = others.groupby("effect")
    line = (groups.cumcount() + 1).clip(upper=LINES - 1).reindex(links.index, fill_value=0)
    causes: dict[str, list[str | int]] = {name: [name] for name in model.task.targets}
    for effect, names in groups["cause"].agg(list).items():
        few = LINES - 2
        causes[str(effect)] += names if len(names) < LINES else [*names[:few], len(names) - few]
    return torch.tensor(line.to_numpy()) * len(causes) + model.network.linear.effect, causes


def _fans(values: np.ndarray, actual: np.ndarray, scale: float, zero: float) -> Json:
    """A target's forecasts and offsets (3, origins, horizons), and its readings (origins, rows).

    All but each fan's `level` is stored as a difference, for which half precision is enough.
    """
    level = values[0, :, :1]
    return {
        "level": packed(level[:, 0], "float32", scale, zero),
        "actual": packed(actual - level, "float16", scale),
        "forecast": packed(values[0] - level, "float16", scale),
        "offsets": packed(values[1:], "float16", scale),
    }
