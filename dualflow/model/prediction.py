"""Forecasts as a table, and doubts about the inputs behind them."""

import numpy as np
import pandas as pd
import torch

from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing
from dualflow.model.calibration import interval
from dualflow.model.model import Model


def predict(model: Model, table: Table, latest: bool = False, level: float = 0.9) -> pd.DataFrame:
    """A row per origin, target and horizon: from every full window, or only from the `latest`."""
    lower, upper = interval(model, level)
    series = model.series(table)
    origins, rows = series.origins(), len(table.frame)
    if latest:
        origins = origins[origins == rows - 1]
    if not len(origins):
        raise DualFlowError(
            f"{table.source} {'does not end with' if latest else 'does not have'} {series.span} "
            "rows without a gap, which the model needs for a forecast. Give a longer period."
        )
    forecast = model.forecast(series, origins).model
    ahead, inside = (values.numpy().T for values in series.ahead(origins))
    readings = table.frame.reindex(columns=list(model.layout.targets)).to_numpy()
    actual = np.where(inside[:, None], readings[ahead].transpose(0, 2, 1), np.nan)
    values = {"prediction": forecast, "lower": forecast + lower, "upper": forecast + upper}
    columns = {name: model.in_units(v).transpose(2, 0, 1).ravel() for name, v in values.items()}
    keys = forecast_keys(table, origins, series.steps, {"target": list(model.layout.targets)})
    return keys.assign(**columns, actual=actual.ravel())


def forecast_keys(
    table: Table, origins: torch.Tensor, steps: torch.Tensor, names: dict[str, list[str]]
) -> pd.DataFrame:
    """`origin`, `time`, the `names` and `horizon`, for values of shape (origins, names, steps)."""
    shape = (len(origins), len(next(iter(names.values()))), len(steps))
    origin, item, step = np.indices(shape, np.int32).reshape(3, -1)
    rows, ahead = origins.numpy(), steps.numpy()
    times = table.times_after(rows.repeat(len(ahead)), np.tile(ahead, len(rows)))
    keys = {"origin": table.frame.index[rows][origin], "time": times[origin * len(ahead) + step]}
    named = {column: pd.Categorical(labels)[item] for column, labels in names.items()}
    frame = pd.DataFrame({**keys, **named, "horizon": ahead[step]}, copy=False)
    if table.episodes:
        stretch = np.searchsorted(table.starts, rows, "right") - 1
        frame["episode"] = pd.Categorical(table.episodes)[stretch[origin]]
    return frame


def doubts(model: Model, table: Table) -> list[str]:
    """The inputs that are stale, or outside their training range, at the end of the table."""
    stale, absent, outside = [], [], []
    window, max_gap = model.config.model.nfeat, model.config.data.max_gap
    for name in model.inputs:
        at, values = model.layout.position[name], table.frame[name].to_numpy()[table.starts[-1] :]
        low, high = model.scaling.low[at], model.scaling.high[at]
        read = np.flatnonzero(~np.isnan(values))
        age = len(values) - 1 - read[-1] if len(read) else np.inf
        if age > max_gap:
            absent.append(name)
        elif age:
            stale.append(f"{name} ({age} step{'s' * bool(age > 1)} old)")
        recent = values[-window:]
        if len(beyond := recent[(recent < low) | (recent > high)]):
            outside.append(f"{name} ({beyond[-1]:.6g}, trained on {low:.6g} to {high:.6g})")
    found = {
        "Stale inputs, carried forward": stale,
        f"Stale inputs, over {max_gap} steps old and replaced by their training mean": absent,
        "Inputs outside the training range": outside,
    }
    return [f"{what}: {listing(names, 20)}." for what, names in found.items() if names]
