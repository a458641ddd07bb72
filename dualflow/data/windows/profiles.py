"""Each column's usual course over a season, from its past cycles."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflow.data.time.clock import Season, Times, days_to_like_day
from dualflow.data.time.durations import DAY
from dualflow.data.windows.lags import path_steps


def cycle_before(
    season: Season, first: np.ndarray, times: Times | None, like_days: bool
) -> np.ndarray:
    """Return, for each row, the row one cycle earlier by the wall clock, or -1 if there is none.

    With `like_days`, Monday looks back to Friday and Saturday to Sunday.
    """
    rows = np.arange(len(first))
    cycles_back = days_to_like_day(times.local // int(DAY)) if like_days and times else 1
    earlier = rows - season.rows * cycles_back
    if season.seconds and season.seconds >= DAY and times:
        clock_change = times.offset - times.offset[earlier.clip(0)]
        rows_moved = (clock_change * season.rows / season.seconds).round().astype(int)
        earlier = np.minimum(earlier + rows_moved, rows - 1)
    return np.where(earlier >= first, earlier, -1)


class Profile(NamedTuple):
    """Each column's mean course over some past cycles.

    Attributes:
        means: (rows, columns) the mean of each row and of those like it in the cycles before.
        earlier: (rows,) the `cycle_before` each row.
        steps: (points, 1) 0, and then the steps ahead that are read.
        place: (rows,) each row's time in steps since 1970, if only like days count; else empty.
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
        """Return the profile of `values` (rows, columns) over so many `cycles`, a power of two."""
        like_days = season.by_like_days(cycles)
        earlier = cycle_before(season, first, times, like_days)

        # Sums and counts, with one more row that stays empty and that the index -1 reads.
        is_read = ~np.isnan(values)
        totals = np.zeros((2, len(values) + 1, values.shape[1]), np.float32)
        totals[:, :-1] = np.where(is_read, values, 0), is_read
        leap = np.append(earlier, -1)
        for _ in range(cycles.bit_length() - 1):  # each round doubles the cycles in the sums
            totals += totals[:, leap]
            leap = leap[leap]
        sums, counts = torch.from_numpy(totals[:, :-1])

        steps = np.append(0, path_steps(horizon, season.rows))[:, None]
        place = np.zeros(0, np.int64)
        if like_days and times:
            place = times.local * season.rows // int(DAY)
        return cls(
            sums / counts,
            torch.from_numpy(earlier),
            torch.from_numpy(steps),
            torch.from_numpy(place),
            season.rows,
        )

    def rows(self, origins: Tensor) -> Tensor:
        """Return the row of `means` that foretells each of the `steps` after each origin.

        It is negative where there is none. Shape (points, batch).
        """
        start = self.earlier[origins]
        rows = start + self.steps
        if len(self.place):  # past midnight, another day may be the like one
            days_back = days_to_like_day((self.place[origins] + self.steps) // self.period)
            rows = rows + (days_back[:1] - days_back) * self.period
        return torch.minimum(rows, origins).masked_fill_(start < 0, -1)
