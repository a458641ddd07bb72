"""Fewer points for a chart, chosen so that spikes survive. Every point kept is a real row."""

import numpy as np

PICKS = 3  # rows kept from each run of rows


def kept_rows(actual: np.ndarray, other: np.ndarray, most: int) -> np.ndarray:
    """Return at most `most` positions: each run's lowest, highest and farthest from `other`.

    `other` stands in where `actual` has no reading. Evenly spaced rows use up what room is left.
    """
    if len(actual) <= most:
        return np.arange(len(actual))
    size = -(-len(actual) // (most // PICKS))
    level = np.where(np.isnan(actual), other, actual)
    keys = np.full((PICKS, -(-len(actual) // size) * size), -np.inf)
    np.fmax(-np.inf, [-level, level, np.abs(actual - other)], out=keys[:, : len(actual)])
    picks = keys.reshape(PICKS, -1, size).argmax(2)
    kept = np.zeros(len(actual), bool)
    kept[picks + size * np.arange(picks.shape[1])] = True
    rest = np.flatnonzero(~kept)
    kept[rest[np.linspace(0, len(rest) - 1, most - kept.sum()).astype(int)]] = True
    return np.flatnonzero(kept)


def joined(rows: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return whether a line runs to each of the kept `rows` from the one before.

    It does if most of the rows from there on are `present`. So without thinning, one absent row
    breaks the line.
    """
    count = np.cumsum(present)[rows]
    return np.append(False, 2 * np.diff(count) > np.diff(rows))
