"""The readings of one sheet, wide or long, in the order in which it holds them."""

import mmap
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.data.inferred import InferredOptions
from dualflow.data.names import Names, fold
from dualflow.data.size_limits import within_limit
from dualflow.data.time.grid import is_uneven, ticks
from dualflow.errors import DualFlowError, listing
from dualflow.io.columns.header import Header, read_header
from dualflow.io.columns.long_layout import count_words, rows_by_tag, tag_column
from dualflow.io.columns.numbers import decimal_mark, is_state, number, to_numbers, unit_in_cells
from dualflow.io.columns.parallel_series import (
    label_codes,
    label_of_parallel_series,
    parallel_series,
    separating_columns,
)
from dualflow.io.columns.quality import good_rows
from dualflow.io.columns.time_columns import several_times
from dualflow.io.columns.times import read_times
from dualflow.io.files.sheets import Block, Row, Sheet, distinct, trimmed
from dualflow.io.options import Options

_REMARK = (
    r"(?i)^(# |#(group|datatype|default)$|```|"
    r"\W*(grand )?(totals?|summe?|average|avg|mean|min(imum)?|max(imum)?|count)\b)"
)
_JUDGED_TAGS = 16  # a second machine shows in the first tags, and each takes a sort
_MARKER = r"^\$RT_\w+\$$"  # WinCC logs its own starts, stops and counts as tags


@dataclass
class SheetColumns:
    """`columns` maps a name to its values and, in a long sheet, the rows that they stand in.

    `bad_rows` are those of a wide sheet's column that hold a bad reading, and not an empty cell.
    """

    source: str
    names: list[str]  # every column or tag, used or not
    count: int = 0
    columns: dict[str, tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # of `columns`, in the sheet
    times: pd.Index | None = None
    in_digits: bool = False  # the times are dates written like 199001
    episodes: pd.Series | None = None
    states: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    bad_rows: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refusal: NeedsKey | None = None  # to be raised if no sheet has a good reading
    inferred: InferredOptions = field(default_factory=InferredOptions)


def _rows_like(block: Block, cells: Row) -> pa.Array:
    """Return which rows hold just these cells."""
    same = pc.equal(trimmed(block[0]), cells[0])
    for column, cell in zip(block[1:], cells[1:], strict=True):
        if not same.true_count:
            break
        same = pc.and_(same, pc.equal(trimmed(column), cell))
    return same


def _remarks(block: Block, header: Header) -> pa.Array:
    """Return which rows are empty, a comment, a total or the header once more."""
    names = header.head.names
    skip = _rows_like(block, [""] * len(block))
    if any(name and number(name) is None for name in names):
        skip = pc.or_(skip, _rows_like(block, names))
    numbers = any(map(str.isdigit, header.head.cells(0, 1))) and 0 not in header.labels
    if 0 in (*header.time.values(), *header.sensors) or numbers or not names[0]:  # not free text
        skip = pc.or_(skip, pc.match_substring_regex(trimmed(block[0]), _REMARK))
    return skip


def _without(block: Block, skip: pa.Array) -> Block:
    return [column.filter(pc.invert(skip)) for column in block] if skip.true_count else block


def _decimal(sheet: Sheet, cells: Row, options: Options) -> str | None:
    """Return the decimal mark that the first cells show, or else the one given."""
    text = "".join(cells)
    points_only = (options.later or sheet.separator == ",") and "." in text and "," not in text
    return decimal_mark(cells, "." if points_only and options.decimal else options.decimal)


def _pages(size: int) -> np.ndarray:
    """Return an empty column whose memory goes back to the system as soon as it is freed."""
    if size < 2**17:
        return np.empty(size)
    return np.frombuffer(mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY))


