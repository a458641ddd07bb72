"""Questions about what broke."""

from pathlib import Path

import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.causal.incidents.evidence import FALSE_ALARMS
from dualflow.io.reading import Sources
from dualflow.io.writing import table_format, write_table
from dualflow.model.training.devices import plain_torch
from dualflow.runs.folders import Location


class Incidents(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def monitor(
        self,
        series: Sources | None = None,
        *,
        false_alarms: float = FALSE_ALARMS,
        out: Location | None = None,
        scores: Location | None = None,
    ) -> pd.DataFrame:
        """Return the incidents in a table, each with its likeliest node.

        Args:
            false_alarms: the share of normal rows that may alarm.
            out: a table of the incidents, or a page with their timeline.
            scores: a table of the `alarms`.
        """
        from dualflow.causal.incidents.monitor import monitor

        self.inputs.protect(series, out, scores)
        for path in (None if is_page(out) else out, scores):
            if path is not None:
                table_format(path)  # before either is written
        timeline = monitor(self.model, self.inputs.table(series, []), false_alarms)
        if is_page(out):
            from dualflow.report.incidents import write_monitor

            write_monitor(timeline, Path(str(out)))
        elif out is not None:
            write_table(timeline.incidents, out)
        if scores is not None:
            write_table(timeline.scores, scores)
        timeline.incidents.attrs["notes"] = timeline.notes
        return timeline.incidents

    @plain_torch()
    def alarms(
        self, series: Sources | None = None, *, false_alarms: float = FALSE_ALARMS
    ) -> pd.DataFrame:
        """Return what `monitor` makes of each row: `time`, `score`, `alarm` and `node`."""
        from dualflow.causal.incidents.monitor import monitor

        timeline = monitor(self.model, self.inputs.table(series, []), false_alarms)
        timeline.scores.attrs["notes"] = timeline.notes
        return timeline.scores

    @plain_torch()
    def root_cause(
        self,
        series: Sources | None = None,
        *,
        start: object = None,
        end: object = None,
        symptom: str | None = None,
        false_alarms: float = FALSE_ALARMS,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Return the nodes whose own mechanism broke between `start` and `end`, likeliest first."""
        from dualflow.causal.incidents.root_cause import root_cause

        self.inputs.protect(series, out)
        table = self.inputs.table(series, [])
        diagnosis = root_cause(self.model, table, start, end, symptom, false_alarms)
        if is_page(out):
            from dualflow.report.incidents import write_root_cause

            write_root_cause(diagnosis, Path(str(out)))
        elif out is not None:
            write_table(diagnosis.ranking, out)
        diagnosis.ranking.attrs["notes"] = diagnosis.notes
        return diagnosis.ranking
