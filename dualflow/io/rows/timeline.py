"""From the samples' times and episodes to the rows of a table."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dualflow.config.reading import NeedsKey
from dualflow.data.inferred import InferredOptions
from dualflow.data.size_limits import within_limit
from dualflow.data.table import Table, describe_step
from dualflow.data.time import grid
from dualflow.data.time.calendar import Calendar, find_calendar
from dualflow.data.time.grid import ticks
from dualflow.data.time.opening_hours import OpeningHours, find_opening_hours
from dualflow.errors import DualFlowError
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.columns.times import in_zone, zone_name
from dualflow.io.options import Options

_TICK = pd.Timedelta(microseconds=1)
_MOST_OUTSIDE = 0.05  # of the samples may lie outside the opening hours; more have other hours


@dataclass
class Timeline:
    """Where each sample belongs.

    Attributes:
        rows: its row in the table, or -1 for none.
        sequence: its rank in time, and then in order of recording.
        times: its time in `ticks`; without times, its row.
    """

    rows: np.ndarray
    sequence: np.ndarray
    times: np.ndarray


def _series(sheets: list[SheetColumns]) -> np.ndarray:
    """Return a number for each sample, shared within a wide sheet or a tag; -1 if unused."""
    parts, count = [], 0
    for sheet in sheets:
        parts.append(np.full(sheet.count, -1))
        tags: list[Any] = [rows for _, rows in sheet.columns.values() if rows is not None]
        for rows in tags or [slice(None)]:
            parts[-1][rows] = count
            count += 1
    return np.concatenate(parts)


def _episodes(sheets: list[SheetColumns], stamps: pd.Index | None) -> tuple[np.ndarray, list[str]]:
    """Return each sample's episode, and their labels.

    Files that each count time afresh are episodes.
    """
    starts = {sheet.times.min() if sheet.times is not None else 0 for sheet in sheets}
    alike = len({frozenset(sheet.columns) for sheet in sheets}) == 1
    afresh = alike and len(starts) < len(sheets) and not isinstance(stamps, pd.DatetimeIndex)
    if not afresh and all(sheet.episodes is None for sheet in sheets):
        if stamps is None and not alike:
            raise DualFlowError(
                f"{sheets[0].source} and the files listed with it differ in their columns, and "
                "have no time column to join them by. Add one, or name it in data.time."
            )
        return np.zeros(sum(sheet.count for sheet in sheets), np.int64), []
    labels = [
        pd.Series(sheet.source, range(sheet.count)) if sheet.episodes is None else sheet.episodes
        for sheet in sheets
    ]
    codes, names = pd.factorize(pd.concat(labels))
    return codes, list(names)


def _stamps(sheets: list[SheetColumns], source: str) -> pd.Index | None:
    """Return the times of all samples, on the clock of the earliest sheet."""
    if len({(type(s.times), getattr(s.times, "tz", None) is None) for s in sheets}) > 1:
        raise DualFlowError(
            f"{source}: the files hold different kinds of time (dates with an offset, dates "
            "without, numbers, or none). Export them alike."
        )
    columns: list[Any] = [sheet.times for sheet in sheets if sheet.times is not None]
    if columns and getattr(columns[0], "tz", None):
        columns = [times.tz_convert(min(columns, key=pd.Index.min).tz) for times in columns]
    return columns[0].append(columns[1:]) if columns else None


def _index(times: np.ndarray, like: pd.Index, step: int) -> pd.Index:
    """Return the inverse of `ticks`."""
    if isinstance(like, pd.DatetimeIndex):
        dates = pd.DatetimeIndex(times.view("datetime64[us]"), name=like.name)
        return dates.tz_localize("UTC").tz_convert(like.tz) if like.tz else dates
    whole = not (times % grid.SECOND).any() and not step % grid.SECOND
    return pd.Index(times // grid.SECOND if whole else times / grid.SECOND, name=like.name)


def step_text(step: int, like: pd.Index | None) -> str:
    """Return a step in ticks as `data.resample` takes it, for times of the same kind as `like`."""
    return describe_step(step * _TICK if isinstance(like, pd.DatetimeIndex) else step / grid.SECOND)


def _bin_width(text: str, dated: bool) -> int:
    """Return `data.resample` in ticks. A bare number suits only a time column of numbers."""
    bare = text.replace(".", "", 1).isdigit()
    step = re.sub(r"(?<=[\d ])[HSd]$", lambda unit: unit[0].swapcase(), text) + "s" * bare
    try:
        width = 0 if text.endswith("MS") else pd.Timedelta(step) // _TICK  # months, or ms?
    except ValueError:
        width = 0
    if not width > 0 or (bare and dated):
        raise DualFlowError(
            f"data.resample: '{text}' is not a step. Write it like 30s, 5min or 1h."
        )
    return width


def _calendar(stamps: pd.Index, step: int | None, options: Options) -> Calendar | None:
    """Return the calendar of steps of a day or more."""
    if not isinstance(stamps, pd.DatetimeIndex) or (step and step <= grid.DAY / 2):
        return None
    if options.resample and step:
        return None if step % grid.DAY else Calendar("day", step // grid.DAY)
    return find_calendar(stamps, options.inferred.calendar, options.later)


def _steps(blank: np.ndarray, times: np.ndarray, step: int | None) -> np.ndarray:
    """Return which samples belong to a step.

    The others hold no reading, and mark events between steps. A single row without readings at the
    end is no step; several are an outage, or the future.
    """
    read = np.flatnonzero(~blank)
    keep = np.ones(len(times), bool)
    if not len(read):
        return keep
    if step and step < grid.DAY:
        before = read[(np.searchsorted(read, np.flatnonzero(blank)) - 1).clip(0)]
        beats = (times[blank] - times[before]) / step
        keep[blank] = abs(beats - np.rint(beats)) <= grid.JITTER
    if len(np.unique(times[read[-1] + 1 :][keep[read[-1] + 1 :]])) == 1:
        keep[read[-1] + 1 :] = False
    return keep


def _opening_hours(
    table: Table, stamps: pd.DatetimeIndex, parts: np.ndarray, step: int | None, options: Options
) -> OpeningHours | None:
    """Return the hours that training files show, or the stored ones for a file at their step."""
    binned = bool(options.resample)
    if not options.later:
        if not step or _has_only_changes(table):
            return None
        return find_opening_hours(stamps, parts, step, binned)
    hours = options.inferred.hours
    if not hours or not step or abs(step / hours.step - 1) < grid.CLOCK_ERROR:
        return hours
    if binned or step < hours.step:
        return None
    ordinals, _ = hours.place(stamps, binned)  # in a few rows, a night may look like the step
    advance = np.diff(np.unique(ordinals))
    return hours if not len(advance) or np.quantile(advance, 0.5, method="lower") == 1 else None


def _keeps_to(
    hours: OpeningHours,
    table: Table,
    stamps: pd.DatetimeIndex,
    is_read: np.ndarray,
    options: Options,
) -> bool:
    """Return whether few enough readings lie outside the `hours` to be left out, with a note.

    A later file with more is refused. No change of a tag that is logged on change is left out.
    """
    _, is_open = hours.place(stamps, bool(options.resample))
    outside = stamps[is_read & ~is_open]
    most = 0 if table.inferred.change_logs else _MOST_OUTSIDE * len(stamps)
    if len(outside) <= most and is_open.any():
        if len(outside):
            table.notes.append(
                f"Rows outside the opening hours, left out: {len(outside):,}, the last at "
                f"{outside.max()}."
            )
        return True
    if not options.later:
        return False
    example = outside[0] if len(outside) else stamps[0]
    raise DualFlowError(
        f"{table.source} has rows outside the opening hours of the training data ({hours}), such "
        f"as {example:%a} {example}. Leave them out, or train on data that has these hours. If the "
        "clock has changed, train with data.timezone."
    )


def _has_only_changes(table: Table) -> bool:
    return set(table.frame.columns) <= set(table.inferred.change_logs)


def _lay_out(
    table: Table,
    stamps: pd.Index,
    series: np.ndarray,
    parts: np.ndarray,
    is_read: np.ndarray,
    options: Options,
) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
    """Give the table its step, index and stretches, from samples sorted by part and time.

    `is_read` marks the samples that hold a reading. Returns the samples that have a row, the row of
    each, and which of them begin a stretch.
    """
    # The step: that of `data.resample`, of opening hours, of a calendar, or of the samples.
    times = ticks(stamps)
    dated = isinstance(stamps, pd.DatetimeIndex)
    count = int(series.max()) + 1
    intervals = grid.since_previous(times, series + count * parts)
    width = _bin_width(options.resample, dated) if options.resample else None
    step = width or grid.find_step(intervals, count)
    offset = stamps[0].utcoffset() if dated else None
    midnight = (-offset // _TICK if offset else 0) if width else None
    local: Any = stamps
    kept: np.ndarray | slice = slice(None)
    hours = _opening_hours(table, local, parts, step, options) if dated else None
    if hours and not _keeps_to(hours, table, local, is_read, options):
        hours = None
    calendar = None if hours else _calendar(stamps, step, options)
    if hours:  # closed hours take no time, and each sample's step is settled
        table.calendar = hours
        table.step = hours.nominal
        step = hours.step
        ordinals, kept = hours.place(local, bool(width))
        times, parts = ordinals[kept] * step, parts[kept]
        intervals, midnight = np.zeros_like(times), 0
    elif calendar:
        table.calendar = calendar
        table.step = calendar.nominal
        step = calendar.count * grid.DAY
        if width:
            times, midnight = ticks(local.tz_localize(None)), 0
        else:
            times = calendar.ordinals(local) * grid.DAY
            intervals = grid.since_previous(times, series + count * parts)
    elif step:
        table.step = step * _TICK if dated else step / grid.SECOND
    if step and table.step and not width and intervals.any() and grid.irregular(intervals, step):
        problem = (
            f"{table.source}: the samples are not evenly spaced (often "
            f"{describe_step(table.step)} apart)."
        )
        example = step_text(grid.round_step_above(step), stamps)
        remedy = f"Set data.resample to a step, such as {example}, to average them onto a grid."
        raise NeedsKey(f"{problem} {remedy}", "resample", problem)

    # Each sample's row, and the stretches.
    step = step or 1
    only_changes = _has_only_changes(table)
    max_gap = np.inf if only_changes else options.max_gap  # silence means that nothing changed
    rows, points, begins = grid.place(times, intervals, parts, step, max_gap, midnight)
    size = int(rows.max()) + 1
    within_limit(size * table.frame.shape[1], "cells", table.source)
    table.starts = rows[begins]

    # The time of every row, whether or not it has a sample.
    lengths = np.diff(table.starts, append=size)
    ahead = np.arange(size) - np.repeat(table.starts, lengths)
    row_times = np.repeat(points[begins], lengths) + ahead * step
    if hours:
        row_times = hours.times(row_times // step, local)
    elif calendar and width:
        ends = pd.DatetimeIndex(row_times.view("datetime64[us]"))
        summer = np.ones(size, bool)
        row_times = ticks(ends.tz_localize(local.tz, ambiguous=summer, nonexistent="shift_forward"))
    elif calendar:
        row_times = ticks(calendar.after(local[begins].repeat(lengths), ahead)).copy()
    if step >= grid.DAY and not width:  # a row that is there keeps its own stamp
        row_times[rows] = ticks(stamps)
    table.frame = pd.DataFrame(index=_index(row_times, stamps, step if table.step else 0))

    absent = size - np.count_nonzero(np.bincount(rows))
    if absent and not only_changes:
        table.notes.append(f"Steps without a row, kept as missing: {absent:,}.")
    if gaps := np.count_nonzero(begins[1:] & (np.diff(parts) == 0)):
        table.notes.append(f"Gaps longer than data.max_gap, which no window crosses: {gaps:,}.")
    return kept, rows, begins


def _blank(sheet: SheetColumns) -> np.ndarray:
    """Return a mask of the rows of a wide sheet that hold no reading."""
    rows = np.arange(sheet.count)
    for values, tagged in sheet.columns.values():
        rows = rows[np.isnan(values[rows])] if tagged is None else rows[:0]
    return np.bincount(rows, minlength=sheet.count) > 0


def _measured(sheet: SheetColumns, logs: tuple[str, ...], options: Options) -> np.ndarray:
    """Return a mask of the rows of a sheet that hold more than values known ahead.

    A value of one of the `logs` counts even so, since it lasts beyond its row.
    """
    is_measured = np.zeros(sheet.count, bool)
    for name, (values, tagged) in sheet.columns.items():
        if name in logs or not options.is_known(name):
            is_measured[slice(None) if tagged is None else tagged] |= ~np.isnan(values)
    return is_measured


def timeline(table: Table, sheets: list[SheetColumns], options: Options) -> Timeline:
    """Decide the rows of an empty table: their order, step, gaps and episodes."""
    stamps = _stamps(sheets, table.source)
    episode, labels = _episodes(sheets, stamps)
    if stamps is None:
        if options.resample and not options.later:
            raise DualFlowError(f"data.resample needs the times of {table.source}: set data.time.")
        order = np.argsort(episode, kind="stable")
        table.frame = pd.DataFrame(index=pd.RangeIndex(len(order)))
        table.starts = np.flatnonzero(np.diff(episode[order], prepend=-1))
        table.episodes = tuple(labels) or None
        rows = np.argsort(order)
        return Timeline(rows, rows, rows)

    series = _series(sheets)
    line = Timeline(np.full(len(series), -1), *np.zeros((2, len(series)), np.int64))
    used = np.flatnonzero(stamps.notna() & (series >= 0))
    if not len(used):
        raise DualFlowError(f"{table.source} has no row with a time. Name its column in data.time.")
    if untimed := np.count_nonzero(stamps.isna()):
        table.notes.append(f"Rows without a time, left out: {untimed:,}.")

    # Put the samples in the order of recording, in which a change of the clock can be seen.
    runs = series + (series.max() + 1) * episode
    used = used[grid.oldest_first(ticks(stamps[used]), runs[used])]
    stamps = stamps[used]
    series = series[used]
    runs = runs[used]
    episode = episode[used]
    turns, rank = np.zeros_like(episode), episode
    if isinstance(stamps, pd.DatetimeIndex):
        if options.timezone:
            stamps = in_zone(stamps, options.timezone, runs, table.source)
        elif stamps.tz is not None:
            stamps = stamps.tz_convert(options.inferred.zone or stamps.tz)
            table.inferred |= InferredOptions(zone=zone_name(stamps))
        elif (turns := grid.clock_turns(ticks(stamps), runs)).any():
            table.notes.append(
                f"The clock goes back an hour on {stamps[turns > 0].min():%Y-%m-%d}. Both hours "
                "are kept, with a break between them that data.timezone would close."
            )
        rank = pd.Series(ticks(stamps)).groupby(episode).transform("min").to_numpy()

    # Sort them by episode, the earliest first, and by time. A change of the clock is a break.
    parts = episode * (turns.max() + 1) + turns
    order = np.lexsort((ticks(stamps), parts, rank))
    if (blank := np.concatenate([_blank(sheet) for sheet in sheets])[used[order]]).any():
        times = ticks(stamps[order])
        intervals = grid.since_previous(times[~blank], runs[order][~blank])
        order = order[_steps(blank, times, None if options.resample else grid.find_step(intervals))]
    is_read = np.ones(len(order), bool)
    if options.inferred.hours:  # a forecast of the weather, say, may run through the night
        logs = options.inferred.change_logs
        is_read = np.concatenate([_measured(sheet, logs, options) for sheet in sheets])[used[order]]
    kept, rows, begins = _lay_out(
        table, stamps[order], series[order], parts[order], is_read, options
    )
    order = order[kept]
    table.episodes = tuple(labels[at] for at in episode[order][begins]) if labels else None
    line.rows[used[order]] = rows
    line.sequence[used[order]] = np.arange(len(order))
    line.times[used[order]] = ticks(stamps[order])
    return line
