"""A DataFrame of numbers, taken as it is and not through text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.data.inferred import Range
from dualflow.data.names import Names
from dualflow.data.size_limits import within_limit
from dualflow.data.table import Table
from dualflow.data.time import grid
from dualflow.data.time.calendar import find_calendar
from dualflow.io.columns.date_parts import named_parts
from dualflow.io.columns.long_layout import has_tag_word
from dualflow.io.columns.quality import column_word
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.columns.time_columns import may_tell_time
from dualflow.io.files.formats import EPOCH_FROM, FRAME
from dualflow.io.options import Options
from dualflow.io.rows.sentinels import equals, is_impossible, listed_codes, unreadable_codes


class _Layout(NamedTuple):
    """The `names` to take, their `places` among the columns of `numbers`, and the rows' times."""

    numbers: pd.DataFrame
    names: pd.Index
    places: np.ndarray
    times: pd.DatetimeIndex | None


@lru_cache(maxsize=16)
def _plan(
    columns: tuple[object, ...], required: tuple[str, ...], optional: tuple[str, ...], others: bool
) -> tuple[pd.Index, np.ndarray, np.ndarray | None] | None:
    """Return the names to take, their places, and the other columns' places.

    The last is None if a column is named like a time. All is None if names need matching.
    """
    place = {n: at for at, n in enumerate(columns) if isinstance(n, str) and n == n.strip() and n}
    wanted = Names((*required, *optional))
    names = [name for name in dict.fromkeys((*required, *optional)) if name in place]
    spare = [name for name in place if name not in wanted.exact]
    if len(place) < len(columns) or any(map(wanted.find, spare)) or not {*required} <= {*place}:
        return None
    if any(name.startswith("Unnamed") or column_word(name) for name in spare):
        return None
    names += spare if others else []
    places = np.array([place[name] for name in names], np.intp)
    timed = any(map(may_tell_time, spare)) or any(
        {"year", "day"} & {*named_parts(n)} for n in names
    )
    return pd.Index(names), places, None if timed else np.array([place[n] for n in spare], np.intp)


def _with_times(table: Table, times: pd.DatetimeIndex, options: Options) -> Table | None:
    """Return the table at these times, if they are evenly spaced and on the run's clock."""
    zone = options.timezone or (times.tz and options.inferred.zone)
    if len(times) < 2 or times.hasnans or (zone and str(times.tz) != zone):
        return None
    times = times.as_unit("us").rename(times.name or None)
    table.frame.index = times
    if hours := options.inferred.hours:
        table.calendar, table.step = hours, hours.nominal
        ordinals, is_open = hours.place(times, binned=False)
        is_exact = (hours.times(ordinals, times) == grid.ticks(times)).all()
        return table if is_open.all() and is_exact and (np.diff(ordinals) == 1).all() else None

    intervals = np.diff(times.to_numpy("datetime64[us]").view(np.int64))
    table.step = pd.Timedelta(microseconds=int(intervals[0]))
    step = max(intervals[0], 1)
    is_long = step > grid.DAY / 2
    if is_long and (calendar := find_calendar(times, options.inferred.calendar, later=True)):
        table.calendar, table.step = calendar, calendar.nominal
        intervals = np.diff(calendar.ordinals(times))
        step = calendar.count
    return table if (intervals == step).all() else None


