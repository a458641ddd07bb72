"""Every node's normal behaviour, kept in the checkpoint, and how far readings depart from it.

A node is watched through its level, through its error against its own last reading and, if it is
a target, through the model's error. Each sign is scaled so that 1 is the edge of what the training
and validation rows showed.
"""

import numpy as np
import torch
from torch import Tensor

from dualflow.data.series import Scaling, Series
from dualflow.data.table import Table
from dualflow.training.model import Model

MOST_ROWS, BLOCKS = 4096, 16  # the sample of a long table: unbroken blocks, evenly spread
SHORT, LONG = 4, 16  # rows over which errors are averaged
SMALLEST = 0.01  # of a spread, or of a flat tag's value: a departure below this is always normal
Q, MIX = 0.99, 0.5


def describe_nodes(table: Table, scaling: Scaling, rows: np.ndarray) -> dict[str, Tensor]:
    """What is normal for each node on its own, among the mask `rows`."""
    chosen = _sample(np.flatnonzero(rows))
    z = standard(table, sorted(table.frame.columns), scaling, chosen)
    before = previous(z, np.isin(chosen, table.starts) | (np.diff(chosen, prepend=-2) > 1))
    memory = (np.nansum(z * before, 1) / (np.nansum(before**2 + 0 * z, 1) + 1e-9)).clip(0, 1)
    found = {
        "memory": memory,
        "missing": np.isnan(z).mean(1),
        "change": _edges(z - memory[:, None] * before),
    }
    return {f"normal_{name}": torch.from_numpy(values) for name, values in found.items()}


def describe_errors(model: Model, series: Series, rows: np.ndarray) -> None:
    """Keep what is normal for each target's error one step on, once the linear flow is fitted."""
    network, origins = model.network, _sample(series.origins(rows).numpy())
    parts = model.batches(
        lambda windows: network.linear(network.align(windows)), series, torch.from_numpy(origins)
    )
    errors = [(series.labels(batch, rows) - forecast)[:, 0] for batch, forecast in parts]
    model.statistics["normal_error"] = torch.from_numpy(_edges(torch.cat(errors, 1).numpy()))


def standard(table: Table, names: list[str], scaling: Scaling, rows: np.ndarray) -> np.ndarray:
    """(nodes, rows) standardised readings, NaN where there is none."""
    values = table.frame.iloc[rows].reindex(columns=names).to_numpy(float).T
    return ((values - scaling.mean[:, None]) / scaling.scale[:, None]).clip(-1e6, 1e6).astype("f")


def previous(z: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The reading a row before each of `z`; NaN at the `breaks`."""
    return np.where(breaks, np.nan, np.roll(z, 1, 1))


def signs(errors: np.ndarray) -> np.ndarray:
    """(nodes, rows) -> (4, nodes, rows): a jump, a short and a long bias, and added noise."""
    errors = np.where(np.isnan(errors), 0, errors)
    short = trailing(errors, SHORT)
    found = [
        errors,
        short / SHORT,
        trailing(errors, LONG) / LONG,
        trailing(abs(errors), LONG) / LONG,
    ]
    return abs(np.stack(found))


def trailing(values: np.ndarray, rows: int, join: np.ufunc = np.add) -> np.ndarray:
    """The sum, or another `join`, of each column and those before it; `rows` is a power of two."""
    values = values.copy()
    for step in 2 ** np.arange(rows.bit_length() - 1):
        values[:, step:] = join(values[:, step:], values[:, :-step])
    return values


def _edges(errors: np.ndarray) -> np.ndarray:
    """(4, nodes, 1) between a high quantile of each sign and its largest value."""
    ordered = np.sort(signs(errors))
    high = ordered[..., int(Q * (ordered.shape[2] - 1)), None]
    return np.maximum(high + MIX * (ordered[..., -1:] - high), SMALLEST)


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= MOST_ROWS:
        return rows
    size = MOST_ROWS // BLOCKS
    starts = np.linspace(0, len(rows) - size, BLOCKS).astype(int)
    return rows[(starts[:, None] + np.arange(size)).ravel()]
