"""Which columns tell the time: one of stamps, a date with a time of day, or a date's parts."""

import re
from collections.abc import Sequence
from itertools import pairwise

from dualflow.config.reading import NeedsKey
from dualflow.data.names import letters
from dualflow.data.time.dates import CLOCK, DATE, PERIOD, SHORT_DATE_NAMES, YEARLESS, digit_date
from dualflow.errors import listing
from dualflow.io.columns.date_parts import (
    IN_ORDER,
    Part,
    TimeColumns,
    by_name,
    by_order,
    fits,
    in_order,
    named_parts,
    turns,
)
from dualflow.io.columns.numbers import number
from dualflow.io.files.sheets import Head, Row, mostly

_NAMES = (  # the likeliest first
    r"(date)?time(stamp|string)?|t?stamp|zeit(stempel)?",
    r"date|datum|ds|ts|t|epoch|unix(time)?|"
    r"(time(stamp)?|t|epoch|elapsed)(ms|s|secs?|seconds|min|h|utc)",
    r"elapsed(time)?|seconds|(utc|local|sample)time|period",
)
_CLOCK_NAMES = r"(local|utc)?time(utc|ofday)?|(uhr)?zeit|hhmm(ss)?|hrmn|hour|h?ora|heure"
_DATED = (
    rf"{DATE}(\D|$)|{PERIOD}$|{YEARLESS}|\d{{8}}[t _:-]\d\d|"
    r"(?=.*\d:\d\d)(?=.*\b(19|20)\d\d\b).{,40}$|\d\d?\W+[^\W\d]{3,}\W+(19|20)\d\d$"
)
MINUTES_AND_SECONDS = r"[0-5]\d:[0-5]\d[.,]\d+$"  # how Excel saves times finer than a second
_ELAPSED = rf"(\d+ days?,? |\d+\.)?\d*{CLOCK}$|{MINUTES_AND_SECONDS}"
_NOT_TIME = r"TS?|DS|.*\d"  # as numbers, these are temperatures, solids or timers
_LOT_ROWS = 20  # fewer rows to a date may be as many sites, for which data.episode is asked
_UNKNOWN = len(_NAMES)


def is_dated(cells: Row) -> bool:
    return mostly(cells, _DATED)


def _is_compact(name: str, cells: Row) -> bool:
    """Return whether these are dates that look like numbers."""
    numbers = [cell.removesuffix(".0") for cell in cells if cell[0].isdigit()]
    width = max(map(len, numbers), default=0)
    padded = [cell.zfill(width) for cell in numbers]
    return width > 5 and 2 * len(numbers) > len(cells) and bool(digit_date(name, padded))


def _plain(name: str) -> str:
    return letters(re.sub(r"[(\[].*|\d+$", "", name))


def _rank(name: str) -> int:
    return next(
        (n for n, known in enumerate(_NAMES) if re.fullmatch(known, _plain(name))), _UNKNOWN
    )


def may_tell_time(name: str) -> bool:
    """Return whether a column of numbers with this name could be the time, or a part of it."""
    worded = re.search(f"time|stamp|{SHORT_DATE_NAMES}", name.lower())
    return bool(worded or named_parts(name)) or _rank(name) < _UNKNOWN


def _counts_time(cells: Row) -> bool:
    """Return whether these cells are numbers that mostly move one way."""
    values = [value for value in map(number, cells) if value is not None]
    rises = [b > a for a, b in pairwise(values) if a != b]
    steady = not rises or not 0.25 < sum(rises) / len(rises) < 0.75
    return 2 * len(values) > len(cells) and steady


def several_times(head: Head, columns: list[int]) -> NeedsKey:
    """Return the error for time columns that disagree."""
    return NeedsKey(
        f"{head.source} has time columns that differ: {listing(head.names[at] for at in columns)}. "
        "If one holds for the whole row, name it in data.time. If each tag has its own, export a "
        "file per tag, or the columns time, tag and value.",
        "time",
    )


