"""The ways in which one column may act on another: its readings in a few shapes, at every lag."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.stats.gaps import last_read

NEAR = 12  # lags at which every shape is tried, and products too
WIDTHS = (4, 16)  # of the longer changes, which show an effect that is spread over many lags
TAIL = 0.02  # of the readings at each end, which do not decide what counts as far out
FEWEST_CHANGES = 8  # a column that moves less often is as good as flat
LEAST_SHARE = 0.25  # of the rows in which a cause must be known


@dataclass(frozen=True)
class LaggedColumns:
    """Standardised columns, known by their position, and the features that each offers a fit.

    Attributes:
        values: (columns, rows) carried forward over gaps, and with spikes drawn in.
        read: (columns, rows) where there was a reading.
        moves: (columns,) whether a column changes often enough to be tested.
        usable: (columns,) whether it also is known in enough rows to be tested as a cause.
        first: (rows,) the row where each row's unbroken stretch begins.
        clock: (terms, rows) functions of time that every fit includes.
        longest: the longest lag that is searched.
    """

    values: np.ndarray
    read: np.ndarray
    moves: np.ndarray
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
        gap: int,
        longest: int,
    ) -> "LaggedColumns":
        """The `used` rows of `count` columns. A reading is fresh for `gap` rows."""
        shape, row = (count, len(used)), np.arange(len(used))
        values, read = np.zeros(shape, np.float32), np.zeros(shape, bool)
        moves, usable = np.zeros((2, len(values)), bool)
        oldest = np.maximum(first, row - min(gap, len(row)))
        for at, column in enumerate(readings):
            read[at] = used & ~np.isnan(column)
            known = column[read[at]]
            changes = np.abs(np.diff(known)) > 1e-13 * np.abs(known[1:])
            if np.count_nonzero(changes) < FEWEST_CHANGES:
                continue
            values[at, read[at]] = _standardised(known)
            latest = last_read(read[at], np.zeros_like(first))
            values[at] = values[at, np.where(latest < 0, read[at].argmax(), latest)]
            moves[at], usable[at] = True, (latest >= oldest)[used].mean() >= LEAST_SHARE
        return cls(values, read, moves, usable, first, values[:0], longest)

    @cached_property
    def lags(self) -> np.ndarray:
        """(features,) the lag that each feature stands for."""
        lags = np.arange(self.longest + 1)
        spread = [lags[: -width : width // 2] + width // 2 for width in WIDTHS]
        return np.concatenate([lags, lags, lags[:NEAR], lags[:-1][:NEAR], *spread])

    @cached_property
    def vague(self) -> np.ndarray:
        """(features,) marks the longer changes at near lags, which other features date better."""
        sharp = len(self.lags) - sum(len(range(w, self.longest + 1, w // 2)) for w in WIDTHS)
        return (np.arange(len(self.lags)) >= sharp) & (self.lags < NEAR)

    @cached_property
    def prior(self) -> np.ndarray:
        """(features,) shares that sum to 1: short lags are likelier than long ones."""
        shares = 1 / (self.lags.clip(1) + 2)
        return shares / shares.sum()

    def back(self, rows: np.ndarray) -> np.ndarray:
        """(lags, rows) where to read. A stretch's first row stands in for earlier ones."""
        return np.maximum(rows - np.arange(self.longest + 1)[:, None], self.first[rows])

    def last_reading(self, column: int, rows: np.ndarray) -> np.ndarray:
        """(rows,) the reading before each row, however old; zero where a stretch begins."""
        return self.values[column, rows - 1] * (rows > self.first[rows])

    def features(
        self, column: int, back: np.ndarray, present: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        """(features, rows): levels x, then |x|, sin 2x, and changes over one and several rows.

        Without the `present`, the row before stands in for it.
        """
        out = np.empty((len(self.lags), back.shape[1]), np.float32) if out is None else out
        x = self.values[column].take(back, out=out[: len(back)], mode="wrap")
        if not present:
            x[0] = x[1]
            x[:, back[1] == back[0]] = 0
        sizes, at = np.abs(x, out=out[len(x) : 2 * len(x)]), 2 * len(x) + len(x[:NEAR])
        sizes -= 0.8
        np.sin(2 * x[:NEAR], out=out[2 * len(x) : at])
        ends = [(x[:-1][:NEAR], x[1:][:NEAR])] + [
            (x[: -w : w // 2], x[w :: w // 2]) for w in WIDTHS
        ]
        for newer, older in ends:
            at += len(np.subtract(newer, older, out=out[at : at + len(newer)]))
        return out


def _standardised(known: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1, after readings far from the bulk were drawn in by a logarithm."""
    low, high = np.quantile(known, [TAIL, 1 - TAIL])
    bulk = known.clip(low, high)
    bulk = bulk if high > low else known
    z = (known - bulk.mean()) / bulk.std()
    wild = np.flatnonzero(np.abs(z) > 4)
    z[wild] = np.sign(z[wild]) * (4 + np.log(np.abs(z[wild]) - 3))
    return (z - z.mean()) / z.std()
