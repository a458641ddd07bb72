"""Readings on a regular grid of times."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.budgets import BUDGETS
from dualflow.config.reading import NeedsKey
from dualflow.data.inferred import InferredOptions
from dualflow.data.time.calendar import Calendar
from dualflow.data.time.dates import parse_dates, period_named
from dualflow.data.time.grid import SECOND, ticks
from dualflow.data.time.opening_hours import OpeningHours
from dualflow.errors import DualFlowError


def describe_step(step: pd.Timedelta | float) -> str:
    """Return a sampling step as people write it, and as `data.resample` takes it: "5min", "0.5"."""
    if not isinstance(step, pd.Timedelta):
        return f"{step:.10g}"
    seconds = step.total_seconds()
    if seconds and seconds % Calendar("month").nominal.total_seconds() == 0:
        return str(Calendar("month", round(step / Calendar("month").nominal)))
    units = {"D": 86400, "h": 3600, "min": 60}
    unit = next((unit for unit, size in units.items() if seconds % size == 0), "s")
    return f"{seconds / units.get(unit, 1):.10g}{unit}"


@dataclass
class Table:
    """One row per sampling step, in time order within each episode.

    Attributes:
        frame: float64 columns, NaN where missing, indexed by dates, numbers or row numbers.
        starts: the first row of each unbroken stretch.
        episodes: the episode of each stretch, if the table has episodes.
        step: its usual length; None without a time column or with a single row.
        calendar: the rule of steps whose length varies: days or months, or opening hours.
        inferred: the reading options that this file made evident, to be stored with a run.
        in_digits: the dates were written like 199001, which format-1 runs took for numbers.
    """

    frame: pd.DataFrame
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    episodes: tuple[str, ...] | None = None
    step: pd.Timedelta | float | None = None
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    source: str = "the table"
    inferred: InferredOptions = field(default_factory=InferredOptions)
    calendar: Calendar | OpeningHours | None = None
    in_digits: bool = False

    @property
    def step_seconds(self) -> float | None:
        """The step in seconds, or in the time column's own unit if that holds plain numbers."""
        return self.step.total_seconds() if isinstance(self.step, pd.Timedelta) else self.step

    def clock_steps(self) -> np.ndarray | None:
        """Return each row's time as a rough number of steps since 1970 or zero; None without times.

        The step is cut to two digits, so that two estimates of an uneven one count alike.
        """
        if not (step := self.step_seconds):
            return None
        if isinstance(self.step, pd.Timedelta):
            times = ticks(self.frame.index) / SECOND
        else:
            times = self.frame.index.to_numpy(float)
        unit = 10.0 ** (math.floor(math.log10(step)) - 1)
        rough_step = math.floor(step / unit + 1e-6) * unit
        return np.floor(times / rough_step + 0.25).astype(np.int64)  # no round time is on an edge

    def values(self, names: Sequence[str], rows: slice = slice(None)) -> np.ndarray:
        """Return these columns, with NaN for any that is absent. Shape (names, rows)."""
        place = {name: at for at, name in enumerate(self.frame.columns.tolist())}
        present = [at for at, name in enumerate(names) if name in place]
        columns = [place[names[at]] for at in present]
        frame = self.frame
        if frame.size > BUDGETS.chunk_cells:
            frame = frame.iloc[rows]
            rows = slice(None)
        if frame.size <= 4 * BUDGETS.chunk_cells:  # one block is quicker than pandas' indexing
            found = frame.to_numpy().T[columns, rows]
        else:
            found = frame.iloc[:, columns].to_numpy().T
        if len(present) == len(names):
            return found
        values = np.full((len(names), found.shape[1]), np.nan)
        values[present] = found
        return values

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> "Table":
        """Return the table with these columns replaced. The others are shared, not copied."""
        if not columns:
            return self
        frame = self.frame.copy(deep=False)
        for name, values in columns.items():
            frame[name] = values
        return replace(self, frame=frame)

    def only(self, rows: np.ndarray) -> "Table":
        """Return a table of these row numbers. A stretch breaks wherever rows are skipped."""
        stretches = self.starts.searchsorted(rows, "right") - 1
        starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | np.isin(rows, self.starts))
        episodes = self.episodes and tuple(self.episodes[at] for at in stretches[starts])
        return replace(self, frame=self.frame.iloc[rows], starts=starts, episodes=episodes)

    def from_row(self, start: int) -> "Table":
        """Return the table from this row on, without a copy."""
        stretch = int(self.starts.searchsorted(start, "right")) - 1
        return replace(
            self,
            frame=self.frame.iloc[start:],
            starts=(self.starts[stretch:] - start).clip(0),
            episodes=self.episodes and self.episodes[stretch:],
        )

    def blank_outside(self, rows: np.ndarray) -> "Table":
        """Return the table up to the last row in the mask `rows`, with blanks in the other rows."""
        count = len(rows) - int(rows[::-1].argmax())
        frame, rows = self.frame.iloc[:count], rows[:count]
        if not rows.all():
            values = np.where(rows[:, None], frame.to_numpy(), np.nan)
            frame = pd.DataFrame(values, frame.index, frame.columns, copy=False)
        return replace(self, frame=frame, starts=self.starts[self.starts < count])

    def rows_by_episode(self) -> dict[str, np.ndarray]:
        """Return the row numbers of each episode. A table without episodes is one, named ""."""
        stretches = np.split(np.arange(len(self.frame)), self.starts[1:])
        found: dict[str, list[np.ndarray]] = {}
        for label, rows in zip(self.episodes or [""] * len(stretches), stretches, strict=True):
            found.setdefault(label, []).append(rows)
        return {label: np.concatenate(parts) for label, parts in found.items()}

    def followed_by(self, later: "Table") -> "Table":
        """Return the table with each episode's `later` rows after its own.

        They continue its last stretch if they begin at the next step, and otherwise follow a break.
        """
        if not isinstance(self.frame.index, pd.RangeIndex):
            return self._joined_by_episode(later)
        count = len(self.frame)  # row numbers say nothing of the time, so the rows follow at once
        numbers = pd.RangeIndex(count, count + len(later.frame))
        joined = self._joined_by_episode(replace(later, frame=later.frame.set_axis(numbers)))
        return replace(joined, frame=joined.frame.reset_index(drop=True))

    def _joined_by_episode(self, later: "Table") -> "Table":
        """Return `followed_by` for two tables whose indices do not overlap."""
        count = len(self.frame)
        frame = pd.concat([self.frame, later.frame])
        begins = np.isin(np.arange(len(frame)), np.r_[self.starts, count + later.starts])
        rows_of = self.rows_by_episode()
        for label, new_rows in later.rows_by_episode().items():
            old_rows = rows_of.get(label, new_rows[:0])
            if len(old_rows):
                begins[count + new_rows[0]] = not self._goes_on(old_rows[-1], later, new_rows[0])
            rows_of[label] = np.r_[old_rows, count + new_rows]

        order = np.concatenate(list(rows_of.values()))
        starts = np.flatnonzero(begins[order])
        labels = np.repeat(list(rows_of), [len(rows) for rows in rows_of.values()])
        episodes = tuple(labels[starts].tolist()) if self.episodes else None
        return replace(self, frame=frame.iloc[order], starts=starts, episodes=episodes)

    def _goes_on(self, row: int, later: "Table", later_row: int) -> bool:
        """Return whether a row of the `later` table lies one step after a `row` of this one."""
        time = later.frame.index[later_row]
        if isinstance(self.frame.index, pd.RangeIndex):
            return True
        if time <= self.frame.index[row]:
            raise DualFlowError(
                f"{later.source} begins at {time}, but the rows before it reach "
                f"{self.frame.index[row]}. Give only later rows."
            )
        return bool(time == self.times_after(np.array([row]), 1)[0])

    def require_step(self, stored: float | None) -> None:
        """Refuse this table if its step is not `stored`, the `step_seconds` of a model's data."""
        trained = self.inferred.calendar
        if trained and trained.skips_days and self.calendar == Calendar("day"):
            raise DualFlowError(
                f"{self.source} has rows on days of the week that the training data skips. Leave "
                "them out, or train on data that has them."
            )
        if self.step is None or stored is None or abs((self.step_seconds or 0) / stored - 1) < 0.02:
            return
        last_digits = (Calendar("month").nominal.total_seconds(), 3600)
        if self.in_digits and (self.step_seconds or 0) / stored in last_digits:
            return
        wanted = pd.Timedelta(seconds=stored) if isinstance(self.step, pd.Timedelta) else stored
        problem = (
            f"{self.source} has a row every {describe_step(self.step)}, but the model was trained "
            f"on one every {describe_step(wanted)}."
        )
        remedy = "Export the data at that step, or train at this one with data.resample."
        can_be_averaged = (self.step_seconds or 0) < stored and not self.inferred.calendar
        raise NeedsKey(f"{problem} {remedy}", "resample" if can_be_averaged else "", problem)

    def locate(self, when: object, what: str) -> int:
        """Return the first row at or after a time that was typed in `what`, or else the length."""
        reached = np.asarray(self.frame.index >= self._time(when, what))
        return int(reached.argmax()) if reached.any() else len(reached)

    def rows_between(self, start: object, end: object, what: str) -> np.ndarray:
        """Return a mask of the rows from `start` to `end` inclusive.

        An `end` without a time of day takes in its whole day or month. None leaves a side open.
        """
        index = self.frame.index
        first = index.min() if start is None else self._time(start, what)
        last = index.max() if end is None else self._time(end, what)
        if end is not None and isinstance(last, pd.Timestamp):
            length = period_named(str(end), self.inferred.time_format)
            last = last if length is None else last + length - pd.Timedelta(microseconds=1)
        if start is not None and end is not None and last < first:
            raise DualFlowError(f"{what}: {start} is after {end}. Give the earlier time first.")
        return np.asarray((index >= first) & (index <= last))

    def times_after(self, rows: np.ndarray, steps: int | np.ndarray) -> pd.Index:
        """Return the time `steps` after each of `rows`, which may lie past the end of the table."""
        index = self.frame.index
        if (
            isinstance(index.dtype, np.dtype)
            and isinstance(self.step, pd.Timedelta)
            and not self.calendar
        ):
            return pd.Index(index.to_numpy()[rows] + steps * self.step.to_numpy(), name=index.name)
        times: Any = index[rows]
        steps = np.broadcast_to(steps, len(times)).astype(np.int64)
        if isinstance(times, pd.DatetimeIndex):
            if self.calendar:
                return self.calendar.after(times, steps)
            if not isinstance(self.step, pd.Timedelta):
                return times.where(steps == 0)
            return times + steps * self.step.to_timedelta64()
        later = times.to_numpy() + steps * (self.step or 1)
        return pd.Index(np.round(later, 9).astype(times.dtype), name=times.name)

    def _time(self, when: object, what: str) -> Any:
        """Return what the user typed, as a value of the index."""
        index = self.frame.index
        if not isinstance(index, pd.DatetimeIndex):
            try:
                return float(str(when))
            except ValueError:
                raise DualFlowError(
                    f"{what}: {self.source} has no dates, so give a number from {index.min()} to "
                    f"{index.max()} in place of '{when}'."
                ) from None
        text = when.isoformat() if isinstance(when, date | datetime) else str(when)
        moment: Any
        try:
            moment = parse_dates(pa.array([text]), self.inferred.time_format, what)[0][0]
        except DualFlowError:
            moment = pd.NaT
        if pd.isna(moment):
            raise DualFlowError(
                f"{what}: '{when}' is not a clear time. Write it like {index[0]:%Y-%m-%d %H:%M}."
            )
        if index.tz is None:
            return moment.tz_localize(None)
        if moment.tz is None:
            return moment.tz_localize(index.tz, ambiguous=True, nonexistent="shift_forward")
        return moment
