"""How surprising a large value is, in a series that depends on its own past.

Above its upper quartile a statistic is given an exponential tail (peaks over a threshold;
Pickands, 1975) that passes through the highest peaks seen. Surprise is minus the log of that tail's
probability, so bounded, bell-shaped and spiky series can be compared.
"""

from typing import NamedTuple

import numpy as np

BLOCKS = 16  # stretches of time; what happened in only one or two of them is taken for a glitch
BASE = 0.25  # the share of values that lie in the tail
GLITCH = 8  # the most by which a glitch's height is discounted
PRIOR = 10  # effective samples for which a normal distribution's tail counts
NORMAL_DECAY = 0.4  # that tail's scale between the quartile and 1 in 10,000, in deviations
DRIFTING = 4  # effective samples below which a level is still on its way somewhere (set on skab)
REACH = 10.6  # scales from a tail's start to a usual threshold


class Tail(NamedTuple):
    """(series, 1) where each tail begins, and the rise over which its probability falls by e."""

    start: np.ndarray
    scale: np.ndarray

    def surprise(self, sizes: np.ndarray) -> np.ndarray:
        """Like `sizes` (series, rows). It is negative for the most ordinary ones."""
        found = sizes - (self.start + np.float32(np.log(BASE)) * self.scale)
        found /= self.scale
        return found


def fit_tail(
    values: np.ndarray, least: np.ndarray | float, spell: np.ndarray | float = np.inf
) -> tuple[Tail, np.ndarray]:
    """The tail of the size of `values` (series, rows), with a scale of at `least` so much.

    Also returns (rows,) the largest surprise in each row, had the peaks of its block not been seen.
    The rows must divide into `BLOCKS`. A series that stays put for longer than `spell` rows has
    that many times fewer chances to start an alarm, and its tail is shortened to match;
    but if it only drifts, lengthened.
    """
    sizes = abs(values).reshape(len(values), BLOCKS, -1)
    sample = np.sort(abs(values[:, :: 1 + values.shape[1] // 512]))
    start, high = (sample[:, int(share * sample.shape[1]), None] for share in (1 - BASE, 0.95))
    peaks = (sizes.max(2) - start).clip(0)
    unseen = np.eye(BLOCKS + 1, BLOCKS, dtype=bool)  # each block in turn, and then none
    highest = np.sort(np.where(unseen, 0, peaks[:, None]))[..., -3:]
    height = np.minimum(highest, 2 * highest[..., :1]).mean(2)
    height = np.maximum(height, highest[..., -1] / GLITCH)

    count = effective_samples(values)
    seen = height / np.log1p(BASE * count / 1.5)  # the three peaks stand for 1.5 in `count`
    assumed = NORMAL_DECAY * (high - start) / (1.96 - 1.15) * (1 + PRIOR / count)
    scale = (count * seen + PRIOR * assumed) / (count + PRIOR) * (1 + count**-0.5)
    scale *= 1 - np.log((values.shape[1] / count / spell).clip(1, np.exp(REACH / 2))) / REACH
    scale *= 1 + np.isfinite(spell) * (DRIFTING / count) ** 2 / (1 + count**-0.5)
    scale = np.maximum(scale, least).astype(np.float32)
    held_out = Tail(start[..., None], scale[:, :-1, None]).surprise(sizes).max(0)
    return Tail(start, scale[:, -1:]), held_out.ravel()


def effective_samples(values: np.ndarray) -> np.ndarray:
    """(series, 1) how many independent values each is worth, by batch means.

    Where the means themselves drift, the count falls by von Neumann's ratio (1941).
    """
    means = values.reshape(len(values), BLOCKS, -1).mean(2).astype(float)
    between = means.var(1) + 1e-20
    ratio = (np.square(np.diff(means)).mean(1) / 2 + 1e-20) / between
    count = BLOCKS * (values.var(1) + 1e-20) / between * ratio.clip(max=1)
    return count.clip(0.1, values.shape[1])[:, None]
