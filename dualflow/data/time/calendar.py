"""Steps whose length varies: months, business days, and local days across a clock change."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

_EVERY_DAY, _WEEKDAYS = "1111111", "1111100"
_EARLY = 500  # stamps that decide the calendar, so that later rows cannot change it


@dataclass(frozen=True)
class Calendar:
    """A step of `count` days or months on the local clock.

    Attributes:
        weekmask: the days of the week that count, from Monday, as numpy writes them.
        day: the day of the month on which monthly steps fall; 31 is its last.
    """

    unit: Literal["day", "month"]
    count: int = 1
    weekmask: str = _EVERY_DAY
    day: int = 1

    @property
    def nominal(self) -> pd.Timedelta:
        """The usual length of a step."""
        return pd.Timedelta(days=self.count * (1 if self.unit == "day" else 365.25 / 12))

    @property
    def skips_days(self) -> bool:
        return self.unit == "day" and self.weekmask != _EVERY_DAY

    def __str__(self) -> str:
        if self.skips_days:
            return "business day"
        if self.unit == "day":
            return f"{self.count}D"
        return {1: "month", 3: "quarter", 12: "year"}.get(self.count, f"{self.count} months")

    def ordinals(self, times: pd.DatetimeIndex) -> np.ndarray:
        """The number of each time's day or month. A day that does not count joins the next."""
        return self._ordinals(_days(times))

    def after(self, times: pd.DatetimeIndex, steps: np.ndarray) -> pd.DatetimeIndex:
        """The time `steps` after each of `times`, at the same time of day."""
        days = _days(times)
        later = self._dates(self._ordinals(days) + steps * self.count)
        moved = times.tz_localize(None) + np.where(steps == 0, 0, later - days).astype("m8[D]")
        summer = np.ones(len(times), bool)
        return moved.tz_localize(times.tz, ambiguous=summer, nonexistent="shift_forward")

    def _ordinals(self, days: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            return days.astype("M8[M]").astype(np.int64)
        return np.busday_count(np.datetime64("0001-01-01"), days, self.weekmask)

    def _dates(self, ordinals: np.ndarray) -> Any:
        if self.unit == "day":
            return np.busday_offset(np.datetime64("0001-01-01"), ordinals, "forward", self.weekmask)
        first, following = ((ordinals + n).astype("M8[M]").astype("M8[D]") for n in (0, 1))
        days = np.minimum(first + (self.day - 1), following - 1)
        return np.busday_offset(days, 0, "backward" if self.day > 27 else "forward", self.weekmask)


def _days(times: pd.DatetimeIndex) -> np.ndarray:
    return times.tz_localize(None).to_numpy().astype("M8[D]")


def _common(values: np.ndarray) -> int:
    kinds, counts = np.unique(values, return_counts=True)
    return int(kinds[counts.argmax()])


def _monthly(days: np.ndarray) -> Calendar | None:
    months = np.diff(days.astype("M8[M]").astype(np.int64))
    if months.min() == 0:
        return None
    count, usual = int(np.gcd.reduce(months)), _common(pd.DatetimeIndex(days).day.to_numpy())
    for weekmask in (_EVERY_DAY, _WEEKDAYS):
        for day in (31, 1, usual):
            calendar = Calendar("month", count, weekmask, day)
            if np.mean(calendar._dates(calendar._ordinals(days)) == days) > 0.9:
                return calendar
    lengths = np.diff(days).astype(np.int64)
    wandering = len(days) > 12 and np.mean(lengths % _common(lengths) == 0) < 0.9
    return Calendar("month", _common(months), day=usual) if wandering else None


def find_calendar(times: pd.DatetimeIndex, stored: Calendar | None, later: bool) -> Calendar | None:
    """The calendar of samples that are a day or more apart, or None for a step of fixed length.

    A `later` file keeps the `stored` calendar where it fits, since it may be too short to show it.
    """
    clock = np.unique(times.tz_localize(None).to_numpy())[:_EARLY]
    days = np.unique(clock.astype("M8[D]"))
    within_day = (clock - clock.astype("M8[D]")) / np.timedelta64(1, "h")
    if np.ptp(within_day) > 6 or (len(days) == 1 and len(clock) > 1 and not stored):
        return None
    if stored:
        steps = np.diff(stored._ordinals(days))
        on_grid = np.mean(stored._dates(stored._ordinals(days)) == days) > 0.9
        if on_grid and (len(steps) < 1 or steps.min() == stored.count):
            return stored
    if len(days) < 2:
        return None
    if monthly := _monthly(days):
        return monthly
    lengths = np.diff(days).astype(np.int64)
    weekdays = np.bincount(pd.DatetimeIndex(days).day_of_week, minlength=7)
    usual = weekdays > weekdays.max() / 10
    weeks = lengths.sum() / 7
    if not later and 1 < usual.sum() < 7 and weeks > 2 and np.mean(lengths < 7) > 0.9:
        working = Calendar("day", 1, "".join(map(str, usual.astype(int))))
        if np.mean(np.diff(working._ordinals(days)) == 1) > 0.8:
            return working
    count = _common(lengths)
    return Calendar("day", count) if np.mean(lengths % count == 0) > 0.9 else None
