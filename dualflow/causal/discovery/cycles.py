"""The clock as a common cause: two columns that follow the same day are not tied by that."""

from dataclasses import replace

import numpy as np

from dualflow.data.lags import DAY, WEEK
from dualflow.data.seasons import local_seconds
from dualflow.data.table import Table
from dualflow.stats.lagged import LaggedColumns
from dualflow.stats.stepwise import orthonormal, partial_out

HARMONICS = 6  # of the day, in every fit
FEWEST_CYCLES = 4  # from which a mean profile is told from noise
STANDS_OUT = 5.0  # standard deviations of the χ² law by which a profile must beat chance


def without_cycles(columns: LaggedColumns, table: Table, used: np.ndarray) -> LaggedColumns:
    """The columns with daily harmonics as their clock, and without any sharper regular pattern.

    Such a pattern, like a pump that starts at eight on weekdays, is found by an analysis of
    variance over the times of the day and of the week, and its mean profile is subtracted.
    """
    times, step = local_seconds(table.frame.index, None), table.step_seconds
    if times is None or not step or step < 1 or not used.any():
        return columns
    seconds = times[0]
    if used.sum() * step >= DAY:
        turns = np.arange(1, min(HARMONICS, DAY // (2 * step)) + 1)[:, None] * (seconds % DAY / DAY)
        waves = np.concatenate([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])
        columns = replace(columns, clock=waves.astype(np.float32))
    for period in (DAY, WEEK):
        if 2 * step <= period <= used.sum() * step / FEWEST_CYCLES:
            slots = np.round((seconds - seconds[0]) % period / step).astype(int)
            for column in np.flatnonzero(columns.moves).tolist():
                _subtract_profile(columns, column, slots % round(period / step))
    return columns


def _subtract_profile(columns: LaggedColumns, column: int, slots: np.ndarray) -> None:
    """Subtract the mean of each slot, if slots explain what the last readings do not."""
    values, rows = columns.values[column], np.flatnonzero(columns.read[column])
    known, slot = values[rows], slots[rows]
    terms = [np.ones_like(known[2:]), known[1:-1], known[:-2], *columns.clock[:, rows[2:]]]
    errors = partial_out(known[2:], orthonormal(np.stack(terms)))
    sums, squares = np.bincount(slot[2:], errors), np.bincount(slot[2:], errors**2)
    counts = np.bincount(slot[2:])
    shared = counts >= FEWEST_CYCLES - 1
    # Under chance the products of two errors of a slot sum to about zero, however heavy the tails.
    agreement = (sums**2 - squares)[shared].sum()
    spread = 2 * (squares**2 - np.bincount(slot[2:], errors.astype(float) ** 4))[shared].sum()
    if agreement > STANDS_OUT * np.sqrt(max(spread, 0)) + 1e-6:
        size = slots.max() + 1
        profile = np.bincount(slot, known, size) / np.bincount(slot, minlength=size).clip(1)
        values -= profile[slots]
