"""How far back a model reads: a window, means of older blocks, and seasons."""

from dataclasses import dataclass
from functools import cache

import numpy as np

DAY = 86_400.0
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
ROUGH_SPANS = (2, 8, 48, 192)  # rows over which a target's roughness is taken
MOST_POINTS = 48  # of a path over the horizon


@dataclass(frozen=True)
class Season:
    """A cycle of `rows` rows.

    Attributes:
        seconds: its length on the clock; None if only the readings showed it.
        cycles: each is a profile, the mean over so many past cycles: a power of two.
    """

    rows: int
    seconds: float | None
    cycles: tuple[int, ...]

    def by_like_days(self, cycles: int) -> bool:
        """Whether this profile keeps working days and weekends apart."""
        return self.seconds == DAY and cycles > 1

    def __str__(self) -> str:
        if self.seconds is None:
            return f"{self.rows} rows"
        named = {DAY: "day", WEEK: "week", YEAR: "year"}
        return named.get(self.seconds, f"{self.seconds / 3600:g} hours")


@dataclass(frozen=True)
class Lags:
    """What is read of a column's past.

    Attributes:
        window: the latest readings, one by one.
        least: how many of those a table must have; the rest can be backcast.
        blocks: the lag at which each older block ends. The first begins at `window`.
        zone: the time zone of the clock, if the training times had one.
    """

    window: int
    least: int
    blocks: tuple[int, ...] = ()
    seasons: tuple[Season, ...] = ()
    zone: str | None = None

    @property
    def length(self) -> int:
        """Entries per column: the blocks' means, and then the window."""
        return len(self.blocks) + self.window

    @property
    def profiled(self) -> list[Season]:
        return [season for season in self.seasons if season.cycles]

    def season_size(self, horizon: int) -> int:
        """Features per target in `Inputs.seasons`."""
        return sum(
            len(s.cycles) * (1 + len(path_steps(max(1, horizon), s.rows))) for s in self.seasons
        )

    def path_size(self, horizon: int) -> int:
        """Features per column in `Inputs.known`."""
        return len(path_steps(horizon)) * (1 + len(self.profiled))

    @property
    def enough(self) -> int:
        """The rows from which nothing has to be backcast."""
        return max([self.window, *self.blocks, *(s.rows + 1 for s in self.profiled)])

    @property
    def reach(self) -> int:
        """The rows beyond which nothing is read."""
        profiles = [(s, n) for s in self.seasons for n in s.cycles]
        spans = (s.rows * (7 * n // 2 + 2 if s.by_like_days(n) else n + 1) for s, n in profiles)
        return max([self.enough, *spans])


@cache
def path_steps(steps: int, period: int | None = None) -> np.ndarray:
    """The steps ahead, out of 1 to `steps`, that describe a path which may repeat."""
    last = min(steps, period or steps)
    return np.linspace(1, last, min(last, MOST_POINTS)).round().astype(np.int64)
