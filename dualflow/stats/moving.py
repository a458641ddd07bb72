"""Sums, means and maxima over the rows up to each row."""

import numpy as np
import torch

_FORGOTTEN = 1e-6  # a weight that single precision loses


class Sums:
    """Sums of (series, rows) values over windows that end in each row."""

    def __init__(self, values: np.ndarray) -> None:
        self.running = np.zeros((len(values), values.shape[1] + 1))
        into = torch.from_numpy(self.running)[:, 1:]  # torch takes a third of numpy's time
        torch.cumsum(torch.from_numpy(values), 1, dtype=torch.float64, out=into)

    def since(self, starts: np.ndarray) -> np.ndarray:
        """Return the sum from row `starts[t]` to each row t; 0 where that start lies after it."""
        sums = np.empty((len(self.running), len(starts)), np.float32)
        return np.subtract(self.running[:, 1:], self.running.take(starts, 1), out=sums)


def recent_max(values: np.ndarray, rows: int) -> np.ndarray:
    """Return the largest of the last `rows` values at each row. `rows` is a power of two."""
    largest = values.copy()
    for shift in 2 ** np.arange(rows.bit_length() - 1):
        largest[..., shift:] = np.maximum(largest[..., shift:], largest[..., :-shift])
    return largest


def decays(half_lives: np.ndarray) -> np.ndarray:
    """Return the share of an exponentially weighted mean that is kept from one row to the next."""
    return (0.5 ** (1 / half_lives)).astype(np.float32)


def exponential_means(values: np.ndarray, half_lives: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the exponentially weighted mean up to each row, for each of the rising `half_lives`.

    Before its stretch, the series is taken to have rested at its first value. Each pass doubles the
    rows that a mean covers (a prefix scan), to save a loop over rows. Shape (half-lives, rows).
    """
    rows_before = np.arange(len(values)) - first
    resting = values[first]
    decay = decays(half_lives)[:, None]
    means = (1 - decay) * (values - resting)
    covered = 1
    while covered <= rows_before.max() and (remembers := decay[:, 0] > _FORGOTTEN).any():
        slow = slice(int(remembers.argmax()), None)
        in_stretch = rows_before[covered:] >= covered
        means[slow, covered:] += decay[slow] * (means[slow, :-covered] * in_stretch)
        decay = decay**2
        covered *= 2
    return means + resting
