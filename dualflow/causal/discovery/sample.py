"""The readings that edges are tested on, and the rows in which each effect is explained."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.causal.discovery.cycles import without_cycles
from dualflow.config import DataConfig
from dualflow.data.angles import wrapped
from dualflow.data.conditioning.recognition import recognise
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.stats.gaps import stretch_starts
from dualflow.stats.search.features import LEAST_SHARE, LaggedColumns

FEWEST_ROWS, ENOUGH_ROWS, MOST_ROWS = 30, 2048, 8192  # per effect
BUDGET = 2**20  # rows × the size of the graph, which decides between the last two
LONGEST = 32  # lags are searched up to this, or to twice the model's window
RUN_UP = 4  # rows at the start of a stretch that have too little past to be explained

Pair = tuple[str, str]


@dataclass(frozen=True)
class Sample:
    """Columns in the order of their names, so that the order of a file changes nothing.

    Attributes:
        used: a mask of the rows that are read at all.
        rows: for each column that can be tested as an effect, where.
        window: the lags that are also tested as a whole.
        notes: what was set aside.
    """

    names: list[str]
    columns: LaggedColumns
    used: np.ndarray
    rows: dict[int, np.ndarray]
    window: int
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, table: Table, used: np.ndarray, data: DataConfig, window: int, size: int
    ) -> "Sample":
        """The `used` rows of a table, for a graph of about `size` nodes and edges.

        Shutdowns, glitches and interpolated values are left out, and a counter becomes its rate.
        """
        seen = recognise(table, used, np.zeros_like(used), data)
        prepared = Readings.of(table, seen)
        upsets = prepared.upsets_in_hindsight(used)
        table, used = prepared.with_rates().without(upsets.cells).table, used & ~upsets.rows
        names, row = sorted(table.frame.columns), np.arange(len(used))
        first = stretch_starts(table.starts, used)
        age = (row - first)[used]
        span = int(2 * age.mean()) + 1 if len(age) else 0  # of the stretch around a typical row
        longest = min(max(LONGEST, 2 * window), max(2, min(len(age) // 10, span // 4)))
        readings = (_readings(table, name, used, seen.angles) for name in names)
        columns = LaggedColumns.of(readings, len(names), used, first, data.max_gap, longest)
        columns = without_cycles(columns, table, used)

        order = np.random.default_rng(0).permutation(row[used][age >= min(RUN_UP, span // 12)])
        most = min(MOST_ROWS, max(ENOUGH_ROWS, BUDGET // max(1, size)))
        rows = {
            at: _rows(columns, at, order, most) for at in np.flatnonzero(columns.moves).tolist()
        }
        enough = {at: found for at, found in rows.items() if len(found) >= FEWEST_ROWS}
        return cls(names, columns, used, enough, window, seen.notes)

    @cached_property
    def place(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def seldom(self) -> np.ndarray:
        """(columns,) marks those that may act between their readings."""
        return self.columns.read.sum(1) < LEAST_SHARE * self.used.sum()

    def places(self, names: Iterable[str], among: np.ndarray) -> list[int]:
        """The positions of those `names` that are columns and marked in `among`."""
        return sorted(at for at in map(self.place.get, names) if at is not None and among[at])

    def mask(self, pairs: Collection[Pair]) -> np.ndarray:
        """(columns, columns) marks the (cause, effect) `pairs`."""
        marked = np.zeros((len(self.names),) * 2, bool)
        for cause, effect in pairs:
            marked[self.place[cause], self.place[effect]] = cause != effect
        return marked


def _readings(table: Table, name: str, used: np.ndarray, angles: Collection[str]) -> np.ndarray:
    """A column's readings; an angle is turned so that it wraps opposite its mean direction."""
    values = table.frame[name].to_numpy()
    if name in angles:
        return wrapped(values - Scaling.fit(table, [name], used, angles).mean[0])
    return values


def _rows(columns: LaggedColumns, effect: int, order: np.ndarray, most: int) -> np.ndarray:
    """The first `most` rows in `order` that have a reading, and every move if there are few."""
    read, values = columns.read[effect], columns.values[effect]
    rows = order[read[order]]
    unbroken = rows[read[rows - 1]]
    rows = unbroken if len(unbroken) > 0.7 * len(rows) else rows
    moved = rows[values[rows] != values[rows - 1]]
    return np.union1d(rows[:most], moved if len(moved) < most / 2 else moved[:0])
