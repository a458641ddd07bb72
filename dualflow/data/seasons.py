"""The clock, and each column's usual course over a season."""

from typing import Any

import numpy as np
import pandas as pd

from dualflow.data.lags import DAY, WEEK, YEAR, Lags, Season

HARMONICS, YEARLY_HARMONICS = 6, 2


def local_seconds(index: pd.Index, zone: str | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's wall-clock time and its offset from UTC, in seconds; None without dates."""
    if not isinstance(index, pd.DatetimeIndex):
        return None
    if zone and index.tz:
        index = index.tz_convert(zone)
    local, utc = (
        times.to_numpy("datetime64[s]").astype(np.int64)
        for times in (index.tz_localize(None), index)
    )
    return local, local - utc


def weekend(days: Any) -> Any:
    """1 where `days` (an array or a tensor) since a Thursday fall on a weekend."""
    return 1.0 * ((days + 3) % 7 >= 5)


def clock_size(lags: Lags) -> int:
    return clock(lags, None, 0).shape[1]


def clock(lags: Lags, seconds: np.ndarray | None, rows: int) -> np.ndarray:
    """(rows, features): the weekday, or harmonics and the weekend. All zero without `seconds`."""
    time, parts = np.zeros(rows) if seconds is None else seconds, [np.zeros((rows, 0))]
    for season in lags.seasons:
        if season.seconds == WEEK:
            parts.append(2 * (np.eye(7)[(time // DAY % 7).astype(int)] - 1 / 7))
        elif season.seconds:
            slow = season.seconds == YEAR and season.rows > 12
            count = min(YEARLY_HARMONICS if slow else HARMONICS, season.rows // 2)
            phase = np.outer(time % season.seconds / season.seconds, np.arange(1, count + 1))
            angle = (2 * np.pi * phase).astype(np.float32)
            parts += [np.sin(angle), np.cos(angle)]
        if season.seconds == DAY:
            parts.append(weekend(time / DAY)[:, None] - 2 / 7)
    return np.concatenate(parts, 1, dtype=np.float32) * (seconds is not None)


def cycle_before(season: Season, first: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    """The row one cycle before each, by the wall clock; -1 if that lies outside its stretch."""
    row = np.arange(len(first))
    earlier = row - season.rows
    if season.seconds and season.seconds >= DAY and offsets is not None:
        moved = (offsets - offsets[earlier.clip(0)]) * season.rows / season.seconds
        earlier = np.minimum(earlier + moved.round().astype(int), row - 1)
    return np.where(earlier >= first, earlier, -1)


def profiles(values: np.ndarray, earlier: np.ndarray, cycles: tuple[int, ...]) -> list[np.ndarray]:
    """Like `values` (rows, columns): the mean of each row and those like it in so many cycles."""
    read = ~np.isnan(values)
    totals = np.zeros((2, len(values) + 1, values.shape[1]), np.float32)  # row -1 stays empty
    totals[:, :-1] = np.where(read, values, 0), read
    earlier, covered, found = np.append(earlier, -1), 1, []
    for count in cycles:
        while covered < count:
            totals += totals[:, earlier]
            earlier, covered = earlier[earlier], 2 * covered
        with np.errstate(invalid="ignore"):
            found.append(totals[0, :-1] / totals[1, :-1])
    return found
