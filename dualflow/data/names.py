"""Names: how they are compared, and how they stay text in a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from dualflow.errors import DualFlowError, listing, suggest

_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def spelled(cell: str) -> str:
    """Return the name in a cell, without outer spaces or the apostrophe that `guard` added."""
    name = cell.strip()
    return name[1:].strip() if name.startswith("'") and _FORMULA.match(name) else name


@lru_cache(maxsize=1 << 15)
def fold(name: str) -> str:
    """Return the form in which names are compared: letter case and outer spaces do not count."""
    return unicodedata.normalize("NFKC", spelled(spelled(name))).casefold()


@lru_cache(maxsize=1 << 15)
def letters(name: str) -> str:
    """Return the form in which a header is compared with known words: its letters and digits."""
    return re.sub(r"[\W_]", "", fold(name))


class Names:
    """Known names. An exact spelling wins, so names that differ only in case can coexist."""

    def __init__(self, known: Iterable[str]) -> None:
        self.exact = {spelled(name): name for name in known}
        self.folded = {fold(name): name for name in reversed(self.exact.values())}

    def find(self, cell: str) -> str | None:
        """Return the known name that `cell` stands for."""
        return (
            (self.exact.get(spelled(cell)) or self.folded.get(fold(cell))) if self.exact else None
        )


def match_name(name: str, known: Iterable[str], what: str) -> str:
    """Return the known name that the user means by `name`. `what` says where they typed it."""
    names = Names(known)
    if found := names.find(str(name)):
        return found
    hint = suggest(str(name), names.exact) or f" The names are {listing(names.exact)}."
    raise DualFlowError(f"{what}: there is no '{name}'.{hint}")
