"""The ways in which one column may act on another: its readings in a few shapes, at every lag."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.stats.gaps import last_read
from dualflow.stats.lag_designs import lag_rows
from dualflow.stats.robust import robust_scores

NEAR_LAGS = 12  # at which every shape is tried, and products too; this bounds the time
LEAST_SHARE_KNOWN = 0.25  # of the rows; a cause that is known in fewer cannot be dated
_CHANGE_WIDTHS = (4, 16)  # rows; a change over so many shows an effect that is spread over lags
_FEWEST_CHANGES = 8  # a column that moves less often has too few events to test
_DOUBLE_ROUNDING = 1e-13  # a step below this share of the level is no change
_MEAN_SIZE = 0.8  # the mean of |x| for a standard normal x


@dataclass(frozen=True)
class LaggedColumns:
    """Standardised columns, known by their position, and the features that each offers a fit.

    Attributes:
        values: (columns, rows) carried forward over gaps, and with spikes drawn in.
        read: (columns, rows) where there was a reading.
        varies: (columns,) whether a column changes often enough to be tested.
        usable: (columns,) whether it also is known in enough rows to be tested as a cause.
        first: (rows,) the row where each row's unbroken stretch begins.
        clock: (terms, rows) functions of time that every fit includes.
        longest: the longest lag that is searched.
    """

    values: np.ndarray
    read: np.ndarray
    varies: np.ndarray
    usable: np.ndarray
    first: np.ndarray
    clock: np.ndarray
    longest: int

    @classmethod
    def of(
        cls,
        readings: Iterable[np.ndarray],
        count: int,
        used: np.ndarray,
        first: np.ndarray,
        max_gap: int,
        longest: int,
    ) -> "LaggedColumns":
        """Return the rows in the mask `used` of `count` columns, which come one at a time.

        A column counts as known for `max_gap` rows after each reading.
        """
        values = np.zeros((count, len(used)), np.float32)
        read = np.zeros((count, len(used)), bool)
        varies, usable = np.zeros((2, count), bool)
        oldest_fresh_row = lag_rows(np.arange(len(used)), min(max_gap, len(used)), first)
        for at, column in enumerate(readings):
            read[at] = used & ~np.isnan(column)
            known = column[read[at]]
            changes = np.abs(np.diff(known)) > _DOUBLE_ROUNDING * np.abs(known[1:])
            if np.count_nonzero(changes) < _FEWEST_CHANGES:
                continue
            values[at, read[at]] = robust_scores(known)
            latest = last_read(read[at], np.zeros_like(first))
            values[at] = values[at, np.where(latest < 0, read[at].argmax(), latest)]
            varies[at] = True
            usable[at] = (latest >= oldest_fresh_row)[used].mean() >= LEAST_SHARE_KNOWN
        no_clock = values[:0]
        return cls(values, read, varies, usable, first, no_clock, longest)

    @cached_property
    def lags(self) -> np.ndarray:
        """The lag that each of the `features` stands for; for a long change, its middle."""
        every = np.arange(self.longest + 1)
        levels = every
        sizes = every
        sines = every[:NEAR_LAGS]
        steps = every[:-1][:NEAR_LAGS]
        changes = [every[: -width : width // 2] + width // 2 for width in _CHANGE_WIDTHS]
        return np.concatenate([levels, sizes, sines, steps, *changes])

    @cached_property
    def is_vague(self) -> np.ndarray:
        """A mask of the long changes at near lags. Other features date such an effect better."""
        long_changes = sum(len(range(w, self.longest + 1, w // 2)) for w in _CHANGE_WIDTHS)
        is_long_change = np.arange(len(self.lags)) >= len(self.lags) - long_changes
        return is_long_change & (self.lags < NEAR_LAGS)

    @cached_property
    def prior(self) -> np.ndarray:
        """Each feature's prior probability of being the one that acts. Short lags are likelier."""
        shares = 1 / (self.lags.clip(1) + 2)
        return shares / shares.sum()

    def lag_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the row at each lag, from 0 to the longest, before `rows`. Shape (lags, rows)."""
        return lag_rows(rows, np.arange(self.longest + 1), self.first)

    def last_reading(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Return the reading before each of the `rows`, however old; 0 where a stretch begins."""
        return self.values[column, rows - 1] * (rows > self.first[rows])

    def features(
        self, column: int, lag_rows: np.ndarray, present: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a column's candidate regressors at the `lag_rows`. Shape (features, rows).

        They are its levels x, its sizes |x|, sin 2x, its steps, and its changes over several rows.
        Between them they correlate with most shapes of effect. Unless the `present` may be read,
        the row before stands in for lag 0. They are written into `out`, if that is given.
        """
        if out is None:
            out = np.empty((len(self.lags), lag_rows.shape[1]), np.float32)
        count = len(lag_rows)
        levels = self.values[column].take(lag_rows, out=out[:count], mode="wrap")
        if not present:
            levels[0] = levels[1]
            opens_stretch = lag_rows[1] == lag_rows[0]
            levels[:, opens_stretch] = 0

        sizes = np.abs(levels, out=out[count : 2 * count])
        sizes -= _MEAN_SIZE
        near = levels[:NEAR_LAGS]
        done = 2 * count + len(near)
        np.sin(2 * near, out=out[2 * count : done])

        ends = [(levels[:-1][:NEAR_LAGS], levels[1:][:NEAR_LAGS])]
        ends += [(levels[: -w : w // 2], levels[w :: w // 2]) for w in _CHANGE_WIDTHS]
        for newer, older in ends:
            np.subtract(newer, older, out=out[done : done + len(newer)])
            done += len(newer)
        return out
