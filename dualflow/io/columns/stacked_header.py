"""Headers of several rows, such as `Pump 1` above `Flow` and `Pressure`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dualflow.data.names import Names, spelled
from dualflow.io.columns.numbers import is_state, number
from dualflow.io.columns.time_columns import is_dated
from dualflow.io.files.sheets import Row, Sheet

_MOST_ROWS = 4


class ColumnNames(NamedTuple):
    """A name for each column, and the last row of the sheet that they were taken from."""

    names: Row
    last_row: int


def is_worded(row: Row) -> bool:
    """Return whether a row holds neither a number nor a date."""
    return not any(number(cell) is not None or is_dated([cell.strip()]) for cell in row)


def column_names(sheet: Sheet, row: int, wanted: Names) -> ColumnNames:
    """Return the names in `row`, joined with the rows next to it where it cannot stand alone.

    Rows are joined if that gives more of the `wanted` names or, where none is found, if only that
    tells the columns apart. Otherwise the rows around a header are titles and units.
    """
    alone = ColumnNames([spelled(cell) for cell in sheet.head[row]], row)
    below = _labels_below(sheet, row)
    stacks = [_joined(sheet, first, last) for first, last in _spans(sheet, row, below)]

    def hits(header: ColumnNames) -> int:
        return len({wanted.find(name) for name in header.names} - {None})

    best = max([alone, *stacks], key=hits)
    if hits(best):
        return best
    sample = sheet.head[row + below + 1 : row + below + 21]
    return next((header for header in [alone, *stacks] if _names_all(header.names, sample)), alone)


def _labels_below(sheet: Sheet, row: int) -> int:
    """Return how many rows of words lie between `row` and the data."""
    rows = sheet.head[row + 1 : row + _MOST_ROWS]
    return next((at for at, cells in enumerate(rows) if not is_worded(cells)), 0)


def _spans(sheet: Sheet, row: int, below: int) -> Iterator[tuple[int, int]]:
    """Yield the first and last row of each stack that holds `row`, the likeliest first.

    Rows above it name groups. Rows below it may be units, so they are taken in last.
    """
    top = row
    while top > 0 and any(cell.strip() for cell in sheet.head[top - 1][1:]):  # a title stands left
        top -= 1
    for last in range(row, row + below + 1):
        for first in range(max(top, last - _MOST_ROWS + 1), min(row + 1, last)):
            yield first, last


def _joined(sheet: Sheet, first: int, last: int) -> ColumnNames:
    """Return each column's labels from the top down, with a space between them."""
    rows = [[_label(cell) for cell in cells] for cells in sheet.head[first : last + 1]]
    width = max(map(len, rows))
    rows = [cells + [""] * (width - len(cells)) for cells in rows]
    has_own_label = [[bool(cell) for cell in cells] for cells in rows]

    # A group's label stands over its first column only, and holds for the next ones too.
    for level, cells in enumerate(rows[:-1]):
        merged = sheet.merged.get(first + level)
        for at in range(1, width):
            begins_group = any(labelled[at] for labelled in has_own_label[: level + 1])
            has_members = any(labelled[at] for labelled in has_own_label[level + 1 :])
            if (at in merged) if merged else (has_members and not begins_group):
                cells[at] = cells[at] or cells[at - 1]
    names = [" ".join(dict.fromkeys(filter(None, labels))) for labels in zip(*rows, strict=True)]
    return ColumnNames(names, last)


def _label(cell: str) -> str:
    return "" if re.match(r"Unnamed: \d+", cell) else spelled(cell)  # what pandas calls a blank


def _names_all(names: Row, sample: list[Row]) -> bool:
    """Return whether each column of readings has a name of its own.

    Blanks before the first name do not count: pandas and R leave their index unnamed.
    """
    first_named = next((at for at, name in enumerate(names) if name), 0)
    of_readings = []
    for at in range(first_named, max(map(len, [names, *sample]))):
        cells = [row[at] for row in sample if at < len(row) and not is_state(row[at])]
        if any(number(cell) is not None for cell in cells[:3]):
            of_readings.append(names[at] if at < len(names) else "")
    return "" not in of_readings and len(set(of_readings)) == len(of_readings)
