"""How far back a model reads: a window, means of older blocks, and seasons."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from dualflow.data.time.clock import Season

ROUGHNESS_SPANS = (2, 8, 48, 192)  # rows, from the last moment to about a week of hours
_MOST_PATH_POINTS = 48  # a longer horizon is described by so many steps, to bound the weights


@dataclass(frozen=True)
class Lags:
    """What is read of a column's past.

    Attributes:
        window: how many of the latest readings are read one by one.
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
        """The entries per column: the blocks' means, and then the window."""
        return len(self.blocks) + self.window

    @property
    def profiled(self) -> list[Season]:
        """The seasons that the training rows held often enough to have a profile."""
        return [season for season in self.seasons if season.cycles]

    def season_size(self, horizon: int) -> int:
        """Return the features per target in `Inputs.seasons`."""
        return sum(
            len(season.cycles) * (1 + len(path_steps(max(1, horizon), season.rows)))
            for season in self.seasons
        )

    def path_size(self, horizon: int) -> int:
        """Return the features per known column in `Inputs.known`."""
        return len(path_steps(horizon)) * (1 + len(self.profiled))

    @property
    def enough(self) -> int:
        """The rows of history from which nothing has to be backcast."""
        return max([self.window, *self.blocks, *(season.rows + 1 for season in self.profiled)])

    @property
    def reach(self) -> int:
        """The rows of history beyond which nothing is read."""
        reach = self.enough
        for season in self.seasons:
            for cycles in season.cycles:
                # Only two days in seven are like a weekend day, so those lie further back.
                cycles_back = 7 * cycles // 2 + 2 if season.by_like_days(cycles) else cycles + 1
                reach = max(reach, season.rows * cycles_back)
        return reach


@cache
def path_steps(steps: int, period: int | None = None) -> np.ndarray:
    """Return the steps ahead, out of 1 to `steps`, at which a future path is read.

    A path that repeats after `period` steps is read only that far.
    """
    last = min(steps, period or steps)
    return np.linspace(1, last, min(last, _MOST_PATH_POINTS)).round().astype(np.int64)
