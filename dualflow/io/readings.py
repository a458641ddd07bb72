"""The readings of one sheet, wide or long, in the order in which it holds them."""

import mmap
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.data.limits import within_limit
from dualflow.data.names import Names
from dualflow.data.settled import Settled
from dualflow.errors import DualFlowError
from dualflow.io.header import Header, read_header, several_times
from dualflow.io.numbers import decimal_mark, is_state, number, to_numbers, unit_in_cells
from dualflow.io.options import Options
from dualflow.io.sheets import Block, Row, Sheet, distinct, trimmed
from dualflow.io.tags import count_words, good_rows, rows_by_tag
from dualflow.io.times import parse_times

_REMARK = (
    r"(?i)^(# |```|\W*(grand )?(totals?|summe?|average|avg|mean|min(imum)?|max(imum)?|count)\b)"
)


@dataclass
class Readings:
    """`columns` maps a name to its values and, in a long sheet, the rows that they stand in."""

    source: str
    names: list[str]  # every column or tag, used or not
    count: int = 0
    columns: dict[str, tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # of `columns`, in the sheet
    times: pd.Index | None = None
    episodes: pd.Series | None = None
    states: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    settled: Settled = field(default_factory=Settled)


def _rows_like(block: Block, cells: Row) -> pa.Array:
    """Which rows hold just these cells."""
    same = pc.equal(trimmed(block[0]), cells[0])
    for column, cell in zip(block[1:], cells[1:], strict=True):
        if not same.true_count:
            break
        same = pc.and_(same, pc.equal(trimmed(column), cell))
    return same


def _data_rows(block: Block, header: Header) -> Block:
    """Drop the rows that are empty, a comment, a total or the header once more."""
    skip = _rows_like(block, [""] * len(block))
    if any(name and number(name) is None for name in header.names):
        skip = pc.or_(skip, _rows_like(block, header.names))
    numbers = any(map(str.isdigit, header.cells(0, 1))) and 0 not in header.roles.values()
    if 0 in (*header.time, *header.sensors) or numbers or not header.names[0]:  # not free text
        skip = pc.or_(skip, pc.match_substring_regex(trimmed(block[0]), _REMARK))
    return [column.filter(pc.invert(skip)) for column in block] if skip.true_count else block


def _decimal(sheet: Sheet, cells: Row, options: Options) -> str | None:
    """The decimal mark that the first cells show, or else the one given."""
    text = "".join(cells)
    points_only = (options.later or sheet.separator == ",") and "." in text and "," not in text
    return decimal_mark(cells) or ("." if points_only and options.decimal else options.decimal)


def _read_times(samples: Readings, name: str, cells: Block, options: Options) -> pd.Index:
    """The times from one column, or from a date and a time of day."""
    where, stamps = f"{samples.source}, column '{name}'", cells[0]
    if len(cells) == 2:
        dates = pc.replace_substring_regex(trimmed(stamps), r"[ T]00:00:00[.0]*$", "")
        stamps = pc.binary_join_element_wise(dates, trimmed(cells[1]), " ")
    times, found = parse_times(stamps, name, options, where)
    odd = trimmed(stamps.filter(pa.array(times.isna())))
    odd = odd.filter(pc.match_substring_regex(odd, r"^\W*\d|\d:\d" if times.notna().any() else "."))
    odd = odd.filter(
        pc.invert(pc.match_substring_regex(odd, r"(?i)export|print|creat|rows|record"))
    )
    if len(odd):
        raise NeedsKey(
            f"{where}: '{odd[0]}' is not a time in the form of the others, or in a known one. "
            "Correct it, give its pattern in data.time_format, or name another in data.time.",
            "time_format",
        )
    samples.settled |= Settled(time_format=found)
    return times.rename(name or None)


def _pages(size: int) -> np.ndarray:
    """Room for a column that, unlike the heap's, goes back to the system as soon as it is freed."""
    if size < 2**17:
        return np.empty(size)
    return np.frombuffer(mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY))


