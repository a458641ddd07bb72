"""Quality codes, as the makers of historians define them."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.data.names import fold, letters
from dualflow.errors import listing
from dualflow.io.numbers import is_state
from dualflow.io.options import Options
from dualflow.io.sheets import Row, distinct

# The surest first: AVEVA writes OPC's code as OPCQuality, beside a Quality of its own.
COLUMN_NAMES = (
    "opcquality dataintegrity qualitydetail quality qualitycode qualität validity statuscode "
    "status good isgood"
)
_ZERO_IS_BAD = {"opcquality", "dataintegrity", "qualitydetail", "validity", "good", "isgood"}
_ONE_IS_GOOD = {"validity", "good", "isgood"}
_OPC_UA_DOUBT = 2**30  # from here OPC UA's codes are uncertain, and from 2**31 bad
_OPC_DA, _OPC_UA = "192", "0"  # each scheme is stored as its plainest good code


def _code(text: str) -> str:
    """A code in one spelling: numbers as unsigned decimals, words in lower case."""
    text = fold(text).removesuffix(".0")
    with suppress(ValueError):
        return str(int(text, 16 if text.startswith("0x") else 10) % 2**32)
    return text


def _is_usual(text: str) -> bool:
    """Whether a code is good anywhere: a word, OPC DA's 192 to 219, or Siemens' from 128."""
    code = _code(text)
    if code.isdecimal():
        return 128 <= int(code) <= 219
    return bool(re.match(r"[\W\d]*(good|(ok|gut|true|valid)$)", code))


def are_codes(cells: Row) -> bool:
    """Whether a column's first cells are a historian's codes, and not a measured quality."""
    return len(set(cells)) <= 12 and any(map(_is_usual, set(cells)))


def _is_bad(code: str) -> bool:
    """Whether a code is bad or doubtful: a word, OPC DA's 4 to 95, or Ignition's from 256."""
    if code.isdecimal():
        return 4 <= int(code) < 96 or int(code) >= 256
    return is_state(code) or bool(re.search("uncertain|question|doubt|suspect|stale|false", code))


def _good_codes(shown: set[str], column: str, given: set[str]) -> tuple[set[str], str] | None:
    """The good ones among the codes that a column shows, and their scheme; None if unknown."""
    numbers = {code: int(code) for code in shown if code.isdecimal()}
    like_ua = all(n == 0 or n >= 2**16 for n in numbers.values())
    surely_ua = column == "statuscode" or max(numbers.values(), default=0) >= _OPC_UA_DOUBT
    if usual := set(filter(_is_usual, shown)):
        return usual, _OPC_DA
    if column in _ONE_IS_GOOD:
        return shown & {"1"}, ""
    if column in _ZERO_IS_BAD:
        return set(), _OPC_DA
    if numbers and like_ua and (surely_ua or (column == "status" and not given)):
        return {code for code, n in numbers.items() if n < _OPC_UA_DOUBT}, _OPC_UA
    if given:
        return shown & given, ""
    if all(map(_is_bad, shown)):
        return set(), ""
    lone = len(shown) == 1 and shown != {"0"}  # 0 is good to AVEVA, and bad in OPC DA
    return (shown, min(shown)) if lone else None


def good_rows(
    quality: pa.Array, name: str, source: str, options: Options
) -> tuple[np.ndarray, str]:
    """Which readings have a good quality code or none, and the code to store as good.

    A later file's own codes come first where they leave no doubt.
    """
    text, rows = distinct(quality)
    codes = [_code(code) for code in text.to_pylist()]
    shown, given = set(codes) - {""}, set(map(_code, options.good_quality))
    stored = {options.settled.good_quality} if options.settled.good_quality else set()
    if given and not (
        options.later and any(map(_is_usual, shown - given)) and not any(map(_is_usual, given))
    ):
        return np.isin(codes, ["", *given])[rows], ""
    found = _good_codes(shown, letters(name), stored)
    if found is None:
        raise NeedsKey(
            f"{source}, column '{name}' holds the codes {listing(sorted(shown))}, whose meaning "
            "differs between systems. Set data.good_quality to those that mark a good reading, or "
            "data.quality to none to use every reading.",
            "good_quality",
        )
    return np.isin(codes, ["", *found[0]])[rows], found[1]
