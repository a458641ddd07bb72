"""A graph as a square matrix: its labels, and its entries as weights or as end marks."""

import re
from collections import Counter

import numpy as np

from dualflow.config import DataConfig
from dualflow.data.names import fold, spelled
from dualflow.data.size_limits import within_limit
from dualflow.errors import DualFlowError, listing, suggest
from dualflow.io.columns.numbers import number
from dualflow.io.files.sheets import Row

Pairs = set[tuple[str, str]]

NOTHING = {"", "na", "nan", "n/a", "null", "none", "-", "."}
_END_MARKS = {"causal-learn": {-1, 1, 2}, "pcalg": {1, 2, 3}}


def is_weight(cell: str) -> bool:
    return cell.lower() in NOTHING or number(cell) is not None


def weight_of(cell: str, where: str) -> float:
    value = 0.0 if cell.lower() in NOTHING else number(cell)
    if value is None:
        raise DualFlowError(
            f"{where}: '{cell}' is not a number. Write 0 for no edge, 1 for an edge."
        )
    return value


def numbered(names: Row) -> bool:
    """Return whether these are the labels that pandas or R make up: 0, 1, 2 or V1, V2, V3."""
    digits = [re.sub(r"^[VX]", "", name) for name in names]
    return any(digits == [str(at + first) for at in range(len(names))] for first in (0, 1))


def _as_r_writes(name: str) -> str:
    return re.sub(r"\W", ".", fold(name if re.match(r"[^\W\d_]", name) else f"X{name}"))


def split_labels(rows: list[Row], where: str) -> tuple[Row | None, list[Row]]:
    """Return a matrix's node names, if it has any, and its cells in the order of its rows.

    The names may stand above it, beside it, or both.
    """
    top, *body = rows
    height, width = len(rows), len(top)
    if top[0] and not top[-1] and height == width and len(set(top)) == width > 2:
        top = ["", *top[:-1]]  # R leaves the corner out
    is_number = [is_weight(cell) for cell in top]
    side = [row[0] for row in body]

    # A first row with a stray word among repeated numbers is no header either.
    is_mostly_numbers = 2 * sum(is_number) > width > len(set(top)) and not numbered(top[1:])
    has_numbers_as_names = not top[0] and set(top[1:]) == set(side)
    if height == width and (all(is_number) or is_mostly_numbers) and not has_numbers_as_names:
        return None, rows
    side_repeats_top = any(fold(name) in map(fold, top) for name in side if number(name) is None)
    if height == width + 1 and top[0] and not side_repeats_top:
        return top, body
    if height == width - 1 and all(is_number[1:]) and not is_number[0]:
        return [row[0] for row in rows], [row[1:] for row in rows]
    if height != width:
        labels = 0 if all(is_number) and top[0] else 1
        raise DualFlowError(
            f"{where} has {height - labels} rows and {width - labels} columns, but a "
            "matrix needs one of each per node. An edge list needs the header 'cause,effect'."
        )
    return _matched_labels(top[1:], side, [row[1:] for row in body], where)


def _matched_labels(top: Row, side: Row, cells: list[Row], where: str) -> tuple[Row, list[Row]]:
    """Return the names and cells of a matrix labelled twice, with both axes in one order."""
    for key in (spelled, fold, _as_r_writes):
        column_of = {key(name): column for column, name in enumerate(top)}
        if set(column_of) == set(map(key, side)) and len(column_of) == len(top):
            return side, [[row[column_of[key(name)]] for name in side] for row in cells]
    if numbered(side) or numbered(top):
        return (top if numbered(side) else side), cells
    for names in (top, side):
        require_distinct(names, where)
    stray = next(name for name in side if fold(name) not in map(fold, top))
    raise DualFlowError(
        f"{where}: the row '{stray}' has no column of that name.{suggest(stray, top)} Rows and "
        "columns must name the same nodes."
    )


def require_distinct(names: Row, where: str) -> None:
    counts = Counter(names)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise DualFlowError(f"{where} names a node twice: {listing(twice)}. Keep one of each.")


def as_numbers(names: Row, cells: list[Row], where: str) -> np.ndarray:
    """Return the cells of a matrix, with 0 where they are empty."""
    matrix = np.zeros((len(names), len(names)))
    for name, row, weights in zip(names, cells, matrix, strict=True):
        values = {cell: weight_of(cell, f"{where}, row '{name}'") for cell in set(row)}
        weights[:] = [values[cell] for cell in row]
    return matrix


def matrix_edges(names: Row, matrix: np.ndarray, data: DataConfig, where: str) -> Pairs:
    """Return the (cause, effect) pairs. With end marks, a cause is an end that has no arrowhead."""
    linked = (matrix != 0) & ~np.eye(len(matrix), dtype=bool)
    marks = set(np.unique(matrix[linked]).tolist())
    paired = (linked == linked.T).all()
    fitting = [name for name, codes in _END_MARKS.items() if paired and marks <= codes]
    if data.graph_notation in _END_MARKS and data.graph_notation not in fitting:
        raise DualFlowError(
            f"{where} does not hold {data.graph_notation}'s end marks, one at each end of every "
            "edge. Leave out data.graph_notation; if rows are effects, set data.graph_rows."
        )
    if data.graph_notation == "causal-learn":  # a 1 is an arrowhead at the row's node
        linked &= matrix != 1
    elif data.graph_notation == "pcalg":  # a 2 is an arrowhead at the column's node
        linked &= matrix.T != 2
    elif data.graph_notation is None and fitting and (matrix != matrix.T).any():
        raise DualFlowError(
            f"{where}: each edge has a partner the other way, and the entries look like the end "
            f"marks of arrows. Set data.graph_notation to {' or '.join(fitting)}, whichever wrote "
            "them, or to weights if every entry is an edge."
        )
    elif data.graph_rows == "effect":
        linked = linked.T
    within_limit(int(linked.sum()), "edges", where)
    return {(names[cause], names[effect]) for cause, effect in np.argwhere(linked)}
