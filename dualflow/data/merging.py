"""The samples of one or more sheets, merged into a table with one row per step."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data import grid
from dualflow.data.limits import within_limit
from dualflow.data.samples import Samples
from dualflow.data.table import Table, describe_step
from dualflow.data.times import in_zone
from dualflow.errors import DualFlowError


@dataclass
class Timeline:
    """A table that has its rows but no columns yet, and the row of each sample (-1 for none)."""

    table: Table
    rows: np.ndarray
    sequence: np.ndarray  # the samples' rank in time, then in the order they were recorded


def _series(sheets: list[Samples]) -> np.ndarray:
    """A number for each sample, shared by those of one wide sheet or of one tag; -1 if unused."""
    parts, count = [], 0
    for sheet in sheets:
        parts.append(np.full(sheet.count, -1))
        tags = [rows for _, rows in sheet.columns.values() if rows is not None]
        for rows in tags or [slice(None)]:
            parts[-1][rows] = count
            count += 1
    return np.concatenate(parts)


def _episodes(sheets: list[Samples]) -> tuple[np.ndarray, list[str] | None]:
    """Each sample's episode, and their labels. Files whose times do not follow on are episodes."""
    starts = [sheet.times.min() for sheet in sheets if sheet.times is not None]
    dated = isinstance(sheets[0].times, pd.DatetimeIndex)
    alike = len({frozenset(sheet.columns) for sheet in sheets}) == 1
    apart = (
        len(sheets) > 1 and not dated and (not starts or (alike and len(set(starts)) < len(sheets)))
    )
    if not apart and all(sheet.episodes is None for sheet in sheets):
        return np.zeros(sum(sheet.count for sheet in sheets), np.int64), None
    labels = [
        pd.Series(sheet.source, range(sheet.count)) if sheet.episodes is None else sheet.episodes
        for sheet in sheets
    ]
    codes, names = pd.factorize(pd.concat(labels))
    return codes, list(names)


