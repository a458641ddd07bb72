"""A column's readings without its blanks, and the step from each to the next."""

from typing import NamedTuple

import numpy as np


class ReadSteps(NamedTuple):
    """The `rows` that are not blank, what was `read` there, and the `steps` from the last reading.

    The step is NaN at the first reading of each stretch.
    """

    rows: np.ndarray
    read: np.ndarray
    steps: np.ndarray


def read_steps(values: np.ndarray, starts: np.ndarray) -> ReadSteps:
    """Return those of a column whose unbroken stretches begin at the rows `starts`."""
    rows = np.flatnonzero(~np.isnan(values))
    read = values if len(rows) == len(values) else values[rows]
    steps = np.empty(len(read))
    np.subtract(read[1:], read[:-1], out=steps[1:])
    openers = np.searchsorted(rows, starts)
    steps[:1] = np.nan
    steps[openers[openers < len(rows)]] = np.nan
    return ReadSteps(rows, read, steps)
