"""Quality codes, as the makers of historians define them.

The same number is good to one vendor and bad to another, so a column's scheme is worked out from
its name and from all the codes that it holds.
"""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.data.names import fold, letters
from dualflow.errors import listing
from dualflow.io.columns.numbers import is_state, number
from dualflow.io.files.sheets import Row, distinct
from dualflow.io.options import Options

# The surest first: AVEVA writes OPC's code as OPCQuality, beside a Quality of its own.
COLUMN_NAMES = (
    "opcquality dataintegrity qualitydetail quality qualitycode qualität validity statuscode "
    "status good isgood"
)
QUESTIONABLE = "questionable"  # PI's flag, which stands beside its other quality column
_ONE_IS_GOOD = {"validity", "good", "isgood"}
_ZERO_IS_BAD = {"opcquality", "qualitydetail", *_ONE_IS_GOOD}
_ALSO_SENSORS = {"status", "statuscode", "good", "validity"}  # a drive's status, a count of parts
_MOST_CODES = 12  # a column with more different values in its first rows is a measurement

# A run stores its scheme as one of these, or as the one code that its files held.
_OPC_DA, _ZERO_IS_GOOD, _IGNITION = "192", "0", "ignition"

_OPC_DA_GOOD = {*range(128, 132), *range(192, 196), *range(216, 220)}  # from 128 they are Siemens'
_OPC_DA_DEFINED = {*range(36), *range(64, 72), *range(80, 92), *_OPC_DA_GOOD}
_OPC_UA_UNCERTAIN = 2**30  # and from 2**31 bad
_OPC_UA_FIRST_GOOD_SUBCODE = 0x2D  # lower values in those bits are OPC HDA's flags
_AVEVA_GOOD, _AVEVA_BAD, _AVEVA_DOUBTFUL, _AVEVA_FIRST_VALUE = 0, 1, 16, 133
_IGNITION_GOOD = {0, 2, 192, *range(200, 204)}
_IGNITION_NOT_GOOD = {*range(256, 262), *range(512, 529), *range(768, 781)}


def _code(text: str) -> str:
    """Return a code in one spelling: numbers as unsigned decimals, words in lower case."""
    text = fold(text).removesuffix(".0")
    with suppress(ValueError):
        return str(int(text, 16 if text.startswith("0x") else 10) % 2**32)
    return text


def _is_usual(code: str) -> bool:
    """Return whether a code is good as a word, or in OPC DA.

    There only the low byte counts. The vendor's flags and those of OPC HDA lie above it.
    """
    if not code.isdecimal():
        return bool(re.match(r"[\W\d]*(good|(ok|gut|true|valid)$)", code))
    value = int(code)
    return 128 <= value <= 219 or (value < _OPC_UA_UNCERTAIN and value & 0xFF in _OPC_DA_GOOD)


def _is_bad(code: str) -> bool:
    """Return whether a code that is not `_is_usual` is bad or doubtful to some vendor."""
    if code.isdecimal():
        return 4 <= int(code) < 96 or int(code) >= 256
    return is_state(code) or bool(re.search("uncertain|question|doubt|suspect|stale|false", code))


def _could_be_opc_ua(value: int) -> bool:
    """Return whether OPC UA allows this code. Its low byte is in use only if bit 10 is set."""
    low_byte_fits = not value & 0xFF or (value & 0x400 and not value & 0x60)
    is_hda = 0 < value >> 16 < _OPC_UA_FIRST_GOOD_SUBCODE
    return value >= _OPC_UA_UNCERTAIN or (bool(low_byte_fits) and not is_hda)


def are_codes(cells: Row, column: str = "") -> bool:
    """Return whether a column's first cells are a historian's codes, and not a measurement.

    `column` is the word of `COLUMN_NAMES` that its name ends in, if there is one.
    """
    codes = set(map(_code, cells))
    if not 0 < len(codes) <= _MOST_CODES:
        return False
    if column in (QUESTIONABLE, "isgood"):
        return all(number(code) in (0, 1) for code in codes)

    numbers = {int(code) for code in codes if code.isdecimal()}
    if column not in _ALSO_SENSORS:
        plain = (code for code in codes if not code.isdecimal() or int(code) < 256)
        if any(map(_is_usual, plain)):
            return True
    if len(numbers) < len(codes):
        return any(code.startswith("good") for code in codes)
    low_bytes = {value & 0xFF for value in numbers}
    is_opc_da = 192 in low_bytes and low_bytes <= _OPC_DA_DEFINED
    shows_opc_ua = column == "statuscode" or max(numbers) >= _OPC_UA_UNCERTAIN
    return is_opc_da or (shows_opc_ua and all(map(_could_be_opc_ua, numbers)))


