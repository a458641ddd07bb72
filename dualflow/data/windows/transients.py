"""Spells far outside a tag's training range that are over, such as its dip in a shutdown.

They say nothing of what comes next, but would linger in the long memory and the profiles for days.
"""

import numpy as np

from dualflow.data.windows.lags import Lags
from dualflow.stats.runs import spans

FAR = 0.5  # training ranges beyond that range; the same margin as tells a sunk tag in a shutdown


def settle(
    readings: np.ndarray,
    is_upset: np.ndarray | bool,
    first: np.ndarray,
    training_range: tuple[float, float],
    lags: Lags,
) -> None:
    """Take one column's transients and upsets out of its `readings`, in place."""
    period = min((season.rows for season in lags.profiled), default=0)
    is_transient = _transients(readings, first, *training_range, cycle=period or lags.window)
    _replace(readings, is_transient | is_upset, first, period, short=lags.least)


def _transients(
    readings: np.ndarray, first: np.ndarray, low: float, high: float, cycle: int
) -> np.ndarray:
    """Return a mask of one column's spells outside `low` to `high` that went `FAR` from there.

    One that begins within a `cycle` of rows after another is no transient but a new habit, as the
    daily peaks are after a change of gain.
    """
    rows = np.flatnonzero(~np.isnan(readings))
    ranges_beyond = np.maximum(low - readings[rows], readings[rows] - high) / (high - low)
    mask = np.zeros(len(readings), bool)
    previous = -1
    for start, stop in spans(ranges_beyond > 0):
        if ranges_beyond[start:stop].max() <= FAR:
            continue
        if previous < max(rows[start] - cycle, first[rows[start]]):
            mask[rows[start:stop]] = True
        previous = rows[stop - 1]
    return mask


def _replace(
    readings: np.ndarray, is_odd: np.ndarray, first: np.ndarray, period: int, short: int
) -> None:
    """Replace the odd `readings` in place by those of the last cycle before their spell.

    The `short` recovery after the spell is replaced too. A spell becomes a gap instead if it is
    that short itself, or if there is no `period` or no earlier cycle.
    """
    for start, stop in spans(is_odd):
        if period and stop - start > short and start - period >= first[stop - 1]:
            rows = np.arange(start, min(stop + short, len(readings)))
            rows = rows[first[rows] == first[start]]
            readings[rows] = readings[start - period + (rows - start) % period]
        else:
            readings[start:stop] = np.nan
