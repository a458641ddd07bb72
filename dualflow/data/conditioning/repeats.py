"""Tags that repeat their last reading: by their nature, or because they have frozen."""

import math

import numpy as np

from dualflow.data.conditioning.fence import GLITCH_ROWS
from dualflow.data.conditioning.recognised import Limit, Rest
from dualflow.stats.runs import run_length, spans

_MOSTLY, _USUALLY = 0.5, 0.75
_CHANCE = 1e-9  # per row, of a run that is taken for a freeze: once in thirty years of seconds
_FEWEST_REPEATS = 5  # a logger may well repeat a value for a row or two
_FEWEST_STEPS = 30  # from which the share of repeats can be judged


def stands_still(values: np.ndarray) -> bool:
    """Return whether most readings repeat the row before, as a set point's do."""
    steps = np.diff(values)
    return bool(np.count_nonzero(steps == 0) > _MOSTLY * np.count_nonzero(~np.isnan(steps)))


def resting_habit(values: np.ndarray, limit: Limit, horizon: int) -> Rest | None:
    """Return how a tag rests up to `horizon` steps ahead; None if it mostly moves."""
    if not stands_still(values):
        return None
    most = _MOSTLY * np.count_nonzero(~np.isnan(values))
    idle = next((at for at in (limit.low, limit.high) if np.sum(values == at) > most), None)
    stays, returns = [], []
    for step in range(1, horizon + 1):
        now, later = values[:-step], values[step:]
        is_judged = ~np.isnan(now + later) & (now != idle)  # an idle limit would speak for all
        enough = _USUALLY * np.count_nonzero(is_judged)
        if np.count_nonzero(is_judged & (later == now)) > enough:
            stays.append(step)
        if np.count_nonzero(is_judged & (later == idle)) > enough:
            returns.append(step)
    return Rest(tuple(stays), idle, tuple(returns))


def freezing_time(values: np.ndarray, limit: Limit) -> int | None:
    """Return how many repeats in a row show that a tag has frozen; None if it often rests.

    So many must be all but impossible if repeats came independently. They come in spells, though,
    so the run must also be twice as long as nearly every one in `values`.
    """
    moving = _off_limits(values, limit)
    steps = np.diff(moving)
    count = np.count_nonzero(~np.isnan(steps))
    is_repeat = steps == 0
    if count < _FEWEST_STEPS or stands_still(moving):
        return None
    by_chance = math.log(_CHANCE) / math.log(max(is_repeat.sum() / count, _CHANCE))
    lengths = sorted(end - first for first, end in spans(is_repeat))
    longest_usual = max(lengths[:-GLITCH_ROWS], default=0)
    return max(_FEWEST_REPEATS, math.ceil(by_chance), 2 * longest_usual)


def is_frozen(values: np.ndarray, first: np.ndarray, limit: Limit, repeats: int) -> np.ndarray:
    """Return a mask of the readings that end so many `repeats` or more within their stretch."""
    is_repeat = np.diff(_off_limits(values, limit), prepend=np.nan) == 0
    return run_length(is_repeat & (first < np.arange(len(first)))) >= repeats


def _off_limits(values: np.ndarray, limit: Limit) -> np.ndarray:
    """Return the values with NaN for zero and for each limit, where a tag may rest for any time."""
    resting = [at for at in (0.0, limit.low, limit.high) if at is not None]
    return np.where(np.isin(values, resting), np.nan, values)