def _is_clock(name: str, cells: Row, undivided: bool) -> bool:
    """Return whether a column holds times of day.

    Numbers such as 1830 need a name and a day to divide.
    """
    clocks = mostly(cells, rf"({CLOCK}( [-–] {CLOCK})?|\d\d? ?[ap]m)$")
    if clocks and max(int(re.sub(r"\D.*", "", cell) or 0) for cell in cells) <= 24:
        return True
    written = r"(([01]?\d|2[0-4])(\.?[0-5]\d){0,2}|[0-5]?\d|0\.\d+)$"
    numbers = bool(cells) and all(re.match(written, cell) for cell in cells)
    dotted = numbers and all(cell.count(".") == 2 for cell in cells)
    named = bool(re.fullmatch(_CLOCK_NAMES, _plain(name)))
    return (numbers and named and undivided) or (dotted and (named or ".00" in "".join(cells)))


def _with_time_of_day(
    head: Head, date: TimeColumns, parts: TimeColumns, free: Sequence[int]
) -> TimeColumns:
    """Return the columns of a date, and those that divide its days."""
    undivided = head.distinct(date.values()) < len(head.sample) or len(head.sample) < 3
    others = [at for at in free if at not in date.values()]
    clocks = [at for at in others if _is_clock(head.names[at], head.cells(at), undivided)]
    if "hour" in parts and undivided and not set(clocks) - {parts["hour"]}:
        finer = IN_ORDER[3 : 4 + ("minute" in parts) * (1 + ("second" in parts))]
        return date | {part: parts[part] for part in finer}
    if clocks[1:] and undivided:
        clocks = [at for at in clocks if _rank(head.names[at]) == 0] or clocks
    return date | {"clock": clocks[0]} if clocks and (undivided or not clocks[1:]) else date


def _from_parts(
    head: Head, parts: TimeColumns, free: Sequence[int], keys: list[int]
) -> TimeColumns:
    """Return the parts that make up a time, if with the columns `keys` they tell rows apart."""
    within: list[Part] = ["month"] if "month" in parts else ["quarter"]
    within += ["day"] if "day" in parts else ["week"] * ("week" in parts and "year" in parts)
    wanted: list[Part] = ["year", *(["week"] if "week" in within else within)]
    found = {part: parts[part] for part in wanted if part in parts}
    found = _with_time_of_day(head, found, parts, free) if "day" in found else found
    if "year" not in found and not ("day" in found and len(found) > 1):
        return by_order(head, free)
    share = head.distinct([*found.values(), *keys]) / max(len(head.sample), 1)
    if share > (0.5 if in_order(head, found) else 0.9):
        return found
    if finer := by_order(head, free):
        return finer
    on, back = turns(head, found)
    if back > 2 * on + 1:
        names = listing(head.names[at] for at in found.values())
        raise NeedsKey(
            f"{head.source} runs newest first, but {names} cannot tell its rows apart. Add the "
            "rest of the time, or sort it oldest first. With data.time set to none, the rows are "
            "taken in the file's order.",
            "time",
        )
    return {}


def _date_columns(head: Head, free: list[int], keys: list[int]) -> list[int]:
    """Return the columns that hold dates; those with a time of day, if there are such.

    Without a telling name, 2024-03 or 20240301 is the label of a lot if many rows share it and no
    time of day divides them.
    """

    def is_label(at: int) -> bool:
        named = not head.names[at] or may_tell_time(head.names[at])
        if named or _LOT_ROWS * head.distinct([at, *keys]) > len(head.sample):
            return False
        return len(_completed(head, at, by_name(head, free), free)) == 1

    written, compact = [], []
    for at in free:
        name, cells = head.names[at], head.cells(at)
        if is_dated(cells):
            if not (
                _is_clock(name, cells, False) or (mostly(cells, f"{PERIOD}$") and is_label(at))
            ):
                written.append(at)
        elif _is_compact(name, cells) and not is_label(at):
            moving = len(set(cells)) > 1 and _counts_time(cells)
            compact += [at] if moving or may_tell_time(name) else []
    return [at for at in written if mostly(head.cells(at), r".*\d:\d")] or written or compact


def _named_counts(head: Head, free: list[int]) -> list[int]:
    """Return the columns whose names say that they count time, and whose cells do not deny it."""
    named = [at for at in free if _rank(head.names[at]) < _UNKNOWN and not is_dated(head.cells(at))]
    steady = [at for at in named if _counts_time(head.cells(at))]
    sure = [at for at in named if _rank(head.names[at]) < 2]
    unread = [at for at in sure if mostly(head.cells(at), r".*\d[^\d.,].*\d")]  # to be refused
    return [at for at in steady if not re.fullmatch(_NOT_TIME, head.names[at])] + unread


