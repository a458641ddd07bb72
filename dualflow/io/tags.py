"""The long layout: one reading a row, with its tag and perhaps a quality code."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from dualflow.config.reading import NeedsKey
from dualflow.data.names import Names, fold, spelled
from dualflow.errors import listing
from dualflow.io.numbers import is_state
from dualflow.io.options import Options
from dualflow.io.sheets import Row, distinct

_USUAL = r"good|ok$|192$"
_ROLES = {  # the likeliest names first
    "tag": "tagname tag tagpath path varname variable sensor sensorname signal signalname point "
    "pointname item itemid channel metric parameter name tagid sensorid",
    "value": "value varvalue tagvalue floatvalue val reading wert",
    "quality": "quality qualitycode dataintegrity validity status statuscode",
    "unit": "unit units engunit engunits uom",
}


def long_roles(header: Row) -> dict[str, int]:
    """The columns of tag, value, quality and unit, or nothing if this is no long layout."""
    words = {re.sub(r"[\W_]", "", fold(cell)): at for at, cell in enumerate(header)}
    found = {
        role: [words[n] for n in names.split() if n in words] for role, names in _ROLES.items()
    }
    roles = {role: columns[0] for role, columns in found.items() if columns}
    return roles if {"tag", "value"} <= set(roles) else {}


def good_rows(quality: pa.Array, options: Options, where: str) -> tuple[np.ndarray, str]:
    """Which readings have a good quality code or none, and what to store as good.

    The word Good and OPC's 192 need no `data.good_quality`. Other codes differ between systems.
    """
    text, rows = distinct(quality)
    codes = [fold(code).removesuffix(".0") for code in text.to_pylist()]
    shown = set(codes) - {""}
    given = [options.settled.good_quality] if options.settled.good_quality else options.good_quality
    good = shown.intersection(map(fold, given))
    usual = {code for code in shown if re.match(_USUAL, code)}
    if not given:
        good = usual or (shown if len(shown) == 1 and not is_state(min(shown)) else set())
    elif options.later and usual and not good & usual:  # the file's own codes come first
        good = usual
    if shown and not good:
        raise NeedsKey(
            f"{where} holds the codes {listing(sorted(shown))}. Set data.good_quality to the one "
            "that marks a good reading, or remove the column to use every reading.",
            "good_quality",
        )
    return np.isin(codes, ["", *good])[rows], _USUAL if usual else min(good, default="")


def rows_by_tag(tags: pa.Array, wanted: Names) -> dict[str, tuple[str, np.ndarray]]:
    """The spelling and the rows of each tag, under its wanted name if it has one."""
    text, rows = distinct(tags)
    spellings = [spelled(tag) for tag in text.to_pylist()]
    codes, keys = pd.factorize(np.array([wanted.find(tag) or tag for tag in spellings]))
    firsts = np.unique(codes, return_index=True)[1]
    groups = np.split(np.argsort(codes[rows], kind="stable"), np.bincount(codes[rows]).cumsum())
    found = zip(keys.tolist(), firsts, groups, strict=False)
    return {key: (spellings[first], group) for key, first, group in found if key}


def count_words(cells: pa.Array) -> Counter[str]:
    """How often each text occurs in `cells`."""
    return Counter(str(cell).strip() for cell in cells.to_pylist() if cell and str(cell).strip())
