"""Readings in standard deviations from their training mean."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dualflow.data.table import Table

TURN = 360.0
_FARTHEST = 1e15  # standard deviations; keeps an absurd reading from overflowing float32


def wrapped(values: np.ndarray, turn: float | np.ndarray = TURN) -> np.ndarray:
    """Angles, moved by whole turns to within half a turn of zero."""
    return values - turn * np.round(values / turn)


def dial_start(lowest: float) -> float:
    """Return where an angle's dial begins, given its lowest reading: at −180 or at 0."""
    return -TURN / 2 if lowest < 0 else 0.0


class Scaling(NamedTuple):
    """Per node, over its training readings, in its own units. All are NaN for an empty column."""

    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(
        cls, table: Table, names: Sequence[str], rows: np.ndarray, angles: Collection[str] = ()
    ) -> "Scaling":
        """The `angles` get their circular mean, and their spread about it."""
        stats = np.full((4, len(names)), np.nan)
        for at, name in enumerate(names):
            values = table.frame[name].to_numpy()[rows]
            if not len(values := values[~np.isnan(values)]):
                continue
            low, high = values.min(), values.max()
            if high - low <= 1e-13 * abs(high):  # no more than rounding
                stats[:, at] = low, 0, low, high
            elif name in angles:
                mean = np.angle(np.exp(1j * np.radians(values)).sum(), deg=True)
                stats[:, at] = mean, np.sqrt(np.mean(wrapped(values - mean) ** 2)), low, high
            else:
                stats[:, at] = values.mean(), values.std(), low, high
        return cls(*stats)

    @property
    def scale(self) -> np.ndarray:
        """What readings are divided by: the standard deviation, unless the column was flat."""
        return np.where(
            self.spread > 0, self.spread, np.where(abs(self.mean) > 0, abs(self.mean), 1)
        )

    def of(self, nodes: Sequence[int] | np.ndarray | slice) -> "Scaling":
        """The scaling of these nodes alone."""
        return Scaling(*(part[nodes] for part in self))

    def standardise(self, readings: np.ndarray) -> np.ndarray:
        """(nodes, rows) readings as float32 standard deviations."""
        z = readings - self.mean[:, None]
        z /= self.scale[:, None]
        return z.clip(-_FARTHEST, _FARTHEST, out=z).astype(np.float32)
