"""A graph as a row per edge."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dualflow.data.names import fold, spelled
from dualflow.errors import DualFlowError
from dualflow.io.matrices import NOTHING, Pairs, is_weight, numbered, weight_of
from dualflow.io.numbers import number
from dualflow.io.sheets import Row

InTable = Callable[[Sequence[str]], set[str]]  # which of these names the table has

_CAUSES = ("cause", "source", "from", "parent", "src")
_EFFECTS = ("effect", "target", "to", "child", "dst")
_WEIGHTS = ("weight", "coefficient", "coef", "strength", "value")
_NO_WEIGHT = r"lag|delay|tau|dist|cost|length|time|score|p.?val|directed|given"
_ARROW = r"[<ox+-][-?][>ox+-]|->|<-|--|→|←"  # with a mark at each end, as tigramite writes


@dataclass(frozen=True)
class EdgeColumns:
    """The first row of edges, which is 0 without a header, and the columns of their two ends."""

    first: int
    cause: int
    effect: int


def _key(cell: str) -> str:
    return re.sub(r"[ _]?(tag|node|name|id|variable)$", "", fold(cell))


def directions(cause: str, effect: str, arrow: str) -> Pairs:
    """The edges that `cause arrow effect` stands for: an end without an arrowhead is a cause."""
    forward, backward = not arrow.startswith(("<", "←")), not arrow.endswith((">", "→"))
    return {
        pair
        for pair, holds in {(effect, cause): backward, (cause, effect): forward}.items()
        if holds
    }


def _arrow_column(rows: list[Row]) -> int | None:
    columns = enumerate(zip(*rows, strict=True))
    return next((at for at, c in columns if all(re.fullmatch(_ARROW, x) for x in set(c))), None)


def _lists_ids(rows: list[Row], ends: Sequence[int], in_table: InTable) -> bool:
    """Whether rows that begin with two whole numbers are edges, and not a small matrix."""
    ids = sorted({row[at] for row in rows for at in ends})
    surplus = len(rows) - len(rows[0])
    if len(rows[0]) > 4 or not all(map(str.isdecimal, ids)):
        return False
    if surplus not in (0, 1) or (max(map(int, ids)) > 1 and in_table(ids) == set(ids)):
        return True
    return surplus == 1 and not numbered(rows[0]) and in_table(rows[0]) != set(rows[0])


def find_columns(rows: list[Row], in_table: InTable) -> EdgeColumns | None:
    """Where an edge list has its ends, or None for a matrix. By default the cause comes first."""
    sides = {_key(row[0]) for row in rows[1:]}
    for at, row in enumerate(rows[:60]):
        keys = [_key(cell) for cell in row]
        for words in zip(_CAUSES, _EFFECTS, strict=True):
            if {*words} <= {*keys} and not {*words} <= sides:
                return EdgeColumns(at + 1, *map(keys.index, words))
    top, body = rows[0], rows[1:] or rows
    counted = not top[0] and numbered([row[0] for row in body])  # pandas' index, or a matrix's
    named = not all(is_weight(cell) for row in body for cell in row[1:3])
    skipped = {_arrow_column(body), 0 if counted and (named or len(rows) != len(top)) else None}
    ends = [at for at in range(len(top)) if at not in skipped][:2]
    if len(ends) < 2 or not all(row[at] for row in rows for at in ends):
        return None
    cause, effect = (top[at] for at in ends)
    below = {fold(row[at]) for row in rows[1:] for at in ends}
    if any(is_weight(row[ends[1]]) for row in body):
        ids = all(name.isdecimal() for name in below)
        titled = ids and len(top) < 5 and not (is_weight(cause) or is_weight(effect))
        worded = titled and not in_table([cause, effect])
        return (
            EdgeColumns(int(worded), *ends) if worded or _lists_ids(rows, ends, in_table) else None
        )
    header = (
        bool(below) and not below & {fold(cause), fold(effect)} and not in_table([cause, effect])
    )
    backwards = header and (_key(cause) in _EFFECTS or _key(effect) in _CAUSES)
    return EdgeColumns(int(header), *(ends[::-1] if backwards else ends))


def _weight_column(
    header: Row, rows: list[Row], ends: tuple[int, int], notation: str | None, where: str
) -> int | None:
    """The column in which a 0 means no edge."""
    keys, last = [_key(cell) for cell in header], len(rows[0]) - 1
    if named := [keys.index(name) for name in _WEIGHTS if name in keys]:
        return named[0]
    cells = {row[last] for row in rows if row[ends[0]] != row[ends[1]]}
    if last != max(ends) + 1 or notation == "lags" or not all(map(is_weight, cells)):
        return None
    pairs = {(row[ends[0]], row[ends[1]]) for row in rows}
    size = len({name for pair in pairs for name in pair})
    stacked = size > 2 and sum(a != b for a, b in pairs) == size * (size - 1)  # a whole matrix
    if header and not numbered(header):
        return last if stacked and not re.search(_NO_WEIGHT, keys[last]) else None
    if not (stacked or notation) and "0" in cells and all(map(str.isdecimal, cells)):
        raise DualFlowError(
            f"{where}: a 0 in the third column may be a weight, and so no edge, or a lag. Add a "
            "header, or set data.graph_notation to weights or lags."
        )
    return last


def read_edges(
    rows: list[Row], columns: EdgeColumns, notation: str | None, where: str
) -> tuple[Row, Pairs]:
    """The nodes in the order in which they appear, and the edges."""
    header, rows = rows[columns.first - 1] if columns.first else [], rows[columns.first :]
    if not rows:
        return [], set()
    ends, keys = (columns.cause, columns.effect), [fold(cell) for cell in header]
    names = dict.fromkeys(spelled(row[at]) for row in rows for at in ends if row[at])
    if not header and any(c in names and not is_weight(c) for r in rows for c in r[ends[1] + 1 :]):
        raise DualFlowError(
            f"{where} has more than two nodes in a row, like an adjacency list. Write a row per "
            "edge, below the header 'cause,effect'."
        )
    weight, arrows = _weight_column(header, rows, ends, notation, where), _arrow_column(rows)
    directed = keys.index("directed") if "directed" in keys else None
    edges: Pairs = set()
    for row in rows:
        cause, effect = (spelled(row[at]) for at in ends)
        cell = "" if weight is None else row[weight]
        place = f"{where}, edge {cause} → {effect}"
        if cause and effect and (cell.lower() in NOTHING or weight_of(cell, place)):
            arrow = "--" if directed is not None and number(row[directed]) == 0 else "->"
            edges |= directions(cause, effect, arrow if arrows is None else row[arrows])
    return list(names), edges
