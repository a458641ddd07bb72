"""The ways in which one column may act on another: its readings in a few shapes, at every lag."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

NEAR = 12  # lags at which every shape is tried, and products too
WIDTHS = (4, 16)  # of the longer changes, which show an effect that is spread over many lags
FEWEST_CHANGES = 8  # a column that moves less often is as good as flat
LEAST_SHARE = 0.25  # of the rows in which a cause must be known


def tamed(values: np.ndarray) -> np.ndarray:
    """Standardised values, growing like a logarithm beyond ±4 so that no spike decides a test."""
    size = np.abs(values)
    return np.where(size > 4, np.sign(values) * (4 + np.log(size.clip(4) - 3)), values)


@dataclass(frozen=True)
class Columns:
    """Standardised columns, known by their position.

    Attributes:
        values: (columns, rows) carried forward for a while, and then zero.
        read: (columns, rows) where there was a reading.
        moves: (columns,) whether a column changes often enough to be tested.
        dense: (columns,) whether it is known in enough rows to be tested as a cause.
        first: (rows,) the row where each row's unbroken stretch begins.
        lags: those searched, from 0 or 1 upward.
    """

    values: np.ndarray
    read: np.ndarray
    moves: np.ndarray
    dense: np.ndarray
    first: np.ndarray
    lags: np.ndarray

    @classmethod
    def of(
        cls, frame: pd.DataFrame, used: np.ndarray, first: np.ndarray, gap: int, lags: np.ndarray
    ) -> "Columns":
        """The `used` rows of a table, with readings carried forward for `gap` rows."""
        shape, row = frame.shape[::-1], np.arange(len(frame))
        values, read = np.zeros(shape, np.float32), np.zeros(shape, bool)
        moves, dense = np.zeros((2, len(values)), bool)
        oldest = np.maximum(first, row - min(gap, len(row)))
        for at, (_, column) in enumerate(frame.items()):
            read[at] = used & column.notna().to_numpy()
            known = column.to_numpy()[read[at]]
            changes = np.abs(np.diff(known)) > 1e-13 * np.abs(known[1:])
            if np.count_nonzero(changes) < FEWEST_CHANGES:
                continue
            values[at, read[at]] = (known - known.mean()) / known.std()
            latest = np.maximum.accumulate(np.where(read[at], row, -1))
            fresh = latest >= oldest
            values[at] = np.where(fresh, values[at, latest], 0)
            moves[at], dense[at] = True, fresh[used].mean() >= LEAST_SHARE
            wild = np.abs(values[at]) > 4
            values[at, wild] = tamed(values[at, wild])
        return cls(values, read, moves, dense, first, lags)

    @cached_property
    def probe_lags(self) -> np.ndarray:
        """(probes,) the lag that each probe stands for."""
        lags = self.lags
        spread = [lags[: -width : width // 2] + width // 2 for width in WIDTHS]
        return np.concatenate([lags, lags, lags[:NEAR], lags[:-1][:NEAR], *spread])

    @cached_property
    def prior(self) -> np.ndarray:
        """(probes,) shares that sum to 1: short lags are likelier than long ones."""
        shares = 1 / (self.probe_lags + 2)
        return shares / shares.sum()

    def back(self, rows: np.ndarray) -> np.ndarray:
        """(lags, rows) where to read. A stretch's first row stands in for earlier ones."""
        return np.maximum(rows - self.lags[:, None], self.first[rows])

    def probes(self, column: int, back: np.ndarray, past_only: bool = False) -> np.ndarray:
        """(probes, rows): levels x, then |x|, sin 2x, and changes over one and several rows."""
        x = self.values[column].take(back)
        if past_only and self.lags[0] == 0:
            x[0] = x[1]
            x[:, back[1] == back[0]] = 0
        spread = [x[: -width : width // 2] - x[width :: width // 2] for width in WIDTHS]
        steps = -np.diff(x[: NEAR + 1], axis=0)
        return np.concatenate([x, np.abs(x) - 0.8, np.sin(2 * x[:NEAR]), steps, *spread])

    def echoes(self, causes: np.ndarray, fits: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """(fits, columns) how clearly the best probe of each of `causes` goes with what is left.

        A fit is its rows and their weighted errors. The measure is a squared t-statistic, less a
        toll for the unlikelier probes.
        """
        every = np.unique(np.concatenate([rows for rows, _ in fits]))
        errors = np.zeros((len(every), len(fits)), np.float32)
        for at, (rows, values) in enumerate(fits):
            errors[every.searchsorted(rows), at] = values
        sums = np.zeros((2, len(self.values), len(self.prior), len(fits)), np.float32)
        for start in range(0, len(every), 4096):
            back, part = self.back(every[start : start + 4096]), errors[start : start + 4096]
            squares = part**2
            for cause in causes:
                probes = self.probes(cause, back)
                sums[0, cause] += probes @ part
                sums[1, cause] += np.square(probes, out=probes) @ squares
        toll = -2 * np.log(self.prior, dtype=np.float32)[:, None]
        return (sums[0] ** 2 / (sums[1] + 1e-20) - toll).max(1).T
