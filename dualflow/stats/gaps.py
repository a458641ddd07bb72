"""Filling the rows that have no reading, without looking across a break between stretches."""

import numpy as np


def stretch_starts(starts: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return `first`: for each row, the row at which its stretch begins.

    Stretches begin at the rows `starts`, and a row outside the mask `kept` breaks them too.
    """
    begins = ~kept
    begins[1:] |= ~kept[:-1]
    begins[starts] = True
    return np.maximum.accumulate(np.arange(len(kept)) * begins)


def last_read(read: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return, for each row, the latest row of its stretch so far that the mask `read` marks.

    It is -1 where there is none. The result has the shape of `read`, (..., rows).
    """
    rows = np.arange(len(first), dtype=np.int32)
    latest = np.maximum.accumulate(np.where(read, rows, -1), -1)
    return np.where(latest >= first, latest, -1)


def carried_forward(values: np.ndarray, latest: np.ndarray) -> np.ndarray:
    """Return the last reading at each row, or NaN if there is none. `latest` is `last_read`."""
    return np.where(latest < 0, np.nan, np.take_along_axis(values, latest, -1))


def bridged(values: np.ndarray, latest: np.ndarray, first: np.ndarray, held: int) -> np.ndarray:
    """Return one column with its gaps filled, as it looks once each gap has closed.

    A gap of more than `held` rows becomes a straight line, so that its end is no sudden step. Any
    other repeats the reading before it or, at the start of a stretch, the one after. `latest` is
    the column's `last_read`.
    """
    read = np.flatnonzero(~np.isnan(values))
    blank = np.flatnonzero(np.isnan(values))
    if not len(read):
        return np.zeros_like(values)
    before = latest[blank]
    after = read[read.searchsorted(blank).clip(max=len(read) - 1)]
    is_line = (after - before > held + 1) & (first[after] == first[blank])
    progress = is_line * (blank - before) / (after - before).clip(1)

    opens_stretch = before < 0
    start = values[np.where(opens_stretch, after, before)]
    filled = values.copy()
    filled[blank] = start + np.where(opens_stretch, 1, progress) * (values[after] - start)
    return filled
