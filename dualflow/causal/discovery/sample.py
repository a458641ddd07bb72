"""The readings that edges are tested on, and the rows in which each effect is explained."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.causal.discovery.cycles import without_cycles
from dualflow.config import DataConfig
from dualflow.data.conditioning.recognition import recognise
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.stats.gaps import stretch_starts
from dualflow.stats.search.features import LEAST_SHARE_KNOWN, LaggedColumns

_FEWEST_ROWS = 30  # per effect; with fewer, the tests' χ² laws do not hold
# Rows per effect, as the budget allows. The fewer show an edge that removes 2% of the error.
_ENOUGH_ROWS, _MOST_ROWS = 2048, 8192
_USUAL_LONGEST_LAG = 32  # bounds the time; a longer model window raises it
_RUN_UP = 4  # rows at the start of a stretch that have too little past to be explained

Pair = tuple[str, str]  # a cause and its effect


@dataclass(frozen=True)
class Sample:
    """Columns in the order of their names, so that the order of a file changes nothing.

    Attributes:
        used: a mask of the rows that are read at all.
        rows: for each column that can be tested as an effect, the rows in which it is explained.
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
        """Return the rows in the mask `used` of a table, for a graph of `size` nodes and edges.

        Shutdowns, glitches and interpolated values are left out, and a counter becomes its rate.
        """
        conditioning = recognise(table, used, np.zeros_like(used), data)
        readings = Readings.of(table, conditioning)
        upsets = readings.upsets_in_hindsight(used)
        used = used & ~upsets.rows
        readings = readings.with_rates().without(upsets.cells)
        angles = conditioning.angles
        table = readings.centred(angles, Scaling.fit(readings.table, angles, used, angles)).table

        # A lag may span a tenth of all rows, and a quarter of a typical stretch.
        first = stretch_starts(table.starts, used)
        rows = np.flatnonzero(used)
        rows_before = rows - first[rows]
        stretch = int(2 * rows_before.mean()) + 1 if len(rows) else 0
        affordable_lag = max(2, min(len(rows) // 10, stretch // 4))
        longest = min(max(_USUAL_LONGEST_LAG, 2 * window), affordable_lag)

        names = sorted(table.frame.columns)
        values = (table.frame[name].to_numpy() for name in names)
        columns = LaggedColumns.of(values, len(names), used, first, data.max_gap, longest)
        columns = without_cycles(columns, table, used)

        run_up = min(_RUN_UP, stretch // 12)  # short episodes have no rows to spare
        shuffled = np.random.default_rng(0).permutation(rows[rows_before >= run_up])
        most = int(np.clip(BUDGETS.sample_cells // 2 // max(1, size), _ENOUGH_ROWS, _MOST_ROWS))
        explained = {}
        for effect in np.flatnonzero(columns.varies).tolist():
            its_rows = _rows_to_explain(columns, effect, shuffled, most)
            if len(its_rows) >= _FEWEST_ROWS:
                explained[effect] = its_rows
        return cls(names, columns, used, explained, window, conditioning.notes)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def is_seldom_read(self) -> np.ndarray:
        """A mask of the columns that may act unseen between their readings."""
        return self.columns.read.sum(1) < LEAST_SHARE_KNOWN * self.used.sum()

    def positions(self, names: Iterable[str], among: np.ndarray) -> list[int]:
        """Return the sorted positions of those `names` that are columns in the mask `among`."""
        found = (self.position[name] for name in names if name in self.position)
        return sorted(at for at in found if among[at])

    def mask(self, pairs: Collection[Pair]) -> np.ndarray:
        """Return a matrix (cause, effect) that marks the `pairs`, except any self-loop."""
        marked = np.zeros((len(self.names), len(self.names)), bool)
        for cause, effect in pairs:
            marked[self.position[cause], self.position[effect]] = cause != effect
        return marked


def _rows_to_explain(
    columns: LaggedColumns, effect: int, shuffled: np.ndarray, most: int
) -> np.ndarray:
    """Return the first `most` of the `shuffled` rows that have a reading of the effect, sorted.

    If the effect seldom moves, all rows in which it does are added, since they hold the evidence.
    """
    values = columns.values[effect]
    rows = shuffled[columns.read[effect, shuffled]]
    moves = rows[values[rows] != values[rows - 1]]
    if len(moves) < most / 2:
        return np.union1d(rows[:most], moves)
    return np.sort(rows[:most])
