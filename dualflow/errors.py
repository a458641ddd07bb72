"""The error that stands for a user's mistake, and help in wording it."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from difflib import get_close_matches


class DualFlowError(ValueError):
    """Something the user can put right. The message names the place and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, or "" if none is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""


def listing(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, and a count of the rest."""
    items = list(names)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def _keyword(name: str, value: object) -> str:
    if value is None:
        return f"`{name}`"
    return f"{name}={[value] if name == 'overrides' else value!r}"


SPELLING: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_keyword)


def option(name: str, value: object = None) -> str:
    """Return an argument as its user types it: a Python keyword, or a command's flag."""
    return SPELLING.get()(name, value)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as "1 edge" or "1,200 edges"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
