"""Tags that are no ordinary measurement: counters, angles, and those that rest on a limit."""

from collections.abc import Callable

import numpy as np

from dualflow.stats.runs import readings, run_starts

FEWEST = 20  # rises of a counter
FEWEST_WRAPS = 4


def is_counter(read: np.ndarray, steps: np.ndarray) -> bool:
    """Whether the tag only ever rises, but for rare resets that lose most of its count."""
    rises, falls = (steps > 0).sum(), steps < 0
    if rises < FEWEST or falls.sum() > rises / 8:
        return False
    height = read[falls] - min(read.min(), 0)
    return bool((-steps[falls] < height).sum() <= rises / 500)


def rate(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A counter's rise per row since its last reading: NaN at a blank, a reset or a first row.

    A counter that dropped out and then reads its old count again has not risen by all of it.
    """
    rows, read, steps = readings(values, starts)
    moves = np.flatnonzero(steps)
    before, now = moves[:-1], moves[1:]
    returns = (steps[before] < 0) & (read[before] < -steps[before]) & (steps[now] >= -steps[before])
    steps[now[returns]] = np.nan
    rates = np.full(len(values), np.nan)
    rates[rows] = np.where(steps >= 0, steps, np.nan) / np.diff(rows, prepend=-1)
    return rates


def is_angle(read: np.ndarray) -> bool:
    """Whether the tag spans a circle of degrees, and its long steps are short ways round it."""
    low, high = read.min(), read.max()
    start = 0 if low >= 0 else -180
    if low < start or high > start + 360 or high - low < 330:
        return False
    read = read[read != 0]  # a vane reads 0 in a calm, wherever it points
    steps = np.diff(read, prepend=np.nan)
    if len(wraps := np.flatnonzero(abs(steps) > 180)) < FEWEST_WRAPS:
        return False
    # A flow that trips from about 350 always lands on one value, and avoids most of the dial.
    landings = np.unique(np.minimum(read[wraps], read[wraps - 1]))
    all_round = len(np.unique((read - start) // 45 % 8)) == 8
    short = np.median(360 - abs(steps[wraps])) <= 90  # for unrelated readings it is 127
    return bool(short and (all_round or len(landings) > len(wraps) / 4 + 1))


def resting_limits(read: np.ndarray) -> tuple[float | None, float | None]:
    """The floor and the ceiling that the tag rested on, or None for each that it only touched."""
    if not len(read) or (low := read.min()) == (high := read.max()):
        return None, None

    def rested(end: float, nearest: Callable[[np.ndarray], float], other: float) -> float | None:
        on = read == end
        if (count := np.count_nonzero(on)) + np.count_nonzero(read == other) == len(read):
            return float(end)  # a switch
        if count < max(5, 0.005 * len(read)) or run_starts(on).sum() < 2:
            return None
        piled = count > 2 * np.count_nonzero(read == nearest(read[~on]))
        return float(end) if piled or count >= 0.05 * len(read) else None

    return rested(low, np.min, high), rested(high, np.max, low)
