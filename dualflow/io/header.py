"""What the first rows of a sheet say: where the header is, and what each column is for."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, pairwise, takewhile

from dualflow.config.reading import NeedsKey
from dualflow.data.dates import CLOCK, DATE
from dualflow.data.names import Names, fold, match_name, spelled
from dualflow.errors import DualFlowError, listing
from dualflow.io.numbers import is_state, number, unit_in_cells
from dualflow.io.options import Options
from dualflow.io.sheets import Row, Sheet
from dualflow.io.tags import long_roles

_TIME_NAMES = (  # the likeliest first
    r"(date)?time(stamp|string)?|t?stamp|zeit(stempel)?",
    r"date|datum|ts|t|epoch|unix(time)?|"
    r"(time(stamp)?|t|epoch|elapsed)(ms|s|secs?|seconds|min|h|utc)",
    r"elapsed(time)?|seconds|(utc|local|sample)time",
)
_DATED = rf"{DATE}(\D|$)|\d{{8}}t\d{{4}}|(?=.*\d:\d\d)(?=.*\b(19|20)\d\d\b)\d.{{,30}}$"
_NOT_TIME = r"TS?|.*\d"  # as numbers, these are temperatures, total solids or timers


@dataclass
class Header:
    """Column numbers by role. A long sheet has `tag` and `value`; a wide one has `sensors`."""

    names: Row
    first: int  # the first row of data
    sample: list[Row]
    sensors: dict[int, str] = field(default_factory=dict)  # each with the name asked for
    time: list[int] = field(default_factory=list)  # one column, or a date and a time of day
    twins: list[int] = field(default_factory=list)  # time columns that begin like `time`
    roles: dict[str, int] = field(default_factory=dict)  # episode, tag, value, quality
    units: dict[str, str] = field(default_factory=dict)

    def cells(self, column: int, most: int | None = None) -> Row:
        """The filled cells of a column in the first rows."""
        filled = filter(None, (row[column].strip() for row in self.sample))
        return list(islice(filled, most))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def may_tell_time(name: str) -> bool:
    """Whether a column of numbers with this name could be the time, or a part of it."""
    return bool(re.search("time|stamp|date", fold(name))) or any(
        re.fullmatch(known, _letters(re.sub(r"[(\[].*", "", name))) for known in _TIME_NAMES
    )


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_row(sheet: Sheet, wanted: Names) -> tuple[int, dict[str, int]]:
    """The row with the most wanted names, or that of a long layout, or the first full row."""
    rows, found = [], []
    for row in sheet.head[: 1 if sheet.typed else 60]:
        rows.append(row)
        found.append(len({wanted.find(cell) for cell in row} - {None}))
        if found[-1] == len(wanted.exact) > 2:
            break
    for at, row in enumerate(rows):
        if _filled(row) > 2 and found[at] < 2 and (roles := long_roles(row)):
            tags = [below[roles["tag"] :][:1] for below in sheet.head[at + 1 :]]
            if not found[at] or any(wanted.find(cell) for tag in tags for cell in tag):
                return at, roles
    widths = [_filled(row) for row in rows]
    if any(found):
        return max(range(len(found)), key=lambda at: (found[at], widths[at], -at)), {}
    return next(at for at, width in enumerate(widths) if width >= max(widths) * 0.75), {}


def _mostly(cells: Row, pattern: str) -> bool:
    some = cells[:: len(cells) // 20 + 1]  # an export may have thousands of columns to look through
    return 2 * sum(bool(re.match(pattern, cell.lower())) for cell in some) > len(some)


def _counts_time(cells: Row) -> bool:
    """Whether these cells are numbers that mostly move one way."""
    values = [value for value in map(number, cells) if value is not None]
    rises = [b > a for a, b in pairwise(values) if a != b]
    steady = not rises or not 0.25 < sum(rises) / len(rises) < 0.75
    return 2 * len(values) > len(cells) and steady


def several_times(header: Header, columns: list[int], where: str) -> DualFlowError:
    """The error for time columns that disagree."""
    return NeedsKey(
        f"{where} has time columns that differ: {listing(header.names[at] for at in columns)}. If "
        "one holds for the whole row, name it in data.time. If each tag has its own, export a file "
        "per tag, or the columns time, tag and value.",
        "time",
    )


def _time_columns(header: Header, free: list[int], where: str) -> tuple[list[int], list[int]]:
    """The time column among `free`, by its cells and its name, and others that look the same."""
    cells = {at: header.cells(at) for at in free}
    names = {at: _letters(re.sub(r"[(\[].*|\d+$", "", header.names[at])) for at in free}
    rank = {
        at: next((n for n, known in enumerate(_TIME_NAMES) if re.fullmatch(known, names[at])), 9)
        for at in free
    }
    dated = [at for at in free if _mostly(cells[at], _DATED)]
    clocks = [at for at in free if _mostly(cells[at], CLOCK + "$")]
    stamped = [at for at in dated if _mostly(cells[at], r".*\d:\d")]
    if len(dated) == len(clocks) == 1:
        midnights = _mostly(cells[dated[0]], ".* 00:00:00$") and len(set(cells[clocks[0]])) > 1
        if midnights or not stamped:
            return dated + clocks, []
    named = [at for at in free if rank[at] < 9 and _counts_time(cells[at])]
    named = [at for at in named if not re.fullmatch(_NOT_TIME, header.names[at])]
    named += [at for at in free if rank[at] == 0 and _mostly(cells[at], r"\d.*[-/:]")]
    epochs = [
        at for at in free if _mostly(cells[at], r"1\d{9}(\d{3})?$") and _counts_time(cells[at])
    ]
    varied = [at for at in stamped or dated if len(set(cells[at])) > 1]
    epochs = [at for at in epochs if re.search("time|stamp|date|^$", names[at])]
    one_moment = len(header.sample) < 2 or "tag" in header.roles
    constant = [at for at in stamped or dated if one_moment or rank[at] < 9]
    found = sorted(set(varied or named or constant or clocks or epochs))
    best = [at for at in found if rank[at] == min(rank[other] for other in found)]
    if len({tuple(cells[at]) for at in best}) > 1:
        raise several_times(header, best, where)
    return best[:1], best[1:]


def _is_data(row: Row, header: Header) -> bool:
    """Whether a row holds a time or readings, rather than units or descriptions."""
    cells = [row[at].strip() for at in list(header.sensors) or [header.roles["value"]]]
    numbers = sum(number(cell) is not None or bool(unit_in_cells([cell])) for cell in cells)
    if header.time:
        stamp = re.sub(r"(utc|gmt)\W*[\d:]*", "", fold(row[header.time[0]]))
        return bool(re.search(r"\d", stamp)) or 2 * numbers > len(cells)
    words = [c for c in cells if number(c) is None and not (is_state(c) or unit_in_cells([c]))]
    only_ones = all(cell == "1" or number(cell) is None for cell in cells)  # the unit of a ratio
    if not _filled(row) or set(cells) == {"-"}:
        return False
    return not words or (numbers > 0 and not (only_ones and words[1:]))


def _skip_units(header: Header) -> None:
    """Step over rows of descriptions and units below the header, and keep the units."""
    labels = list(takewhile(lambda row: not _is_data(row, header), header.sample[:4]))
    header.first += len(labels)
    del header.sample[: len(labels)]
    if rows := [row for row in labels if _filled(row)]:
        units = min(rows, key=lambda row: len("".join(row)) / _filled(row))
        found = {name: units[at].strip() for at, name in header.sensors.items()}
        found = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit) for name, unit in found.items()}
        header.units = {name: unit for name, unit in found.items() if unit not in {"", "-"}}


def _wanted_columns(names: Row, wanted: Names, where: str) -> dict[int, str]:
    """The column of each wanted name that has one. Other spellings yield to the exact one."""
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


def read_header(sheet: Sheet, options: Options, wanted: Names, others: bool) -> Header:
    """Find the columns of the `wanted` names, and with `others` the remaining ones.

    With `stored`, `data` was written for another file, whose time and episode may not be here.
    """
    row, roles = _header_row(sheet, wanted)
    names = [cell.strip() if sheet.typed else spelled(cell) for cell in sheet.head[row]]
    sample = [(cells + [""] * len(names))[: len(names)] for cells in sheet.head[row + 1 :]]
    header = Header(names, row + 1, sample, roles=roles)
    if "tag" not in roles:
        header.sensors = _wanted_columns(names, wanted, sheet.name)
    for role, name in (("episode", options.episode), ("time", options.time)):
        if name is not None and (Names(names).find(name) or not options.later):
            roles[role] = names.index(match_name(name, names, f"data.{role}, in {sheet.name}"))
    chosen = roles.pop("time", None)
    free = [at for at in range(len(names)) if at not in roles.values() and at not in header.sensors]
    if chosen is None:
        header.time, header.twins = _time_columns(header, free, sheet.name)
    else:  # a date needs its time of day, and the other way round
        halves = [at for at in free if _mostly(header.cells(at, 20), f"({DATE}|{CLOCK})$")]
        pair = _time_columns(header, halves, sheet.name)[0] if len(halves) == 2 else []
        header.time = pair if chosen in pair and len(pair) == 2 else [chosen]
    if others and "tag" not in roles:
        counts = Counter(names)
        spare = {
            at: names[at]
            for at in free
            if at not in header.time + header.twins
            and not re.fullmatch(r"(Unnamed: \d+)?", names[at])
            and (counts[names[at]] == 1 or not options.later)
        }
        _wanted_columns(names, Names(spare.values()), sheet.name)  # refuses duplicates
        header.sensors = dict(sorted((header.sensors | spare).items()))
    if not sheet.typed and (header.sensors or "tag" in roles):
        _skip_units(header)
    return header
