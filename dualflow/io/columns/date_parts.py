"""Columns that hold a year, a month, a day and so on, by their names or by their order."""

import re
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Literal

from dualflow.data.names import letters
from dualflow.data.time.dates import MONTH_NAME, MONTHS
from dualflow.io.columns.numbers import number
from dualflow.io.files.sheets import Head, Row, mostly

Part = Literal[
    "stamp", "clock", "year", "quarter", "month", "week", "day", "hour", "minute", "second"
]
TimeColumns = dict[Part, int]

_PARTS: dict[Part, tuple[str, int, int]] = {  # names and range, from the coarsest
    "year": ("y{2,4}|yr|year|jahr|año|ano|anno|année|annee", 0, 2200),
    "quarter": ("quarter|qtr|quartal", 1, 4),
    "month": ("mm|mo|mon|mnth|month|monat|mes|mês|mese|mois", 1, 12),
    "week": ("week|wk|kw", 1, 53),
    "day": ("dd|dy|day(ofmonth|ofyear)?|doy|jday|julianday|tag|d[ií]a|giorno|jour", 0, 9999),
    "hour": ("hh|hr|he|hour(ofday|ending)?|stunde|h?ora|heure", 0, 24),
    "minute": ("mm|mi|mn|min|minut[eo]", 0, 59),
    "second": ("ss|sec|second|sekunde|segundo", 0, 61),
}
IN_ORDER: tuple[Part, ...] = ("year", "month", "day", "hour", "minute", "second")
_ORDERS: tuple[tuple[Part, ...], ...] = (
    IN_ORDER,
    ("day", "month", "year", *IN_ORDER[3:]),
    ("month", "day", "year", *IN_ORDER[3:]),
    ("month", "year"),
)


def named_parts(name: str) -> list[Part]:
    """Return the parts of a date that this name may stand for."""
    return [part for part, (names, _, _) in _PARTS.items() if re.fullmatch(names, letters(name))]


def part_number(cell: str) -> float | None:
    """Return the number in a cell such as 3, Mar, M03 or Q1."""
    if re.fullmatch(MONTH_NAME, cell := cell.lower()):
        return MONTHS.index(cell[:3]) + 1
    return number(re.sub(r"^[mqw](?=\d)", "", cell)) if cell[-1:].isdigit() else None


def fits(cells: Row, part: Part, named: bool = True) -> bool:
    """Return whether these cells can be that part of a date. Hours may come in quarters."""
    if named and part == "month" and mostly(cells, r"[^\W\d]{3,}\.?$"):
        return True  # in any language: those that are not understood are refused later
    _, low, high = _PARTS[part]
    low, high = {"year": (1900, 2100), "day": (1, 31)}.get("" if named else part, (low, high))
    values = [v for v in map(part_number, cells) if v is not None and low <= v <= high]
    unit = 0.25 if named and part == "hour" else 1
    fitting = sum(part == "second" or value % unit == 0 for value in values)
    return fitting > 0.9 * len(cells) - (len(cells) > 3)  # a total or a footer may be among them


def turns(head: Head, parts: TimeColumns) -> tuple[int, int]:
    """Return how often the time that these parts make up goes forward, and how often back."""
    columns = [parts[part] for part in _PARTS if part in parts]
    moments = [[part_number(row[at].strip()) or 0 for at in columns] for row in head.sample]
    return sum(a < b for a, b in pairwise(moments)), sum(a > b for a, b in pairwise(moments))


def in_order(head: Head, parts: TimeColumns) -> bool:
    """Return whether the rows run one way in that time, but for a few fresh starts."""
    fewer, more = sorted(turns(head, parts))
    return 4 * fewer <= more


def by_name(head: Head, columns: Sequence[int]) -> TimeColumns:
    """Return the parts of a date that these columns' names and cells show."""
    found: TimeColumns = {}
    for at in columns:
        parts = named_parts(head.names[at])
        for part in parts[::-1] if "hour" in found else parts:  # mm is the month, or the minute
            if part not in found and fits(head.cells(at), part):
                found[part] = at
                break
    return found


def by_order(head: Head, columns: Sequence[int]) -> TimeColumns:
    """Return a year's column and those neighbours that give each row its own time, if any do.

    Readings can do so by chance. So the rows must be in that time's order, unless the columns run
    from the year down to the day and hold few years.
    """
    years = [at for at in columns if mostly(head.cells(at, 3), r"(19|20)\d\d(\.0)?$")]
    for order, year in product(_ORDERS, years):
        found: TimeColumns = {}
        for at, part in enumerate(order, year - order.index("year")):
            if at not in columns or not fits(head.cells(at), part, named=False):
                break
            found[part] = at
            if {"year", "month"} <= {*found} and head.distinct(found.values()) == len(head.sample):
                usual = order == IN_ORDER and "day" in found
                few_years = head.distinct([year]) <= 2 + len(head.sample) / 10
                if (usual and few_years) or (len(head.sample) > 12 and in_order(head, found)):
                    return found
    return {}
