"""The causal graph, from a matrix or an edge list."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol, cast

import numpy as np

from dualflow.config import DataConfig
from dualflow.data.graph import CausalGraph
from dualflow.data.limits import within_limit
from dualflow.data.names import fold, spelled
from dualflow.errors import DualFlowError, listing, suggest
from dualflow.io.formats import Source, open_sheets
from dualflow.io.numbers import number
from dualflow.io.sheets import HEAD_ROWS, Row, Sheet, text_rows


class Network(Protocol):
    """A networkx graph."""

    def adjacency(self) -> Iterable[tuple[Any, Any]]: ...


GraphSource = Source | Network | Sequence[Sequence[str]]
Pairs = set[tuple[str, str]]

_ENDS = (
    ("cause", "effect"),
    ("source", "target"),
    ("from", "to"),
    ("parent", "child"),
    ("src", "dst"),
)
_WEIGHTS = ("weight", "coefficient", "coef", "strength", "value")
_NOTHING = {"", "na", "nan", "n/a", "null", "none", "-", "."}


@dataclass(frozen=True)
class GraphFile:
    """A graph as read. Its `kind` is list, labelled, unlabelled, or numbered (0, 1 or V1, V2)."""

    graph: CausalGraph
    source: str
    kind: str


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    filled = [any(column) for column in zip(*rows, strict=True)]
    return [list(compress(row, filled)) for row in rows]


def _rows(sheet: Sheet) -> list[Row]:
    """Every filled row, stripped, without comments and without columns that are wholly empty."""
    width = max(map(len, sheet.head))
    within_limit(max(len(row) - row.count("") for row in sheet.head) - 1, "nodes", sheet.name)
    rows = [[cell.strip() for cell in sheet.head[0]]] if sheet.typed and any(sheet.head[0]) else []
    for block in sheet.blocks(0, width, (), "."):
        stripped = ([cell.strip().strip('"') for cell in row] for row in text_rows(block))
        rows += [row for row in stripped if any(row) and not row[0].startswith(("# ", "```"))]
        within_limit(len(rows) - 1, "edges", sheet.name)
        if len(rows) > width + HEAD_ROWS and not _edge_columns(
            _without_empty_columns(rows[:HEAD_ROWS])
        ):
            raise DualFlowError(
                f"{sheet.name} has far more rows than columns, so it is no matrix. An edge list "
                "needs the header 'cause,effect'. Are data.series and data.graph swapped?"
            )
    return _without_empty_columns(rows)


def _is_weight(cell: str) -> bool:
    return cell.lower() in _NOTHING or number(cell) is not None


def _weight(cell: str, where: str) -> float:
    value = 0.0 if cell.lower() in _NOTHING else number(cell)
    if value is None:
        raise DualFlowError(
            f"{where}: '{cell}' is not a number. Write 0 for no edge, 1 for an edge."
        )
    return value


def _edge_list(
    rows: list[Row], ends: Sequence[int], weight: int | None, where: str
) -> tuple[Row, Pairs]:
    edges = set()
    for row in rows:
        cause, effect = (spelled(row[at]) for at in ends)
        cell = "" if weight is None or row[weight].startswith("{") else row[weight]
        if (
            cause
            and effect
            and (cell.lower() in _NOTHING or _weight(cell, f"{where}, edge {cause} → {effect}"))
        ):
            edges.add((cause, effect))
    return list(dict.fromkeys(spelled(row[at]) for row in rows for at in ends if row[at])), edges


def _numbered(names: Row) -> bool:
    """Whether these are the labels that pandas or R make up: 0, 1, 2 or V1, V2, V3."""
    digits = [re.sub(r"^[VX]", "", name) for name in names]
    return any(digits == [str(at + first) for at in range(len(names))] for first in (0, 1))


def _as_r_writes(name: str) -> str:
    return re.sub(r"\W", ".", fold(name if re.match(r"[^\W\d_]", name) else f"X{name}"))


def _labels(rows: list[Row], where: str) -> tuple[Row | None, list[Row]]:
    """A matrix's node names, if it has any, and its cells with columns in the order of the rows."""
    top, *body = rows
    size, width = len(rows), len(top)
    if top[0] and not top[-1] and size == width and len(set(top)) == width > 2:
        top = ["", *top[:-1]]  # R leaves the corner out
    numeric = [_is_weight(cell) for cell in top]
    sides = [row[0] for row in body]
    mostly_numbers = 2 * sum(numeric) > width and not _numbered(top[1:]) and len(set(top)) < width
    if (
        size == width
        and (all(numeric) or mostly_numbers)
        and (top[0] or set(top[1:]) != set(sides))
    ):
        return None, rows
    if (
        size == width + 1
        and top[0]
        and not any(fold(side) in map(fold, top) for side in sides if number(side) is None)
    ):
        return top, body
    if size == width - 1 and all(numeric[1:]) and not numeric[0]:
        return [row[0] for row in rows], [row[1:] for row in rows]
    if size != width:
        plain = all(numeric) and top[0]
        raise DualFlowError(
            f"{where} has {size - (not plain)} rows and {width - (not plain)} columns, but a "
            "matrix needs one of each per node. An edge list needs the header 'cause,effect'."
        )
    heads, cells = top[1:], [row[1:] for row in body]
    for key in (spelled, fold, _as_r_writes):
        at = {key(name): column for column, name in enumerate(heads, 1)}
        if set(at) == set(map(key, sides)) and len(at) == len(heads):
            return sides, [[row[at[key(name)]] for name in sides] for row in body]
    if _numbered(sides) or _numbered(heads):
        return (heads if _numbered(sides) else sides), cells
    for names in (heads, sides):
        _require_distinct(names, where)
    stray = next(name for name in sides if fold(name) not in map(fold, heads))
    raise DualFlowError(
        f"{where}: the row '{stray}' has no column of that name.{suggest(stray, heads)} Rows and "
        "columns must name the same nodes."
    )


