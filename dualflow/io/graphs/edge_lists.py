"""A graph as a row per edge."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dualflow.data.names import fold, spelled
from dualflow.errors import DualFlowError
from dualflow.io.columns.numbers import number
from dualflow.io.files.sheets import Row
from dualflow.io.graphs.matrices import NOTHING, Pairs, is_weight, numbered, weight_of

InTable = Callable[[Sequence[str]], set[str]]  # which of these names the table has

_CAUSES = ("cause", "source", "from", "parent", "src", "upstream")
_EFFECTS = ("effect", "target", "to", "child", "dst", "downstream")
_WEIGHTS = ("weight", "coefficient", "coef", "strength", "value")
_HEADER_ROWS, _JUDGED_ROWS = 60, 50  # searched for a header; enough to tell what a column holds
_NO_WEIGHT = r"lag|delay|tau|dist|cost|length|time|score|p.?val|directed|given"
_ARROW = r"[<ox+-][-?][>ox+-]|->|<-|--|→|←"  # with a mark at each end, as tigramite writes


@dataclass(frozen=True)
class EdgeColumns:
    """The first row of edges, whether a header is above it, and the columns of their ends."""

    first: int
    header: bool
    cause: int
    effect: int


def _key(cell: str) -> str:
    return re.sub(r"[ _]?(tag|node|name|id|var(iable)?)$", "", fold(cell))


def directions(cause: str, effect: str, arrow: str) -> Pairs:
    """Return the edges that an `arrow` stands for. An end without an arrowhead is a cause."""
    forward = not arrow.startswith(("<", "←"))
    backward = not arrow.endswith((">", "→"))
    return {
        pair
        for pair, holds in {(effect, cause): backward, (cause, effect): forward}.items()
        if holds
    }


def _arrow_column(rows: list[Row]) -> int | None:
    columns = enumerate(zip(*rows, strict=True))
    return next((at for at, c in columns if all(re.fullmatch(_ARROW, x) for x in set(c))), None)


def _is_name(cell: str) -> bool:
    return not is_weight(cell)


def _between_numbers(rows: list[Row], in_table: InTable) -> EdgeColumns | None:
    """Return the columns of edges between whole numbers, or None for a small matrix."""
    top, surplus = rows[0], len(rows) - len(rows[0])
    first = int(bool(surplus) and not top[0] and numbered([row[0] for row in rows[1:]]))  # an index
    ends = top[first : first + 2]
    header = all(map(_is_name, ends))
    ids = sorted({cell for row in rows[header:] for cell in row[first : first + 2]})
    if len(ends) < 2 or len(top) > 4 + first or not ids or not all(map(str.isdecimal, ids)):
        return None
    if header:
        listed = not in_table(ends)
    elif surplus == 1 and not numbered(top) and in_table(top) != set(top):
        listed = True  # the first row cannot be a matrix's header
    else:
        listed = surplus not in (0, 1) or (max(map(int, ids)) > 1 and in_table(ids) == set(ids))
    return EdgeColumns(int(header), header, first, first + 1) if listed else None


def find_columns(rows: list[Row], in_table: InTable) -> EdgeColumns | None:
    """Return where an edge list has its ends, or None for a matrix.

    Without a header that says otherwise, the cause comes first.
    """
    if by_header := _by_header_words(rows):
        return by_header

    # The ends are the columns that mostly hold names, below any titles.
    filled = [sum(map(bool, row)) for row in rows]
    first_full = filled.index(max(filled))
    body = rows[first_full + 1 :] or rows[first_full:]
    arrows = _arrow_column(body)
    ends = [
        at
        for at, cells in enumerate(zip(*body[:_JUDGED_ROWS], strict=True))
        if at != arrows and 2 * sum(map(_is_name, cells)) > len(cells)
    ]
    if len(ends) < 2:
        return _between_numbers(rows, in_table)
    if len(ends) > 2:  # the others may hold an edge's id or kind
        nodes = in_table([body[0][at] for at in ends])
        in_the_table = [at for at in ends if body[0][at] in nodes]
        ends = in_the_table if len(in_the_table) == 2 else ends
    cause_at, effect_at = ends[:2]

    # The first row is a header if its two words name no node.
    least = min(filled[first_full:])
    start = next(at for at, row in enumerate(rows) if filled[at] + (not row[0]) >= least)
    cause, effect = rows[start][cause_at], rows[start][effect_at]
    below = {fold(row[at]) for row in rows[start + 1 :] for at in (cause_at, effect_at)}
    are_unused = bool(below) and below.isdisjoint({fold(cause), fold(effect)})
    has_header = are_unused and not in_table([cause, effect])
    if has_header and (_key(cause) in _EFFECTS or _key(effect) in _CAUSES):
        cause_at, effect_at = effect_at, cause_at
    return EdgeColumns(start + has_header, has_header, cause_at, effect_at)


def _by_header_words(rows: list[Row]) -> EdgeColumns | None:
    """Return the columns below a usual pair of words, such as source and target, if there is one.

    A matrix whose nodes have those names is not taken for a list.
    """
    first_column = {_key(row[0]) for row in rows[1:]}
    for at, row in enumerate(rows[:_HEADER_ROWS]):
        keys = [_key(cell) for cell in row]
        for words in zip(_CAUSES, _EFFECTS, strict=True):
            if {*words} <= {*keys} and not {*words} <= first_column:
                return EdgeColumns(at + 1, True, *map(keys.index, words))
    return None


def _weight_column(
    header: Row, rows: list[Row], ends: tuple[int, int], notation: str | None, where: str
) -> int | None:
    """Return the column in which a 0 means no edge."""
    keys = [_key(cell) for cell in header]
    last = len(rows[0]) - 1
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
    """Return the nodes in the order in which they appear, and the edges."""
    header = rows[columns.first - 1] if columns.header else []
    rows = rows[columns.first :]
    if not rows:
        return [], set()
    ends = (columns.cause, columns.effect)
    keys = [fold(cell) for cell in header]
    names = dict.fromkeys(spelled(row[at]) for row in rows for at in ends if row[at])
    if not header and any(c in names and not is_weight(c) for r in rows for c in r[ends[1] + 1 :]):
        raise DualFlowError(
            f"{where} has more than two nodes in a row, like an adjacency list. Write a row per "
            "edge, below the header 'cause,effect'."
        )
    weight = _weight_column(header, rows, ends, notation, where)
    arrows = _arrow_column(rows)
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
