"""Spells far outside a tag's training range that are over, such as its dip in a shutdown.

They say nothing of what comes next, but would linger in the long memory and the profiles for days.
"""

import numpy as np

from dualflow.stats.runs import spans

FAR = 0.5  # training ranges beyond that range; the same margin as tells a sunk tag in a shutdown


def transients(
    readings: np.ndarray, first: np.ndarray, low: float, high: float, cycle: int
) -> np.ndarray:
    """Return a mask of one column's spells outside `low` to `high` that went `FAR` from there.

    One that begins within a `cycle` of rows after another is no transient but a new habit, as the
    daily peaks are after a change of gain.
    """
    rows = np.flatnonzero(~np.isnan(readings))
    ranges_beyond = np.maximum(low - readings[rows], readings[rows] - high) / (high - low)
    mask = np.zeros(len(readings), bool)
    previous = -1
    for start, stop in spans(ranges_beyond > 0):
        if ranges_beyond[start:stop].max() <= FAR:
            continue
        if previous < max(rows[start] - cycle, first[rows[start]]):
            mask[rows[start:stop]] = True
        previous = rows[stop - 1]
    return mask
