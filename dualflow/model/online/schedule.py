"""Which origins the online state learns from, and for how long it remembers them.

Neighbouring origins of a long horizon say nearly the same, so only some are sampled. Both that
sample and the blocks in which it is forgotten go by the clock, and not by the place in a file.
Where a series has no clock, every origin is sampled, and begins a block of its own.
"""

import math
from dataclasses import dataclass

import numpy as np

_ORIGINS_PER_HORIZON = 6  # on validation rows, twice as many gained nothing
_LABELS_PER_BLOCK = 10  # at least, so that a short horizon still has 100 in a half-life
_HORIZONS_PER_BLOCK = 2  # a half-life of 20 horizons; 10 and 40 did about as well
_IRRATIONAL = math.pi**2 / 10  # just under 1, so that the sample keeps in step with no season


@dataclass(frozen=True)
class Schedule:
    """The pace of the online state.

    Attributes:
        density: the share of origins that are sampled.
        block: the rows from one revision of the combination's weights to the next.
        gap: the usual rows from one label to the next.
    """

    density: float
    block: int
    gap: int

    @classmethod
    def of(cls, horizon: int, gap: int) -> "Schedule":
        density = _ORIGINS_PER_HORIZON * gap / max(1, horizon)
        block = max(_LABELS_PER_BLOCK * gap, _HORIZONS_PER_BLOCK * horizon)
        return cls(1.0 if density >= 1 else density * _IRRATIONAL, block, gap)

    def is_sampled(self, steps: np.ndarray) -> np.ndarray:
        """Return a mask of the sampled origins among those at these times, counted in steps."""
        return np.floor((steps + 1) * self.density) > np.floor(steps * self.density)

    def block_start(self, steps: np.ndarray, first: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the row at which the block of each of the sorted `rows` begins.

        `steps` and `first` give every row's time, and the start of its unbroken stretch.
        """
        near = np.arange(max(0, rows[0] - self.block), rows[-1] + 1)
        block = steps[near] // self.block
        begins = (np.diff(block, prepend=block[0]) != 0) | (first[near] == near)
        return np.maximum.accumulate(np.where(begins, near, near[0]))[rows - near[0]]