def _require_distinct(names: Row, where: str) -> None:
    counts = Counter(names)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise DualFlowError(f"{where} names a node twice: {listing(twice)}. Keep one of each.")


def _matrix(names: Row, cells: list[Row], data: DataConfig, where: str) -> Pairs:
    matrix = np.zeros((len(names), len(names)))
    for name, row, weights in zip(names, cells, matrix, strict=True):
        values = {cell: _weight(cell, f"{where}, row '{name}'") for cell in set(row)}
        weights[:] = [values[cell] for cell in row]
    np.fill_diagonal(matrix, 0)
    linked = matrix != 0
    marks = np.isin(matrix, (-1, 0, 1, 2)).all() and (linked == linked.T).all()
    if data.graph_notation == "causal-learn":  # a 1 is an arrowhead at the row's node
        linked &= matrix != 1
    elif data.graph_notation is None and marks and (matrix * matrix.T == -1).any():
        raise DualFlowError(
            f"{where}: each edge has a partner the other way, with a -1 facing a 1. Set "
            "data.graph_notation to causal-learn if each pair is one arrow, or to weights if it "
            "is negative feedback."
        )
    elif data.graph_rows == "effect":
        linked = linked.T
    within_limit(int(linked.sum()), "edges", where)
    return {(names[cause], names[effect]) for cause, effect in np.argwhere(linked)}


def _edge_columns(rows: list[Row]) -> tuple[int, list[int], int | None] | None:
    """An edge list's first row, its cause and effect columns and its weights; None for a matrix."""

    def key(cell: str) -> str:
        return re.sub(r"[ _]?(tag|node|name|id|variable)$", "", fold(cell))

    sides = {key(row[0]) for row in rows[1:]}
    for at, row in enumerate(rows[:60]):
        keys = [key(cell) for cell in row]
        for ends in _ENDS:
            if {*ends} <= {*keys} and not {*ends} <= sides:
                weight = next((keys.index(name) for name in _WEIGHTS if name in keys), None)
                cause, effect = map(keys.index, ends)
                if weight is None and max(cause, effect) == len(row) - 2:
                    pairs = {(below[cause], below[effect]) for below in rows[at + 1 :]}
                    size = len({name for pair in pairs for name in pair})
                    stacked = size > 2 and sum(a != b for a, b in pairs) == size * (size - 1)
                    weight = len(row) - 1 if stacked else None  # a whole matrix, a cell a row
                return at + 1, [cause, effect], weight
    first = int(len(rows) > 1 and rows[0][:2] == ["0", "1"])  # the header that pandas makes up
    body = rows[first:]
    if len(rows[0]) > 1 and all(row[0] and row[1] and not _is_weight(row[1]) for row in body):
        third = [cell for row in body for cell in row[2:3]]
        if all(cell.startswith("{") or _is_weight(cell) for cell in third):
            return first, [0, 1], 2 if len(rows[0]) == 3 else None
    return None


def _parse(sheet: Sheet, data: DataConfig) -> GraphFile:
    rows, where = _rows(sheet), sheet.name
    names: Row | None = None
    if rows and (columns := _edge_columns(rows)):
        names, edges = _edge_list(rows[columns[0] :], columns[1], columns[2], where)
        kind = "list"
    elif len(rows) > 1:
        counts = [sum(map(bool, row)) for row in rows]
        below_titles = next(
            at for at, n in enumerate(counts) if n >= max(max(counts) - 1, 2) or n == max(counts)
        )
        names, cells = _labels(_without_empty_columns(rows[below_titles:]), where)
        kind = "unlabelled" if names is None else "numbered" if _numbered(names) else "labelled"
        names = [spelled(name) for name in names or map(str, range(1, len(cells) + 1))]
        _require_distinct(names, where)
        edges = _matrix(names, cells, data, where)
    if not names:
        raise DualFlowError(
            f"{where} holds no graph. Give a square matrix, or a row per edge below the header "
            "'cause,effect'."
        )
    return _checked(names, edges, where, kind)


def _checked(names: Row, edges: Pairs, where: str, kind: str) -> GraphFile:
    within_limit(len(names), "nodes", where)
    edges = {(cause, effect) for cause, effect in edges if cause != effect}
    symmetric = edges and all((effect, cause) in edges for cause, effect in edges)
    notes = ("The graph is symmetric, so it has no direction: every edge runs both ways.",)
    graph = CausalGraph(tuple(names), tuple(sorted(edges)), notes if symmetric else ())
    return GraphFile(graph, where, kind)


def read_graph(source: GraphSource, data: DataConfig) -> GraphFile:
    """Read a graph on its own. Of a workbook, the first sheet that holds one is taken."""
    if hasattr(source, "adjacency") and not hasattr(source, "iloc"):
        ends = {(str(a), str(b)) for a, near in source.adjacency() for b in near}
        return _checked(
            [str(node) for node, _ in source.adjacency()], ends, "the networkx graph", "list"
        )
    if isinstance(source, list | tuple):
        pairs = [(str(a), str(b)) for a, b in source]
        return _checked([*dict.fromkeys(n for p in pairs for n in p)], {*pairs}, "the list", "list")
    key = "data.encoding (or data.graph_encoding, for the graph alone)"
    errors = []
    for sheet in open_sheets(cast(Source, source), data.graph_encoding or data.encoding, key):
        try:
            found = _parse(sheet, data)
        except DualFlowError as error:
            errors.append((len(sheet.head), error))
            continue
        if found.graph.edges or not errors:
            return found
    raise max(errors, key=lambda failure: failure[0])[1]
