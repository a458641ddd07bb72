"""Rows without a reading. Arrays are (..., rows); `first` is where each row's stretch begins."""

import numpy as np


def stretch_starts(starts: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`first`, for stretches that begin at the rows `starts` and break outside the mask `kept`."""
    begins = ~kept
    begins[1:] |= ~kept[:-1]
    begins[starts] = True
    return np.maximum.accumulate(np.arange(len(kept)) * begins)


def last_read(read: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The latest row up to each that was `read` in the same stretch, however old; else -1."""
    latest = np.maximum.accumulate(np.where(read, np.arange(len(first), dtype=np.int32), -1), -1)
    return np.where(latest >= first, latest, -1)


def delayed(values: np.ndarray, rows: int, first: np.ndarray) -> np.ndarray:
    """The values so many `rows` earlier in the same stretch, or else NaN."""
    earlier = np.arange(len(first)) - rows
    return np.where(earlier >= first, values[..., earlier.clip(0)], np.nan)


def bridged(values: np.ndarray, latest: np.ndarray, first: np.ndarray, held: int) -> np.ndarray:
    """One column with each gap filled, as it looks once the gap has closed.

    A gap of more than `held` rows becomes a straight line, so that its end is no sudden step. Any
    other repeats the reading before it or, at the start of a stretch, the one after. `latest` is
    the column's `last_read`.
    """
    read, gap = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
    if not len(read):
        return np.zeros_like(values)
    before, after = latest[gap], read[read.searchsorted(gap).clip(max=len(read) - 1)]
    sloping = (after - before > held + 1) & (first[after] == first[gap])
    share = np.where(before < 0, 1, sloping * (gap - before) / (after - before).clip(1))
    start = values[np.where(before < 0, after, before)]
    filled = values.copy()
    filled[gap] = start + share * (values[after] - start)
    return filled
