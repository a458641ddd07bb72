"""Sums and maxima over the rows up to each. Arrays are (..., rows)."""

import numpy as np
import torch


class Sums:
    """Of (series, rows) values, over windows that end in each row."""

    def __init__(self, values: np.ndarray) -> None:
        self.total = np.zeros((len(values), values.shape[1] + 1))
        into = torch.from_numpy(self.total)[:, 1:]  # torch takes a third of numpy's time
        torch.cumsum(torch.from_numpy(values), 1, dtype=torch.float64, out=into)

    def since(self, starts: np.ndarray) -> np.ndarray:
        """From the row in `starts` on; 0 where that is the next one."""
        found = np.empty((len(self.total), len(starts)), np.float32)
        return np.subtract(self.total[:, 1:], self.total.take(starts, 1), out=found)


def recent_max(values: np.ndarray, rows: int) -> np.ndarray:
    """The largest in the last `rows` rows, which is a power of two."""
    found = values.copy()
    for step in 2 ** np.arange(rows.bit_length() - 1):
        found[..., step:] = np.maximum(found[..., step:], found[..., :-step])
    return found


def run_length(mask: np.ndarray) -> np.ndarray:
    """For how many rows the mask has held, this one included."""
    after = np.arange(1, mask.shape[-1] + 1)
    return after - np.maximum.accumulate(after * ~mask, -1)
