"""Questions about one moment."""

import pandas as pd

from dualflow.api.base import RunBase
from dualflow.causal.attribution.explain import explain
from dualflow.io.reading import Sources
from dualflow.io.writing import write_table
from dualflow.model.training.devices import plain_torch
from dualflow.runs.folders import Location


class Explanations(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def explain(
        self,
        target: str,
        at: object = None,
        series: Sources | None = None,
        *,
        horizon: int | None = None,
        level: float = 0.9,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Return what each cause added to the forecast of `target` for the time `at`.

        By default `at` is the last row. That forecast is the latest one for that time, or the one
        made `horizon` steps before it.
        """
        self.inputs.protect(series, out)
        parts = explain(self.model, self.inputs.table(series), target, at, horizon, level)
        if out is not None:
            write_table(parts, out)
        return parts
