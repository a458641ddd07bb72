"""The long layout: one reading a row, with its time, its tag and perhaps a quality code."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.data.names import Names, letters, spelled
from dualflow.errors import listing
from dualflow.io.columns.date_parts import named_parts
from dualflow.io.columns.numbers import is_state, number, unit_in_cells
from dualflow.io.columns.quality import COLUMN_NAMES, QUESTIONABLE, are_codes
from dualflow.io.columns.time_columns import is_dated, may_tell_time
from dualflow.io.files.sheets import Head, Row, distinct, trimmed

# The shape decides the layout. These names, the likeliest first, choose among columns that fit it.
_TAGS = (
    "tagname tag tagpath path varname variable field entityid sensor sensorname signal signalname "
    "point pointname item itemid channel metric parameter name tagid sensorid"
)
_VALUES = "value varvalue tagvalue floatvalue intvalue val reading wert"
_TYPED_VALUES = r"(float|double|real|int|long|bool(ean)?)val(ue)?"  # each tag fills one of them
_UNITS = "unit units engunit engunits uom"
_INFLUX_OWN = {"", "result", "table", "_result", "_start", "_stop", "_time", "_value"}


@dataclass(frozen=True)
class LongColumns:
    """The columns of a long sheet.

    Attributes:
        tags: those that may hold the names, the likeliest first. The whole sheet decides.
        values: of these, each row's first number is its reading.
        quality: the columns that say whether a reading is good.
        joined: the columns whose cells together make a name, if the user listed several.
        influx: whether it is InfluxDB's, where each of `tags` may tell series apart.
        evident: False where the sheet may yet turn out to be wide, with a column of remarks.
    """

    tags: list[int]
    values: list[int]
    quality: list[int]
    unit: int | None
    evident: bool
    joined: list[int]
    influx: bool


def _called(names: Row, words: str) -> list[int]:
    """Return the columns that have one of these names, in the order of `words`."""
    columns = {letters(name): at for at, name in enumerate(names)}
    return [columns[word] for word in words.split() if word in columns]


def has_tag_word(row: Row) -> bool:
    return bool(_called(row, _TAGS))


def has_long_words(row: Row) -> bool:
    return len(row) > 2 and has_tag_word(row) and bool(_called(row, _VALUES))


def _holds_numbers(cells: Row) -> bool:
    kinds = {cell for cell in cells if not is_state(cell)}
    return 2 * sum(number(c) is not None or bool(unit_in_cells([c])) for c in kinds) > len(kinds)


def _value_columns(head: Head, free: list[int]) -> list[int]:
    """Return the columns that may hold the readings."""
    numeric = [at for at in free if head.names[at] and _holds_numbers(head.cells(at, 30))]
    numeric = [at for at in numeric if not may_tell_time(head.names[at])]
    numeric = [at for at in numeric if at not in _called(head.names, "id no nr index row")]
    varied = [at for at in numeric if len(set(head.cells(at))) > 1]
    return varied or numeric


def _quality_columns(head: Head, spare: list[int]) -> list[int]:
    """Return the columns of quality codes: by a vendor's name, or by a hint and their codes."""
    likely = [
        at
        for at in spare
        if "qualit" in (name := letters(head.names[at]))
        or (re.search("flag|^q[cf]?$", name) and head.is_plain(at))  # OK may be an alarm's flag
    ]
    return _called(head.names, COLUMN_NAMES) + [at for at in likely if are_codes(head.cells(at))]


