"""Tags that are no ordinary measurement: counters, angles, and those that rest on a limit."""

import numpy as np

from dualflow.data.conditioning.runs import readings, run_starts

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
    """A counter's rise per row since its last reading: NaN at a blank, a reset or a first row."""
    rows, _, steps = readings(values, starts)
    rates = np.full(len(values), np.nan)
    rates[rows] = np.where(steps >= 0, steps, np.nan) / np.diff(rows, prepend=-1)
    return rates


def is_angle(read: np.ndarray, steps: np.ndarray) -> bool:
    """Whether the tag spans a circle of degrees, and its long steps are short ways round it."""
    low, high = read.min(), read.max()
    start = 0 if low >= 0 else -180
    wraps = np.flatnonzero(abs(steps) > 180)
    if low < start or high > start + 360 or high - low < 330 or len(wraps) < FEWEST_WRAPS:
        return False
    # A flow that trips from about 350 to 0 always lands on one value, and avoids most of the dial.
    landings = np.unique(np.minimum(read[wraps], read[wraps - 1]))
    all_round = len(np.unique((read - start) // 45 % 8)) == 8
    short = np.median(360 - abs(steps[wraps])) <= 90  # for unrelated readings it is 127
    return bool(short and (all_round or len(landings) > len(wraps) / 4 + 1))


def resting_limits(read: np.ndarray) -> tuple[float | None, float | None]:
    """The floor and the ceiling that the tag rested on, or None for each that it only touched."""
    levels, counts = np.unique(read, return_counts=True)
    if len(levels) < 2:
        return None, None

    def rested(end: int, beside: int) -> float | None:
        returned = run_starts(read == levels[end]).sum() > 1 and counts[end] >= 5
        piled = counts[end] > max(2 * counts[beside], 0.005 * len(read))
        common = counts[end] >= 0.05 * len(read)
        return float(levels[end]) if len(levels) == 2 or (returned and (piled or common)) else None

    return rested(0, 1), rested(-1, -2)
