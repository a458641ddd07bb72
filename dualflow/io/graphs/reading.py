"""The causal graph, from a file of any format or from an object."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.graph import CausalGraph
from dualflow.data.names import spelled
from dualflow.data.size_limits import within_limit
from dualflow.errors import DualFlowError
from dualflow.io.columns.numbers import number
from dualflow.io.files.finding import File, find_file
from dualflow.io.files.formats import FRAME, Source, open_sheets
from dualflow.io.files.sheets import HEAD_ROWS, Row, Sheet, reading, text_of, text_rows
from dualflow.io.graphs.edge_lists import InTable, directions, find_columns, read_edges
from dualflow.io.graphs.matrices import (
    Pairs,
    as_numbers,
    matrix_edges,
    numbered,
    require_distinct,
    split_labels,
)
from dualflow.io.graphs.networks import Network, network_edges, network_format, parse_network

GraphSource = Source | Network | np.ndarray | Sequence[Sequence[str]]
Kind = Literal["list", "positions", "labelled", "numbered", "unlabelled"]

_ENCODING_KEY = "data.encoding (or data.graph_encoding, for the graph alone)"


@dataclass(frozen=True)
class GraphFile:
    """A graph as read.

    Attributes:
        kind: a list of edges between names or between the positions of columns, or a matrix, which
            may be numbered (0, 1 or V1, V2) in place of labels.
    """

    graph: CausalGraph
    source: str
    kind: Kind


def _checked(names: Row, edges: Pairs, where: str, kind: Kind) -> GraphFile:
    if not names:
        raise DualFlowError(
            f"{where} holds no graph. Give a square matrix, or a row per edge below the header "
            "'cause,effect'."
        )
    within_limit(len(names), "nodes", where)
    edges = {(cause, effect) for cause, effect in edges if cause != effect}
    within_limit(len(edges), "edges", where)
    symmetric = edges and all((effect, cause) in edges for cause, effect in edges)
    notes = ("The graph is symmetric, so it has no direction: every edge runs both ways.",)
    graph = CausalGraph(tuple(names), tuple(sorted(edges)), notes if symmetric else ())
    return GraphFile(graph, where, kind)


def _listed(names: Row, edges: Pairs, where: str, in_table: InTable) -> GraphFile:
    """Return an edge list. Numbers in it that name no column are the columns' positions."""
    positions = names and all(map(str.isdecimal, names)) and not in_table(names)
    return _checked(names, edges, where, "positions" if positions else "list")


def _with_origin(file: GraphFile, edges: Iterable[Mapping[str, Any]]) -> GraphFile:
    """Return the graph, marked if any edge says that it was not `given`, as `discover` writes."""
    found = any(number(str(edge.get("given"))) == 0 for edge in edges)
    return replace(file, graph=replace(file.graph, discovered=found))


def _from_network(network: Network, where: str, in_table: InTable) -> GraphFile:
    file = _listed(*network_edges(network, in_table), where, in_table)
    return _with_origin(file, (own for *_, own in network.edges(data=True)))


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    filled = [any(column) for column in zip(*rows, strict=True)]
    return [list(compress(row, filled)) for row in rows]


def _unquoted(cell: str) -> str:
    """Return a cell without quotes round it. One at its end alone may stand for inches."""
    return cell.strip('"') if cell.startswith('"') and cell.endswith('"') else cell


def _rows(sheet: Sheet) -> list[Row]:
    """Return every filled row, stripped, without comments and without empty columns."""
    width = max(map(len, sheet.head))
    within_limit(max(len(row) - row.count("") for row in sheet.head) - 1, "nodes", sheet.name)
    rows = [[cell.strip() for cell in sheet.head[0]]] if sheet.typed and any(sheet.head[0]) else []
    for block in sheet.blocks(0, width, (), "."):
        stripped = ([_unquoted(cell.strip()) for cell in row] for row in text_rows(block))
        rows += [row for row in stripped if any(row) and not row[0].startswith(("# ", "```"))]
        within_limit(len(rows) - 1, "edges", sheet.name)
        if len(rows) > width + HEAD_ROWS and not find_columns(
            _without_empty_columns(rows[:HEAD_ROWS]), set
        ):
            raise DualFlowError(
                f"{sheet.name} has far more rows than columns, so it is no matrix. An edge list "
                "needs the header 'cause,effect'. Are data.series and data.graph swapped?"
            )
    return _without_empty_columns(rows)


def _from_sheet(sheet: Sheet, data: DataConfig, in_table: InTable) -> GraphFile:
    """Return the graph in a sheet: an edge list if it looks like one, or else a matrix."""
    rows, where = _rows(sheet), sheet.name
    if rows and (columns := find_columns(rows, in_table)):
        file = _listed(*read_edges(rows, columns, data.graph_notation, where), where, in_table)
        return _with_origin(file, (dict(zip(rows[0], row, strict=True)) for row in rows[1:]))
    if len(rows) < 2:
        return _checked([], set(), where, "list")
    counts = [sum(map(bool, row)) for row in rows]
    below_titles = next(
        at for at, n in enumerate(counts) if n >= max(max(counts) - 1, 2) or n == max(counts)
    )
    labels, cells = split_labels(_without_empty_columns(rows[below_titles:]), where)
    matrix = as_numbers(_node_names(labels, len(cells)), cells, where)
    return _from_matrix(labels, matrix, data, where)


