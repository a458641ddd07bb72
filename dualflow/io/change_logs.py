"""Tags that are logged only when they change, such as a fan's On and Off."""

import numpy as np

from dualflow.config.reading import NeedsKey
from dualflow.io import grid
from dualflow.io.readings import Readings
from dualflow.io.sampled_columns import Sampled
from dualflow.io.timeline import step_text, ticks

_EARLY = 2000  # samples from which a tag is judged
_FEWEST_EXPECTED = 5  # chance misses so many expected repeats less than once in a hundred times
_ALLOWED_SHARE = 0.1  # of the expected repeats: a logger that restarts writes its state again
_MOST_STATES = 12
_ROWS_PER_STATE = 8  # so that a change is dated to a small part of the time that it lasts
_FEWEST_ROWS, _MOST_ROWS = 1000, 100_000  # that a suggested step should give


def _never_repeats(values: np.ndarray) -> bool:
    """Return whether hardly any sample equals the one before it, though by chance many would."""
    values = values[:_EARLY]
    counts = np.unique(values, return_counts=True)[1]
    expected = (counts * (counts - 1)).sum() / max(len(values), 1)  # in a random order
    repeats = np.count_nonzero(np.diff(values) == 0)
    return bool(expected >= _FEWEST_EXPECTED and repeats <= _ALLOWED_SHARE * expected)


def _is_state_log(values: np.ndarray, times: np.ndarray) -> bool:
    """Return whether a few states follow one another at uneven times."""
    values, intervals = values[:_EARLY], np.diff(times[:_EARLY])
    if not _never_repeats(values) or len(np.unique(values)) > _MOST_STATES:
        return False
    usual = np.median(intervals)
    return bool(np.mean(abs(intervals - usual) <= 0.02 * abs(usual)) < 0.5)


def is_change_log(column: Sampled, resampled: bool) -> bool:
    """Return whether a column of training samples was logged on change, and not by the clock."""
    values, rows, times, _, _ = column.readings().only(slice(_EARLY))
    if len(values) > 1 and np.median(np.diff(rows)) > 1:
        return _never_repeats(values)
    return resampled and _is_state_log(values, times)


def held(column: Sampled, size: int, restarts: np.ndarray) -> np.ndarray:
    """Return the value in force at each of `size` rows. None lasts into one of the `restarts`."""
    column = column if column.long else column.readings()
    latest = np.full(size, -1)
    latest[column.rows] = np.arange(len(column.rows))
    has_own = latest >= 0
    has_own[restarts] = True
    source = np.maximum.accumulate(np.where(has_own, np.arange(size), 0))
    return np.append(column.values, np.nan)[latest[source]]


def require_a_step(sheets: list[Readings], source: str) -> None:
    """Refuse sheets that hold only changes of state. Their times show no step, so suggest one."""
    intervals, span = [], 0
    for sheet in sheets:
        if sheet.times is None:
            return
        timed, stamps = np.asarray(sheet.times.notna()), ticks(sheet.times.dropna())
        all_times = np.zeros(sheet.count, np.int64)
        all_times[timed] = stamps
        for values, rows in sheet.columns.values():
            own = slice(None) if rows is None else rows
            read = ~np.isnan(values) & timed[own]
            times = all_times[own][read]
            if not _is_state_log(values[read], times):
                return
            intervals.append(np.median(abs(np.diff(times))))
            span = max(span, np.ptp(times))
    if not intervals:
        return
    step = np.clip(min(intervals) / _ROWS_PER_STATE, span / _MOST_ROWS, span / _FEWEST_ROWS)
    raise NeedsKey(
        f"{source} has a row only when a state changes. Set data.resample to a step, such as "
        f"{step_text(grid.round_step_below(step), sheets[0].times)}: each state then holds until "
        "its next change.",
        "resample",
    )
