"""Tags that are no ordinary measurement: counters, angles, and those that rest on a limit."""

import numpy as np

from dualflow.data.angles import TURN, dial_start
from dualflow.data.conditioning.steps import read_steps
from dualflow.stats.runs import run_starts

_FEWEST_RISES = 20  # fewer in a row happen in any slow tag
_RISES_PER_RESET = 8  # a tag that falls more often is a sawtooth, such as a tank's level
_RISES_PER_CORRECTION = 500  # a totaliser may be set back a little now and then

_FEWEST_WRAPS = 4  # across north, before a habit is believed
_LEAST_SWEEP = 330  # degrees; an angle that wraps comes near both ends of its dial
_SHORT_WAY = 90  # degrees in a typical wrap; between unrelated readings it is 127
_SECTORS = 8  # of the dial, as on a compass rose

# A limit is rested on, and not only touched, with so many readings and such a share of them all.
_FEWEST_ON_LIMIT, _LEAST_SHARE_ON_LIMIT = 5, 0.005
_EVIDENT_SHARE_ON_LIMIT = 0.05  # with fewer, they must also pile up against the next value


def is_counter(read: np.ndarray, steps: np.ndarray) -> bool:
    """Return whether the tag only ever rises, but for rare resets that lose most of its count."""
    rises = (steps > 0).sum()
    falls = steps < 0
    if rises < _FEWEST_RISES or falls.sum() > rises / _RISES_PER_RESET:
        return False
    count_left = read[falls] - min(read.min(), 0)
    small_falls = (-steps[falls] < count_left).sum()
    return bool(small_falls <= rises / _RISES_PER_CORRECTION)


def rate(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return a counter's rise per row since its last reading.

    It is NaN at a blank, at a reset and in a stretch's first row. It is also NaN where a counter
    that dropped out reads its old count again, since it has not risen by all of that.
    """
    rows, read, steps = read_steps(values, starts)
    moves = np.flatnonzero(steps)
    before, now = moves[:-1], moves[1:]
    lost = -steps[before]
    dropped_out = (lost > 0) & (read[before] < lost)
    steps[now[dropped_out & (steps[now] >= lost)]] = np.nan

    rates = np.full(len(values), np.nan)
    rates[rows] = np.where(steps >= 0, steps, np.nan) / np.diff(rows, prepend=-1)
    return rates


def is_angle(read: np.ndarray) -> bool:
    """Return whether the tag spans a dial of degrees, and its long steps go round the dial."""
    low = read.min()
    high = read.max()
    start = dial_start(low)
    if low < start or high > start + TURN or high - low < _LEAST_SWEEP:
        return False
    read = read[read != 0]  # a vane reads 0 in a calm, wherever it points
    steps = np.diff(read, prepend=np.nan)
    wraps = np.flatnonzero(abs(steps) > TURN / 2)
    if len(wraps) < _FEWEST_WRAPS or np.median(TURN - abs(steps[wraps])) > _SHORT_WAY:
        return False

    # A flow that trips from about 350 always lands on one value, and avoids most of the dial.
    landings = np.unique(np.minimum(read[wraps], read[wraps - 1]))
    sectors = np.unique((read - start) // (TURN / _SECTORS) % _SECTORS)
    return len(sectors) == _SECTORS or len(landings) > len(wraps) / 4 + 1


def resting_limits(read: np.ndarray) -> tuple[float | None, float | None]:
    """Return the floor and the ceiling that a tag rested on; None for one that it only touched."""
    if not len(read) or read.min() == read.max():
        return None, None
    low = float(read.min())
    high = float(read.max())
    if np.all((read == low) | (read == high)):  # a switch
        return low, high
    return low if _rests_on_floor(read) else None, high if _rests_on_floor(-read) else None


def _rests_on_floor(read: np.ndarray) -> bool:
    on_floor = read == read.min()
    count = np.count_nonzero(on_floor)
    visits = run_starts(on_floor).sum()
    if count < max(_FEWEST_ON_LIMIT, _LEAST_SHARE_ON_LIMIT * len(read)) or visits < 2:
        return False
    piles_up = count > 2 * np.count_nonzero(read == read[~on_floor].min())
    return bool(piles_up or count >= _EVIDENT_SHARE_ON_LIMIT * len(read))