def _read_blocks(
    sheet: Sheet, header: Header, samples: Readings, options: Options
) -> tuple[dict[int, np.ndarray], dict[int, pa.Array]]:
    """The numeric columns, and the others that matter. The text is never in memory all at once.

    Of a long sheet's value column, the cells that held no number are returned as well.
    """
    keys = header.sensors or {header.roles["value"]: ""}
    within_limit(sheet.rows * len(keys), "cells", sheet.name)
    early = {at: header.cells(at, 20 + 2000 // len(keys)) for at in keys}
    units = {at: unit_in_cells(cells[:10]) for at, cells in early.items()}
    samples.units |= {keys[at]: unit for at, unit in units.items() if unit}
    bare = [cell.removesuffix(units[at]) for at in keys for cell in early[at]]
    mark = _decimal(sheet, bare, options)
    samples.settled |= Settled(decimal="," if mark == "," else None)
    numbers = {at: np.empty(0) for at in keys}
    kept: dict[int, Block] = {at: [] for at in (*header.time, *header.roles.values())}
    seen = 0
    for block in sheet.blocks(header.first, len(header.names), header.sensors, mark or "."):
        seen += len(block[0])
        block = block if sheet.typed else _data_rows(block, header)
        for at in header.twins:
            twin, time = trimmed(block[at]), trimmed(block[header.time[0]])
            if pc.and_(pc.not_equal(twin, time), pc.not_equal(twin, "")).true_count:
                raise several_times(header, [*header.time, at], sheet.name)
        start, samples.count = samples.count, samples.count + len(block[0])
        within_limit(samples.count * len(keys), "cells", sheet.name)
        for at, values in numbers.items():
            where = f"{sheet.name}, column '{header.names[at]}'"
            part, states = to_numbers(block[at], mark, where, units[at])
            if samples.count > len(values):  # spare room costs no memory until it is written
                numbers[at] = _pages(max(2 * samples.count, sheet.rows * 9 // 8))
                numbers[at][:start] = values[:start]
            numbers[at][start : samples.count] = part
            if not header.sensors:
                block[at] = pc.if_else(np.isnan(part), block[at], None)
            elif states:
                samples.states[keys[at]].update(states)
        for at, parts in kept.items():
            parts.append(
                block[at].dictionary_encode() if at in header.roles.values() else block[at]
            )
    if not samples.count:
        raise DualFlowError(f"{sheet.name} has a header but no rows of data. Export it again.")
    if seen > samples.count and not header.time:
        samples.notes.append(f"Empty or summary rows, left out: {seen - samples.count:,}.")
    numbers = {at: values[: samples.count] for at, values in numbers.items()}
    pa.default_memory_pool().release_unused()
    return numbers, {at: pa.concat_arrays(parts) for at, parts in kept.items()}


def read_sheet(sheet: Sheet, options: Options, wanted: Names, others: bool) -> Readings:
    """The `wanted` columns or tags of a sheet, and with `others` all the rest."""
    header = read_header(sheet, options, wanted, others)
    names, roles = header.names, header.roles
    samples = Readings(sheet.name, [name for name in names if name], units=header.units)
    if not header.sensors and "tag" not in roles:
        return samples
    if "tag" in roles and header.sample and not header.time:
        raise DualFlowError(f"{sheet.name} has tags and values but no times. Set data.time.")
    numbers, cells = _read_blocks(sheet, header, samples, options)
    if header.time:
        stamps = [cells[at] for at in header.time]
        samples.times = _read_times(samples, names[header.time[0]], stamps, options)
    if "episode" in roles:  # a label may stand on the first row of its episode only
        text, rows = distinct(cells[roles["episode"]])
        labels = text.to_pandas().take(rows).reset_index(drop=True)
        samples.episodes = labels.where(labels != "").ffill().fillna("")
    labels_in_cells = {name for name in names if not is_state(name)}
    for at, key in header.sensors.items():
        if moved := labels_in_cells.intersection(samples.states[key]) - {names[at]}:
            raise DualFlowError(
                f"{sheet.name}: a later header has '{min(moved)}' in the column of '{names[at]}'. "
                "Split the file there, and list the parts in data.series."
            )
        samples.columns[key], samples.spellings[key] = (numbers[at], None), names[at]
    if header.sensors:
        return samples
    readings, good = numbers[roles["value"]], np.ones(samples.count, bool)
    if "quality" in roles:
        where = f"{sheet.name}, column '{names[roles['quality']]}'"
        good, code = good_rows(cells[roles["quality"]], options, where)
        samples.settled |= Settled(good_quality=None if options.good_quality else code)
    tags = rows_by_tag(cells[roles["tag"]], wanted)
    samples.names = [spelling for spelling, _ in tags.values()]
    for key, (spelling, rows) in tags.items():
        if others or wanted.find(key):
            samples.columns[key] = np.where(good[rows], readings[rows], np.nan), rows
            samples.spellings[key] = spelling
            states = count_words(cells[roles["value"]].take(rows[good[rows]]).drop_null())
            samples.states[key] = states + Counter({"bad quality": int(np.sum(~good[rows]))})
            if "unit" in roles and (unit := cells[roles["unit"]][rows[0]].as_py()):
                samples.units[key] = str(unit).strip()
    return samples
