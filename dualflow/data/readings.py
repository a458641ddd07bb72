"""The prepared table that the forecaster, the monitor, discovery and what-if all start from.

A `Table` holds what a file said. `Readings` holds what is taken to be true of the plant: values
that a historian made up are blank. Each method returns another view of the same rows, and copies
only the columns that it changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dualflow.budgets import BUDGETS
from dualflow.data.angles import centred_on
from dualflow.data.conditioning import historian, kinds, repeats
from dualflow.data.conditioning.recognised import Conditioning, Limit
from dualflow.data.conditioning.upsets import Upsets
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.stats.gaps import stretch_starts
from dualflow.stats.lag_designs import delayed


@dataclass(frozen=True)
class Readings:
    """A table with a run's `conditioning` applied.

    It may hold several assets, each with its own unbroken stretches. Nothing is computed across
    the break between two stretches.

    Attributes:
        table: the readings in their own units, NaN where there is none.
        recorded: the table as it was read.
    """

    table: Table
    conditioning: Conditioning
    recorded: Table

    @classmethod
    def of(
        cls, recorded: Table, conditioning: Conditioning, keep_interpolated: bool = False
    ) -> "Readings":
        """Return a table's readings without the values that were interpolated or held.

        Those are no measurements, so they are neither inputs nor labels. With `keep_interpolated`,
        the interpolated ones stay as the best guess at what a tag did.
        """
        frame, changed = recorded.frame, {}
        for name, tolerance in conditioning.interpolated.items():
            if name in frame and not keep_interpolated:
                values = frame[name].to_numpy()
                changed[name] = historian.stored_points(values, recorded.starts, tolerance)
        for name in conditioning.held:
            if name in frame:
                changed[name] = historian.new_values(frame[name].to_numpy(), recorded.starts)
        return cls(recorded.with_columns(changed), conditioning, recorded)

    @classmethod
    def taken_as_is(cls, table: Table, conditioning: Conditioning) -> "Readings":
        """Return the readings of a table that has been prepared already."""
        return cls(table, conditioning, table)

    def extended(self, later: Table) -> "Readings":
        """Return the readings with `later` rows added, as `of` would prepare all rows together."""
        return Readings.of(self.recorded.followed_by(later), self.conditioning)

    def by_asset(self) -> dict[str, "Readings"]:
        """Return each asset's or episode's own readings. A table without any is one, named ""."""
        return {
            label: Readings(self.table.only(rows), self.conditioning, self.recorded.only(rows))
            for label, rows in self.table.rows_by_episode().items()
        }

    def __len__(self) -> int:
        return len(self.table.frame)

    @cached_property
    def first(self) -> np.ndarray:
        """For each row, the row at which its unbroken stretch begins."""
        return stretch_starts(self.table.starts, np.ones(len(self), bool))

    # Upsets

    def upset_cells(self) -> np.ndarray:
        """Return a mask of the upset readings, as told at the time. Shape (rows, columns)."""
        return self.conditioning.fences.cells(self.table)

    def frozen_cells(self) -> dict[str, np.ndarray]:
        """Return, for each tag that froze, a mask of its frozen readings, as told at the time."""
        conditioning = self.conditioning
        names = list(conditioning.frozen_after)
        size = 1 + BUDGETS.chunk_cells // max(1, len(self))
        frozen = {}
        for some in (names[start : start + size] for start in range(0, len(names), size)):
            values = self.table.values(some)
            is_repeat = values[:, 1:] == values[:, :-1]
            repeats_twice = is_repeat[:, 1:] & is_repeat[:, :-1]
            repeats_four_times = repeats_twice[:, 2:] & repeats_twice[:, :-2]
            for at in np.flatnonzero(repeats_four_times.any(1)):  # no tag freezes sooner
                name = some[at]
                limit = conditioning.limits.get(name, Limit())
                rows = conditioning.frozen_after[name]
                if (mask := repeats.is_frozen(values[at], self.first, limit, rows)).any():
                    frozen[name] = mask
        return frozen

    def upsets_in_hindsight(self, rows: np.ndarray) -> Upsets:
        """Return the upsets among the mask `rows`, with the run-down into each.

        No other row is read. A run-down shows only from the other side, so time is also reversed.
        """
        table = self.table.blank_outside(rows)
        fences = self.conditioning.fences
        count = len(table.frame)
        reversed_starts = count - np.r_[table.starts[1:], count][::-1]
        forward = fences.find(table, with_ramps=True)
        backward = fences.find(Table(table.frame.iloc[::-1], reversed_starts), with_ramps=True)

        upsets = Upsets(np.zeros(self.table.frame.shape, bool), np.zeros(len(rows), bool))
        upsets.cells[:count] = forward.cells | backward.cells[::-1]
        upsets.rows[:count] = forward.rows | backward.rows[::-1]
        return upsets

    def without(self, cells: np.ndarray) -> "Readings":
        """Return the readings with blanks where the mask `cells` (rows, columns) holds."""
        frame = self.table.frame
        return self._with(
            {
                frame.columns[at]: np.where(cells[:, at], np.nan, frame.iloc[:, at])
                for at in np.flatnonzero(cells.any(0)).tolist()
            }
        )

    # Columns that are no plain numbers

    def with_rates(self, counters: Sequence[str] | None = None) -> "Readings":
        """Return the readings with each counter's rise per row in its place, blank at a reset."""
        counts = self._columns(self.conditioning.counters if counters is None else counters)
        return self._with({name: kinds.rate(values, self.table.starts) for name, values in counts})

    def as_forecast(self) -> "Readings":
        """Return the readings in the terms of the forecaster's inputs and labels."""
        return self.with_rates(self.conditioning.rates)

    def centred(self, names: Sequence[str], scaling: Scaling) -> "Readings":
        """Return the readings with each angle within half a turn of its mean in `scaling`.

        An angle then acts like any other number, unless it passes the side opposite its mean.
        """
        means = dict(zip(names, scaling.mean, strict=True))
        angles = self._columns([name for name in self.conditioning.angles if name in means])
        return self._with({name: centred_on(values, means[name]) for name, values in angles})

    def as_they_arrive(self) -> "Readings":
        """Return the readings with each stored point of an interpolated tag a row later.

        Only the next row shows that a point was stored, so a live scan cannot have it sooner.
        """
        points = self._columns(list(self.conditioning.interpolated))
        return self._with({name: delayed(values, 1, self.first) for name, values in points})

    # Arrays

    def standardised(self, names: Sequence[str], scaling: Scaling) -> np.ndarray:
        """Return these columns in standard deviations, NaN where blank. Shape (names, rows)."""
        scores = np.empty((len(names), len(self)), np.float32)
        size = 1 + BUDGETS.chunk_cells // max(1, len(self))
        for start in range(0, len(names), size):
            some = slice(start, start + size)
            scores[some] = scaling.of(some).standardise(self.table.values(names[some]))
        return scores

    def give_up_standardised(self, names: Sequence[str], scaling: Scaling) -> np.ndarray:
        """Return `standardised`, and leave the tables without columns.

        Each column is freed as it is read, so that a large table is never in memory twice.
        """
        columns = {name: column.to_numpy() for name, column in self.table.frame.items()}
        self.table.frame = self.recorded.frame = pd.DataFrame(index=self.table.frame.index)
        scores = np.empty((len(names), len(self)), np.float32)
        for at, name in enumerate(names):
            scores[at] = scaling.of([at]).standardise(columns.pop(name)[None])
        return scores

    def _columns(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield those of these columns that the table has."""
        frame = self.table.frame
        return ((name, frame[name].to_numpy()) for name in names if name in frame)

    def _with(self, columns: Mapping[str, np.ndarray]) -> "Readings":
        return replace(self, table=self.table.with_columns(columns)) if columns else self
