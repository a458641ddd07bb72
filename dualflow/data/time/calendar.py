"""Steps whose length varies: months, business days, and local days across a clock change."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

_EVERY_DAY, _WEEKDAYS = "1111111", "1111100"
_EARLY = 500  # stamps that decide the calendar, so that later rows cannot change it
_NEARLY_ALL = 0.9  # of the dates must fit a calendar; holidays and slips account for the rest
_MOST_WEEKS_WHOLE = 0.8  # of the steps between working days are one day, despite holidays
_SAME_TIME_OF_DAY = 6  # hours by which daily samples may differ, as lab samples do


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
        """Return the number of each time's day or month.

        A day that does not count joins the next.
        """
        return self._ordinals(_days(times))

    def after(self, times: pd.DatetimeIndex, steps: np.ndarray) -> pd.DatetimeIndex:
        """Return the time `steps` after each of `times`, at the same time of day."""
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
        """Return the date of each of these `ordinals`.

        One that does not count moves off its weekend.
        """
        if self.unit == "day":
            return np.busday_offset(np.datetime64("0001-01-01"), ordinals, "forward", self.weekmask)
        first, following = ((ordinals + n).astype("M8[M]").astype("M8[D]") for n in (0, 1))
        days = np.minimum(first + (self.day - 1), following - 1)
        return np.busday_offset(days, 0, "backward" if self.day > 27 else "forward", self.weekmask)


def _days(times: pd.DatetimeIndex) -> np.ndarray:
    """Return the local date of each time."""
    return times.tz_localize(None).to_numpy().astype("M8[D]")


def _common(values: np.ndarray) -> int:
    """Return the most common of some whole numbers."""
    kinds, counts = np.unique(values, return_counts=True)
    return int(kinds[counts.argmax()])


def _share_on(calendar: Calendar, days: np.ndarray) -> float:
    """Return the share of these `days` that fall on the calendar's own dates."""
    return float(np.mean(calendar._dates(calendar._ordinals(days)) == days))


def _monthly(days: np.ndarray) -> Calendar | None:
    """Return the calendar of distinct `days` that come at most once a month, if they follow one."""
    months_apart = np.diff(days.astype("M8[M]").astype(np.int64))
    if months_apart.min() == 0:
        return None
    count = int(np.gcd.reduce(months_apart))
    usual_day = _common(pd.DatetimeIndex(days).day.to_numpy())
    for weekmask in (_EVERY_DAY, _WEEKDAYS):
        for day in (31, 1, usual_day):
            calendar = Calendar("month", count, weekmask, day)
            if _share_on(calendar, days) > _NEARLY_ALL:
                return calendar
    # Over a year of dates without a fixed step are readings taken some time in each month.
    if len(days) > 12 and _fixed_step(days) is None:
        return Calendar("month", _common(months_apart), day=usual_day)
    return None


def _working_days(days: np.ndarray) -> Calendar | None:
    """Return the calendar of distinct `days` that leave out the same days of every week, if any."""
    days_apart = np.diff(days).astype(np.int64)
    counts = np.bincount(pd.DatetimeIndex(days).day_of_week, minlength=7)
    is_working = counts > counts.max() / 10  # an odd Saturday does not make Saturdays working days
    spans_two_weeks = days_apart.sum() > 14
    if not (1 < is_working.sum() < 7 and spans_two_weeks and np.mean(days_apart < 7) > _NEARLY_ALL):
        return None
    calendar = Calendar("day", 1, "".join(map(str, is_working.astype(int))))
    is_next_day = np.diff(calendar._ordinals(days)) == 1
    return calendar if np.mean(is_next_day) > _MOST_WEEKS_WHOLE else None


def _fixed_step(days: np.ndarray) -> Calendar | None:
    """Return the calendar of distinct `days` that lie whole steps of some days apart, if any."""
    days_apart = np.diff(days).astype(np.int64)
    step = _common(days_apart)
    return Calendar("day", step) if np.mean(days_apart % step == 0) > _NEARLY_ALL else None


def find_calendar(times: pd.DatetimeIndex, stored: Calendar | None, later: bool) -> Calendar | None:
    """Return the calendar of samples that are a day or more apart; None for any other samples.

    A `later` file keeps the `stored` calendar where it fits, since it may be too short to show it.
    """
    clock = np.unique(times.tz_localize(None).to_numpy())[:_EARLY]
    days = np.unique(clock.astype("M8[D]"))
    hours = (clock - clock.astype("M8[D]")) / np.timedelta64(1, "h")
    is_part_of_one_day = len(days) == 1 and len(clock) > 1 and not stored
    if np.ptp(hours) > _SAME_TIME_OF_DAY or is_part_of_one_day:
        return None
    if stored and _share_on(stored, days) > _NEARLY_ALL:
        steps = np.diff(stored._ordinals(days))
        if not len(steps) or steps.min() == stored.count:
            return stored
    if len(days) < 2:
        return None
    return _monthly(days) or (None if later else _working_days(days)) or _fixed_step(days)
