"""Every node's normal behaviour, which the checkpoint keeps for `root-cause`.

A node has an error against its own last reading and, if it is a target, one against the model.
Four `signs` of trouble are read from each, and the largest that training and validation rows
showed of a sign is its edge. No readings are stored.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dualflow.data.series import Scaling, Series
from dualflow.data.table import Table
from dualflow.training.model import Model

MOST_ROWS, PIECES = 8192, 64  # a longer table is sampled in evenly spread pieces
SHORT, LONG = 4, 16  # rows over which errors are averaged
PERIODS = 16  # what happened in only one or two of these is taken for a glitch
FEWEST = 8  # errors from which an edge can be told
SMALLEST = 0.01  # of a spread, or of a flat tag's value: a smaller departure is always normal


def describe_nodes(table: Table, scaling: Scaling, rows: np.ndarray) -> dict[str, Tensor]:
    """What is normal for each node on its own, among the mask `rows`."""
    chosen = _sample(np.flatnonzero(rows))
    z = standard(table, sorted(table.frame.columns), scaling, chosen)
    before = previous(z, np.isin(chosen, table.starts) | (np.diff(chosen, prepend=-2) > 1))
    products = z * before
    known = ~np.isnan(products)
    memory = (products.sum(1, where=known) / ((before**2).sum(1, where=known) + 1e-9)).clip(0, 1)
    found = {
        "memory": memory[:, None],
        "missing": np.isnan(z).mean(1, keepdims=True),
        "change": _edges(z - memory[:, None] * before),
    }
    return {f"normal_{name}": torch.from_numpy(values) for name, values in found.items()}


def describe_errors(model: Model, series: Series, rows: np.ndarray) -> None:
    """Keep what is normal for each target's error at its first horizon, among the mask `rows`.

    These are the linear flow's errors: they hold for every epoch, and are hardly smaller on the
    rows that it was fitted on than on new ones.
    """
    network, origins = model.network, torch.from_numpy(_sample(series.origins(rows).numpy()))
    parts = model.batches(lambda windows: network.linear(network.align(windows)), series, origins)
    errors = [series.labels(batch, rows)[:, 0] - forecast[:, 0] for batch, forecast in parts]
    model.statistics["normal_error"] = torch.from_numpy(_edges(torch.cat(errors, 1).numpy()))


def standard(table: Table, names: Sequence[str], scaling: Scaling, rows: np.ndarray) -> np.ndarray:
    """(nodes, rows) standardised readings, NaN where there is none."""
    z = np.full((len(names), len(rows)), np.nan, np.float32)
    for at, (name, scale) in enumerate(zip(names, scaling.scale, strict=True)):
        if name in table.frame:
            values = table.frame[name].to_numpy()[rows]
            z[at] = ((values - scaling.mean[at]) / scale).clip(-1e6, 1e6)
    return z


def previous(z: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The reading a row before each of `z`; NaN at the `breaks`."""
    return np.where(breaks, np.nan, np.roll(z, 1, 1))


def signs(errors: np.ndarray) -> list[np.ndarray]:
    """Four like `errors` (nodes, rows): a jump, a short and a long bias, and added noise."""
    errors = np.where(np.isnan(errors), 0, errors)
    size = abs(errors)
    biases = [abs(trailing(errors, rows)) / rows for rows in (SHORT, LONG)]
    return [size, *biases, trailing(size, LONG) / LONG]


def trailing(values: np.ndarray, rows: int, join: np.ufunc = np.add) -> np.ndarray:
    """The sum, or another `join`, of each column and those before it; `rows` is a power of two."""
    for step in 2 ** np.arange(rows.bit_length() - 1):
        joined = np.empty_like(values)
        joined[:, :step] = values[:, :step]
        join(values[:, step:], values[:, :-step], out=joined[:, step:])
        values = joined
    return values


def _edges(errors: np.ndarray) -> np.ndarray:
    """(4, nodes, 1) each sign's largest value, lowered if a lone glitch set it."""
    starts = np.arange(PERIODS) * errors.shape[1] // PERIODS
    peaks = np.sort([np.maximum.reduceat(sign, starts, 1) for sign in signs(errors)])
    largest = peaks[..., -1:]
    edges = (2 * peaks[..., -3:-2]).clip(largest / 20, largest).clip(SMALLEST)
    return np.where((~np.isnan(errors)).sum(1, keepdims=True) < FEWEST, np.inf, edges)


def _sample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= MOST_ROWS:
        return rows
    size = MOST_ROWS // PIECES
    starts = np.linspace(0, len(rows) - size, PIECES).astype(int)
    return rows[(starts[:, None] + np.arange(size)).ravel()]
