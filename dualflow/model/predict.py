"""Forecasts as a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.angles import band_on_dial, dial_start
from dualflow.data.table import Table
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError, listing
from dualflow.model.corrections.limits import snap_to_limits
from dualflow.model.forecast import bounded
from dualflow.model.model import Model
from dualflow.model.online.state import Bounded, OnlineState
from dualflow.model.status import input_warnings, statuses


def predict(
    model: Model, table: Table, series: Series, level: float = 0.9
) -> Iterator[pd.DataFrame]:
    """Return a row per origin, target and horizon, from every full window.

    `series` is the table's. The result comes in parts, so that it need never be in memory whole.
    """
    origins = series.origins()
    if not len(origins):
        raise _too_short(table, series, "does not have")
    table = model.labelled(table)
    return (_frame(model, table, series, part) for part in bounded(model, series, origins, level))


def predict_latest(
    state: OnlineState, table: Table, series: Series, level: float = 0.9
) -> pd.DataFrame:
    """Return the rows of `predict` from the last origin, with warnings on its inputs in `attrs`."""
    model, origin = state.model, series.end - 1
    if origin - int(series.first[origin]) < series.span - 1:
        raise _too_short(table, series, "does not end with")
    state.rewind(origin)  # it may have been asked about this origin before
    [part] = state.bounded(series, torch.tensor([origin]), level)
    forecasts = _frame(model, model.labelled(table), series, part)
    forecasts.attrs["notes"] = [*counter_notes(model), *input_warnings(model, series)]
    return forecasts


def counter_notes(model: Model) -> list[str]:
    """Return a sentence on any targets whose forecasts are rates and not counts."""
    names = [name for name in model.task.targets if name in model.conditioning.rates]
    return [f"Counters, forecast as their rise per row: {listing(names)}."] if names else []


def _too_short(table: Table, series: Series, lacks: str) -> DualFlowError:
    return DualFlowError(
        f"{table.source} {lacks} {series.span} rows without a gap, which the model needs for a "
        "forecast. Give a longer period."
    )


def _frame(model: Model, table: Table, series: Series, part: Bounded) -> pd.DataFrame:
    """Return some forecasts as rows of `predict`, in the targets' own units."""
    task, origins = model.task, part.origins
    forecast, lower, upper = map(model.in_units, (part.forecast.model, part.lower, part.upper))
    for at, name in enumerate(task.targets):
        if name in task.angles:
            start = dial_start(model.scaling.low[task.target_nodes[at]])
            lower[at], upper[at] = band_on_dial(lower[at], upper[at], start)
    for array in (forecast, lower, upper):
        snap_to_limits(model.training_ranges.limits_in_units, model.target_scale, array)

    actual = _actual(task.targets, table, series, origins)
    values = {"prediction": forecast, "lower": lower, "upper": upper, "actual": actual}
    columns = forecast_keys(table, origins, series.steps, {"target": task.targets})
    columns |= {name: array.transpose(2, 0, 1).ravel() for name, array in values.items()}
    columns["status"] = statuses(model, series, origins).repeat(len(series.steps))
    return pd.DataFrame(columns, copy=False)


def _actual(targets: Sequence[str], table: Table, series: Series, origins: Tensor) -> np.ndarray:
    """Return the labels exactly as the table has them, or NaN. Shape (targets, horizons, batch)."""
    rows, exists = (values.numpy() for values in series.ahead(origins))
    first = int(rows.min())
    readings = table.values(targets, slice(first, int(rows.max()) + 1))
    is_label = exists & ~np.isnan(series.readings.numpy()[rows]).transpose(2, 0, 1)
    return np.where(is_label, readings[:, rows - first], np.nan)


def joined(parts: Iterator[pd.DataFrame]) -> pd.DataFrame:
    """Return the parts of `predict` as one table."""
    frames = list(parts)
    if len(frames) == 1:
        return frames[0]
    status = pd.api.types.union_categoricals([frame.pop("status") for frame in frames])
    return pd.concat(frames, ignore_index=True).assign(status=status)


def forecast_keys(
    table: Table, origins: Tensor, steps: Tensor, names: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """Return the key columns for values of the shape (origins, names, steps), once flattened.

    They are `origin`, `time`, each of the `names`, `horizon` and any `episode`.
    """
    shape = (len(origins), len(next(iter(names.values()))), len(steps))
    origin, item, step = np.indices(shape, np.int32).reshape(3, -1)
    rows = origins.numpy()
    ahead = steps.numpy()
    times = table.times_after(rows.repeat(len(ahead)), np.tile(ahead, len(rows)))
    keys: dict[str, Any] = {
        "origin": table.frame.index.array.take(rows[origin]),
        "time": times.array.take(origin * len(ahead) + step),
    }
    keys |= {column: _categories(tuple(labels)).take(item) for column, labels in names.items()}
    keys["horizon"] = ahead[step]
    if table.episodes:
        stretch = np.searchsorted(table.starts, rows, "right") - 1
        keys["episode"] = _categories(table.episodes).take(stretch[origin])
    return keys


@lru_cache(maxsize=8)
def _categories(labels: tuple[str, ...]) -> "pd.Categorical[str]":
    """Return labels as categories. Building those takes longer than a small forecast does."""
    return pd.Categorical(labels)
