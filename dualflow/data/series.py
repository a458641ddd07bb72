"""A table as a model sees it: standardised, filled, and sliced into windows and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.layout import Layout
from dualflow.data.table import Table

_FARTHEST = 1e15  # standard deviations; keeps an absurd reading from overflowing float32


class Scaling(NamedTuple):
    """Per node, over its training readings, in its own units. All are NaN for an empty column."""

    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, table: Table, names: Sequence[str], rows: np.ndarray) -> "Scaling":
        stats = np.full((4, len(names)), np.nan)
        for at, name in enumerate(names):
            values = table.frame[name].to_numpy()[rows]
            if len(values := values[~np.isnan(values)]):
                low, high = values.min(), values.max()
                flat = high - low <= 1e-13 * abs(high)  # no more than rounding
                stats[:, at] = (
                    (low, 0, low, high) if flat else (values.mean(), values.std(), low, high)
                )
        return cls(*stats)

    @property
    def scale(self) -> np.ndarray:
        """What readings are divided by: the standard deviation, unless the column was flat."""
        return np.where(
            self.spread > 0, self.spread, np.where(abs(self.mean) > 0, abs(self.mean), 1)
        )


@dataclass(frozen=True)
class Series:
    """Windows and labels are sliced from these arrays; a sample is known by its origin row.

    Attributes:
        inputs: (rows, nodes) standardised readings, carried forward or else zero.
        readings: (rows, targets) standardised readings, NaN where there was none.
        first: (rows,) the row where each row's unbroken stretch begins.
        span: rows in a window, which ends at the origin.
        steps: (horizons,) how far each label lies after the origin.
    """

    inputs: Tensor
    readings: Tensor
    first: Tensor
    span: int
    steps: Tensor

    def origins(self, rows: np.ndarray | None = None) -> Tensor:
        """Every row that ends a full window; with a mask of `rows`, those with a label in it."""
        origins = torch.nonzero(torch.arange(len(self.first)) - self.first >= self.span - 1)[:, 0]
        if rows is None:
            return origins
        labelled = torch.from_numpy(rows) & ~self.readings.isnan().all(1)
        ahead, inside = self.ahead(origins)
        return origins[(labelled[ahead] & inside).any(0)]

    def windows(self, origins: Tensor) -> Tensor:
        """(nodes, span, batch), oldest first. A stretch's first row stands in for earlier ones.

        The result is a transposed view, in which nodes lie next to each other.
        """
        back = torch.arange(1 - self.span, 1, device=origins.device)[:, None]
        rows = torch.maximum(origins + back, self.first[origins])
        return self.inputs.index_select(0, rows.flatten()).T.unflatten(1, rows.shape)

    def ahead(self, origins: Tensor) -> tuple[Tensor, Tensor]:
        """The row of each label, and whether it exists in the same stretch: (horizons, batch)."""
        wanted = origins + self.steps[:, None]
        rows = wanted.clamp(max=len(self.first) - 1)
        return rows, (rows == wanted) & (self.first[rows] == self.first[origins])

    def labels(self, origins: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """(targets, horizons, batch), NaN where there is no reading or it lies outside `rows`."""
        ahead, inside = self.ahead(origins)
        if rows is not None:
            inside &= torch.from_numpy(rows)[ahead]
        return self.readings[ahead].masked_fill_(~inside[..., None], torch.nan).permute(2, 0, 1)

    def to(self, device: torch.device) -> "Series":
        """A series whose `windows` are taken on `device`."""
        return replace(self, inputs=self.inputs.to(device), first=self.first.to(device))


def standardise(
    table: Table,
    layout: Layout,
    scaling: Scaling,
    config: Config,
    kept: np.ndarray | None = None,
    consume: bool = False,
) -> Series:
    """The series of a table, in which absent columns count as missing.

    Rows outside the mask `kept` are blank and break every window. With `consume`, columns are
    taken out of the table as they are read, so that a large one is never in memory twice.
    """
    data, count = config.data, len(table.frame)
    row = np.arange(count)
    kept = np.ones(count, bool) if kept is None else kept
    begins = ~kept | ~np.roll(kept, 1)
    begins[table.starts] = True
    first = np.maximum.accumulate(row * begins)
    oldest = np.maximum(first, row - min(data.max_gap, count))
    scale, sensors = scaling.scale, set(layout.sensors)
    target = {name: at for at, name in enumerate(layout.targets)}
    inputs = np.zeros((len(layout.nodes), count), np.float32)
    readings = np.empty((len(target), count), np.float32)
    readings[[at for name, at in target.items() if name not in table.frame]] = np.nan
    columns = dict(table.frame.items())
    if consume:
        table.frame = pd.DataFrame(index=table.frame.index)
    for at, name in enumerate(layout.nodes):
        if name not in columns:
            continue
        z = np.where(kept, (columns.pop(name).to_numpy() - scaling.mean[at]) / scale[at], np.nan)
        z = z.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        if name in target:
            readings[target[name]] = z
        if name in sensors:
            if (missing := np.isnan(z)).any():
                latest = np.maximum.accumulate(np.where(missing, -1, row))
                z = np.where(latest >= oldest, z[latest], 0)
            inputs[at] = z
    steps = torch.arange(min(1, data.horizon), data.horizon + 1)
    span = config.model.nfeat + data.reads_present
    share = torch.from_numpy
    return Series(share(inputs).T.contiguous(), share(readings.T), share(first), span, steps)
