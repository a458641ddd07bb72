"""Readings on a regular grid of times."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.data.inferred import InferredOptions
from dualflow.data.time.calendar import Calendar
from dualflow.data.time.dates import parse_dates, period_named
from dualflow.errors import DualFlowError


def describe_step(step: pd.Timedelta | float) -> str:
    """A sampling step as people write it, and as `data.resample` takes it: "5min", "0.5"."""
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

    frame: float64 columns, NaN where missing, indexed by dates, numbers or row numbers.
    starts: the first row of each unbroken stretch; episodes: the episode of each stretch.
    step: its usual length; None without a time column or with a single row.
    calendar: the rule of steps of a day or more, whose length may vary.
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
    calendar: Calendar | None = None
    in_digits: bool = False

    @property
    def step_seconds(self) -> float | None:
        """The step in seconds, or in the time column's own unit if that holds plain numbers."""
        return self.step.total_seconds() if isinstance(self.step, pd.Timedelta) else self.step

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
        """The first row at or after a time that the user gave as `what`; len(frame) if none."""
        reached = np.asarray(self.frame.index >= self._time(when, what))
        return int(reached.argmax()) if reached.any() else len(reached)

    def rows_between(self, start: object, end: object, what: str) -> np.ndarray:
        """A mask of the rows from `start` to `end` inclusive.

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
        """The time `steps` after each of `rows`, which may lie past the end of the table."""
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
        """What the user typed, as a value of the index."""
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
