"""Each target's readings, forecasts and contributions over time, in as few bytes as a page has."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.report.render import packed, time_axis
from dualflow.report.thinning import PICKS, extremes, runs

FEWEST_POINTS, ENOUGH_POINTS, MOST_POINTS = 60, 450, 3000  # in a chart
LINES = 6  # contributions drawn for a target; the last one sums all that remain
_INT16 = 32767


def forecasts(
    model: Model, subset: Subset, edges: pd.DataFrame, wanted: list[str], room: int
) -> dict[str, Any]:
    """The charts of the `wanted` targets, or of as many of the first as fit into `room` bytes.

    They show the farthest horizon and, if there is room, the nearest. `edges` holds the
    `importance` by which causes get a line of their own.
    """
    series, targets = subset.samples.series, model.task.targets
    slots, causes = _lines(model, edges)
    # In base64: a time, a reading and a forecast per point, and two bytes per contribution.
    per_point = np.cumsum([(16 + 2 * len(causes[name])) * 4 / 3 for name in wanted])
    fixed = np.cumsum([500 + len(str(causes[name]).encode()) for name in wanted])
    fits = (room - fixed) // per_point
    wanted = wanted[: max(1, int((fits >= FEWEST_POINTS).sum()))]
    most = max(FEWEST_POINTS, int(fits[len(wanted) - 1]))
    last = len(series.steps) - 1
    horizons = [0, last] if last and most >= 2 * ENOUGH_POINTS else [last]
    most = min(most // len(horizons), MOST_POINTS)

    # Rows without a label count too, so that a soft sensor is seen between its readings.
    origins = series.origins()
    ahead, inside = series.ahead(origins)
    origins = origins[(torch.from_numpy(subset.samples.rows)[ahead] & inside).any(0)]
    values = _collect(model, subset, origins, slots, horizons, most)

    clock, axis = time_axis(subset.table.frame.index)
    bounds = torch.cat(model.intervals.offsets(0.9), 2).numpy()
    zero, scale = model.in_units(torch.zeros(len(targets), 1, 1)).ravel(), model.target_scale
    charts, position = [], {name: at for at, name in enumerate(targets)}
    for name in wanted:
        k = position[name]
        for slot, horizon in enumerate(horizons):
            sample, first = np.unique(values[k, slot, 0].astype(int), return_index=True)
            shown = ~np.isnan(values[k, slot, 2, first])
            _, actual, forecast, *parts = values[k, slot][:, first[shown]]
            step = int(series.steps[horizon])
            rows = origins.numpy()[sample[shown].clip(max=len(origins) - 1)] + step
            lines = np.stack(parts[: len(causes[name])])
            unit = np.abs(lines).max(1, initial=1e-30, keepdims=True) / _INT16
            chart = {"target": name, "step": step, "causes": causes[name]}
            chart |= {"zero": zero[k], "scale": scale[k], "x": packed(clock[rows], "float64")}
            chart |= {"actual": packed(actual), "forecast": packed(forecast)}
            chart |= {"parts": packed((lines / unit).round(), "int16"), "units": packed(unit)}
            charts.append(chart | {"bounds": packed(bounds[k, horizon])})

    # Lines break where the longest gaps between samples end.
    gaps = np.flatnonzero(np.diff(series.first[origins].numpy()))
    before, after = origins.numpy()[gaps], series.first[origins].numpy()[gaps + 1]
    breaks = np.sort(clock[after][np.argsort(clock[before] - clock[after])[: most // 10]])
    thinned = {"rows": len(origins), "points": most} if len(origins) > most else None
    return {"charts": charts, "axis": axis, "breaks": breaks.tolist(), "thinned": thinned}


def _lines(model: Model, edges: pd.DataFrame) -> tuple[Tensor, dict[str, list[str | int]]]:
    """The line of each link among all (targets × LINES), and each line's cause or count of them."""
    links = pd.DataFrame(model.task.links).merge(edges, "left")
    ranked = links.assign(own=links["hops"] == 0).sort_values(
        ["own", "importance", "contribution"], ascending=False
    )
    groups = ranked.groupby("effect")
    line = groups.cumcount().clip(upper=LINES - 1).sort_index().to_numpy()
    causes = {
        str(effect): [*names[: LINES - 1], len(names) - LINES + 1] if len(names) > LINES else names
        for effect, names in groups["cause"].agg(list).items()
    }
    return model.network.linear.effect * LINES + torch.tensor(line), causes


def _collect(
    model: Model, subset: Subset, origins: Tensor, slots: Tensor, horizons: list[int], most: int
) -> np.ndarray:
    """(targets, horizons, 3 + LINES, points): sample number, reading, forecast and contributions.

    Long series are thinned batch by batch, so the contributions of all rows never exist at once.
    """
    network, series, rows = model.network, subset.samples.series, subset.samples.rows
    constant = network.constant.detach()[:, horizons]

    def batches(run: slice) -> Iterator[np.ndarray]:
        done = run.start
        for batch, found in model.batches(network.explain, series, origins[run]):
            parts = torch.zeros(len(constant) * LINES, len(horizons), len(batch))
            parts.index_add_(0, slots, found.contributions[:, horizons])
            parts = parts.unflatten(0, (-1, LINES)).transpose(1, 2)
            ahead, inside = (both[horizons] for both in series.ahead(batch))
            forecast = parts.sum(2) + constant
            forecast.masked_fill_(~(inside & torch.from_numpy(rows)[ahead]), torch.nan)
            number = torch.arange(done, done := done + len(batch)).float().expand_as(forecast)
            head = torch.stack([number, series.labels(batch, rows)[:, horizons], forecast], 2)
            yield torch.cat([head, parts], 2).numpy()

    if len(origins) <= most:
        return np.concatenate(list(batches(slice(0, None))), -1)
    kept = np.empty((most // PICKS, *constant.shape[:2], 3 + LINES, PICKS), np.float32)
    for best, run in zip(kept, runs(len(origins), most), strict=True):
        for at, values in enumerate(batches(run)):
            both = np.concatenate([best, values], -1) if at else values
            picks = extremes(both[:, :, 1], both[:, :, 2])
            best[:] = np.take_along_axis(both, picks[:, :, None], -1)
    return np.concatenate(kept, -1)
