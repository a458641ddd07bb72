"""The clock, and each column's usual course over a season."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.windows.lags import DAY, WEEK, YEAR, Lags, Season, path_steps

Times = tuple[np.ndarray, np.ndarray]
HARMONICS, YEARLY_HARMONICS = 6, 2


def local_seconds(index: pd.Index, zone: str | None) -> Times | None:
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


def days_to_like_day(days: Any) -> Any:
    """How many days back the last working day lies from one, or the last weekend day from one."""
    weekday = (days + 3) % 7
    return 1 + 2 * (weekday == 0) + 5 * (weekday == 5)


def cycle_before(season: Season, first: np.ndarray, times: Times | None, like: bool) -> np.ndarray:
    """The row one cycle before each by the wall clock, or on the `like` day; else -1."""
    row = np.arange(len(first))
    earlier = row - season.rows * (days_to_like_day(times[0] // int(DAY)) if like and times else 1)
    if season.seconds and season.seconds >= DAY and times:
        moved = (times[1] - times[1][earlier.clip(0)]) * season.rows / season.seconds
        earlier = np.minimum(earlier + moved.round().astype(int), row - 1)
    return np.where(earlier >= first, earlier, -1)


class Profile(NamedTuple):
    """Each column's mean course over past cycles.

    Attributes:
        means: (rows, columns) the mean of each row and of those like it in the cycles before.
        earlier: (rows,) the last row like each one, or -1.
        steps: (points, 1) 0, and the steps ahead that are read.
        place: (rows,) the rows since a Thursday began, if only like days count; else empty.
        period: the rows in a cycle.
    """

    means: Tensor
    earlier: Tensor
    steps: Tensor
    place: Tensor
    period: int

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        season: Season,
        cycles: int,
        first: np.ndarray,
        times: Times | None,
        horizon: int,
    ) -> "Profile":
        like, read = season.by_like_days(cycles), ~np.isnan(values)
        totals = np.zeros((2, len(values) + 1, values.shape[1]), np.float32)  # row -1 stays empty
        totals[:, :-1] = np.where(read, values, 0), read
        earlier = cycle_before(season, first, times, like)
        leap = np.append(earlier, -1)
        for _ in range(cycles.bit_length() - 1):  # each round doubles the cycles in the sums
            totals += totals[:, leap]
            leap = leap[leap]
        steps = np.append(0, path_steps(horizon, season.rows))[:, None]
        place = times[0] * season.rows // int(DAY) if like and times else np.zeros(0, np.int64)
        sums, counts = torch.from_numpy(totals[:, :-1])
        before, ahead, days = map(torch.from_numpy, (earlier, steps, place))
        return cls(sums / counts, before, ahead, days, season.rows)

    def rows(self, origins: Tensor) -> Tensor:
        """(points, batch) where to read `means` for each of the `steps`; negative if nowhere."""
        start = self.earlier[origins]
        rows = start + self.steps
        if len(self.place):  # past midnight, another day may be the like one
            back = days_to_like_day((self.place[origins] + self.steps) // self.period)
            rows = rows + (back[:1] - back) * self.period
        return torch.minimum(rows, origins).masked_fill_(start < 0, -1)
