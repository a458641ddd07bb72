"""Files or DataFrames in; a table and a graph that agree on their names out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dualflow.config import DataConfig
from dualflow.config.reading import NeedsKey
from dualflow.data.graph import CausalGraph
from dualflow.data.inferred import InferredOptions
from dualflow.data.names import Names, fold, match_name
from dualflow.data.splits import Part, split_rows
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing, suggest
from dualflow.io.columns.numbers import is_state
from dualflow.io.columns.sheet_columns import SheetColumns
from dualflow.io.columns.workbooks import read_data_sheets
from dualflow.io.files.formats import Source, open_sheets
from dualflow.io.graphs.reading import GraphFile, GraphSource, read_graph
from dualflow.io.options import Options
from dualflow.io.ownership import fingerprints
from dualflow.io.plain import plain_readings, plain_table
from dualflow.io.rows.merging import merge, source_of

__all__ = ["match_name", "read_inputs", "read_series", "read_sheets", "read_table"]

Sources = Source | Sequence[Source]

_COLUMN_KEYS = ("known", "delay", "angles", "bounds")


def _read(
    source: Sources, options: Options, names: Sequence[str], others: bool
) -> list[SheetColumns]:
    """Return the readings of each sheet that holds data."""
    if isinstance(source, pd.DataFrame) and (
        plain := plain_readings(source, options, names, others)
    ):
        return [plain]
    files: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not files:
        raise DualFlowError("No table was given. Name its file in data.series.")
    wanted = Names(names)
    found = []
    for place, file in enumerate(files, 1):
        sheets = open_sheets(file, options.encoding)
        if isinstance(file, pd.DataFrame) and len(files) > 1:
            sheets[0].name = f"DataFrame {place}"
        found += read_data_sheets(sheets, options, wanted, others)
    if found[0].refusal and all(sheet.refusal for sheet in found):
        raise found[0].refusal
    return found


def _spellings(sheets: list[SheetColumns]) -> dict[str, str]:
    """Return each column that was read, with its spelling in the first sheet that has it."""
    names: dict[str, str] = {}
    for sheet in sheets:
        for name in sheet.columns:
            names.setdefault(name, sheet.spellings[name])
    return names


def _require(sheets: list[SheetColumns], names: Sequence[str], why: str, key: str = "") -> None:
    """Refuse sheets that lack one of these `names`. `why` says what needs it, as a clause."""
    present = _spellings(sheets)
    if absent := [name for name in names if name not in present]:
        spare = [name for s in sheets for name in s.names if name not in s.spellings.values()]
        hint = suggest(absent[0], spare) or (f" It has {listing(spare)}." if spare else "")
        more = f" Also absent: {listing(absent[1:])}." if absent[1:] else ""
        raise NeedsKey(
            f"{source_of(sheets)} has no column '{absent[0]}', which {why}.{hint}{more}", key
        )
    for sheet in sheets:
        if not sheet.columns:
            wanted = f"the columns {listing(names)}" if names else "the run's columns"
            remedy = "Take it off the list" if sheets[1:] else "Give a file that has them"
            raise DualFlowError(f"{sheet.source} has none of {wanted}. {remedy}.")


def _drop_text(sheets: list[SheetColumns], options: Options, needed: Sequence[str]) -> list[str]:
    """Drop and name the text columns, which are an error if they are `needed`."""
    listed, dropped = set(map(fold, options.missing)), []
    for sheet in sheets:
        for name, (values, _) in list(sheet.columns.items()):
            states = sheet.states[name]
            text = Counter(
                {s: n for s, n in states.items() if not is_state(s) and fold(s) not in listed}
            )
            if text and text.total() > np.count_nonzero(~np.isnan(values)):
                if name in needed:
                    raise NeedsKey(
                        f"{sheet.source}, column '{name}' holds text such as "
                        f"'{text.most_common(1)[0][0]}' in place of numbers. Recode it as numbers, "
                        "or list text that means no reading in data.missing.",
                        "missing",
                    )
                del sheet.columns[name]
                dropped.append(name)
    return list(dict.fromkeys(dropped))


def _drop_empty(sheets: list[SheetColumns], needed: Names) -> list[str]:
    """Drop and name the columns in which no cell is filled, unless they are `needed`."""
    filled = {
        name
        for sheet in sheets
        for name, (values, _) in sheet.columns.items()
        if sheet.states[name] or not np.isnan(values).all()
    }
    empty = [name for name in _spellings(sheets) if name not in filled and not needed.find(name)]
    for sheet in sheets:
        if filled.intersection(sheet.columns):
            sheet.columns = {name: c for name, c in sheet.columns.items() if name not in empty}
    return [name for name in empty if name not in _spellings(sheets)]


def _in_column_order(
    file: GraphFile, sheets: list[SheetColumns], estimated: Sequence[str]
) -> CausalGraph:
    """Name the nodes of an unlabelled matrix after the table's columns."""
    columns = _spellings(sheets)
    size = len(file.graph.nodes)
    if file.kind == "numbered" and all(map(Names(columns).find, file.graph.nodes)):
        return file.graph
    if file.kind == "positions":
        places = [int(node) for node in file.graph.nodes]
        order = list(columns.values())
        first = min(*places, 1)
        if max(places) >= len(order) + first or (first and max(places) < len(order)):
            raise DualFlowError(
                f"{file.source} gives its nodes as numbers, which {source_of(sheets)} lacks "
                "as names, and which are not clearly its columns' positions. Write the columns' "
                "names, under the header 'cause,effect'."
            )
        graph = file.graph.renamed([order[place - first] for place in places])
        note = f"The graph's numbers are taken for the table's columns, counted from {first}."
        return replace(graph, notes=(note, *graph.notes))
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


