"""The clock as a common cause: two columns that follow the same day are not tied by that."""

from dataclasses import replace

import numpy as np

from dualflow.data.table import Table
from dualflow.data.time.clock import local_seconds
from dualflow.data.time.durations import DAY, WEEK
from dualflow.stats.harmonics import harmonics
from dualflow.stats.least_squares import orthonormal, partial_out
from dualflow.stats.search.features import LaggedColumns

_HARMONICS = 6  # of the day, in every fit: they follow any swing of four hours or more
_FEWEST_CYCLES = 4  # from which a mean profile can be told from noise
_TESTED_CYCLES, _LEAST_TESTED_ROWS = 16, 16_384  # are enough to tell, and bound the time
_STANDS_OUT = 5.0  # standard deviations; chance passes this in no column of a thousand

# For a table without dates: the rows in a day at the usual steps, from a minute to an hour.
_ROWS_PER_DAY = (1440, 720, 288, 144, 96, 48, 24)
_MOST_DAYS = 32  # bounds the time
_SIDE_FREQUENCIES = 3  # on each side of the day's, which show the power that chance gives
_PEAK = 13.0  # the F(2, 12) quantile at 0.999, for one frequency against those six


def without_cycles(columns: LaggedColumns, table: Table, used: np.ndarray) -> LaggedColumns:
    """Return the columns with daily harmonics as their clock, and without any sharper pattern.

    A sharp pattern, like a pump that starts at eight on weekdays, has its mean profile over the day
    or the week subtracted, in place. `used` is a mask of the table's rows that are read.
    """
    times = local_seconds(table.frame.index, None)
    step = _likely_step(columns) if times is None else table.step_seconds or 0
    if step < 1:
        return columns
    seconds = np.arange(len(used)) * step if times is None else times.local
    duration = used.sum() * step

    if duration >= DAY:
        count = int(min(_HARMONICS, DAY // (2 * step)))
        sines, cosines = harmonics(seconds % DAY / DAY, count)
        columns = replace(columns, clock=np.concatenate([cosines, sines]))
    for period in (DAY, WEEK):
        if 2 * step <= period <= duration / _FEWEST_CYCLES:
            slots = np.round((seconds - seconds[0]) % period / step).astype(int)
            slots %= round(period / step)
            for column in np.flatnonzero(columns.varies).tolist():
                if _has_profile(columns, column, slots):
                    _subtract_profile(columns, column, slots)
    return columns


def _likely_step(columns: LaggedColumns) -> float:
    """Return the step in seconds of a table without dates, or 0 if its readings do not show it.

    They do if several columns swing with a day of a usual number of rows: the periodogram of their
    changes stands far higher there than at the frequencies on either side.
    """
    values = columns.values[columns.varies]
    for rows_per_day in _ROWS_PER_DAY:
        days = min(_MOST_DAYS, (values.shape[1] - 1) // rows_per_day)
        if days < _FEWEST_CYCLES:
            continue
        rows = days * rows_per_day
        frequencies = days + np.arange(-_SIDE_FREQUENCIES, _SIDE_FREQUENCIES + 1)
        waves = np.exp(2j * np.pi * np.outer(np.arange(rows) / rows, frequencies))
        power = np.abs(np.diff(values[:, : rows + 1]) @ waves.astype(np.complex64)) ** 2
        side_power = np.delete(power, _SIDE_FREQUENCIES, 1).mean(1)
        peaks = np.count_nonzero(power[:, _SIDE_FREQUENCIES] > _PEAK * side_power)
        if peaks >= 2 + len(values) // 100:  # ten times what chance gives, and more than one
            return DAY / rows_per_day
    return 0


def _has_profile(columns: LaggedColumns, column: int, slots: np.ndarray) -> bool:
    """Return whether the time of day or week tells something that the last readings do not.

    `slots` numbers that time for each row. The test asks whether the residuals of an autoregression
    agree with each other within a slot.
    """
    rows = np.flatnonzero(columns.read[column])
    rows = rows[: max(_TESTED_CYCLES * (slots.max() + 1), _LEAST_TESTED_ROWS)]
    values = columns.values[column, rows]
    terms = [np.ones_like(values[2:]), values[1:-1], values[:-2], *columns.clock[:, rows[2:]]]
    residuals = partial_out(values[2:], orthonormal(np.stack(terms)))

    slot = slots[rows[2:]]
    is_repeated = np.bincount(slot) >= _FEWEST_CYCLES - 1
    sums = np.bincount(slot, residuals)
    squares = np.bincount(slot, residuals**2)
    fourth_powers = np.bincount(slot, residuals.astype(float) ** 4)
    # By chance, the products of two residuals of a slot sum to about zero, however heavy the tails.
    products = (sums**2 - squares)[is_repeated].sum()
    variance = 2 * (squares**2 - fourth_powers)[is_repeated].sum()
    return bool(products > _STANDS_OUT * np.sqrt(max(variance, 0)) + 1e-6)


def _subtract_profile(columns: LaggedColumns, column: int, slots: np.ndarray) -> None:
    """Subtract from a column, in place, its mean reading in each row's slot."""
    values, read = columns.values[column], columns.read[column]
    count = slots.max() + 1
    totals = np.bincount(slots[read], values[read], count)
    profile = totals / np.bincount(slots[read], minlength=count).clip(1)
    values -= profile[slots]
