"""Upsets in a table: tags that are off or wild, and shutdowns of much of the plant at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualflow.budgets import BUDGETS
from dualflow.data.conditioning.fence import (
    GLITCH_ROWS,
    WILD_RANGES,
    Fence,
    fit_fence,
    is_announced,
    is_mode,
)
from dualflow.data.conditioning.steps import ReadSteps, read_steps
from dualflow.data.table import Table
from dualflow.data.time.durations import DAY
from dualflow.stats.runs import latch, run_length

_PLANT_WIDE = 0.3  # the share of tags that are down in a shutdown; temperatures and levels stay up


class Upsets(NamedTuple):
    """Masks over a table.

    Attributes:
        cells: (rows, columns of the frame) each judged from its own column alone.
        rows: (rows,) the shutdowns.
    """

    cells: np.ndarray
    rows: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        """Every cell that is upset or lies in a shutdown. Shape (rows, columns)."""
        return self.cells | self.rows[:, None]


@dataclass(frozen=True)
class Fences:
    """The `Fence` of each of `names`, as the rows of `values`.

    Attributes:
        shutdowns: False if the plant stops so regularly that a stop is no upset.
    """

    names: tuple[str, ...] = ()
    values: np.ndarray = field(default_factory=lambda: np.empty((0, len(Fence._fields))))
    shutdowns: bool = True

    def cells(self, table: Table, with_ramps: bool = False) -> np.ndarray:
        """Return `Upsets.cells`. Unless `with_ramps`, no row depends on a later one."""
        cells = np.zeros(table.frame.shape, bool)
        for column, fence, (rows, read, steps) in self._suspects(table, sunk=False):
            cells[rows, column] = fence.is_off(read, steps, with_ramps) | fence.is_wild(read, steps)
        return cells

    def are_calm(self, table: Table) -> bool:
        """Return whether no reading in the table could be upset, whatever came before it."""
        return all(next(self._suspects(table, sunk), None) is None for sunk in (False, True))

    def find(self, table: Table, with_ramps: bool = False) -> Upsets:
        """Return the upset cells and the shutdowns."""
        cells = self.cells(table, with_ramps)
        if not self.shutdowns:
            return Upsets(cells, np.zeros(len(cells), bool))
        return Upsets(cells, self._shutdowns(table, with_ramps))

    def _shutdowns(self, table: Table, with_ramps: bool) -> np.ndarray:
        """Return a mask of the rows in which enough tags that fell together are still down."""
        down, falling, off = np.zeros((3, len(table.frame)), np.int32)  # tags in each row
        for _, fence, (rows, read, steps) in self._suspects(table, sunk=True):
            is_off = fence.is_off(read, steps, with_ramps)
            is_down = is_off | (read < fence.floor)
            off[rows[is_off]] += 1
            down[rows[is_down]] += 1
            falling[rows[is_off | (is_down & (steps < -fence.jump))]] += 1
        if not (falling >= 2).any():
            return np.zeros(len(down), bool)

        can_fall = np.array(self.names)[~np.isnan(Fence(*self.values.T).low)]
        reporting = table.frame.notna().to_numpy()[:, table.frame.columns.isin(can_fall)].sum(1)
        enough = np.maximum(_PLANT_WIDE * reporting, 2)
        is_low = latch(falling >= enough, down >= enough)
        outlasts_noise = run_length(is_low) > GLITCH_ROWS
        return latch(outlasts_noise | (off >= enough), is_low)

    def _suspects(self, table: Table, sunk: bool) -> Iterator[tuple[int, Fence, ReadSteps]]:
        """Yield the column, fence and signed readings of the few tags that need a closer look.

        They are those that come near zero, and those that go far enough to be wild or, if `sunk`
        is asked for, below their floor.
        """
        if not (self.names and table.frame.size):
            return
        values, extremes = _columns_and_extremes(table.frame)
        columns = _places(self.names, tuple(table.frame.columns.tolist()))
        fences = Fence(*self.values.T)
        signed = fences.sign * extremes[:, columns]
        lowest = signed.min(0)
        highest = signed.max(0)
        if sunk:
            goes_far = lowest < fences.floor
        else:
            margin = WILD_RANGES * (fences.most - fences.least)
            goes_far = (lowest < fences.least - margin) | (highest > fences.most + margin)

        for at in np.flatnonzero((columns >= 0) & (goes_far | (lowest <= fences.zero))):
            column = values[columns[at]]
            fence = Fence(*self.values[at])
            if goes_far[at] or (abs(column) <= fence.zero).any():
                rows, read, steps = read_steps(column, table.starts)
                yield columns[at], fence, ReadSteps(rows, fence.sign * read, fence.sign * steps)


def fit_fences(
    table: Table, names: Sequence[str], training: np.ndarray, known: Sequence[str] = ()
) -> Fences:
    """Return the fences of these columns, from a table that holds no test row.

    A stop is no upset if it is regular, or if one of the `known` columns announces it.
    """
    is_dated = isinstance(table.frame.index, pd.DatetimeIndex)
    rows_per_day = DAY / table.step_seconds if is_dated and table.step_seconds else np.nan
    schedules = table.values(known)
    each = []
    for name in names:
        values = table.frame[name].to_numpy()
        fence = fit_fence(values, table.starts, training, rows_per_day)
        is_read = ~np.isnan(values)
        is_zero = abs(values[is_read]) <= fence.zero
        if is_zero.any() and is_announced(is_zero, schedules[:, is_read]):
            fence = fence.with_zero_as_usual()
        each.append(fence)

    fences = Fences(tuple(names), np.array(each).reshape(-1, len(Fence._fields)))
    stops = fences.find(table).rows
    are_planned = is_mode(stops, rows_per_day) or is_announced(stops, schedules)
    return replace(fences, shutdowns=not are_planned)


def _columns_and_extremes(frame: pd.DataFrame) -> tuple[Sequence[np.ndarray], np.ndarray]:
    """Return a frame's columns, and each one's lowest and highest value: (2, columns)."""
    if frame.size <= 4 * BUDGETS.chunk_cells:
        block = frame.to_numpy().T
        return block, np.array([np.fmin.reduce(block, 1), np.fmax.reduce(block, 1)])  # type: ignore[return-value]
    columns = [column.to_numpy() for _, column in frame.items()]  # one block would be a copy
    return columns, np.array([(np.fmin.reduce(c), np.fmax.reduce(c)) for c in columns]).T


@lru_cache(maxsize=8)
def _places(names: tuple[str, ...], columns: tuple[str, ...]) -> np.ndarray:
    """Return the place of each of `names` among the `columns`, or -1."""
    return pd.Index(columns).get_indexer(pd.Index(names))
