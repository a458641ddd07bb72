"""The page on a run."""

from pathlib import Path

from dualflow.api.base import RunBase, is_page
from dualflow.causal.discovery.graph_check import check_graph
from dualflow.errors import DualFlowError
from dualflow.io.reading import Sources
from dualflow.model.subset import select
from dualflow.model.training.devices import plain_torch
from dualflow.report.page import write_report
from dualflow.runs.folders import Location


class Reports(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def report(self, series: Sources | None = None, *, out: Location | None = None) -> Path:
        """Write one self-contained HTML page, and return its path."""
        path = self._place("report", series, ".html") if out is None else Path(out).expanduser()
        self.inputs.protect(series, path)
        if not is_page(path):
            raise DualFlowError(f"The report is a web page, so {path} must end in .html.")
        table = self.inputs.table(series, others=True)
        own = self.inputs.is_own(series)
        checked = check_graph(self.model, select(self.model, table, "all", own))
        write_report(self.model, select(self.model, table, None, own), self.history, checked, path)
        return path
