"""Each target's readings, forecasts, bounds and contributions over time, and its fans."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.forecast import bounded, explained
from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.report.budget import Budget
from dualflow.report.render import Json, as_text, packed, time_axis
from dualflow.report.sampling import Cells, Rows

LEVEL = 0.9
LINES = 6  # contributions drawn for a target: its own past first, and last all that remain
LEAD_IN = 8  # rows before a fan's origin, at least


def forecasts(
    model: Model, subset: Subset, edges: pd.DataFrame, figures: Mapping[str, Json], room: int
) -> Json:
    """Return the charts of the targets in `figures`, as many of the first as `room` bytes hold.

    A chart includes its target's figures. By the `importance` in `edges`, causes get a line of
    their own.
    """
    task = model.task
    steps = np.array(model.task.steps)
    rows = Rows(subset.samples)
    slots, causes = _lines(model, edges)
    charts = [{"target": name, "causes": causes[name]} | figures[name] for name in figures]
    around = np.arange(-max(LEAD_IN, task.horizon), task.horizon + 1)  # the rows of a fan
    budget = Budget.within(
        room,
        fixed=np.array([len(as_text(chart).encode()) for chart in charts]),
        lines=np.array([len(causes[name]) for name in figures]),
        rows=len(rows.all),
        horizons=len(steps),
        fan=(len(around) + 3 * len(steps)) * (len(steps) > 1),
    )
    del charts[budget.targets :]

    targets = pd.Index(task.targets).get_indexer(pd.Index([chart["target"] for chart in charts]))
    kept = rows.thinned(model, targets, budget.points)
    shown = budget.horizons[:, None]
    where = targets[:, None, None], shown, rows.origins(kept[:, None], steps[shown])
    starts = rows.all[np.linspace(0, len(rows.all) - 1, budget.fans).astype(int), None] - steps[0]
    lines = Cells(3, *where)
    parts = Cells(LINES, *where)
    fans = Cells(3, targets[:, None, None], np.arange(len(steps)), starts)
    _collect_bounds(model, rows.series, lines, fans)
    _collect_contributions(model, rows.series, slots, parts)

    clock, axis = time_axis(subset.table.frame.index)
    zeros, scales = model.scaling.mean[task.target_nodes], model.target_scale
    constants = model.in_units(model.network.constant.detach())[:, budget.horizons, 0]
    for at, (chart, k, own) in enumerate(zip(charts, targets.tolist(), kept, strict=True)):
        scale, zero = scales[k], zeros[k]
        chart |= {
            "angle": chart["target"] in task.angles,
            "x": packed(clock[own], "float64"),
            "joined": packed(rows.joined(own), "uint8"),
            "read": packed(rows.joined(own, k), "uint8"),
            "actual": packed(rows.readings(k, own), "float32", scale, zero),
            "forecast": packed(lines.values[0, at], "float32", scale, zero),
            "offsets": packed(lines.values[1:, at], "float16", scale),
            "parts": packed(parts.values[: len(chart["causes"]), at], "float16", scale),
            "constant": packed(constants[k], "float64"),
        }
        if budget.fans:
            chart["fans"] = _fans(fans.values[:, at], rows.readings(k, starts, around), scale, zero)
    return {
        "charts": charts,
        "axis": axis,
        "period": [clock[rows.all].min(), clock[rows.all].max()],
        "steps": steps.tolist(),
        "shown": steps[budget.horizons].tolist(),
        "origins": packed(clock[starts[:, 0]], "float64"),
        "rows": len(rows.all),
        "points": kept.shape[1],
    }


def _collect_bounds(model: Model, series: Series, *wanted: Cells) -> None:
    """Fill in the forecast, and how far each bound lies from it."""
    origins = torch.cat([cells.origins for cells in wanted]).unique()
    for part in bounded(model, series, origins, LEVEL):
        point = part.forecast.model
        values = torch.stack([point, part.lower - point, part.upper - point])
        for cells in wanted:
            cells.take(part.origins, values)


def _collect_contributions(model: Model, series: Series, slots: Tensor, cells: Cells) -> None:
    """Fill in each line of contributions, which sums the links that `slots` puts into it."""
    for found in explained(model, series, cells.origins):
        sums = found.rest.new_zeros(LINES, *found.rest.shape)
        sums[0] = found.rest
        sums.flatten(0, 1).index_add_(0, slots, found.contributions)
        cells.take(found.origins, sums)


def _lines(model: Model, edges: pd.DataFrame) -> tuple[Tensor, dict[str, list[str | int]]]:
    """Return each link's line among all (LINES × targets), and each line's cause or count.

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
    """Return a target's fans, from its `values` (3, origins, horizons) and `actual` readings.

    All but each fan's `level` is stored as a difference, for which half precision is enough.
    """
    level = values[0, :, :1]
    return {
        "level": packed(level[:, 0], "float32", scale, zero),
        "actual": packed(actual - level, "float16", scale),
        "forecast": packed(values[0] - level, "float16", scale),
        "offsets": packed(values[1:], "float16", scale),
    }