def _is_epoch(name: str, cells: Row) -> bool:
    """Return whether these are seconds or the like since 1970, or years with a fraction."""
    if re.search("dat[eu]|year", name.lower()) and mostly(cells, r"(19|20)\d\d\.\d*[1-9]"):
        return True
    return (not name or may_tell_time(name)) and mostly(cells, r"1\d{9}(\d{3}){0,3}$")


def _stamp_columns(
    head: Head, free: Sequence[int], keys: list[int], long: bool
) -> tuple[list[int], list[int]]:
    """Return the columns that hold dates, and failing those, the ones that may count time."""
    free = [at for at in free if may_tell_time(head.names[at]) or not head.is_plain(at)]
    varied = [at for at in free if len(set(head.cells(at))) > 1]
    dated = _date_columns(head, free, keys)
    counts = _named_counts(head, varied if dated else free)
    clocks = [at for at in free if _is_clock(head.names[at], head.cells(at), False)]
    dates = [at for at in dated if at in varied]
    if not dates and {*counts} <= {*clocks}:  # the first rows may all fall on one date
        expected = long or len(head.sample) < 2 or bool(clocks)
        dates = [at for at in dated if expected or _rank(head.names[at]) < _UNKNOWN]
    counts = counts or [at for at in free if mostly(head.cells(at), _ELAPSED)]
    return dates, counts or [at for at in varied if _is_epoch(head.names[at], head.cells(at))]


def _best(head: Head, columns: list[int]) -> list[int]:
    """Return those of several time columns that have the likeliest name. They must agree."""
    rank = {at: -1 if head.indexed and at == 0 else _rank(head.names[at]) for at in columns}
    best = [at for at in sorted(rank) if rank[at] == min(rank.values())]
    if len({tuple(head.cells(at)) for at in best}) > 1:
        raise several_times(head, best)
    return best


def _completed(head: Head, stamp: int, parts: TimeColumns, free: Sequence[int]) -> TimeColumns:
    """Return a column of stamps, with the time of day if it holds only dates."""
    cells = head.cells(stamp)
    timed = any(re.search(r"\d:\d|\d{9}", re.sub(r"[ T]00:00(:00)?[.0]*$", "", c)) for c in cells)
    days = (is_dated(cells) or _is_compact(head.names[stamp], cells)) and not timed
    return _with_time_of_day(head, {"stamp": stamp}, parts, free) if days else {"stamp": stamp}


def chosen_time(head: Head, chosen: list[int], free: Sequence[int]) -> TimeColumns:
    """Return the time from the columns that the user named.

    A date and its time of day need each other.
    """
    if len(chosen) == 1:
        parts = by_name(head, [*chosen, *free])
        dates = [at for at in free if at not in chosen and mostly(head.cells(at), f"{DATE}$")]
        paired = _completed(head, dates[0], parts, chosen) if len(dates) == 1 else {}
        if chosen[0] in paired.values():
            return paired
        return _completed(head, chosen[0], parts, free)
    if len(named := by_name(head, chosen)) == len(chosen) and named.keys() & {"year", "day"}:
        return named
    if not fits(head.cells(chosen[0]), "year"):
        rest: Sequence[Part] = IN_ORDER[3:] if chosen[2:] else ["clock"]
        return dict(zip(["stamp", *rest], chosen, strict=False))
    order: Sequence[Part] = [*IN_ORDER[:3], "clock"] if len(chosen) == 4 else IN_ORDER
    return dict(zip(order, chosen, strict=False))


def find_time(
    head: Head, free: Sequence[int], keys: list[int], long: bool
) -> tuple[TimeColumns, list[int]]:
    """Return the time columns among `free`, and any others that look the same.

    A date's parts may be readings as well. `keys` are the columns of episodes and tags.
    """
    dates, counts = _stamp_columns(head, free, keys, long)
    parts = by_name(head, [at for at in range(len(head.names)) if at not in keys])
    if dates:
        stamp, *twins = _best(head, dates)
        return _completed(head, stamp, parts, free), twins
    found = _from_parts(head, parts, free, keys)
    if "year" in found or (found and not counts):
        return found, []
    if head.indexed and 0 in free and head.names[0] and not counts:
        unique = head.distinct([0, *keys]) == len(head.sample)
        counts = [0] if unique and _counts_time(head.cells(0)) else []
    best = _best(head, counts) if counts else []
    return {"stamp": best[0]} if best else {}, best[1:]
