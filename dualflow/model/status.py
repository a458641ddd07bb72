"""What is doubtful about the inputs of each forecast."""

import numpy as np
import pandas as pd
from torch import Tensor

from dualflow.data.series import Series
from dualflow.data.table import Table
from dualflow.errors import listing
from dualflow.model.model import Model


def statuses(model: Model, series: Series, origins: Tensor) -> "pd.Categorical[str]":
    """For each origin and then each target: `ok`, or the doubt and the tag."""
    task, (cause, effect) = model.task, model.task.link_ends
    labels = ["ok", "short history", *(f"no future values: {name}" for name in task.known)]
    short = (origins - series.first[origins] + 1 < task.lags.enough).numpy()
    codes = np.repeat(short[:, None], len(task.targets), 1).astype(np.int32)
    rows, inside = series.ahead(origins)
    for at, tap in enumerate(series.known.tolist() if task.horizon else ()):
        lacking = (series.future[rows, at].isnan() | ~inside).any(0).numpy()
        codes[np.ix_(lacking, effect[cause == tap])] = 2 + at
    return pd.Categorical.from_codes(codes.ravel(), pd.Index(labels))


def input_warnings(model: Model, table: Table) -> list[str]:
    """The inputs that are stale, or outside their training range, at the end of the table."""
    stale, outside = [], []
    for name in model.inputs:
        at, values = model.task.position[name], table.frame[name].to_numpy()[table.starts[-1] :]
        low, high = model.scaling.low[at], model.scaling.high[at]
        read = np.flatnonzero(~np.isnan(values))
        if age := len(values) - 1 - (read[-1] if len(read) else -1):
            stale.append(f"{name} ({age} step{'s' * bool(age > 1)} old)")
        recent = values[-model.task.lags.least :]
        if len(beyond := recent[(recent < low) | (recent > high)]):
            outside.append(f"{name} ({beyond[-1]:.6g}, trained on {low:.6g} to {high:.6g})")
    found = {"Stale inputs, carried forward": stale, "Inputs outside the training range": outside}
    return [f"{what}: {listing(names, 20)}." for what, names in found.items() if names]
