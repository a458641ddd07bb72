"""How improbable a large value is, in a series that depends on its own past.

Above its upper quartile a statistic is given an exponential tail (peaks over a threshold;
Pickands, 1975) that passes through the highest peaks seen. Its *surprise* is −log of that tail's
probability, so that bounded, bell-shaped and spiky series can be compared.
"""

from typing import NamedTuple

import numpy as np

from dualflow.stats.effective_samples import batch_means_time

BLOCKS = 16  # periods of time; what happened in only one or two of them is taken for a glitch
TAIL_SHARE = 0.25  # of the values, which lie in the tail
NORMAL_DECAY = 0.4  # a normal tail's scale between the quartile and 1 in 10,000, in deviations
_NORMAL_QUANTILES = 1.15, 1.96  # of the size of a normal variable, at 75% and at 95%
_NORMAL_PRIOR = 10  # effective samples for which the assumption of a normal tail counts
_GLITCH_DISCOUNT = 8  # the most by which the height of a glitch is divided
_DRIFTING = 4  # effective samples below which a level is still on its way somewhere (set on skab)
_THRESHOLD_SCALES = 10.6  # from a tail's start to a usual threshold
_QUANTILE_SAMPLE = 512  # rows; enough for a quartile


class Tail(NamedTuple):
    """Where each tail begins, and the rise over which its probability falls by e: (series, 1)."""

    start: np.ndarray
    scale: np.ndarray

    def surprise(self, sizes: np.ndarray) -> np.ndarray:
        """Return −log of the chance of exceeding each of the `sizes` (series, rows).

        The line runs on below the tail, so the most ordinary sizes get a negative value.
        """
        surprise = sizes - (self.start + np.float32(np.log(TAIL_SHARE)) * self.scale)
        surprise /= self.scale
        return surprise


def fit_tail(
    values: np.ndarray, least_scale: np.ndarray | float, window: np.ndarray | float = np.inf
) -> tuple[Tail, np.ndarray]:
    """Return the tail of the size of each series, and each row's largest held-out surprise.

    That surprise comes from a tail that has not seen the peaks of the row's own block.

    Args:
        values: (series, rows); the rows must divide into `BLOCKS`.
        window: for the mean of a level, the rows that it covers; infinite for any other series.
    """
    sizes = abs(values).reshape(len(values), BLOCKS, -1)
    sample = np.sort(abs(values[:, :: 1 + values.shape[1] // _QUANTILE_SAMPLE]))
    start = sample[:, int((1 - TAIL_SHARE) * sample.shape[1]), None]
    high = sample[:, int(0.95 * sample.shape[1]), None]
    count = _independent_values(values)

    # Average the scale that the peaks show with that of a normal tail, and err on the long side.
    from_peaks = _peak_heights(sizes, start) / np.log1p(TAIL_SHARE * count / 1.5)
    deviation = (high - start) / (_NORMAL_QUANTILES[1] - _NORMAL_QUANTILES[0])
    if_normal = NORMAL_DECAY * deviation * (1 + _NORMAL_PRIOR / count)
    standard_error = count**-0.5
    scale = (count * from_peaks + _NORMAL_PRIOR * if_normal) / (count + _NORMAL_PRIOR)
    scale *= 1 + standard_error

    # A level that stays put for many windows has that many times fewer chances to start an alarm.
    windows_per_value = (values.shape[1] / count / window).clip(1, np.exp(_THRESHOLD_SCALES / 2))
    scale *= 1 - np.log(windows_per_value) / _THRESHOLD_SCALES
    # But one that only drifts has not yet shown how far it goes.
    drift_inflation = 1 + (_DRIFTING / count) ** 2 / (1 + standard_error)
    scale *= np.where(np.isfinite(window), drift_inflation, 1)

    scale = np.maximum(scale, least_scale).astype(np.float32)
    held_out = Tail(start[..., None], scale[:, :-1, None]).surprise(sizes).max(0)
    return Tail(start, scale[:, -1:]), held_out.ravel()


def _peak_heights(sizes: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return how far the three highest blocks rise above `start`, with glitches discounted.

    The mean of three peaks is exceeded by about 1.5 values. The result is (series, BLOCKS + 1):
    without each block in turn, and then with all.
    """
    peaks = (sizes.max(2) - start).clip(0)
    left_out = np.eye(BLOCKS + 1, BLOCKS, dtype=bool)
    highest = np.sort(np.where(left_out, 0, peaks[:, None]))[..., -3:]
    height = np.minimum(highest, 2 * highest[..., :1]).mean(2)
    return np.maximum(height, highest[..., -1] / _GLITCH_DISCOUNT)


def _independent_values(values: np.ndarray) -> np.ndarray:
    """Return how many independent values each series is worth. Shape (series, 1).

    Where even the blocks' means drift, the count falls by von Neumann's ratio (1941).
    """
    centred = values - values.mean(1, keepdims=True)
    blocks = centred.reshape(len(values), BLOCKS, -1)
    means = blocks.mean(2, dtype=float)
    ratio = (np.square(np.diff(means)).mean(1) / 2 + 1e-20) / (means.var(1) + 1e-20)
    count = values.shape[1] / batch_means_time(blocks) * ratio.clip(max=1)
    return count.clip(0.1, values.shape[1])[:, None]
