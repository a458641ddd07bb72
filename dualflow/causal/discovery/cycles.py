"""The clock as a common cause: two columns that follow the same day are not tied by that."""

from dataclasses import replace

import numpy as np

from dualflow.data.table import Table
from dualflow.data.time.clock import local_seconds
from dualflow.data.time.durations import DAY, WEEK
from dualflow.stats.least_squares import orthonormal, partial_out
from dualflow.stats.search.features import LaggedColumns

HARMONICS = 6  # of the day, in every fit
FEWEST_CYCLES = 4  # from which a mean profile is told from noise
TESTED_CYCLES = 16  # are enough to tell
STANDS_OUT = 5.0  # standard deviations by which a profile must beat chance
ROWS_PER_DAY, MOST_DAYS = (1440, 720, 288, 144, 96, 48, 24), 32  # tried where there are no dates
PEAK = 13.0  # the F(2, 12) quantile at 0.999


def without_cycles(columns: LaggedColumns, table: Table, used: np.ndarray) -> LaggedColumns:
    """The columns with daily harmonics as their clock, and without any sharper regular pattern.

    Such a pattern, like a pump that starts at eight on weekdays, is found by an analysis of
    variance over the times of the day and of the week, and its mean profile is subtracted.
    """
    times, step = local_seconds(table.frame.index, None), table.step_seconds or 0
    if times is None:
        step = _likely_step(columns)
    if step < 1:
        return columns
    seconds = np.arange(len(used)) * step if times is None else times[0]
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


def _likely_step(columns: LaggedColumns) -> float:
    """The step of a table without dates, if several columns swing with a day of a usual length.

    A column does if its periodogram there stands far above the frequencies on either side.
    """
    values = columns.values[columns.moves]
    for rows in ROWS_PER_DAY:
        days = min(MOST_DAYS, (values.shape[1] - 1) // rows)
        if days >= FEWEST_CYCLES:
            turns = np.outer(np.arange(days * rows) / (days * rows), days + np.arange(-3, 4))
            changes = np.diff(values[:, : days * rows + 1])
            power = np.abs(changes @ np.exp(2j * np.pi * turns).astype(np.complex64)) ** 2
            peaks = power[:, 3] > PEAK * np.delete(power, 3, 1).mean(1)
            if peaks.sum() >= 2 + len(values) // 100:
                return DAY / rows
    return 0


def _subtract_profile(columns: LaggedColumns, column: int, slots: np.ndarray) -> None:
    """Subtract the mean of each slot, if slots explain what the last readings do not."""
    values, rows = columns.values[column], np.flatnonzero(columns.read[column])
    tested = rows[: TESTED_CYCLES * max(slots.max() + 1, 1024)]
    known, slot = values[tested], slots[tested]
    terms = [np.ones_like(known[2:]), known[1:-1], known[:-2], *columns.clock[:, tested[2:]]]
    errors = partial_out(known[2:], orthonormal(np.stack(terms)))
    sums, squares = np.bincount(slot[2:], errors), np.bincount(slot[2:], errors**2)
    counts = np.bincount(slot[2:])
    shared = counts >= FEWEST_CYCLES - 1
    # Under chance the products of two errors of a slot sum to about zero, however heavy the tails.
    agreement = (sums**2 - squares)[shared].sum()
    spread = 2 * (squares**2 - np.bincount(slot[2:], errors.astype(float) ** 4))[shared].sum()
    if agreement > STANDS_OUT * np.sqrt(max(spread, 0)) + 1e-6:
        size = slots.max() + 1
        totals = np.bincount(slots[rows], values[rows], size)
        profile = totals / np.bincount(slots[rows], minlength=size).clip(1)
        values -= profile[slots]
