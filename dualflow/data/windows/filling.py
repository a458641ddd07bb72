"""Filling the gaps of a series, while keeping track of how old each value is."""

import numpy as np

from dualflow.stats import gaps

NEVER = 2**30  # the age of a column that has had no reading in its stretch


def fill_gaps(values: np.ndarray, first: np.ndarray, held: int) -> np.ndarray | None:
    """Bridge every gap in place, and return each value's age in rows; None if there is no gap."""
    with_gaps = np.flatnonzero(np.isnan(values.sum(1)))
    if not len(with_gaps):
        return None
    age = np.zeros(values.shape, np.int32)
    for at in with_gaps:
        latest = gaps.last_read(~np.isnan(values[at]), first)
        age[at] = np.where(latest < 0, NEVER, np.arange(len(first)) - latest)
        values[at] = gaps.bridged(values[at], latest, first, held)
    return age
