"""Files or DataFrames in; a table and a graph that agree on their names out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.data.graph import CausalGraph
from dualflow.data.names import Names, fold, match_name
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing, suggest
from dualflow.io.formats import Source, open_sheets
from dualflow.io.graphs import GraphFile, read_graph
from dualflow.io.merging import merge, source_of
from dualflow.io.numbers import blank_invalid, is_state, number
from dualflow.io.readings import Readings, read_sheet

__all__ = ["match_name", "read_inputs", "read_table"]

Sources = Source | Sequence[Source]


def _read(
    source: Sources, data: DataConfig, names: Sequence[str], others: bool, stored: bool
) -> list[Readings]:
    """The sheets that hold any of `names`, or all of them if none does."""
    files: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not files:
        raise DualFlowError("No table was given. Name its file in data.series.")
    wanted = Names(names)
    found = []
    for place, file in enumerate(files, 1):
        sheets, errors = [], []
        for sheet in open_sheets(file, data.encoding):
            if isinstance(file, pd.DataFrame) and len(files) > 1:
                sheet.name = f"DataFrame {place}"
            try:
                sheets.append(read_sheet(sheet, data, wanted, others, stored))
            except DualFlowError as error:
                if any(wanted.find(cell) for row in sheet.head for cell in row):
                    raise
                errors.append(error)  # perhaps only a cover sheet
        if not sheets:
            raise errors[0]
        useful = [sheet for sheet in sheets if any(map(wanted.find, sheet.columns))]
        timed = [sheet for sheet in useful if sheet.times is not None]
        found += timed or useful or [max(sheets, key=lambda sheet: sheet.count)]
    return found


def _spellings(sheets: list[Readings]) -> dict[str, str]:
    """Each column that was read, with its spelling in the first sheet that has it."""
    names: dict[str, str] = {}
    for sheet in sheets:
        for name in sheet.columns:
            names.setdefault(name, sheet.spellings[name])
    return names


def _require(sheets: list[Readings], names: Sequence[str], why: str) -> None:
    present = _spellings(sheets)
    if absent := [name for name in names if name not in present]:
        spare = [name for s in sheets for name in s.names if name not in s.spellings.values()]
        hint = suggest(absent[0], spare) or (f" It has {listing(spare)}." if spare else "")
        more = f" Also absent: {listing(absent[1:])}." if absent[1:] else ""
        raise DualFlowError(
            f"{source_of(sheets)} has no column '{absent[0]}', which {why}.{hint}{more}"
        )
    for sheet in sheets:
        if not sheet.columns:
            wanted = f"the columns {listing(names)}" if names else "the run's columns"
            remedy = "Take it off the list" if sheets[1:] else "Give a file that has them"
            raise DualFlowError(f"{sheet.source} has none of {wanted}. {remedy}.")


def _clean(sheets: list[Readings], data: DataConfig, needed: Sequence[str]) -> None:
    """Blank the sentinels, and drop text columns, which are an error if they are `needed`."""
    listed = set(map(fold, data.missing))
    for sheet in sheets:
        for name, (values, _) in list(sheet.columns.items()):
            states = sheet.states[name]
            text = Counter(
                {s: n for s, n in states.items() if not is_state(s) and fold(s) not in listed}
            )
            if text and text.total() > np.count_nonzero(~np.isnan(values)):
                if name in needed:
                    raise DualFlowError(
                        f"{sheet.source}, column '{name}' holds text such as "
                        f"'{text.most_common(1)[0][0]}' in place of numbers. Recode it as numbers, "
                        "or list text that means no reading in data.missing."
                    )
                del sheet.columns[name]
            blank_invalid(values, states, data.missing)


def _in_column_order(
    file: GraphFile, sheets: list[Readings], estimated: Sequence[str]
) -> CausalGraph:
    """Name the nodes of an unlabelled matrix after the table's columns."""
    columns, size = _spellings(sheets), len(file.graph.nodes)
    if file.kind == "numbered" and all(map(Names(columns).find, file.graph.nodes)):
        return file.graph
    if all(number(name) is not None for name in columns) and not all(map(str.isdigit, columns)):
        raise DualFlowError(f"{source_of(sheets)} has no header. Add a first row of column names.")
    left_out = set(map(Names(columns).find, estimated))
    inputs = [name for name in columns if name not in left_out]
    for names in (list(columns.values()), inputs):
        if len(names) == size:
            graph = file.graph.renamed(names)
            note = "The graph has no names, so its nodes are the table's columns in order."
            return replace(graph, notes=(note, *graph.notes))
    raise DualFlowError(
        f"{file.source} is a {size} × {size} matrix without names, but {source_of(sheets)} has "
        f"{len(columns)} columns of readings ({listing(columns.values())}). Label the matrix's "
        "rows and columns, or name a column that is no sensor in data.time or data.episode."
    )


def read_inputs(
    data: DataConfig, series: Sources | None = None, graph: Source | None = None
) -> tuple[Table, CausalGraph, tuple[str, ...] | None]:
    """The table and graph to train on, and `data.targets` if listed, all spelled as in the table.

    `series` and `graph` stand in for the config's files.
    """
    graph = data.graph if graph is None else graph
    if graph is None:
        raise DualFlowError("No graph was given. Name its file in data.graph.")
    file = read_graph(graph, data)
    targets = data.targets if isinstance(data.targets, tuple) else ()
    by_position = file.kind in {"numbered", "unlabelled"}
    nodes = Names(file.graph.nodes)
    extra = [target for target in targets if not nodes.find(target)]
    known = () if by_position else (*file.graph.nodes, *extra)
    sheets = _read(data.series if series is None else series, data, known, by_position, False)
    _clean(sheets, data, (*known, *targets))
    causal = file.graph
    if by_position:
        causal = _in_column_order(file, sheets, targets if data.soft_sensor else ())
    columns = _spellings(sheets)
    present = Names(columns)
    if file.kind != "labelled":  # an edge list may spell one node in several ways
        causal = causal.renamed([present.find(node) or node for node in causal.nodes])
    _require(sheets, causal.nodes, f"the graph in {file.source} names")
    spellings = [*columns.values(), *(name for sheet in sheets for name in sheet.names)]
    where = f"data.targets, in {source_of(sheets)}"
    targets = tuple(
        dict.fromkeys(present.find(t) or match_name(t, spellings, where) for t in targets)
    )
    _require(sheets, targets, "data.targets names")
    table = merge(sheets, data, {name: columns[name] for name in (*causal.nodes, *targets)}, False)
    causal = causal.renamed([columns[node] for node in causal.nodes])
    return table, causal, tuple(columns[target] for target in targets) or None


def read_table(
    source: Sources,
    data: DataConfig,
    required: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
) -> Table:
    """A new file for a trained run, with its columns spelled as asked.

    Absent `optional` columns are left out; `others` keeps every other numeric column as well. The
    file is read on its own terms, and the run's options in `data` settle what it leaves open.
    """
    data = DataConfig(**dict(data))  # options that a file settled come as plain text
    sheets = _read(source, data, (*required, *optional), others, True)
    _clean(sheets, data, (*required, *optional))
    encoding = "" if data.encoding == "utf-8" else f" (with data.encoding {data.encoding})"
    _require(sheets, required, f"the model reads{encoding}")
    columns = _spellings(sheets)
    names = [name for name in (*required, *optional, *columns) if name in columns]
    return merge(sheets, data, {name: name for name in names}, True)
