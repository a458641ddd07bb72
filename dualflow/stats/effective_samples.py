"""How many independent values a series is worth, when each value is like its neighbours.

That is its length over its *autocorrelation time*. There is an estimate of that time for short
memory, one for any memory, and one for forecast errors that overlap by construction.
"""

import numpy as np
from torch import Tensor

_HIGHEST_CORRELATION = 0.99  # keeps the autocorrelation time of a random walk finite
_TINY = 1e-20


def lag_one_correlation(values: np.ndarray, floor: float = _TINY) -> np.ndarray:
    """Return the correlation of centred `values` (..., rows) with themselves a row earlier.

    `floor` is added to their sum of squares, so that values of about zero give zero.
    """
    return np.vecdot(values[..., 1:], values[..., :-1]) / (np.vecdot(values, values) + floor)


def autoregressive_time(values: np.ndarray, floor: float = _TINY) -> np.ndarray:
    """Return the autocorrelation time of centred `values` if they follow an AR(1) (Bartlett)."""
    correlation = np.clip(lag_one_correlation(values, floor), 0, _HIGHEST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


def effective_samples(errors: np.ndarray) -> float:
    """Return how many independent errors these are worth, by their `autoregressive_time`."""
    return float(len(errors) / autoregressive_time(errors))


def batch_means_time(batches: np.ndarray) -> np.ndarray:
    """Return the autocorrelation time of centred `batches` (..., batches, rows), by batch means.

    Independent values give 1. Values that never change within a batch give its length.
    """
    count, length = batches.shape[-2:]
    sums = batches.sum(-1, dtype=float)
    power = np.square(batches).sum((-2, -1), dtype=float)
    floor = _TINY * count * length
    return (np.square(sums).sum(-1) + floor * length) / (power + floor)


def overlapping_samples(count: Tensor, steps_ahead: Tensor, least_overlap: int = 1) -> Tensor:
    """Return how many independent errors `count` consecutive forecast errors are worth.

    Errors h steps ahead share their shocks with the h − 1 before them, so each counts as 1 / h.
    """
    return count / steps_ahead.clamp(min=least_overlap)