def _since_previous(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The time since the previous sample of the same series; 0 for its first."""
    order = np.argsort(series, kind="stable")
    since = np.zeros_like(times)
    since[order[1:]] = np.where(np.diff(series[order]) == 0, np.diff(times[order]), 0)
    return since


def _bin_width(text: str, dated: bool) -> int:
    try:
        plain = text.replace(".", "", 1).isdigit()
        width = (
            pd.Timedelta(seconds=float(text))
            if plain and not dated
            else pd.Timedelta(text.lower().replace("d", "D") if text[-1:] in "dH" else text)
        )
        if width >= pd.Timedelta(microseconds=1) and not (plain and dated):
            return width // pd.Timedelta(microseconds=1)
    except ValueError:
        pass
    raise DualFlowError(f"data.resample: '{text}' is not a step. Write it like 30s, 5min or 1h.")


def _stamps(sheets: list[Samples], source: str) -> pd.Index | None:
    """The times of all samples."""
    columns = [sheet.times for sheet in sheets if sheet.times is not None]
    kinds = {(type(s.times), getattr(s.times, "tz", None) is None) for s in sheets}
    if len(kinds) > 1:
        raise DualFlowError(
            f"{source}: the files hold different kinds of time (dates with an offset, dates "
            "without, numbers, or none). Export them alike."
        )
    if zone := getattr(sheets[0].times, "tz", None):
        columns = [pd.DatetimeIndex(times).tz_convert(zone) for times in columns]
    return columns[0].append(columns[1:]) if columns else None


def timeline(sheets: list[Samples], data: DataConfig, source: str, stored: bool) -> Timeline:
    """Decide the rows: their order, step, gaps and episodes."""
    episode, labels = _episodes(sheets)
    stamps = _stamps(sheets, source)
    table = Table(pd.DataFrame(), source=source)
    if stamps is None:
        if data.resample and not stored:
            raise DualFlowError(
                f"data.resample needs times, and {source} shows none. Set data.time."
            )
        order = np.argsort(episode, kind="stable")
        table.frame = pd.DataFrame(index=pd.RangeIndex(len(order)))
        table.starts = np.flatnonzero(np.diff(episode[order], prepend=-1))
        table.episodes = None if labels is None else tuple(labels)
        return Timeline(table, np.argsort(order), np.arange(len(order)))

    def ticks(times: pd.Index) -> np.ndarray:
        if isinstance(times, pd.DatetimeIndex):
            return times.as_unit("us").to_numpy("datetime64[us]").view(np.int64)
        return np.rint(times.to_numpy() * grid.SECOND).astype(np.int64)

    series = _series(sheets)
    total, series_count = len(series), int(series.max()) + 1
    used = np.flatnonzero(stamps.notna() & (series >= 0))
    if untimed := int(stamps.isna().sum()):
        table.notes.append(f"Rows without a time, left out: {untimed:,}.")
    if not len(used):
        raise DualFlowError(f"{source} has no row with a time. Name the time column in data.time.")
    series = series + series_count * episode
    heading = np.sign(_since_previous(ticks(stamps[used]), series[used]))
    backwards = np.bincount(series[used], heading)[series[used]] < 0  # newest first
    used = np.concatenate([used[~backwards], used[backwards][::-1]])
    stamps, series, episode = stamps[used], series[used], episode[used]
    dated = isinstance(stamps, pd.DatetimeIndex)
    passes = np.zeros(len(used), np.int64)
    if isinstance(stamps, pd.DatetimeIndex) and data.timezone:
        local = in_zone(stamps, data.timezone, series)
        if local.hasnans:
            raise DualFlowError(
                f"{source}: the clocks of {data.timezone} skip {stamps[local.isna()][0]}. Correct "
                "data.timezone or leave it out."
            )
        stamps = local
    times, zone = ticks(stamps), getattr(stamps, "tz", None)
    if dated and zone is None:
        since = _since_previous(times, series)
        back = (
            grid.clock_went_back(times, since)
            & pd.DataFrame({0: series, 1: times // grid.HOUR}).duplicated().to_numpy()
        )
        back &= np.isin(pd.DatetimeIndex(stamps).month, (3, 4, 9, 10, 11))
        if back.any() and 4 * (since < 0).sum() < (since > 0).sum():
            nights = np.unique(times[back] // grid.DAY, return_index=True)[1]
            for turn in times[back][nights]:
                turned = pd.Series(back & (abs(times - turn) <= grid.HOUR)).groupby(series).cummax()
                passes += turned.to_numpy() | (times > turn + grid.HOUR)
            table.notes.append(
                f"The clock goes back an hour at {stamps[back][0]}. Both hours are kept, with a "
                "break between them that data.timezone would close."
            )
    if dated and labels:  # episodes in order of their first time
        first = pd.Series(times).groupby(episode).transform("min").to_numpy()
        order = np.lexsort((times, passes, episode, first))
    else:
        order = np.lexsort((times, passes, episode))
    used, times, series, episode, passes = (
        a[order] for a in (used, times, series, episode, passes)
    )
    parts = episode * (passes.max() + 1) + passes
    intervals = _since_previous(times, series * (passes.max() + 1) + passes)
    step = (
        _bin_width(data.resample, dated)
        if data.resample
        else grid.find_step(intervals, series_count)
    )
    if step:
        table.step = pd.Timedelta(microseconds=step) if dated else step / grid.SECOND
        if not data.resample and grid.irregular(intervals, step):
            raise DualFlowError(
                f"{source}: the samples are not evenly spaced (often {describe_step(table.step)} "
                "apart). Set data.resample to a step, such as 1min, to average them onto a grid."
            )
    shift = stamps[order[0]].utcoffset() // pd.Timedelta(microseconds=1) if zone else 0
    step = step or 1
    rows, points, begins = grid.place(
        times, intervals, parts, step, data.max_gap, -shift if data.resample else None
    )
    count = int(rows.max()) + 1
    within_limit(count * len({name for s in sheets for name in s.columns}), "cells", source)
    table.starts = rows[begins]
    table.episodes = None if labels is None else tuple(labels[at] for at in episode[begins])
    lengths = np.diff(table.starts, append=count)
    index = np.repeat(points[begins] - table.starts * step, lengths) + np.arange(count) * step
    if step >= grid.DAY and not data.resample:  # days and months differ in length
        index[rows] = times
    if dated:
        dates = pd.DatetimeIndex(index.view("datetime64[us]"), name=stamps.name)
        table.frame = pd.DataFrame(
            index=dates.tz_localize("UTC").tz_convert(zone) if zone else dates
        )
    else:
        whole = not (index % grid.SECOND).any() and (step == 1 or step % grid.SECOND == 0)
        table.frame = pd.DataFrame(
            index=pd.Index(index // grid.SECOND if whole else index / grid.SECOND, name=stamps.name)
        )
    if absent := count - np.count_nonzero(np.bincount(rows)):
        table.notes.append(f"Steps without a row, kept as missing: {absent:,}.")
    if gaps := int(np.sum(begins[1:] & (np.diff(parts) == 0))):
        table.notes.append(f"Gaps longer than data.max_gap, which no window crosses: {gaps:,}.")
    line = Timeline(table, np.full(total, -1), np.zeros(total, np.int64))
    line.rows[used], line.sequence[used] = rows, np.arange(len(used))
    return line


def fill(line: Timeline, sheets: list[Samples], names: dict[str, str], average: bool) -> Table:
    """Move the columns `names` (each with its new label) out of the sheets and into the table."""
    table, count = line.table, len(line.table.frame)
    in_place = len(sheets) == 1 and np.array_equal(line.rows, np.arange(count))
    offsets = np.cumsum([0, *(sheet.count for sheet in sheets)])
    columns, repeats, clashes, readings = {}, 0, 0, 0
    for key, name in names.items():
        found = [
            (s.columns.pop(key), at)
            for s, at in zip(sheets, offsets, strict=False)
            if key in s.columns
        ]
        if in_place and found[0][0][1] is None:
            columns[name] = found[0][0][0]
            continue
        values = np.concatenate([values for (values, _), _ in found])
        samples = np.concatenate(
            [at + (np.arange(len(v)) if rows is None else rows) for (v, rows), at in found]
        )
        keep = np.flatnonzero(~np.isnan(values) & (line.rows[samples] >= 0))
        keep = keep[np.argsort(line.sequence[samples[keep]], kind="stable")]
        values, rows = values[keep], line.rows[samples[keep]]
        columns[name] = column = np.full(count, np.nan)
        column[rows] = values  # the last reading of a step stands
        if average:
            totals, counts = np.bincount(rows, values, count), np.bincount(rows, minlength=count)
            np.divide(totals, counts, out=column, where=counts > 1)
        else:
            repeats = max(repeats, int(np.sum(np.diff(rows) == 0)))
            clash = int(np.sum(column[rows] != values))
            clashes, readings = (
                clashes + clash,
                readings + len(values) * (np.ptp(values) > 0 if clash else 0),
            )
    if clashes > 0.2 * readings and repeats > 2:
        raise DualFlowError(
            f"{table.source}: {repeats:,} rows repeat a time with other readings. If they are "
            "separate recordings or machines, name the column that tells them apart in "
            "data.episode; to average them, set data.resample."
        )
    if repeats:
        table.notes.append(f"Repeated times, of which the last reading is kept: {repeats:,}.")
    table.frame = pd.DataFrame(columns, index=table.frame.index, copy=False)
    return table
