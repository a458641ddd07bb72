"""Questions about what broke."""

from pathlib import Path

import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.causal.root_cause import root_cause
from dualflow.io.reading import Sources
from dualflow.io.writing import write_table
from dualflow.model.devices import plain_torch
from dualflow.report.answers import write_root_cause
from dualflow.runs.folders import Location


class Incidents(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def root_cause(
        self,
        series: Sources | None = None,
        *,
        start: object = None,
        end: object = None,
        symptom: str | None = None,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """The nodes whose own mechanism broke between `start` and `end`, likeliest first."""
        self.inputs.protect(series, out)
        ranking = root_cause(self.model, self.inputs.table(series, []), start, end, symptom)
        if is_page(out):
            write_root_cause(ranking, Path(str(out)))
        del ranking.attrs["evidence"]  # pandas can neither compare nor save a frame in attrs
        if out is not None and not is_page(out):
            write_table(ranking, out)
        return ranking
