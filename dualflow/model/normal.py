"""Every node's normal behaviour, which the checkpoint keeps for `root-cause`.

A node has an error against its own last reading and, if it is a target, one against the model.
Four `signs` of trouble are read from each, and the largest that training and validation rows
showed of a sign is its edge. No readings are stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from dualflow.data.scaling import Scaling
from dualflow.data.series import Series
from dualflow.data.table import Table

if TYPE_CHECKING:
    from dualflow.model.model import Model

SHORT, LONG = 4, 16  # rows over which errors are averaged
PERIODS = 16  # what happened in only one or two of these is taken for a glitch
GLITCH = 20  # the most that a glitch scores when it happens again
FEW = 30  # readings, from which an edge is taken to lie twice as far out
SMALLEST = 0.01  # of a spread, or of a flat tag's value: a smaller departure is always normal
CELLS = 2**17  # readings handled at a time


@dataclass(frozen=True)
class NormalBehaviour:
    """Per node, but `error` per target."""

    memory: Tensor
    missing: Tensor
    doubt: Tensor
    change: Tensor
    error: Tensor


def describe_nodes(table: Table, scaling: Scaling, rows: np.ndarray) -> NormalBehaviour:
    """What is normal for each node on its own, among the mask `rows`."""
    chosen, names, parts = np.flatnonzero(rows), sorted(table.frame.columns), []
    breaks = np.isin(chosen, table.starts) | (np.diff(chosen, prepend=-2) > 1)
    size = 1 + CELLS // len(chosen)
    for group in (slice(at, at + size) for at in range(0, len(names), size)):
        z = standard(table, names[group], Scaling(*(part[group] for part in scaling)), chosen)
        before = previous(z, breaks)
        products = z * before
        pairs = ~np.isnan(products)
        power = (before**2).sum(1, where=pairs, keepdims=True) + 1e-9
        memory = (products.sum(1, where=pairs, keepdims=True) / power).clip(0, 1)
        count = (~np.isnan(z)).sum(1, keepdims=True)
        edges = _edges(_peaks(z - memory * before, PERIODS), pairs.sum(1, keepdims=True))
        parts.append((memory, 1 - count / len(chosen), _doubt(count), edges))
    found = [torch.from_numpy(np.concatenate(part, -2)) for part in zip(*parts, strict=True)]
    return NormalBehaviour(*found[:4], error=torch.zeros(0))  # type: ignore[misc]


def describe_errors(model: "Model", series: Series, rows: np.ndarray) -> NormalBehaviour:
    """Keep what is normal for each target's error at its first horizon, among the mask `rows`.

    These are the linear flow's errors: they hold for every epoch, and are hardly smaller on the
    rows that it was fitted on than on new ones.
    """
    network, origins, peaks = model.network, series.origins(rows), []
    count = np.zeros((len(model.task.targets), 1))
    for period in origins.tensor_split(min(PERIODS, len(origins))):
        parts = model.batches(network.linear, series, period)
        expected = torch.cat([forecast[:, 0] for _, forecast in parts], 1)
        errors = (series.labels(period, rows)[:, 0].contiguous() - expected).numpy()
        peaks.append(_peaks(errors, 1))
        count += (~np.isnan(errors)).sum(1, keepdims=True)
    return replace(model.normal, error=torch.from_numpy(_edges(np.concatenate(peaks, 2), count)))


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


def _peaks(errors: np.ndarray, periods: int) -> np.ndarray:
    """(4, nodes, periods) each sign's largest value in each of some equal periods."""
    starts = np.arange(periods) * errors.shape[1] // periods
    return np.stack([np.maximum.reduceat(sign, starts, 1) for sign in signs(errors)])


def _edges(peaks: np.ndarray, count: np.ndarray) -> np.ndarray:
    """(4, nodes, 1) the largest of the `peaks` of `count` errors, lowered if a glitch set it."""
    *_, third, _, largest = np.moveaxis(np.sort(peaks)[..., None], 2, 0)
    return (2 * third).clip(largest / GLITCH, largest).clip(SMALLEST) * _doubt(count)


def _doubt(count: np.ndarray) -> np.ndarray:
    """How much further out an edge may lie than `count` values suggest."""
    return (1 + (FEW / (count + 1e-3)) ** 2).astype(np.float32)
