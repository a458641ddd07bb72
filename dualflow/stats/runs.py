"""Runs of consecutive readings."""

import numpy as np


def run_starts(mask: np.ndarray) -> np.ndarray:
    """A mask of the first place of each run of True."""
    return mask & ~np.r_[False, mask[:-1]]


def spans(mask: np.ndarray) -> list[list[int]]:
    """The first place of each run of True, and the place after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def latch(begins: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """True from each of `begins` for as long as `lasts` holds. Reads no later place."""
    firsts = np.flatnonzero(run_starts(begins))
    ends = np.append(np.flatnonzero(run_starts(~(begins | lasts))), len(begins))
    ends, earliest = np.unique(ends[ends.searchsorted(firsts)], return_index=True)
    lengths = np.diff(np.c_[firsts[earliest], ends].ravel(), prepend=0, append=len(begins))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def readings(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A column's rows that are not blank, their readings, and the step to each from the last.

    The step is NaN at the first reading of each stretch, whose first rows are `starts`.
    """
    rows = np.flatnonzero(~np.isnan(values))
    read = values if len(rows) == len(values) else values[rows]
    steps = np.empty(len(read))
    np.subtract(read[1:], read[:-1], out=steps[1:])
    first = np.searchsorted(rows, starts)
    steps[:1] = steps[first[first < len(rows)]] = np.nan
    return rows, read, steps
