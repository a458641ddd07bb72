"""A DataFrame that needs no parsing, as a table: the quick way for a forecast on request."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from dualflow.data.calendar import find_calendar
from dualflow.data.names import Names
from dualflow.data.table import Table
from dualflow.io import grid
from dualflow.io.date_parts import named_parts
from dualflow.io.formats import EPOCH_FROM
from dualflow.io.options import Options
from dualflow.io.sentinels import equals, listed_codes
from dualflow.io.time_columns import may_tell_time


@lru_cache(maxsize=16)
def _plan(
    columns: tuple[object, ...], required: tuple[str, ...], optional: tuple[str, ...], others: bool
) -> tuple[pd.Index, np.ndarray, np.ndarray | None] | None:
    """The names to take, their places, and those of the others unless one is named like a time.

    None if the names need matching.
    """
    place = {n: at for at, n in enumerate(columns) if isinstance(n, str) and n == n.strip() and n}
    wanted = Names((*required, *optional))
    names = [name for name in dict.fromkeys((*required, *optional)) if name in place]
    spare = [name for name in place if name not in wanted.exact]
    if len(place) < len(columns) or any(map(wanted.find, spare)) or not {*required} <= {*place}:
        return None
    if any(name.startswith("Unnamed") or name.lower().endswith("quality") for name in spare):
        return None
    names += spare if others else []
    places = np.array([place[name] for name in names], np.intp)
    timed = any(map(may_tell_time, spare)) or any(
        {"year", "day"} & {*named_parts(n)} for n in names
    )
    return pd.Index(names), places, None if timed else np.array([place[n] for n in spare], np.intp)


def _with_times(table: Table, times: pd.DatetimeIndex, options: Options) -> Table | None:
    """The table at these times, if they are evenly spaced and on the run's clock."""
    zone = options.timezone or (times.tz and options.settled.zone)
    if len(times) < 2 or times.hasnans or (zone and str(times.tz) != zone):
        return None
    times = times.as_unit("us").rename(times.name or None)
    intervals = np.diff(times.to_numpy("datetime64[us]").view(np.int64))
    table.step = pd.Timedelta(microseconds=int(intervals[0]))
    if intervals[0] > grid.DAY / 2:
        table.calendar = find_calendar(times, options.settled.calendar, later=True)
    if table.calendar:
        table.step, intervals = table.calendar.nominal, np.diff(table.calendar.ordinals(times))
    step = table.calendar.count if table.calendar else max(intervals[0], 1)
    table.frame.index = times
    return table if (intervals == step).all() else None


def plain_table(
    frame: pd.DataFrame,
    options: Options,
    required: Sequence[str],
    optional: Sequence[str],
    others: bool,
) -> Table | None:
    """What `read_table` gives, if `frame` has only numbers at even times. Otherwise None.

    The result has its own copy of the values, in one block.
    """
    index, kinds = frame.index, "".join([dtype.kind for dtype in frame.dtypes.to_numpy()])
    if isinstance(index, pd.RangeIndex) and not index.name and kinds.count("M") == 1:
        at = kinds.index("M")
        index = pd.DatetimeIndex(frame.iloc[:, at])
        frame, kinds = frame.drop(columns=index.name), kinds.replace("M", "")
    columns = tuple(frame.columns.tolist())
    plan = _plan(columns, tuple(required), tuple(optional), others)
    roles = (
        options.resample
        or options.episode
        or options.tag
        or options.quality
        or index.name in columns
    )
    if plan is None or roles or kinds.strip("fiub") or not len(frame) or not len(plan[0]):
        return None
    names, places, spare = plan
    whole = frame.to_numpy(np.float64)
    values = whole.T.take(places, 0)
    stored = {code for codes in options.settled.sentinels.values() for code in codes}
    codes = stored.union(listed_codes(options.missing))
    if np.isinf(values).any() or any(equals(values, code).any() for code in codes):
        return None
    block = pd.DataFrame(values.T, columns=names, copy=False)
    table = Table(block, source="the DataFrame", settled=options.settled)
    if isinstance(index, pd.DatetimeIndex) and options.time in (None, index.name):
        last_is_blank = np.isnan(values[:, -1]).all()
        return None if last_is_blank else _with_times(table, index, options)
    numbered = isinstance(index, pd.RangeIndex) and not index.name and index.start < EPOCH_FROM
    if not numbered or spare is None or options.time not in (None, "none"):
        return None
    first = whole[0, spare]  # a year or a compact date may have any name
    return None if ((first >= 1900) & (first == np.rint(first))).any() else table
