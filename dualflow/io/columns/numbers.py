"""Cells to numbers: decimal commas, on/off words and historian states."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey

_WORDS = dict.fromkeys(("on", "true", "yes", "open", "running", "wahr", "ein"), 1.0)
_WORDS |= dict.fromkeys(("off", "false", "no", "closed", "stopped", "falsch", "aus"), 0.0)
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand times 1,234 elsewhere
_WRITTEN = {
    ".": re.compile(r"[-+]?((\d+|\d{1,3}([, ']\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?"),
    ",": re.compile(r"[-+]?((\d+|\d{1,3}([. ']\d{3})+)(,\d*)?|,\d+)(e[-+]?\d+)?"),
}
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,])\d{3}(\1\d{3})+")
_CURRENCY = "[$¢£¤¥฿\u20a0-\u20c0\uffe5]"
_UNIT_AFTER = re.compile(r"[-+−]?[\d.,]+\s*((?![eE][-+\d])[^-\d\s.,:/']\S*)")
_CURRENCY_BEFORE = re.compile(rf"[-+−(]?([A-Z]{{0,3}}{_CURRENCY})\s*[-−(]?[\d.,' ]*[-)]?")
_STATE = re.compile(
    r"bad|time ?out|fail|error|fault|no ?(data|sample|result|value)|\bnot |shutdown|scan off|"
    r"off-?line|out of|range$|configure|pt created|invalid|missing|unknown|unavailable|^#|"
    r"intf shut|unit down|no (good|events|lab)|denied|overflow|(under|over) [lu]cl|substituted|"
    r"^[-–—?*.\s]*(n/?an?|n\.a|null|none|err|[+]?inf(inity)?)?[-?*.\s]*$",
    re.IGNORECASE,
)


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().strip('"').lower()
    text = text.replace("−", "-").replace("\u2019", "'")
    return re.sub(r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2", text)


def number(cell: str, mark: str | None = None) -> float | None:
    """Return the value of a cell, or None for text. `mark` is the decimal mark, if it is known."""
    text = _tidy(cell)
    if mark and text.count(mark) > 1 and _GROUPED.fullmatch(text):  # damaged, such as 6,130,007
        return None
    for decimal in ",." if mark == "," else ".,":
        if _WRITTEN[decimal].fullmatch(text):
            return float(re.sub(rf"[^-+e\d{decimal}]", "", text).replace(",", "."))
    return _WORDS.get(text)


def is_state(cell: str) -> bool:
    """Return whether a cell is empty, or one of the ways in which systems say "no reading"."""
    return bool(_STATE.search(cell))


def decimal_mark(cells: Iterable[str], given: str | None = None) -> str | None:
    """Return the decimal mark that these cells show or, if they leave it open, the one `given`.

    A cell such as 6,130,007 has no decimals and may be damaged, so it counts only for want of both.
    """
    by_decimals: set[str] = set()
    by_groups: set[str] = set()
    for text in map(_tidy, {re.sub("[2-9]", "1", cell) for cell in cells}):  # only shapes matter
        marks = [mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            (by_groups if _GROUPED.fullmatch(text) else by_decimals).add(marks[0])
    if len(by_decimals) == 1:
        return by_decimals.pop()
    return given or (by_groups.pop() if len(by_groups) == 1 and not by_decimals else None)


def unit_in_cells(cells: Iterable[str]) -> str:
    """Return the unit beside the number in most of these cells, as in "3.5 bar" or "$2", or ""."""
    filled = [cell.strip() for cell in cells if not is_state(cell)]
    found = (_UNIT_AFTER.fullmatch(cell) or _CURRENCY_BEFORE.fullmatch(cell) for cell in filled)
    units = Counter(match[1] for match in found if match)
    return next((unit for unit, count in units.items() if 2 * count > len(filled)), "")


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """Return text cells without their `unit`. In accounting formats, "$ -" is zero."""
    if not re.search(_CURRENCY, unit):
        return pc.replace_substring(cells, unit, "")
    sign = rf"[\s\pZ]*{re.escape(unit)}[\s\pZ]*"
    cells = pc.replace_substring_regex(cells, rf"^({sign}-\s*|\s*-{sign})$", "0")
    return pc.replace_substring_regex(cells, sign, "")


def to_numbers(
    cells: pa.Array, mark: str | None, where: str, unit: str = ""
) -> tuple[np.ndarray, Counter[str]]:
    """Return a column as float64, NaN where it holds no number, and a count of its text."""
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False), np.float64), Counter()
    text = cells if cells.type == pa.string() else pc.cast(cells, pa.string())
    if unit:
        text = without_unit(text, unit)
    plain = text
    if mark == ",":  # points may group thousands: leave such cells to `number`
        plain = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    with suppress(pa.ArrowInvalid):
        pc.cast(plain[:8], pa.float64())  # a cast is slow to fail, so try a few cells first
        return pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False), Counter()
    plain = pc.ascii_trim_whitespace(plain)
    simple = pc.match_substring_regex(plain, _PLAIN)
    values = pc.cast(pc.if_else(simple, plain, None), pa.float64())
    values = values.to_numpy(zero_copy_only=False, writable=True)
    rows = pc.indices_nonzero(pc.invert(simple))
    rest = text.take(rows).dictionary_encode()
    codes = rest.indices.to_numpy()
    words = rest.dictionary.to_pylist()
    parsed = [number(word, mark) for word in words]
    states: Counter[str] = Counter()
    for word, value, count in zip(words, parsed, np.bincount(codes), strict=True):
        if mark is None and "," in word and _EITHER.fullmatch(_tidy(word)):
            raise NeedsKey(
                f"{where}: the comma in '{word}' may mark decimals or thousands. Set data.decimal "
                "to ',' or '.'.",
                "decimal",
            )
        if value is None and word.strip():
            states[word.strip()] += int(count)
    values[rows.to_numpy()] = np.array([math.nan if v is None else v for v in parsed])[codes]
    return values, states