def _layout(
    frame: pd.DataFrame,
    options: Options,
    required: Sequence[str],
    optional: Sequence[str],
    others: bool,
) -> _Layout | None:
    """Return where the readings lie, if `frame` has only numbers under exact names; else None."""
    index = frame.index
    kinds = "".join([dtype.kind for dtype in frame.dtypes.to_numpy()])
    if isinstance(index, pd.RangeIndex) and not index.name and kinds.count("M") == 1:
        at = kinds.index("M")
        index = pd.DatetimeIndex(frame.iloc[:, at])
        frame = frame.drop(columns=index.name)
        kinds = kinds.replace("M", "")
    columns = tuple(frame.columns.tolist())
    plan = _plan(columns, tuple(required), tuple(optional), others)
    roles = options.episode or options.tag or options.quality or index.name in columns
    if plan is None or roles or kinds.strip("fiub") or not len(frame) or not len(plan[0]):
        return None
    names, places, spare = plan
    if isinstance(index, pd.DatetimeIndex) and options.time in (None, index.name):
        return _Layout(frame, names, places, index)
    numbered = isinstance(index, pd.RangeIndex) and not index.name and index.start < EPOCH_FROM
    if not numbered or spare is None or options.time not in (None, "none"):
        return None
    first = frame.iloc[:3].to_numpy(np.float64)[:, spare]
    dated = (first >= 1900) & (first == np.rint(first))  # a year or compact date may have any name
    return None if dated.any() else _Layout(frame, names, places, None)


def plain_readings(
    frame: pd.DataFrame, options: Options, wanted: Sequence[str], others: bool
) -> SheetColumns | None:
    """Return what `read_sheet` gives, if `frame` has only numbers and no time twice.

    Otherwise None.
    """
    layout = _layout(frame, options, wanted, (), others)
    if layout is None or options.value or len(frame) < 3:
        return None
    frame, names, places, times = layout
    if (len(wanted) < 2 and has_tag_word(frame.columns.tolist())) or (
        times is not None and (times.hasnans or not times.is_unique)
    ):
        return None
    within_limit(len(frame) * len(names), "cells", FRAME)
    found = SheetColumns(FRAME, frame.columns.tolist(), len(frame))
    if times is not None:
        found.times = pd.DatetimeIndex(pa.array(times).to_pandas(), name=times.name or None)
    for name in names[np.argsort(places)]:
        found.columns[name] = frame[name].to_numpy(np.float64, copy=True), None
        found.spellings[name] = name
    return found


def plain_samples(
    frame: pd.DataFrame, options: Options, names: tuple[str, ...]
) -> pd.DataFrame | None:
    """Return these columns at their times, if `frame` has them all and only numbers; else None."""
    layout = _layout(frame, options, names, (), False)
    if layout is None or options.value or (layout.times is not None and layout.times.hasnans):
        return None
    values = layout.numbers.to_numpy(np.float64).T.take(layout.places, 0)
    times = None if layout.times is None else layout.times.as_unit("us")
    return pd.DataFrame(values.T, times, layout.names, copy=False)


def _may_hold_codes(values: np.ndarray, names: list[str], options: Options) -> bool:
    """Return whether any of these `values` (names, rows) may stand for no reading."""
    inferred = options.inferred
    stored = {code for codes in inferred.sentinels.values() for code in codes}
    if any(equals(values, code).any() for code in stored.union(listed_codes(options.missing))):
        return True
    ends = np.array([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)])
    ranges = [inferred.ranges.get(name, Range(-np.inf, np.inf)) for name in names]
    low, high = np.array(list(zip(*ranges, strict=True)))
    odd = np.flatnonzero(is_impossible(ends, low, high).any(0))
    return np.isinf(ends).any() or any(unreadable_codes(values[at], ranges[at]) for at in odd)


def plain_table(
    frame: pd.DataFrame,
    options: Options,
    required: Sequence[str],
    optional: Sequence[str],
    others: bool,
) -> Table | None:
    """Return what `read_table` gives, if `frame` has only readings at even times. Otherwise None.

    The result has its own copy of the values, in one block.
    """
    layout = _layout(frame, options, required, optional, others)
    if layout is None or options.resample or options.inferred.change_logs:
        return None
    values = layout.numbers.to_numpy(np.float64).T.take(layout.places, 0)
    if _may_hold_codes(values, layout.names.tolist(), options):
        return None
    block = pd.DataFrame(values.T, columns=layout.names, copy=False)
    table = Table(block, source=FRAME, inferred=options.inferred)
    if layout.times is None:
        return table
    last_is_blank = np.isnan(values[:, -1]).all()
    return None if last_is_blank else _with_times(table, layout.times, options)
