"""Questions about the graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.api.inputs import spelled
from dualflow.causal.discovery.engine import discover_graph
from dualflow.causal.discovery.graph_check import check_graph, revised_graph
from dualflow.config import DataConfig, load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.splits import kept_rows
from dualflow.errors import DualFlowError
from dualflow.io.graphs.networks import graph_format, write_graph
from dualflow.io.graphs.reading import GraphSource
from dualflow.io.ownership import files_among, is_input
from dualflow.io.reading import Sources, read_inputs, read_series
from dualflow.io.writing import table_format, write_table
from dualflow.model.subset import select
from dualflow.model.training.devices import plain_torch
from dualflow.report.discovery import write_discovery
from dualflow.runs.folders import Location


@plain_torch()
def discover(
    series: Sources,
    graph: GraphSource | None = None,
    *,
    forbid: GraphSource | None = None,
    fdr: float = 0.05,
    data: Mapping[str, Any] | None = None,
    overrides: Sequence[str] = (),
    out: Location | None = None,
    scores: Location | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Return the edges that a table supports, ready to train on. `attrs["notes"]` sums them up.

    Args:
        series: a DataFrame, a file, or a list of either. All its rows are read.
        graph, forbid: edges that are kept whatever the data says, and edges that never appear,
            each in any form that `fit` takes.
        fdr: the share of the new edges that may be there by chance.
        data, overrides: keys of the config's `data` section, or settings such as "data.known=a".
        out: where to write the edges: a table, a .dot or .graphml graph, or an .html page.
        scores: where to write a score for every ordered pair of columns.
        verbose: show the progress of long work on standard error.
    """
    config = load_config({"data": data}, overrides)
    graph = config.data.graph if graph is None else graph
    _require_outputs(out, scores, files_among(series) | files_among([graph, forbid]))
    table = read_series(config.data, series)
    config = spelled(config, list(table.frame.columns))
    given, forbidden = (_edges(source, series, config.data) for source in (graph, forbid))
    found = discover_graph(
        table,
        kept_rows(table, config.data),
        config,
        given=given.edges,
        forbidden=forbidden.edges,
        fdr=fdr,
        progress=verbose,
    )
    notes = [*table.notes, *given.notes, *forbidden.notes]
    if out is not None and is_page(out):
        write_discovery(found, table.source, Path(out).expanduser(), notes)
    elif out is not None:
        write_graph(found.edges, found.graph.nodes, out)
    if scores is not None:
        write_table(found.scores, scores)
    found.edges.attrs["notes"] = [*notes, *found.notes]
    return found.edges


def _edges(source: GraphSource | None, series: Sources, data: DataConfig) -> CausalGraph:
    """Return a graph with its nodes spelled as in the table."""
    graph = None if source is None else read_inputs(data, series, source)[1]
    return graph or CausalGraph((), ())


def _require_outputs(out: Location | None, scores: Location | None, inputs: set[Path]) -> None:
    """Refuse, before the work, names that cannot be written or would replace something."""
    paths = [Path(path).expanduser().resolve() for path in (out, scores) if path is not None]
    if len(set(paths)) < len(paths):
        raise DualFlowError(f"Two results would be written to {paths[0]}. Name a file for each.")
    for path in paths:
        if is_input(path, inputs, ()):
            raise DualFlowError(f"{path} is an input. Write to another file.")
    if out is not None and not is_page(out):
        graph_format(out)
    if scores is not None:
        table_format(scores)


class GraphChecks(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def check_graph(
        self,
        series: Sources | None = None,
        *,
        fdr: float = 0.05,
        out: Location | None = None,
        write_graph: Location | None = None,
    ) -> pd.DataFrame:
        """Return a verdict on each edge and on likely missing ones. No test row is read."""
        self.inputs.protect(series, out, write_graph)
        table = self.inputs.table(series, others=True)
        subset = select(self.model, table, "all", self.inputs.is_own(series))
        checked = check_graph(self.model, subset, fdr)
        if out is not None:
            write_table(checked, out)
        if write_graph is not None:
            revised = revised_graph(self.model, checked)
            flipped = self.config.data.graph_rows == "effect"  # so that the same config reads it
            write_table(revised.T if flipped else revised, write_graph, index=True)
        return checked
