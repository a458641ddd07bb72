"""Standardised readings, and the lags and smooth memories that equations read of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dualflow.stats import gaps

HALF_LIVES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Signal(NamedTuple):
    """A node's reading `lag` rows ago; with a `half_life`, its exponentially weighted mean."""

    node: int
    lag: int
    half_life: int = 0


@dataclass
class Record:
    """`values` (nodes, rows) are NaN where blank; `first` is where each row's stretch begins.

    Before a stretch, every node is taken to have rested at its first reading.
    """

    values: np.ndarray
    first: np.ndarray
    _filled: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _means: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _levels: dict[int, int] = field(default_factory=dict, init=False)
    _spans: dict[Signal, tuple[float, float]] = field(default_factory=dict, init=False)
    _passes: dict[int, int] = field(default_factory=dict, init=False)
    _rows: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def __getitem__(self, signal: Signal) -> np.ndarray:
        """(rows,) the signal in every row."""
        return self.source(signal).take(self.earlier(signal.lag))

    def source(self, signal: Signal) -> np.ndarray:
        """(rows,) the signal without its lag."""
        node, _, half_life = signal
        return self.means(node)[HALF_LIVES.index(half_life)] if half_life else self.filled(node)

    def earlier(self, lag: int) -> np.ndarray:
        """(rows,) the row `lag` before each, within its stretch."""
        if lag not in self._rows:
            self._rows[lag] = np.maximum(np.arange(len(self.first)) - lag, self.first)
        return self._rows[lag]

    def read(self, node: int) -> np.ndarray:
        return ~np.isnan(self.values[node])

    def span(self, signal: Signal) -> tuple[float, float]:
        """The range of a signal, without the half percent of rows at each end."""
        if (key := signal._replace(lag=0)) not in self._spans:
            values = np.sort(self.source(signal)[self.read(signal.node)])
            cut = len(values) // 200
            self._spans[key] = float(values[cut]), float(values[-1 - cut])
        return self._spans[key]

    def passes(self, node: int) -> int:
        """How often the node went from its lowest quarter to its highest, or back."""
        if node not in self._passes:
            values = self.values[node, self.read(node)]
            low, high = np.quantile(values, [0.25, 0.75])
            sides = (values >= high).astype(int) - (values <= low) if high > low else values != low
            self._passes[node] = int(np.count_nonzero(np.diff(sides[(sides != 0) | (high == low)])))
        return self._passes[node]

    def levels(self, node: int) -> int:
        """How many different readings the node has."""
        if node not in self._levels:
            self._levels[node] = len(np.unique(self.values[node, self.read(node)]))
        return self._levels[node]

    def filled(self, node: int) -> np.ndarray:
        """(rows,) the node's readings, with a straight line across each gap."""
        if node not in self._filled:
            values, read = self.values[node], self.read(node)
            if not read.all():
                values = gaps.bridged(values, gaps.last_read(read, self.first), self.first, 0)
            self._filled[node] = values
        return self._filled[node]

    def means(self, node: int) -> np.ndarray:
        """(half-lives, rows) the means up to each row, by a prefix scan."""
        if node not in self._means:
            values, decay = self.filled(node), decays(np.array(HALF_LIVES))[:, None]
            age, rest = np.arange(len(values)) - self.first, values[self.first]
            sums, reach = (1 - decay) * (values - rest), 1
            while reach <= age.max() and (slow := decay[:, 0] > 1e-6).any():
                live = slice(int(slow.argmax()), None)
                sums[live, reach:] += decay[live] * (sums[live, :-reach] * (age[reach:] >= reach))
                decay, reach = decay**2, 2 * reach
            self._means[node] = sums + rest
        return self._means[node]


def decays(half_lives: np.ndarray) -> np.ndarray:
    """The share of a mean that is kept from one row to the next."""
    return (0.5 ** (1 / half_lives)).astype(np.float32)