def _named_columns(data: DataConfig) -> dict[str, str]:
    """Return the columns that the task names, each with the key that does."""
    named = {name: key for key in _COLUMN_KEYS for name in getattr(data, key) or ()}
    return named | dict.fromkeys(data.targets if isinstance(data.targets, tuple) else (), "targets")


def _training_table(
    data: DataConfig, series: Sources, file: GraphFile | None, drop_empty: bool = False
) -> tuple[Table, CausalGraph | None]:
    """Return the columns of the graph, or all without one, and those that `data` names."""
    options = Options.resolve(data)
    named = _named_columns(data)
    graph = file.graph if file else None
    by_name = file is not None and file.kind in {"list", "labelled"}
    nodes = graph.nodes if graph and by_name else ()
    in_graph = Names(nodes)
    wanted = (*nodes, *(name for name in named if not in_graph.find(name)))
    sheets = _read(series, options, wanted if by_name else (), not by_name)
    texts = _drop_text(sheets, options, (*wanted, *named))
    if texts:
        sheets[0].notes.append(f"Columns of text, left out: {listing(texts)}.")
    if drop_empty and (empty := _drop_empty(sheets, Names(named))):
        sheets[0].notes.append(f"Empty columns, left out: {listing(empty)}.")

    # Match the graph's nodes to the columns.
    columns = _spellings(sheets)
    present = Names(columns)
    if not by_name:
        _require(sheets, (), "")
    if file and graph:
        if not by_name:
            estimated = [name for name, key in named.items() if key == "targets"]
            graph = _in_column_order(file, sheets, estimated if data.soft_sensor else ())
        if file.kind != "labelled":  # an edge list may spell one node in several ways
            graph = graph.renamed([present.find(node) or node for node in graph.nodes])
        _require(sheets, graph.nodes, f"the graph in {file.source} names")

    # Add the columns that the config names.
    spellings = [*columns.values(), *(name for sheet in sheets for name in sheet.names)]
    names = list(graph.nodes if graph else columns)
    for name, key in named.items():
        where = f"data.{key}, in {source_of(sheets)}"
        names.append(present.find(name) or match_name(name, spellings, where))
        _require(sheets, names[-1:], f"data.{key} names")

    def seen(table: Table) -> np.ndarray:
        return split_rows(table, data) < Part.TEST

    table = merge(sheets, options, {name: columns[name] for name in names}, seen)
    return table, graph and graph.renamed([columns[node] for node in graph.nodes])


def _in_table(series: Sources, data: DataConfig, names: Sequence[str]) -> set[str]:
    """Return those of `names` that the table has."""
    present = Names(_spellings(_read(series, Options.resolve(data), names, False)))
    return set(filter(present.find, names))


def read_series(data: DataConfig, series: Sources | None = None) -> Table:
    """Return every numeric column of `series`, or of the config's files."""
    return _training_table(data, data.series if series is None else series, None)[0]


def read_inputs(
    data: DataConfig, series: Sources | None = None, graph: GraphSource | None = None
) -> tuple[Table, CausalGraph | None, tuple[str, ...] | None]:
    """Return the table and graph to train on, and any `data.targets`, spelled as the table does.

    `series` and `graph` stand in for the config's files. Without a graph, the table has every
    numeric column that is not empty. Sentinels are recognised on training and validation rows.
    """
    series = data.series if series is None else series
    graph = data.graph if graph is None else graph
    file = None if graph is None else read_graph(graph, data, partial(_in_table, series, data))
    table, causal = _training_table(data, series, file, drop_empty=file is None)
    table.inferred |= InferredOptions(inputs=fingerprints(series, graph))
    listed = data.targets if isinstance(data.targets, tuple) else ()
    columns = Names(table.frame.columns)
    return table, causal, tuple(dict.fromkeys(columns.find(t) or t for t in listed)) or None


def read_sheets(source: Sources, options: Options, names: Sequence[str]) -> list[SheetColumns]:
    """Return each sheet's samples of these `names`, of which it must have at least one."""
    sheets = _read(source, options, names, others=False)
    _drop_text(sheets, options, names)
    _require(sheets, (), "")
    return sheets


def read_table(
    source: Sources,
    data: DataConfig,
    required: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
    inferred: InferredOptions | None = None,
) -> Table:
    """Return a new file for a trained run, with its columns spelled as asked.

    Absent `optional` columns are left out; `others` keeps every other numeric column as well. The
    file is read on its own terms: `data` and what training `inferred` decide what it leaves open.
    """
    options = Options.resolve(data, inferred or InferredOptions())
    if isinstance(source, pd.DataFrame) and (
        table := plain_table(source, options, required, optional, others)
    ):
        return table
    sheets = _read(source, options, (*required, *optional), others)
    _drop_text(sheets, options, (*required, *optional))
    encoding = "" if data.encoding == "utf-8" else f" (with data.encoding {data.encoding})"
    unchanged = set(options.inferred.change_logs).intersection(required) - set(_spellings(sheets))
    if unchanged:
        raise DualFlowError(
            f"{source_of(sheets)} has no row of {listing(sorted(unchanged))}, which is logged only "
            "on change. Give a period that reaches back to its last change."
        )
    _require(sheets, required, f"the model reads{encoding}", "encoding" if encoding else "")
    columns = _spellings(sheets)
    names = [name for name in (*required, *optional, *columns) if name in columns]
    return merge(sheets, options, {name: name for name in names})
