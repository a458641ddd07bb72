"""Forecasts as a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from dualflow.data.angles import band_on_dial, dial_start
from dualflow.data.table import Table
from dualflow.data.windows.series import Series
from dualflow.errors import DualFlowError
from dualflow.model.corrections.limits import snapped
from dualflow.model.forecast import Bounded, bounded
from dualflow.model.model import Model
from dualflow.model.status import statuses


def predict(
    model: Model, table: Table, series: Series, latest: bool = False, level: float = 0.9
) -> Iterator[pd.DataFrame]:
    """Return a row per origin, target and horizon: from every full window, or the `latest`.

    `series` is the table's. The result comes in parts, so that it need never be in memory whole.
    """
    origins = series.origins()
    if latest:
        origins = origins[-1:] if len(origins) and origins[-1] == series.end - 1 else origins[:0]
    if not len(origins):
        raise DualFlowError(
            f"{table.source} {'does not end with' if latest else 'does not have'} {series.span} "
            "rows without a gap, which the model needs for a forecast. Give a longer period."
        )
    return (_frame(model, table, series, part) for part in bounded(model, series, origins, level))


def _frame(model: Model, table: Table, series: Series, part: Bounded) -> pd.DataFrame:
    """Return some forecasts as rows of `predict`, in the targets' own units."""
    task, origins = model.task, part.origins
    forecast, lower, upper = map(model.in_units, (part.forecast.model, part.lower, part.upper))
    for at, name in enumerate(task.targets):
        if name in task.angles:
            start = dial_start(model.scaling.low[task.target_nodes[at]])
            lower[at], upper[at] = band_on_dial(lower[at], upper[at], start)
    snapped(model, forecast, lower, upper)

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
