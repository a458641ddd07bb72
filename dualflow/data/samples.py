"""The readings of one sheet, wide or long, in the order in which it holds them."""

import re
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config import DataConfig
from dualflow.data.header import Header, read_header
from dualflow.data.limits import within_limit
from dualflow.data.names import Names, fold, spelled
from dualflow.data.numbers import decimal_mark, number, to_numbers, unit_in_cells
from dualflow.data.sheets import Block, Sheet
from dualflow.data.times import parse_times
from dualflow.errors import DualFlowError, listing

_SUMMARY = r"(?i)^\W*(grand )?(totals?|summe?|average|avg|mean|min(imum)?|max(imum)?|count)\b"


@dataclass
class Samples:
    """`columns` maps a name to its values and, in a long sheet, the rows that they stand in."""

    source: str
    names: list[str]  # every column or tag, used or not
    count: int = 0
    spellings: dict[str, str] = field(default_factory=dict)  # of `columns`, in the sheet
    columns: dict[str, tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)
    times: pd.Index | None = None
    episodes: pd.Series | None = None
    states: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    settled: dict[str, str] = field(default_factory=dict)


def _text(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(pc.cast(cells, pa.string()), ' \t\xa0"').fill_null("")


def _data_rows(block: Block, header: Header) -> Block:
    """Drop the rows that are empty, a comment, a total or the header once more."""
    lead = _text(block[0])
    skip = pc.or_(
        pc.match_substring_regex(lead, _SUMMARY + "|^# "), pc.equal(lead, header.names[0] or "\n")
    )
    if 0 in header.roles.values() or number(header.names[0]) is not None:
        skip = pc.and_(skip, False)
    if header.time or 0 not in header.sensors:  # there the first cell may be any remark
        skip = pc.and_(
            skip,
            (not header.time
            and not header.cells(0)[:1])
            or 0 in header.time
            or (not header.time
            and _numeric(header)),
        )
    empty = pc.equal(lead, "")
    for column in block[1:]:
        if not empty.true_count:
            break
        empty = pc.and_(empty, pc.equal(_text(column), ""))
    skip = pc.or_(skip, empty)
    return [column.filter(pc.invert(skip)) for column in block] if skip.true_count else block


def _numeric(header: Header) -> bool:
    return any(number(cell) is not None for cell in header.cells(0))


def _good(quality: pa.Array, data: DataConfig, where: str, stored: bool) -> np.ndarray:
    """Which readings have a good quality code."""
    codes = _text(quality).dictionary_encode()
    words = [re.sub(r"\.0$", "", fold(word)) for word in codes.dictionary.to_pylist()]
    good = [word in {"", *map(fold, data.good_quality)} for word in words]
    if not any(ok and word for ok, word in zip(good, words, strict=True)):
        good = [bool(re.match(r"good|ok$|192$|$", word)) for word in words]
        shown = [word for word in words if word]
        if len(shown) == 1 and not shown[0].startswith("bad") and not data.good_quality:
            good = [True] * len(words)
        elif (
            (shown
            and not any(re.match("good|bad|ok$|192$", word) for word in shown))
            or (data.good_quality and shown and not stored)
        ):
            raise DualFlowError(
                f"{where} holds the codes {listing(shown)}. Set data.good_quality to the one that "
                "marks a good reading."
            )
    return np.array(good)[codes.indices.to_numpy()]


def _times(
    samples: Samples, header: Header, cells: list[pa.Array], data: DataConfig, stored: bool
) -> None:
    name = header.names[header.time[0]]
    where = f"{samples.source}, column '{name}'"
    stamps = cells[0]
    if len(cells) == 2:
        dates = pc.replace_substring_regex(_text(stamps), r"[ T]00:00:00[.0]*$", "")
        stamps = pc.binary_join_element_wise(dates, _text(cells[1]), " ")
    times, found = parse_times(stamps, name, data.time_format, where, stored)
    odd = _text(stamps.filter(pa.array(times.isna())))
    odd = odd.filter(pc.match_substring_regex(odd, r"^\W*\d" if times.notna().any() else "."))
    if len(odd):
        raise DualFlowError(
            f"{where}: '{odd[0]}' is not a time in the form of the others. Correct it, give its "
            "pattern in data.time_format, or name another column in data.time."
        )
    samples.times = times.rename(name or None)
    samples.settled |= {"time_format": found} if found else {}


def _unstack(
    samples: Samples, tags: pa.Array, values: np.ndarray, wanted: Names, others: bool
) -> None:
    """Split the value column of a long sheet by tag."""
    encoded = _text(tags).dictionary_encode()
    samples.names = [spelled(tag) for tag in encoded.dictionary.to_pylist()]
    codes, keys = pd.factorize(np.array([wanted.find(tag) or tag for tag in samples.names]))
    tag_of_row = codes[encoded.indices.to_numpy()]
    groups = np.split(np.argsort(tag_of_row, kind="stable"), np.cumsum(np.bincount(tag_of_row)))
    for at, (key, rows) in enumerate(zip(keys.tolist(), groups, strict=False)):
        if key and (others or wanted.find(key)):
            samples.columns[key] = values[rows], rows
            samples.spellings[key] = samples.names[np.argmax(codes == at)]


def read_samples(
    sheet: Sheet, data: DataConfig, wanted: Names, others: bool, stored: bool
) -> Samples:
    """Read a sheet block by block, so that its text is never in memory all at once."""
    header = read_header(sheet, data, wanted, others, stored)
    names, roles = header.names, header.roles
    samples = Samples(sheet.name, [name for name in names if name], units=header.units)
    numeric = [roles["value"]] if "tag" in roles else list(header.sensors)
    keys = {at: header.sensors.get(at, names[at]) for at in numeric}
    if not numeric:
        return samples
    within_limit(sheet.rows * len(numeric), "cells", sheet.name)
    units = {at: "" if sheet.typed else unit_in_cells(header.cells(at)[:20]) for at in numeric}
    samples.units |= {keys[at]: unit for at, unit in units.items() if unit}
    cells = (
        c.removesuffix(units[at])
        for at in numeric
        for c in header.cells(at)[: 20 + 2000 // len(numeric)]
    )
    shown = decimal_mark(cells)
    mark = (shown or data.decimal) if stored else (data.decimal or shown)
    samples.settled |= {"decimal": ","} if mark == "," else {}
    numbers = {at: array("d") for at in numeric}
    kept: dict[int, list[pa.Array]] = {
        at: [] for at in (*header.time, *roles.values()) if at != roles.get("value")
    }
    for block in sheet.blocks(header.first, len(names)):
        rows = len(block[0])
        block = block if sheet.typed else _data_rows(block, header)
        samples.states[""]["skipped"] += rows - len(block[0])
        samples.count += len(block[0])
        within_limit(samples.count * len(numeric), "cells", sheet.name)
        for at, parts in kept.items():
            parts.append(block[at])
        for at, values in numbers.items():
            where = f"{sheet.name}, column '{names[at]}'"
            part, states = to_numbers(block[at], mark, where, units[at])
            values.frombytes(part.data.cast("B"))
            if states and len(samples.states[keys[at]]) < 1000:
                samples.states[keys[at]].update(states)
    if not samples.count:
        raise DualFlowError(f"{sheet.name} has a header but no rows of data. Export it again.")
    if (skipped := samples.states.pop("")["skipped"]) and not header.time:
        samples.notes.append(f"Empty or summary rows skipped: {skipped:,}.")
    whole = {at: pa.concat_arrays(parts) for at, parts in kept.items()}
    if header.time:
        _times(samples, header, [whole[at] for at in header.time], data, stored)
    if "episode" in roles:  # a label may stand on the first row of its episode only
        labels = _text(whole[roles["episode"]]).to_pandas()
        samples.episodes = labels.where(labels != "").ffill().fillna("")
    if "tag" not in roles:
        samples.spellings = {key: names[at] for at, key in keys.items()}
        samples.columns = {keys[at]: (np.frombuffer(numbers[at]), None) for at in numeric}
        return samples
    if not header.time:
        raise DualFlowError(f"{sheet.name} has tags and values but no times. Set data.time.")
    readings = np.frombuffer(numbers[roles["value"]])
    if "quality" in roles:
        where = f"{sheet.name}, column '{names[roles['quality']]}'"
        bad = ~_good(whole[roles["quality"]], data, where, stored)
        readings[bad] = np.nan
    _unstack(samples, whole[roles["tag"]], readings, wanted, others)
    return samples
