"""What an equation can read: a node's earlier readings, and their exponentially weighted means."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dualflow.stats import gaps
from dualflow.stats.lag_designs import lag_rows
from dualflow.stats.moving import exponential_means

HALF_LIVES = (1, 2, 4, 8, 16, 32, 64, 128, 256)  # rows; a mix of two gives any lag between
_OUTER_ROWS = 200  # one row in so many, at each end, lies outside a signal's range


class Signal(NamedTuple):
    """A node's reading `lag` rows ago; with a `half_life`, its exponentially weighted mean then."""

    node: int
    lag: int
    half_life: int = 0


@dataclass
class Signals:
    """Every `Signal` of some standardised readings, each computed when it is first asked for.

    Before a stretch, every node is taken to have rested at its first reading.

    Attributes:
        values: (nodes, rows) NaN where there is no reading.
        first: (rows,) the row where each row's unbroken stretch begins.
    """

    values: np.ndarray
    first: np.ndarray
    _filled: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _means: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _levels: dict[int, int] = field(default_factory=dict, init=False)
    _ranges: dict[Signal, tuple[float, float]] = field(default_factory=dict, init=False)
    _crossings: dict[int, int] = field(default_factory=dict, init=False)
    _earlier: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def __getitem__(self, signal: Signal) -> np.ndarray:
        """Return the signal in every row."""
        return self.without_lag(signal).take(self.earlier(signal.lag))

    def without_lag(self, signal: Signal) -> np.ndarray:
        """Return the signal in every row, as if its lag were 0."""
        if not signal.half_life:
            return self.filled(signal.node)
        if signal.node not in self._means:
            means = exponential_means(self.filled(signal.node), np.array(HALF_LIVES), self.first)
            self._means[signal.node] = means
        return self._means[signal.node][HALF_LIVES.index(signal.half_life)]

    def earlier(self, lag: int) -> np.ndarray:
        """Return the row that lies `lag` before each row, or else the first of its stretch."""
        if lag not in self._earlier:
            self._earlier[lag] = lag_rows(np.arange(len(self.first)), lag, self.first)
        return self._earlier[lag]

    def is_read(self, node: int) -> np.ndarray:
        """Return a mask of the rows in which the node has a reading."""
        return ~np.isnan(self.values[node])

    def readings(self, node: int) -> np.ndarray:
        """Return the node's readings in time order, without the gaps."""
        return self.values[node, self.is_read(node)]

    def filled(self, node: int) -> np.ndarray:
        """Return the node's value in every row, with a straight line across each gap."""
        if node not in self._filled:
            values = self.values[node]
            is_read = self.is_read(node)
            if not is_read.all():
                values = gaps.bridged(values, gaps.last_read(is_read, self.first), self.first, 0)
            self._filled[node] = values
        return self._filled[node]

    def range(self, signal: Signal) -> tuple[float, float]:
        """Return a signal's lowest and highest value, apart from a few outliers at each end."""
        key = signal._replace(lag=0)
        if key not in self._ranges:
            values = np.sort(self.without_lag(signal)[self.is_read(signal.node)])
            outer = len(values) // _OUTER_ROWS
            self._ranges[key] = float(values[outer]), float(values[-1 - outer])
        return self._ranges[key]

    def crossings(self, node: int) -> int:
        """Return how often the node went from its lowest quarter to its highest, or back.

        For a node that mostly rests at one value, it is how often it left that value or returned.
        """
        if node not in self._crossings:
            values = self.readings(node)
            low, high = np.quantile(values, [0.25, 0.75])
            if high > low:
                sides = values[(values <= low) | (values >= high)] >= high
            else:
                sides = values != low
            self._crossings[node] = int(np.count_nonzero(np.diff(sides)))
        return self._crossings[node]

    def levels(self, node: int) -> int:
        """Return how many different readings the node has."""
        if node not in self._levels:
            self._levels[node] = len(np.unique(self.readings(node)))
        return self._levels[node]
