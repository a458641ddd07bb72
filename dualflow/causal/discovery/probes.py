"""The ways in which one column may act on another: its readings in a few shapes, at every lag."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

NEAR = 12  # lags at which every shape is tried, and products too
WIDTHS = (4, 16)  # of the longer changes, which show an effect that is spread over many lags
FEWEST_CHANGES = 8  # a column that moves less often is as good as flat
LEAST_SHARE = 0.25  # of the rows in which a cause must be known
CHUNK = 1024  # rows whose probes fit in the processor's cache


@dataclass(frozen=True)
class Columns:
    """Standardised columns, known by their position.

    Attributes:
        values: (columns, rows) carried forward for a while, and then zero. Beyond ±4 they grow
            like a logarithm, so that no spike decides a test.
        read: (columns, rows) where there was a reading.
        moves: (columns,) whether a column changes often enough to be tested.
        usable: (columns,) whether it also is known in enough rows to be tested as a cause.
        first: (rows,) the row where each row's unbroken stretch begins.
        window: the readings of a column that the model sees.
        longest: the longest lag that is searched.
    """

    values: np.ndarray
    read: np.ndarray
    moves: np.ndarray
    usable: np.ndarray
    first: np.ndarray
    window: int
    longest: int

    @classmethod
    def of(
        cls,
        readings: list[np.ndarray],
        used: np.ndarray,
        first: np.ndarray,
        gap: int,
        window: int,
        longest: int,
    ) -> "Columns":
        """The `used` rows of each column's `readings`, carried forward for `gap` rows."""
        shape, row = (len(readings), len(used)), np.arange(len(used))
        values, read = np.zeros(shape, np.float32), np.zeros(shape, bool)
        moves, usable = np.zeros((2, len(values)), bool)
        oldest = np.maximum(first, row - min(gap, len(row)))
        for at, column in enumerate(readings):
            read[at] = used & ~np.isnan(column)
            known = column[read[at]]
            changes = np.abs(np.diff(known)) > 1e-13 * np.abs(known[1:])
            if np.count_nonzero(changes) < FEWEST_CHANGES:
                continue
            values[at, read[at]] = (known - known.mean()) / known.std()
            latest = np.maximum.accumulate(np.where(read[at], row, -1))
            fresh = latest >= oldest
            values[at] = np.where(fresh, values[at, latest], 0)
            moves[at], usable[at] = True, fresh[used].mean() >= LEAST_SHARE
            wild = np.flatnonzero(np.abs(values[at]) > 4)
            values[at, wild] = np.sign(values[at, wild]) * (4 + np.log(abs(values[at, wild]) - 3))
        return cls(values, read, moves, usable, first, window, longest)

    @cached_property
    def probe_lags(self) -> np.ndarray:
        """(probes,) the lag that each probe stands for."""
        lags = np.arange(self.longest + 1)
        spread = [lags[: -width : width // 2] + width // 2 for width in WIDTHS]
        return np.concatenate([lags, lags, lags[:NEAR], lags[:-1][:NEAR], *spread])

    @cached_property
    def vague(self) -> np.ndarray:
        """(probes,) marks the longer changes at near lags, which other probes date better."""
        sharp = len(self.probe_lags) - sum(len(range(w, self.longest + 1, w // 2)) for w in WIDTHS)
        return (np.arange(len(self.probe_lags)) >= sharp) & (self.probe_lags < NEAR)

    @cached_property
    def prior(self) -> np.ndarray:
        """(probes,) shares that sum to 1: short lags are likelier than long ones."""
        shares = 1 / (self.probe_lags.clip(1) + 2)
        return shares / shares.sum()

    def back(self, rows: np.ndarray) -> np.ndarray:
        """(lags, rows) where to read. A stretch's first row stands in for earlier ones."""
        return np.maximum(rows - np.arange(self.longest + 1)[:, None], self.first[rows])

    def last_reading(self, column: int, rows: np.ndarray) -> np.ndarray:
        """(rows,) the reading before each row in its stretch, however old, or else zero."""
        known = np.flatnonzero(self.read[column])
        before = np.append(known, -1)[known.searchsorted(rows) - 1]
        return self.values[column, before] * (before >= self.first[rows])

    def probes(self, column: int, back: np.ndarray, past_only: bool) -> np.ndarray:
        """(probes, rows): levels x, then |x|, sin 2x, and changes over one and several rows.

        With `past_only`, the row before stands in for the present one.
        """
        x = self.values[column].take(back)
        if past_only:
            x[0] = x[1]
            x[:, back[1] == back[0]] = 0
        spread = [x[: -width : width // 2] - x[width :: width // 2] for width in WIDTHS]
        steps = -np.diff(x[: NEAR + 1], axis=0)
        return np.concatenate([x, np.abs(x) - 0.8, np.sin(2 * x[:NEAR]), steps, *spread])

    def echoes(
        self, causes: np.ndarray, fits: list[tuple[np.ndarray, np.ndarray]], past_only: bool
    ) -> np.ndarray:
        """(fits, columns) how clearly the best probe of each of `causes` goes with what is left.

        A fit is its rows and their weighted errors. The measure is a squared t-statistic, less a
        toll for the unlikelier probes.
        """
        every = np.unique(np.concatenate([rows for rows, _ in fits]))
        errors = np.zeros((len(every), len(fits)), np.float32)
        for at, (rows, values) in enumerate(fits):
            errors[every.searchsorted(rows), at] = values
        sums = np.zeros((2, len(self.values), len(self.prior), len(fits)), np.float32)
        for start in range(0, len(every), CHUNK):
            back, part = self.back(every[start : start + CHUNK]), errors[start : start + CHUNK]
            squares = part**2
            for cause in causes:
                probes = self.probes(cause, back, past_only)
                sums[0, cause] += probes @ part
                sums[1, cause] += np.square(probes, out=probes) @ squares
        toll = -2 * np.log(self.prior, dtype=np.float32)[:, None]
        return (sums[0] ** 2 / (sums[1] + 1e-20) - toll).max(1).T
