"""Runs of consecutive True values in a mask."""

import numpy as np


def run_starts(mask: np.ndarray) -> np.ndarray:
    """Return a mask of the first place of each run."""
    return mask & ~np.r_[False, mask[:-1]]


def spans(mask: np.ndarray) -> list[list[int]]:
    """Return, for each run, its first place and the place after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()


def run_length(mask: np.ndarray) -> np.ndarray:
    """Return for how many places the mask (..., places) has held, the present one included."""
    count = np.arange(1, mask.shape[-1] + 1)
    last_false = np.maximum.accumulate(count * ~mask, -1)
    return count - last_false


def latch(begins: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return a mask that turns on wherever `begins` holds, and stays on while `lasts` does.

    No place depends on a later one.
    """
    since_begin = run_length(~begins)
    return run_length(begins | lasts) > since_begin


def held_within(mask: np.ndarray, places: int) -> np.ndarray:
    """Return whether the mask held in any of the last `places`, the present one included."""
    since = run_length(~mask)
    return (since < places) & (since <= np.arange(mask.shape[-1]))
