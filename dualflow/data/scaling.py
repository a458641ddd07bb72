"""Readings in standard deviations from their training mean."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dualflow.data.angles import circular_mean, wrapped
from dualflow.data.table import Table

_LARGEST_SCORE = 1e15  # keeps the square of an absurd reading from overflowing float32
_DOUBLE_ROUNDING = 1e-13  # a range below this share of the level is no movement


class Scaling(NamedTuple):
    """Statistics of each node's training readings, in its own units. NaN for an empty column.

    Attributes:
        spread: the standard deviation; 0 for a flat column.
        low, high: the lowest and the highest reading.
    """

    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(
        cls, table: Table, names: Sequence[str], rows: np.ndarray, angles: Collection[str] = ()
    ) -> "Scaling":
        """Return the statistics of the mask `rows`. Those of the `angles` go round the circle."""
        statistics = np.full((len(cls._fields), len(names)), np.nan)
        for at, name in enumerate(names):
            values = table.frame[name].to_numpy()[rows]
            values = values[~np.isnan(values)]
            if not len(values):
                continue
            low = values.min()
            high = values.max()
            if high - low <= _DOUBLE_ROUNDING * abs(high):
                mean, spread = low, 0.0
            elif name in angles:
                mean = circular_mean(values)
                spread = np.sqrt(np.mean(wrapped(values - mean) ** 2))
            else:
                mean = values.mean()
                spread = values.std()
            statistics[:, at] = mean, spread, low, high
        return cls(*statistics)

    @property
    def scale(self) -> np.ndarray:
        """What readings are divided by: the standard deviation or, for a flat column, its level."""
        level = np.where(abs(self.mean) > 0, abs(self.mean), 1)
        return np.where(self.spread > 0, self.spread, level)

    def of(self, nodes: Sequence[int] | np.ndarray | slice) -> "Scaling":
        """Return the scaling of these nodes alone."""
        return Scaling(*(part[nodes] for part in self))

    def standardise(self, readings: np.ndarray) -> np.ndarray:
        """Return (nodes, rows) readings as float32 standard deviations from the mean."""
        scores = readings - self.mean[:, None]
        scores /= self.scale[:, None]
        return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=scores).astype(np.float32)