def _is_ignition(numbers: set[int], column: str, stored: str | None) -> bool:
    if column == "dataintegrity":
        return True
    fits = column in ("quality", "qualitycode") and numbers <= _IGNITION_GOOD | _IGNITION_NOT_GOOD
    return fits and (stored == _IGNITION or bool(numbers & _IGNITION_NOT_GOOD))


def _is_opc_ua(numbers: set[int], column: str, stored: str | None) -> bool:
    if max(numbers) >= _OPC_UA_UNCERTAIN:
        return True
    if column in _ZERO_IS_BAD or stored == _OPC_DA or not all(map(_could_be_opc_ua, numbers)):
        return False
    if column.startswith("status"):
        return numbers != {0} or stored is None
    return 0 in numbers and len(numbers) > 1


def _is_aveva(numbers: set[int], column: str) -> bool:
    """Return whether these are AVEVA's codes. Only 0 and 1 could as well be false and true."""
    telling = {_AVEVA_DOUBTFUL, _AVEVA_FIRST_VALUE}
    fits = numbers <= {_AVEVA_GOOD, _AVEVA_BAD, *telling} and column not in _ZERO_IS_BAD
    return fits and _AVEVA_GOOD in numbers and bool(numbers & telling)


def _good_codes(shown: set[str], column: str, stored: str | None) -> tuple[set[str], str] | None:
    """Return the good ones among the codes that a column shows, and their scheme; None if unknown.

    The scheme that was `stored` in training settles only what these codes leave open.
    """
    numbers = {int(code) for code in shown if code.isdecimal()}
    usual = set(filter(_is_usual, shown))
    good_words = {code for code in usual if not code.isdecimal()}
    if numbers and _is_ignition(numbers, column, stored):
        return usual | set(map(str, _IGNITION_GOOD)), _IGNITION
    if numbers and _is_opc_ua(numbers, column, stored):
        good_numbers = {str(value) for value in numbers if value < _OPC_UA_UNCERTAIN}
        return good_words | good_numbers, _ZERO_IS_GOOD
    if _is_aveva(numbers, column) and (stored != _OPC_DA or _AVEVA_FIRST_VALUE in numbers):
        return good_words | {str(_AVEVA_GOOD), str(_AVEVA_FIRST_VALUE)}, _ZERO_IS_GOOD
    if usual:
        return usual, _OPC_DA
    if column in _ONE_IS_GOOD:
        return {"1"}, ""
    if column in _ZERO_IS_BAD:
        return set(), _OPC_DA
    if stored:
        return {stored}, ""
    if all(map(_is_bad, shown)):
        return set(), ""
    is_lone = len(shown) == 1 and shown != {"0"}  # 0 is good to AVEVA, and bad in OPC DA
    return (shown, min(shown)) if is_lone else None


def column_word(name: str) -> str:
    """Return the vendor's word that a column's name ends in, as in `FT1.StatusCode`, or ""."""
    found = re.search(f"({COLUMN_NAMES.replace(' ', '|')}|{QUESTIONABLE})$", letters(name))
    return found[0] if found else ""


def good_rows(
    quality: pa.Array, name: str, source: str, options: Options
) -> tuple[np.ndarray, str]:
    """Return a mask of the rows that have a good quality code or none, and the scheme to store."""
    text, rows = distinct(quality)
    codes = [_code(code) for code in text.to_pylist()]
    column = column_word(name)
    if column == QUESTIONABLE:
        return np.array([not number(code) for code in codes])[rows], ""

    shown = set(codes) - {""}
    given = set(map(_code, options.good_quality))
    # A later file may come from another system, and then its own codes come first.
    is_other_system = (
        options.later and any(map(_is_usual, shown - given)) and not any(map(_is_usual, given))
    )
    if given and not is_other_system:
        return np.isin(codes, ["", *given])[rows], ""
    found = _good_codes(shown, column, options.inferred.good_quality)
    if found is None:
        raise NeedsKey(
            f"{source}, column '{name}' holds the codes {listing(sorted(shown))}, whose meaning "
            "differs between systems. Set data.good_quality to those that mark a good reading, or "
            "data.quality to none to use every reading.",
            "good_quality",
        )
    good, scheme = found
    return np.isin(codes, ["", *good])[rows], scheme
