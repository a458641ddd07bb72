"""What the first rows of a sheet say: where the header is, and what each column is for."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, takewhile

from dualflow.config.reading import NeedsKey
from dualflow.data.names import Names, fold, letters, match_name, spelled
from dualflow.data.time.dates import CLOCK
from dualflow.errors import DualFlowError
from dualflow.io.columns.date_parts import TimeColumns
from dualflow.io.columns.long_layout import LongColumns, find_long, has_long_words
from dualflow.io.columns.numbers import is_state, number, unit_in_cells
from dualflow.io.columns.quality import are_codes, column_word
from dualflow.io.columns.stacked_header import column_names, is_worded
from dualflow.io.columns.time_columns import chosen_time, find_time, is_dated
from dualflow.io.files.sheets import Head, Row, Sheet
from dualflow.io.options import Options

_MOST_TEXT_COLUMNS = 8  # are kept in memory, in case one tells several series apart


@dataclass
class Header:
    """Column numbers by role. A sheet is `long`, or wide with a column for each of `sensors`."""

    head: Head
    first: int  # the first row of data
    sensors: dict[int, str] = field(default_factory=dict)  # each with the name asked for
    long: LongColumns | None = None
    time: TimeColumns = field(default_factory=dict)
    twins: list[int] = field(default_factory=list)  # time columns that begin like `time`
    episode: int | None = None
    qualities: dict[int, list[int]] = field(default_factory=dict)  # of the columns of readings
    texts: list[int] = field(default_factory=list)  # other columns of words
    units: dict[str, str] = field(default_factory=dict)

    @property
    def readings(self) -> list[int]:
        """The columns of numbers."""
        return self.long.values if self.long else list(self.sensors)

    @property
    def labels(self) -> set[int]:
        """The columns that repeat a few words or codes."""
        long = [*self.long.tags, self.long.unit] if self.long else []
        qualities = [at for columns in self.qualities.values() for at in columns]
        return {at for at in (self.episode, *qualities, *long) if at is not None}


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_record(rows: list[Row], wanted: Names) -> bool:
    """Return whether the first row holds a tag's name beside a reading, as in a long sheet."""
    names = [at for at, cell in enumerate(rows[0]) if wanted.find(cell)]
    if len(names) > 2 or not any(number(cell) is not None or is_state(cell) for cell in rows[0]):
        return False
    below = [cell for row in rows[1:6] for cell in row[names[0] :][:1]]
    worded = bool(below) and all(number(cell) is None and not is_state(cell) for cell in below)
    return worded or any(is_dated([cell.strip()]) for cell in rows[0])


def _header_row(sheet: Sheet, wanted: Names) -> int:
    """Return the row with the most wanted names, or a long layout's, or the first full one."""
    rows, found = [], []
    for at, row in enumerate(sheet.head[:60]):
        count = len({wanted.find(cell) for cell in row} - {None})
        rows.append(row)
        found.append(0 if count and _is_record(sheet.head[at:], wanted) else count)
        if found[-1] == len(wanted.exact) > 2:
            break
    widths = [_filled(row) for row in rows]
    if max(found) < 2 and (long := [at for at, row in enumerate(rows) if has_long_words(row)]):
        return long[0]
    if any(found):
        return max(range(len(found)), key=lambda at: (found[at], widths[at], -at))
    full = [at for at, width in enumerate(widths) if width >= max(widths) * 0.75]
    titles = takewhile(
        lambda at: is_worded(rows[at]), full[2:] if rows[full[0]][0][:1] == "#" else ()
    )
    return next((at for at in titles if not rows[at][0].startswith("#")), full[0])


def _is_widths(row: Row) -> bool:
    """Return whether a row gives each column's width and type, as in the RDB format."""
    return _filled(row) > 1 and all(re.fullmatch(r"(\d+[sdn])?", cell.strip()) for cell in row)


