"""The wall clock, and the features that tell a model the time of day, week and year."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dualflow.data.time.durations import DAY, WEEK, YEAR
from dualflow.stats.harmonics import harmonics

DAILY_HARMONICS = 6  # resolves a morning and an evening peak
_YEARLY_HARMONICS = 2  # training rarely holds enough years for more
_THURSDAY = 3  # the weekday of 1 January 1970, counted from Monday


@dataclass(frozen=True)
class Season:
    """A cycle of `rows` rows.

    Attributes:
        seconds: its length on the clock; None if only the readings showed it.
        cycles: for each of its profiles, how many past cycles are averaged: a power of two.
    """

    rows: int
    seconds: float | None
    cycles: tuple[int, ...]

    def by_like_days(self, cycles: int) -> bool:
        """Return whether the profile over so many cycles keeps working days and weekends apart."""
        return self.seconds == DAY and cycles > 1

    def __str__(self) -> str:
        if self.seconds is None:
            return f"{self.rows} rows"
        named = {DAY: "day", WEEK: "week", YEAR: "year"}
        return named.get(self.seconds, f"{self.seconds / 3600:g} hours")


class Times(NamedTuple):
    """Each row's `local` wall-clock time since 1970, and its `offset` from UTC, in seconds.

    The offset leaves out changes of the clock in closed hours, which add or remove no row.
    """

    local: np.ndarray
    offset: np.ndarray


def local_seconds(index: pd.Index, zone: str | None) -> Times | None:
    """Return the rows' times on the clock of `zone`, or on their own; None without dates."""
    if not isinstance(index, pd.DatetimeIndex):
        return None
    if zone and index.tz:
        index = index.tz_convert(zone)
    local = index.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)
    utc = index.to_numpy("datetime64[s]").astype(np.int64)
    offset = local - utc
    if index.tz and (changes := np.diff(offset)).any():
        intervals = abs(np.diff(utc))
        is_closed = intervals > np.median(intervals)
        offset[1:] -= np.cumsum(changes * is_closed)
    return Times(local, offset)


def weekend(days: Any) -> Any:
    """Return 1 where `days` since 1970, an array or a tensor, fall on a weekend, and else 0."""
    return 1.0 * ((days + _THURSDAY) % 7 >= 5)


def days_to_like_day(days: Any) -> Any:
    """Return how many days back the last day of the same kind lies: working day, or weekend."""
    weekday = (days + _THURSDAY) % 7
    return 1 + 2 * (weekday == 0) + 5 * (weekday == 5)


def clock_size(seasons: Sequence[Season]) -> int:
    """Return how many `clock_features` these seasons have."""
    return clock_features(seasons, None, 0).shape[1]


def clock_features(seasons: Sequence[Season], seconds: np.ndarray | None, rows: int) -> np.ndarray:
    """Return features of the time, each with a mean of about zero. Shape (rows, features).

    A week gives the weekday, any other season its harmonics, and a day the weekend as well. All
    are zero if there are no `seconds`.
    """
    time = np.zeros(rows) if seconds is None else seconds
    features = [np.zeros((rows, 0))]
    for season in seasons:
        if season.seconds == WEEK:
            is_weekday = np.eye(7)[(time // DAY % 7).astype(int)]
            features.append(2 * (is_weekday - 1 / 7))
        elif season.seconds:
            is_finer_than_months = season.seconds == YEAR and season.rows > 12
            most = _YEARLY_HARMONICS if is_finer_than_months else DAILY_HARMONICS
            phase = time % season.seconds / season.seconds
            features += [wave.T for wave in harmonics(phase, min(most, season.rows // 2))]
        if season.seconds == DAY:
            features.append(weekend(time / DAY)[:, None] - 2 / 7)
    return np.concatenate(features, 1, dtype=np.float32) * (seconds is not None)
