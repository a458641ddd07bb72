"""Tags that are logged only when they change, such as a fan's On and Off."""

from typing import NamedTuple

import numpy as np

from dualflow.config.reading import NeedsKey
from dualflow.data.time import grid
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.options import Options
from dualflow.io.rows.sampled_columns import Sampled
from dualflow.io.rows.timeline import step_text

EARLY = 2000  # samples from which a tag is judged
_FEWEST_EXPECTED = 5  # chance misses so many expected repeats less than once in a hundred times
_ALLOWED_SHARE = 0.1  # of the expected repeats: a logger that restarts writes its state again
_MOST_STATES = 12
_ROWS_PER_STATE = 8  # so that a change is dated to a small part of the time that it lasts
_FEWEST_ROWS, _MOST_ROWS = 1000, 100_000  # that a suggested step should give


class Log(NamedTuple):
    """A tag's first readings, and their times in ticks."""

    values: np.ndarray
    times: np.ndarray


def find_change_logs(logs: dict[str, Log], step: float, options: Options) -> tuple[str, ...]:
    """Return the tags that were logged on change, and not by the clock.

    Such a tag comes at uneven times and never repeats a value. If it has many values, most steps
    must also be without one: otherwise their mean says more than the last.
    """
    uneven = {
        name: log
        for name, log in logs.items()
        if not options.is_as_read(name) and grid.is_uneven(log.times)
    }
    states = {name for name, log in uneven.items() if len(np.unique(log.values)) <= _MOST_STATES}
    found = {
        name
        for name, log in uneven.items()
        if _never_repeats(log.values) and (name in states or np.median(np.diff(log.times)) > step)
    }
    if _are_snapshots([uneven[name] for name in states]):
        found |= states
    return tuple(name for name in logs if name in found or options.is_on_change(name))


def _never_repeats(values: np.ndarray) -> bool:
    """Return whether hardly any sample equals the one before it, though by chance many would."""
    counts = np.unique(values, return_counts=True)[1]
    expected = (counts * (counts - 1)).sum() / len(values)  # in a random order
    repeats = np.count_nonzero(np.diff(values) == 0)
    return bool(expected >= _FEWEST_EXPECTED and repeats <= _ALLOWED_SHARE * expected)


def _are_snapshots(logs: list[Log]) -> bool:
    """Return whether these states were all written down whenever any one of them changed."""
    if len(logs) < 2 or not all(np.array_equal(log.times, logs[0].times) for log in logs):
        return False
    joint_state = np.unique([log.values for log in logs], axis=1, return_inverse=True)[1]
    return _never_repeats(joint_state.ravel())


def held(column: Sampled, size: int, restarts: np.ndarray) -> np.ndarray:
    """Return the value in force at each of `size` rows. None lasts into one of the `restarts`."""
    latest = np.full(size, -1)
    latest[column.rows] = np.arange(len(column.rows))
    has_own = latest >= 0
    has_own[restarts] = True
    source = np.maximum.accumulate(np.where(has_own, np.arange(size), 0))
    return np.append(column.values, np.nan)[latest[source]]


def require_a_step(sheet: SheetColumns, options: Options) -> None:
    """Refuse a sheet that holds only changes of state. Its times show no step, so suggest one."""
    if sheet.times is None or sheet.times.hasnans:
        return
    times, logs = grid.ticks(sheet.times), {}
    for name, (values, rows) in sheet.columns.items():
        read = np.flatnonzero(~np.isnan(values[:EARLY]))
        logs[name] = Log(values[read], times[read if rows is None else rows[read]])
    if len(find_change_logs(logs, np.inf, options)) < len(logs):
        return
    intervals = abs(np.concatenate([np.diff(log.times) for log in logs.values()]))
    if not intervals.any():
        return
    span = np.ptp(times)
    step = np.clip(np.median(intervals) / _ROWS_PER_STATE, span / _MOST_ROWS, span / _FEWEST_ROWS)
    raise NeedsKey(
        f"{sheet.source} has a row only when a state changes. Set data.resample to a step, such "
        f"as {step_text(grid.round_step_below(step), sheet.times)}: each state then holds until "
        "its next change.",
        "resample",
    )