def _is_data(row: Row, header: Header) -> bool:
    """Return whether a row holds a time or readings, rather than units or descriptions."""
    cells = [row[at].strip() for at in header.readings]
    numbers = sum(number(cell) is not None or bool(unit_in_cells([cell])) for cell in cells)
    if header.time:
        stamp = re.sub(r"(utc|gmt)\W*[\d:]*", "", fold(row[next(iter(header.time.values()))]))
        return (bool(re.search(r"\d", stamp)) or 2 * numbers > len(cells)) and not _is_widths(row)
    words = [c for c in cells if number(c) is None and not (is_state(c) or unit_in_cells([c]))]
    only_ones = all(cell == "1" or number(cell) is None for cell in cells)  # the unit of a ratio
    if not _filled(row) or set(cells) == {"-"}:
        return False
    return not words or (numbers > 0 and not (only_ones and words[1:]))


def _skip_units(header: Header, rows: list[Row]) -> None:
    """Step over rows of descriptions and units below the header, and keep the units."""
    labels = list(takewhile(lambda row: not _is_data(row, header), rows[:4]))
    header.first += len(labels)
    header.head.sample = rows[len(labels) :]
    if rows := [row for row in labels if _filled(row) and not _is_widths(row)]:
        units = min(rows, key=lambda row: len("".join(row)) / _filled(row))
        found = {name: units[at].strip() for at, name in header.sensors.items()}
        found = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit) for name, unit in found.items()}
        header.units = {name: unit for name, unit in found.items() if unit not in {"", "-"}}


def _wanted_columns(names: Row, wanted: Names, where: str) -> dict[int, str]:
    """Return the column of each wanted name that has one.

    Other spellings yield to the exact one.
    """
    columns: dict[str, list[int]] = {}
    for at, cell in enumerate(names):
        if name := wanted.find(cell):
            columns.setdefault(name, []).append(at)
    chosen = {}
    for name, alike in columns.items():
        first, *more = [at for at in alike if names[at] == spelled(name)] or alike
        if more:
            raise DualFlowError(
                f"{where} has the name '{name}' twice, in columns {first + 1} and {more[0] + 1}. "
                "Rename or remove one."
            )
        chosen[first] = name
    return chosen


def _keyed_columns(head: Head, options: Options, key: str) -> list[int] | None:
    """Return the columns that a key names: [] for none, and None if it is left to the file."""
    given = getattr(options, key)
    names = [given] if isinstance(given, str) else given or []
    known = Names(head.names)
    if all(map(known.find, names)):
        return [head.names.index(known.find(name) or "") for name in names] or None
    if fold(names[0]) == "none":
        return []
    if not options.later:  # a later file need not have the training file's layout
        try:
            for name in names:
                match_name(name, head.names, f"data.{key}, in {head.source}")
        except DualFlowError as error:
            raise NeedsKey(str(error), key) from None
    return None


def _own_qualities(head: Head, free: list[int]) -> dict[int, list[int]]:
    """Return columns such as `FT1.Quality` that hold a historian's codes, by the one they judge."""
    stems = {letters(name).removesuffix("value"): at for at, name in enumerate(head.names)}
    found: dict[int, list[int]] = {}
    for at in free:
        word = column_word(head.names[at])
        stem = letters(head.names[at]).removesuffix(word)
        judged = stems.get(stem.removesuffix("value"))
        if word and stem and judged is not None and are_codes(head.cells(at), word):
            found.setdefault(judged, []).append(at)
    return found


def _require_names(row: Row, below: list[Row], wanted: Names, source: str) -> None:
    """Refuse a header that is a row of data. Distinct whole numbers may well be sensors' names."""
    numeric = {at for cells in below for at, cell in enumerate(cells) if number(cell) is not None}
    names = [cell for at, cell in enumerate(row) if at in numeric and cell]
    if not names or None in map(number, names) or any(map(wanted.find, names)):
        return
    numbers = [name for name in names if re.search(r"\d", name)]  # and not On or Off
    has_time = any(is_dated([cell]) or re.fullmatch(CLOCK, cell) for cell in row)
    are_names = len(set(numbers)) == len(numbers) and all(map(str.isdigit, numbers))
    if has_time or not are_names:
        raise DualFlowError(f"{source} has no header. Add a row of column names.")