def find_long(
    head: Head, free: list[int], wanted: Names, tag: list[int] | None, value: list[int] | None
) -> LongColumns | None:
    """Return the columns of a sheet with names in one and readings in another; None if wide.

    `tag` and `value` are those that the user named.
    """
    names = head.names
    in_header = len({wanted.find(name) for name in names} - {None})
    if not tag and (in_header > 1 or len(names) < 3):
        return None

    # Set aside the columns whose names or cells give them another role.
    unit = _called(names, _UNITS)[:1]
    worded = [at for at in _called(names, _VALUES) if at in free]
    flags = _called(names, QUESTIONABLE)
    taken = {*_called(names, COLUMN_NAMES), *flags, *(value or worded)}
    free = [at for at in free if at not in taken]
    free = [at for at in free if head.is_plain(at) or not is_dated(head.cells(at, 20))]

    # The tags: where wanted names occur, or under a usual header, or in any column of text.
    with_names = [
        at for at in free if any(map(wanted.find, head.cells(at, 20 + 2000 // len(free))))
    ]
    parts = [at for at in free if named_parts(names[at])]  # Tag is also German for day
    called = [at for at in _called(names, _TAGS) if at in free and not (at in parts and parts[1:])]
    texts = [at for at in free if not (head.is_plain(at) or _holds_numbers(head.cells(at, 30)))]
    texts = [at for at in texts if at not in unit and not may_tell_time(names[at])]
    with_names = [at for at in with_names if at in texts or at in unit or not in_header]
    tags = tag or list(dict.fromkeys([*(with_names or called), *texts]))
    evident = bool(
        tag or value or {*with_names} & {*texts, *called} or (called and worded and not in_header)
    )
    if not tags or (in_header and not evident):
        return None

    # The readings: under a usual header, or in the only column of numbers.
    values = value or worded[:1] or _value_columns(head, [at for at in free if at not in tags])
    if not values and (values := _called(names, "state")):  # whose first tags may hold words
        tags = [at for at in tags if at not in values] or tags
    if not value and worded and re.fullmatch(_TYPED_VALUES, letters(names[worded[0]])):
        values += [
            at for at, name in enumerate(names) if re.fullmatch(_TYPED_VALUES, letters(name))
        ]
    elif len(values) != 1 and evident:
        raise NeedsKey(
            f"{head.source} has names in its column '{names[tags[0]]}', but which column holds "
            f"their readings is not evident ({listing(filter(None, names), 8)}). Set data.value.",
            "value",
        )
    elif len(values) != 1:
        return None

    unit = [at for at in unit if at not in tags]
    quality = _quality_columns(
        head, [at for at in free if at not in (*values, *(tag or with_names))]
    )[:1]
    tags = [at for at in tags if at not in quality] or tags
    influx = "_field" in names or names[:2] in (["name", "time"], ["name", "tags"])
    if "_field" in names and not tag:  # there every other column is a tag, even one of numbers
        tags += [at for at in free if at not in (*tags, *quality) and names[at] not in _INFLUX_OWN]
    return LongColumns(
        tags,
        list(dict.fromkeys(values)),
        quality + flags,
        unit[0] if unit else None,
        evident,
        joined=tag if tag and len(tag) > 1 else [],
        influx=influx and not tag,
    )


def tag_column(head: Head, cells: dict[int, pa.Array], wanted: Names) -> int:
    """Return the column of tags: that with the most wanted names, or else with any names."""
    kinds = {at: {*distinct(column)[0].to_pylist()} - {""} for at, column in cells.items()}
    with_names = {
        at: len({wanted.find(text) for text in texts} - {None}) for at, texts in kinds.items()
    }
    called = [at for at in _called(head.names, _TAGS) if at in cells]
    varied = [at for at, texts in kinds.items() if len(texts) > 1]
    if wanted.exact or called or len(varied) < 2:
        return max([*called, *varied, *cells], key=with_names.__getitem__)
    raise NeedsKey(
        f"{head.source}: the names of the readings may be in "
        f"{' or '.join(head.names[at] for at in varied)}. Set data.tag to that column, or to none "
        "if each column is a sensor.",
        "tag",
    )


def rows_by_tag(columns: list[pa.Array], wanted: Names) -> dict[str, tuple[str, np.ndarray]]:
    """Return the spelling and the rows of each tag, under its wanted name if it has one.

    A tag's name is its cells in these `columns`, with a space between them.
    """
    tags = columns[0]
    if len(columns) > 1:
        tags = pc.binary_join_element_wise(*map(trimmed, columns), " ")
    text, rows = distinct(tags)
    spellings = [spelled(tag) for tag in text.to_pylist()]
    codes, keys = pd.factorize(np.array([wanted.find(tag) or tag for tag in spellings]))
    firsts = np.unique(codes, return_index=True)[1]
    groups = np.split(np.argsort(codes[rows], kind="stable"), np.bincount(codes[rows]).cumsum())
    found = zip(keys.tolist(), firsts, groups, strict=False)
    return {key: (spellings[first], group) for key, first, group in found if key}


def count_words(cells: pa.Array) -> Counter[str]:
    """Return how often each text occurs in `cells`."""
    return Counter(str(cell).strip() for cell in cells.to_pylist() if cell and str(cell).strip())