def _node_names(labels: Row | None, size: int) -> Row:
    return [spelled(name) for name in labels or map(str, range(1, size + 1))]


def _from_matrix(labels: Row | None, matrix: np.ndarray, data: DataConfig, where: str) -> GraphFile:
    kind: Kind = "unlabelled" if labels is None else "numbered" if numbered(labels) else "labelled"
    names = _node_names(labels, len(matrix))
    require_distinct(names, where)
    return _checked(names, matrix_edges(names, matrix, data, where), where, kind)


def _from_frame(frame: pd.DataFrame, data: DataConfig, in_table: InTable) -> GraphFile:
    """Return a DataFrame's graph: a matrix if both axes have the same labels, else as a file."""
    if len(frame) == frame.shape[1] > 1 and not isinstance(frame.index, pd.RangeIndex):
        within_limit(len(frame), "nodes", FRAME)
        sides, heads = ([text_of(label).strip() for label in axis] for axis in frame.axes)
        numbers = all(dtype.kind in "biuf" for dtype in frame.dtypes)
        if numbers and all(sides) and len({*heads}) == len(heads) and {*heads} == {*sides}:
            matrix = frame.to_numpy(np.float64)[:, pd.Index(heads).get_indexer(pd.Index(sides))]
            if not np.isinf(matrix).any():
                return _from_matrix(sides, np.nan_to_num(matrix), data, FRAME)
    return _from_sheets(frame, data, in_table)


def _from_sheets(source: Source | File, data: DataConfig, in_table: InTable) -> GraphFile:
    """Return the first sheet's graph that can be read, or raise the longest sheet's error."""
    errors = []
    for sheet in open_sheets(source, data.graph_encoding or data.encoding, _ENCODING_KEY):
        try:
            found = _from_sheet(sheet, data, in_table)
        except DualFlowError as error:
            errors.append((len(sheet.head), error))
            continue
        if found.graph.edges or not errors:
            return found
    raise max(errors, key=lambda failure: failure[0])[1]


def _from_array(array: np.ndarray, data: DataConfig, where: str) -> GraphFile:
    """Return the graph in a square matrix, or in tigramite's arrows (causes, effects, lags)."""
    arrows = array.dtype.kind == "U" and array.ndim == 3
    numbers = array.dtype.kind in "biuf" and array.ndim == 2
    if not (arrows or numbers) or array.shape[0] != array.shape[1]:
        raise DualFlowError(
            f"{where} holds {array.dtype} of shape {array.shape}. Give a square matrix of numbers "
            "whose rows are the causes; sum a matrix per lag over its lags first."
        )
    within_limit(len(array), "nodes", where)
    if numbers:
        return _from_matrix(None, np.nan_to_num(array.astype(float)), data, where)
    names = _node_names(None, len(array))
    links = np.argwhere(array != "")
    edges = {e for i, j, lag in links for e in directions(names[i], names[j], array[i, j, lag])}
    return _checked(names, edges, where, "unlabelled")


def _from_pairs(pairs: Sequence[Any], in_table: InTable) -> GraphFile:
    for pair in pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise DualFlowError(f"The graph's list holds {pair!r}. Give (cause, effect) pairs.")
    edges = [(str(cause), str(effect)) for cause, effect in pairs]
    names = list(dict.fromkeys(name for edge in edges for name in edge))
    return _listed(names, set(edges), "the list of pairs", in_table)


def read_graph(source: GraphSource, data: DataConfig, in_table: InTable = set) -> GraphFile:
    """Read a graph. Of a workbook, the first sheet that holds one is taken.

    `in_table` says which of some names the table has, and is asked only if the file is unclear.
    """
    asked = cache(in_table)

    def has(names: Sequence[str]) -> set[str]:
        return asked(tuple(names))

    if isinstance(source, pd.DataFrame):
        return _from_frame(source, data, has)
    if isinstance(source, np.ndarray):
        return _from_array(source, data, "the array")
    if isinstance(source, Network):
        return _from_network(source, "the networkx graph", has)
    if isinstance(source, list | tuple | set):
        return _from_pairs(sorted(source) if isinstance(source, set) else source, has)
    file = find_file(source)
    encoding = data.graph_encoding or data.encoding
    with reading(file.name, kind="graph"):
        start = file.start(4096)
        if start.startswith(b"\x93NUMPY"):
            return _from_array(np.load(io.BytesIO(file.read())), data, file.name)
    form = network_format(file.suffix, start.decode(encoding, "replace"), file.name)
    if form is None:
        return _from_sheets(file, data, has)
    with reading(file.name, encoding, _ENCODING_KEY, kind=form):
        network = parse_network(form, file.read(), encoding)
    return _from_network(network, file.name, has)