def _names(sheet: Sheet, wanted: Names) -> tuple[Row, int]:
    """Return the column names, and the last row of the header."""
    if sheet.typed:
        return [cell.strip() for cell in sheet.head[0]], 0
    row = _header_row(sheet, wanted)
    names = [spelled(cell) for cell in sheet.head[row]]
    if has_long_words(names):
        return names, row
    names, row = column_names(sheet, row, wanted)
    _require_names(names, sheet.head[row + 1 : row + 6], wanted, sheet.name)
    return names, row


def _is_named(cell: str) -> bool:
    """Return whether a header's cell is a name, and not blank or one that pandas made up."""
    return bool(re.search(r"[^\s,;]", cell)) and not re.fullmatch(r"Unnamed: \d+", cell)


def _text_columns(head: Head, free: list[int]) -> list[int]:
    """Return the first few columns of words, any of which may name a machine or a site."""
    unusual = (at for at in free if head.names[at] and not head.is_plain(at))
    worded = (
        at
        for at in unusual
        if is_worded(cells := head.cells(at, 10))
        and not all(map(is_state, cells))
        and not unit_in_cells(cells)
    )
    return list(islice(worded, _MOST_TEXT_COLUMNS))


def read_header(
    sheet: Sheet, options: Options, wanted: Names, others: bool, wide: bool = False
) -> Header:
    """Find the columns of the `wanted` names, and with `others` the remaining ones.

    `wide` rules out the long layout.
    """
    # The header, and the columns that the config names.
    names, row = _names(sheet, wanted)
    sample = [(cells + [""] * len(names))[: len(names)] for cells in sheet.head[row + 1 :]]
    labels = 0 if sheet.typed else len(list(takewhile(is_worded, sample[:4])))
    head = Head(sheet.name, names, sample[labels:] or sample, sheet.indexed)
    episode, time, tag, value, quality = (
        _keyed_columns(head, options, key) for key in ("episode", "time", "tag", "value", "quality")
    )
    header = Header(head, row + 1, episode=episode[0] if episode else None)
    free = [at for at in range(len(names)) if at not in (*(episode or ()), *(quality or ()))]

    # The readings: one column with tags beside it, or a column for each sensor.
    if not wide and tag != []:
        spare = [at for at in free if at not in (time or ())]
        header.long = find_long(head, spare, wanted, tag, value)
    if header.long:
        quality = header.long.quality if quality is None else quality
    else:
        header.sensors = _wanted_columns(names, wanted, sheet.name)
        if quality is None:
            header.qualities = _own_qualities(head, [at for at in free if at not in header.sensors])

    # The time, among the columns that are left.
    taken = {*header.readings, *header.labels, *(quality or ())}
    free = [at for at in free if at not in taken]
    if time:
        header.time = chosen_time(head, time, free)
    elif time is None:
        keys = [*(episode or ()), *(header.long.tags if header.long else ())]
        header.time, header.twins = find_time(head, free, keys, bool(header.long))
    header.texts = _text_columns(head, [at for at in free if at not in header.time.values()])

    # Any other column that has a name is a sensor too. A later file may repeat a name unharmed.
    if others and not header.long:
        counts = Counter(names)
        unused = {
            at: names[at]
            for at in set(free).difference(header.time.values(), header.twins)
            if _is_named(names[at]) and (counts[names[at]] == 1 or not options.later)
        }
        _wanted_columns(names, Names(unused.values()), sheet.name)  # refuses duplicates
        header.sensors = dict(sorted((header.sensors | unused).items()))
    header.qualities = {
        at: quality or header.qualities[at]
        for at in header.readings
        if quality or at in header.qualities
    }
    if not sheet.typed and header.readings:
        _skip_units(header, sample)
    return header