def _read_blocks(
    sheet: Sheet, header: Header, samples: SheetColumns, options: Options
) -> tuple[dict[int, np.ndarray], dict[int, pa.Array]]:
    """Return the numeric columns, and the others that matter.

    The text is never in memory all at once. Of a long sheet's value column, the cells that held no
    number are returned as well.
    """
    keys = header.sensors or dict.fromkeys(header.readings, "")
    head = header.head
    within_limit(sheet.rows * len(keys), "cells", sheet.name)
    early = {at: head.cells(at, 20 + 2000 // len(keys)) for at in keys}
    units = {at: unit_in_cells(cells[:10]) for at, cells in early.items()}
    samples.units |= {keys[at]: unit for at, unit in units.items() if unit}
    bare = [cell.replace(units[at], "") for at in keys for cell in early[at]]
    mark = _decimal(sheet, bare, options)
    samples.inferred |= InferredOptions(decimal="," if mark == "," else None)
    numbers = {at: np.empty(0) for at in keys}
    labels = header.labels.union(header.texts, header.readings if header.long else ())
    kept: dict[int, Block] = {at: [] for at in (*header.time.values(), *labels)}
    seen = 0
    for block in sheet.blocks(header.first, len(head.names), header.sensors, mark or "."):
        seen += len(block[0])
        block = block if sheet.typed else _without(block, _remarks(block, header))
        if header.long:
            marked = pc.match_substring_regex(trimmed(block[header.long.tags[0]]), _MARKER)
            block = _without(block, marked)
        for at in header.twins:
            twin = trimmed(block[at])
            time = trimmed(block[header.time["stamp"]])
            if pc.and_(pc.not_equal(twin, time), pc.not_equal(twin, "")).true_count:
                raise several_times(head, [header.time["stamp"], at])
        start = samples.count
        samples.count += len(block[0])
        within_limit(samples.count * len(keys), "cells", sheet.name)
        for at, values in numbers.items():
            where = f"{sheet.name}, column '{head.names[at]}'"
            part, states = to_numbers(block[at], mark, where, units[at])
            if samples.count > len(values):  # spare room costs no memory until it is written
                numbers[at] = _pages(max(2 * samples.count, sheet.rows * 9 // 8))
                numbers[at][:start] = values[:start]
            numbers[at][start : samples.count] = part
            if not header.sensors:
                block[at] = pc.if_else(np.isnan(part), block[at], None)
            elif states:
                samples.states[keys[at]].update(states)
                is_filled = pc.not_equal(trimmed(block[at]), "").to_numpy(zero_copy_only=False)
                samples.bad_rows[keys[at]].append(
                    start + np.flatnonzero(is_filled & np.isnan(part))
                )
        for at, parts in kept.items():
            column = block[at].cast(pa.string()) if at in header.texts else block[at]
            parts.append(column.dictionary_encode() if at in labels else column)
    if not samples.count:
        raise DualFlowError(f"{sheet.name} has a header but no rows of data. Export it again.")
    if seen > samples.count and not header.time:
        samples.notes.append(f"Empty or summary rows, left out: {seen - samples.count:,}.")
    numbers = {at: values[: samples.count] for at, values in numbers.items()}
    pa.default_memory_pool().release_unused()
    return numbers, {at: pa.concat_arrays(parts) for at, parts in kept.items()}


def _good(
    samples: SheetColumns, header: Header, cells: dict[int, pa.Array], options: Options
) -> dict[int, np.ndarray]:
    """Return, for each column of readings that has quality codes, a mask of its good rows."""
    masks = {}
    for at in sorted({at for columns in header.qualities.values() for at in columns}):
        masks[at], code = good_rows(cells[at], header.head.names[at], samples.source, options)
        samples.inferred |= InferredOptions(good_quality=code)
    good = {
        judged: np.all([masks[at] for at in columns], axis=0)
        for judged, columns in header.qualities.items()
    }
    if good and not any(rows.any() for rows in good.values()):
        at = min(masks, key=lambda at: masks[at].sum())
        samples.refusal = NeedsKey(
            f"{samples.source} has no good reading: its column '{header.head.names[at]}' holds the "
            f"codes {listing(sorted(set(distinct(cells[at])[0].to_pylist())))}. If one of them "
            "means good, set data.good_quality to it; to use every reading, set data.quality to "
            "none.",
            "good_quality",
        )
    return good


def _name_columns(
    samples: SheetColumns, header: Header, cells: dict[int, pa.Array], wanted: Names
) -> list[int]:
    """Return the columns of a long sheet whose cells make up each tag's name."""
    long, names = header.long, header.head.names
    assert long
    if long.joined:
        return long.joined
    main = tag_column(header.head, {at: cells[at] for at in long.tags}, wanted)
    if not long.influx or samples.times is None:
        return [main]

    # Only the series that are asked for need telling apart.
    by_main = rows_by_tag([cells[main]], wanted)
    asked = [rows for name, (_, rows) in by_main.items() if wanted.find(name)]
    rows = np.sort(np.concatenate(asked)) if asked else np.arange(samples.count)
    series = label_codes(cells[main])
    if samples.episodes is not None:
        series = series + (series.max() + 1) * pd.factorize(samples.episodes)[0]
    labels = {at: label_codes(cells[at])[rows] for at in long.tags if at != main}
    extra = separating_columns(samples.times[rows], series[rows], labels)
    if not extra:
        return [main]
    if asked:
        raise parallel_series(samples.source, [names[at] for at in extra], names[main])
    columns = [*extra, main] if len(by_main) > 1 else extra
    samples.inferred |= InferredOptions(tags=tuple(names[at] for at in columns))
    return columns


def _refuse_parallel_series(
    samples: SheetColumns, header: Header, cells: dict[int, pa.Array], tag: int | None
) -> None:
    """Refuse several series under one name, if a column of words tells them apart."""
    columns = {*header.texts, *(header.long.tags if header.long else ())} - {tag}
    labels = {at: label_codes(cells[at]) for at in sorted(columns)}
    labels = {at: codes for at, codes in labels.items() if codes.any()}
    if not labels or samples.times is None:
        return
    times = ticks(samples.times.fillna(samples.times.min()))
    if not header.long and samples.times.is_unique and not is_uneven(np.sort(times)):
        return
    episodes = 0 if samples.episodes is None else pd.factorize(samples.episodes)[0]
    keys = pd.DataFrame({"time": times, "episode": episodes})
    at = label_of_parallel_series(keys, islice(samples.columns.values(), _JUDGED_TAGS), labels)
    if at is not None:
        names = header.head.names
        raise parallel_series(samples.source, [names[at]], None if tag is None else names[tag])


def _spread_tags(
    samples: SheetColumns,
    header: Header,
    numbers: dict[int, np.ndarray],
    cells: dict[int, pa.Array],
    good: np.ndarray,
    tags: dict[str, tuple[str, np.ndarray]],
) -> None:
    """Give each of a long sheet's `tags` its own column."""
    readings, *spare = numbers.values()
    for values in spare:
        readings = np.where(np.isnan(readings), values, readings)
    units = header.long.unit if header.long else None
    for key, (spelling, rows) in tags.items():
        samples.columns[key] = np.where(good[rows], readings[rows], np.nan), rows
        samples.spellings[key] = spelling
        samples.states[key] += Counter({"bad quality": int(np.sum(~good[rows]))})
        for at in numbers:
            samples.states[key] += count_words(cells[at].take(rows[good[rows]]).drop_null())
        if units is not None and (unit := cells[units][rows[0]].as_py()):
            samples.units[key] = str(unit).strip()


def _refuse_moved_columns(samples: SheetColumns, header: Header, options: Options) -> None:
    """Refuse a sheet with a second header further down, whose columns are in another order."""
    names = header.head.names
    listed = set(map(fold, options.missing))
    parts = () if "stamp" in header.time else header.time.values()  # MM may also mean missing
    labels = {
        n for at, n in enumerate(names) if not (is_state(n) or fold(n) in listed or at in parts)
    }
    for at, key in header.sensors.items():
        if moved := labels.intersection(samples.states[key]) - {names[at]}:
            raise NeedsKey(
                f"{samples.source}: a later header has '{min(moved)}' in the column of "
                f"'{names[at]}'. Split the file there, and list the parts in data.series. If it "
                "means no reading, list it in data.missing.",
                "missing",
            )


def read_sheet(
    sheet: Sheet, options: Options, wanted: Names, others: bool, wide: bool = False
) -> SheetColumns:
    """Return the `wanted` columns or tags of a sheet, and with `others` all the rest."""
    header = read_header(sheet, options, wanted, others, wide)
    head, long = header.head, header.long
    samples = SheetColumns(sheet.name, [name for name in head.names if name], units=header.units)
    samples.notes += sheet.notes
    if not header.readings:
        return samples
    if long and head.sample and not header.time:
        if not long.evident:
            return read_sheet(sheet, options, wanted, others, wide=True)
        raise NeedsKey(f"{sheet.name} has tags and values but no times. Set data.time.", "time")
    numbers, cells = _read_blocks(sheet, header, samples, options)
    if header.time:
        times = read_times(head, header.time, cells, options)
        samples.times = times.index
        samples.notes += times.notes
        samples.inferred |= InferredOptions(time_format=times.format)
        samples.in_digits = times.in_digits
    if header.episode is not None:  # a label may stand on the first row of its episode only
        text, rows = distinct(cells[header.episode])
        labels = text.to_pandas().take(rows).reset_index(drop=True)
        samples.episodes = labels.where(labels != "").ffill().fillna("")
    if not long:
        _take_wide(samples, header, numbers, cells, options)
    elif not _take_long(samples, header, numbers, cells, options, wanted, others):
        return read_sheet(sheet, options, wanted, others, wide=True)
    return samples


def _take_long(
    samples: SheetColumns,
    header: Header,
    numbers: dict[int, np.ndarray],
    cells: dict[int, pa.Array],
    options: Options,
    wanted: Names,
    others: bool,
) -> bool:
    """Give `samples` a column for each tag. Return False if the sheet turns out to be wide.

    It is long if its header says so, if a wanted name is among its tags, or if its times repeat.
    """
    long = header.long
    assert long
    times_repeat = samples.times is not None and samples.times.nunique() < 0.75 * samples.count
    if not (long.evident or wanted.exact or times_repeat):
        return False
    columns = _name_columns(samples, header, cells, wanted)
    tags = rows_by_tag([cells[at] for at in columns], wanted)
    has_wanted_tag = any(wanted.find(tag) and number(tag) is None for tag in tags)
    if not (long.evident or has_wanted_tag or (times_repeat and len(tags) > 1)):
        return False

    samples.names = [spelling for spelling, _ in tags.values()]
    has_time = np.asarray(pd.notna(samples.times))  # a total has a label, but is no tag
    tags = {
        name: (spelling, rows)
        for name, (spelling, rows) in tags.items()
        if wanted.find(name) or (others and has_time[rows].any())
    }
    good = _good(samples, header, cells, options).get(long.values[0], np.ones(samples.count, bool))
    _spread_tags(samples, header, numbers, cells, good, tags)
    _refuse_parallel_series(samples, header, cells, columns[-1])
    return True


def _take_wide(
    samples: SheetColumns,
    header: Header,
    numbers: dict[int, np.ndarray],
    cells: dict[int, pa.Array],
    options: Options,
) -> None:
    """Give `samples` each sensor's column, blank wherever its quality code is bad."""
    names = header.head.names
    _refuse_moved_columns(samples, header, options)
    of_codes = sorted({names[at] for columns in header.qualities.values() for at in columns})
    if of_codes and not options.quality:
        samples.notes.append(
            f"Read as quality codes: {listing(of_codes, 3)}. If not, set data.quality to none."
        )
    for at, good in _good(samples, header, cells, options).items():
        samples.states[header.sensors[at]] += Counter({"bad quality": int(np.sum(~good))})
        samples.bad_rows[header.sensors[at]].append(np.flatnonzero(~good))
        numbers[at][~good] = np.nan
    for at, name in header.sensors.items():
        samples.columns[name] = numbers[at], None
        samples.spellings[name] = names[at]
    _refuse_parallel_series(samples, header, cells, None)
