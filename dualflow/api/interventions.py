"""Questions about a change to the plant."""

import shlex
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.causal.what_if import what_if
from dualflow.io.reading import Sources
from dualflow.io.writing import write_table
from dualflow.model.devices import plain_torch
from dualflow.report.answers import write_what_if
from dualflow.runs import folders
from dualflow.runs.folders import Location


class Interventions(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def what_if(
        self,
        hold: Mapping[str, float],
        at: object,
        steps: int,
        series: Sources | None = None,
        *,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """What would have happened in the `steps` rows from time `at`, had these tags been held."""
        self.inputs.protect(series, out)
        config = (self.folder or Path()) / folders.CONFIG
        retrain = (
            f"dualflow train --config {shlex.quote(str(config)) if config.exists() else 'FILE'}"
        )
        for key in ("series", "graph"):  # a run that was trained on DataFrames names no files
            retrain += "" if getattr(self.config.data, key) else f" --set data.{key}=FILE"
        answer = what_if(self.model, self.inputs.table(series), hold, at, steps, retrain)
        if is_page(out):
            write_what_if(answer, self.model.provenance.units, Path(str(out)))
        elif out is not None:
            write_table(answer, out)
        return answer
