"""Questions about the graph."""

import pandas as pd

from dualflow.api.base import RunBase
from dualflow.causal.discovery.graph_check import check_graph, revised_graph
from dualflow.io.reading import Sources
from dualflow.io.writing import write_table
from dualflow.model.devices import plain_torch
from dualflow.model.subset import select
from dualflow.runs.folders import Location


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
        """A verdict on each edge and on likely missing ones, reached without the test rows."""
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
