"""Fewer points for a chart, chosen so that spikes survive. Every point kept is a real row."""

import numpy as np

PICKS = 3  # rows kept from each run of rows


def runs(count: int, most: int) -> list[slice]:
    """Consecutive runs of `count` rows, so many that their `extremes` come to at most `most`."""
    ends = np.linspace(0, count, most // PICKS + 1).astype(int)
    return list(map(slice, ends[:-1], ends[1:]))


def extremes(actual: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where `actual` is lowest, highest and farthest from `other`: (..., rows) -> (..., PICKS).

    `other` stands in where there is no reading. The positions are in order, and may repeat.
    """
    level = np.where(np.isnan(actual), other, actual)
    keys = np.stack([-level, level, np.abs(actual - other)], -2)
    keys[np.isnan(keys)] = -np.inf
    return np.sort(keys.argmax(-1))


def kept_rows(actual: np.ndarray, other: np.ndarray, most: int) -> np.ndarray:
    """At most `most` positions in a pair of series."""
    if len(actual) <= most:
        return np.arange(len(actual))
    picks = [run.start + extremes(actual[run], other[run]) for run in runs(len(actual), most)]
    return np.unique(picks)
