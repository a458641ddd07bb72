"""What is normal for one tag, and when it is *off* or *wild*.

A tag is off from a drop to zero until it has recovered. It is wild while it reads ten ranges away,
having leapt there. A flood or a spike is neither: it builds up, or stays within ten ranges. A state
that recurs is a mode of operation, and no upset.
"""

from typing import NamedTuple

import numpy as np

from dualflow.data.conditioning.steps import read_steps
from dualflow.stats.runs import latch, run_starts, spans

GLITCH_ROWS = 3  # more distinct readings than this on one side are behaviour, and no glitch
WILD_RANGES = 10  # floods in the benchmarks stay within this many ranges, and sensor faults do not
_FEWEST_READINGS = 20 * GLITCH_ROWS  # so that glitches are a small part of them
_FEWEST_LEVELS = 12  # a tag with fewer is a switch or a selector, for which zero is one more state
_QUANTILE_SAMPLE = 2**14  # readings; enough for a percentile
_MOSTLY = 0.5
_TUKEY_REACH = 1.5  # interquartile ranges, as in a box plot


class Fence(NamedTuple):
    """One tag's normal behaviour. All but `sign` describe sign × reading, which is mostly positive.

    Attributes:
        low: the low end of its normal readings.
        floor: half their range below `low`. A tag under it has sunk, as in a shutdown.
        jump: the size of step that one normal step in a hundred exceeds.
        zero: readings this near to zero are off; NaN if zero is one of its regular states.
        least, most: the ends of its range but for glitches. Readings far beyond them are wild.
    """

    sign: float = 1.0
    low: float = np.nan
    floor: float = np.nan
    jump: float = np.nan
    zero: float = np.nan
    least: float = -np.inf
    most: float = np.inf

    def is_off(self, read: np.ndarray, steps: np.ndarray, with_ramps: bool) -> np.ndarray:
        """Return a mask from each drop to zero, or second exact zero, until the climb back ends.

        `with_ramps` also takes in a reading just before a steep climb, which looks a row ahead.
        """
        is_near = abs(read) <= self.zero
        if not is_near.any():
            return is_near
        step_sizes = abs(steps[is_near])
        dropped = is_near.copy()
        dropped[is_near] = ~(step_sizes <= self.jump) | ((read[is_near] == 0) & (step_sizes == 0))
        if not dropped.any():
            return dropped
        is_low = read < self.low
        if with_ramps:
            is_low |= np.r_[steps[1:] > self.jump, False]
        return latch(dropped, is_near | ((steps > 0) & is_low))

    def with_zero_as_usual(self) -> "Fence":
        """Return the fence of a tag that is never off, however low it reads."""
        return self._replace(zero=np.nan, floor=np.nan)

    def is_wild(self, read: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return a mask from each leap out of the tag's range, for as long as it stays far away."""
        width = self.most - self.least
        middle = (self.most + self.least) / 2
        is_far = abs(read - middle) > (WILD_RANGES + 0.5) * width
        if not is_far.any():
            return is_far
        came_from_range = abs(read - steps - middle) < 1.5 * width
        return latch(is_far & came_from_range, is_far)


def fit_fence(
    values: np.ndarray, starts: np.ndarray, training: np.ndarray, rows_per_day: float
) -> Fence:
    """Return a column's fence. Only the mask of `training` rows decides what is wild."""
    rows, read, steps = read_steps(values, starts)
    if training[rows].sum() < _FEWEST_READINGS:
        return Fence()
    fence = Fence()
    levels = np.count_nonzero(np.diff(_sorted_sample(read))) + 1
    if levels >= _FEWEST_LEVELS:
        sign = -1.0 if 2 * np.count_nonzero(read < 0) > np.count_nonzero(read) else 1.0
        read = sign * read
        steps = sign * steps
        readings_per_day = rows_per_day * len(read) / len(values)
        fence = _fence_for_zero(read, steps, readings_per_day)._replace(sign=sign)

    running = read[training[rows] & ~fence.is_off(read, steps, with_ramps=True)]
    running.sort()
    distinct = running[np.diff(running, prepend=np.nan) != 0]  # so that a stuck value counts once
    for candidates in (distinct, running):
        if len(candidates) < _FEWEST_READINGS:
            continue
        bounded = fence._replace(least=candidates[GLITCH_ROWS], most=candidates[-1 - GLITCH_ROWS])
        if bounded.least < bounded.most and not is_mode(bounded.is_wild(read, steps)):
            return bounded
    return fence


def is_mode(state: np.ndarray, rows_per_day: float = np.nan) -> bool:
    """Return whether the rows in the mask `state` are a regular way of running.

    They are if they come at the same time of every day or week, however briefly. Otherwise the
    state must recur, and the smaller its share of the rows, the more often.
    """
    begins = np.flatnonzero(run_starts(state))
    visits = len(begins)
    share = state.sum() / max(len(state), 1)
    for cycle in (rows_per_day, 7 * rows_per_day):
        expected_visits = max(3, len(state) / cycle - 2)
        is_punctual = abs(np.diff(begins) - cycle) <= 0.02 * cycle
        if visits >= expected_visits and is_punctual.mean() >= 0.75:
            return True
    is_common = visits >= 3 and share >= 0.25
    is_frequent = visits >= 6 and visits * share >= 0.5
    return bool(is_common or is_frequent)


def is_announced(state: np.ndarray, schedules: np.ndarray) -> bool:
    """Return whether one of the `schedules` (columns, rows) tells when the mask `state` holds.

    It does if the state comes more than once, and its values mostly go with the state both ways:
    as a holiday flag does with a closed shop, or a production plan of zero with a stopped line.
    """
    if run_starts(state).sum() < 2:
        return False
    for schedule in schedules:
        _, level_of, rows = np.unique(schedule, return_inverse=True, return_counts=True)
        in_state = np.bincount(level_of, state)
        is_telling = (in_state > 1) & (in_state > _MOSTLY * rows)
        if in_state[is_telling].sum() > _MOSTLY * state.sum():
            return True
    return False


def _fence_for_zero(read: np.ndarray, steps: np.ndarray, readings_per_day: float) -> Fence:
    """Return a fence that says which readings near zero are off.

    A band round zero is off if the tag only ever jumps there. If it also sinks there in ordinary
    steps, as a road's speed does in a jam, only exact zeros are. If zero is usual, none is.
    """
    [typical_size] = _quantiles(abs(read[read != 0]), 0.5)
    fence = _normal_range(read, steps, running=abs(read) > typical_size / 10)
    if fence.zero and read.min() >= fence.low / 2:  # it never came near zero
        return fence

    off_forward = fence.is_off(read, steps, with_ramps=True)
    off_backward = fence.is_off(read[::-1], -np.roll(steps, -1)[::-1], with_ramps=True)[::-1]
    sinks = (read[~(off_forward | off_backward)] < fence.low / 2).any()
    if not fence.zero or sinks or _walks_in(abs(read) <= fence.zero, steps, fence.jump):
        fence = _normal_range(read, steps, running=read != 0)._replace(zero=0.0)

    is_near = abs(read) <= fence.zero
    # No unrounded tag that passes through zero stays there by chance.
    passes_through = fence.low < 0 and (steps[~is_near] == 0).mean() < 0.01
    is_within_reach = fence.low <= 2 * fence.jump and _walks_in(is_near, steps, fence.jump)
    if (is_within_reach and not passes_through) or is_mode(is_near, readings_per_day):
        return fence.with_zero_as_usual()
    return fence


def _normal_range(read: np.ndarray, steps: np.ndarray, running: np.ndarray) -> Fence:
    """Return the fence of the `running` readings.

    Each end of their range is the nearer of the outer percentile and Tukey's fence.
    """
    lowest, lower, upper, highest = _quantiles(read[running], 0.01, 0.25, 0.75, 0.99)
    reach = _TUKEY_REACH * (upper - lower) or np.inf
    low = max(lowest, lower - reach)
    high = min(highest, upper + reach)

    inside = running & (read >= low) & (read <= high)
    moves = abs(steps[1:][inside[1:] & inside[:-1]])
    moves = moves[moves > 0]
    jump = _quantiles(moves, 0.99)[0] if len(moves) else high - low
    return Fence(low=low, floor=low - (high - low) / 2, jump=jump, zero=max(low / 10, 0.0))


def _walks_in(visits: np.ndarray, steps: np.ndarray, jump: float) -> bool:
    """Return whether some run of the mask `visits` was both entered and left without a jump."""
    is_abrupt = np.r_[abs(steps) > jump, False]
    return not all(is_abrupt[first] or is_abrupt[end] for first, end in spans(visits))


def _sorted_sample(values: np.ndarray) -> np.ndarray:
    return np.sort(values[:: len(values) // _QUANTILE_SAMPLE + 1])


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    sample = _sorted_sample(values)
    return [sample[round(share * (len(sample) - 1))] for share in shares]
