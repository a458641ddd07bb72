"""What each cause adds to the forecasts."""

from functools import partial
from pathlib import Path

import pandas as pd

from dualflow.api.base import RunBase
from dualflow.causal.attribution.attention import per_row as attention_per_row
from dualflow.causal.attribution.attention import summarise_attention
from dualflow.io.reading import Sources
from dualflow.model.training.devices import plain_torch
from dualflow.report.attention import write_attention
from dualflow.runs import folders
from dualflow.runs.folders import Location


class Attributions(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def attention(self, series: Sources | None = None, split: str | None = None) -> pd.DataFrame:
        """Return the mean attention, contribution and importance of each edge."""
        summary = summarise_attention(self.model, self.inputs.subset(series, split).samples)
        summary.edges.attrs["notes"] = summary.sentences()
        return summary.edges

    @plain_torch()
    def contributions(
        self, series: Sources | None = None, split: str | None = None
    ) -> pd.DataFrame:
        """Return attention and signed contributions over time. They add up to the predictions."""
        subset = self.inputs.subset(series, split)
        return attention_per_row(self.model, subset.table, subset.samples)

    @plain_torch()
    def export_attention(
        self,
        series: Sources | None = None,
        split: str | None = None,
        *,
        out: Location | None = None,
        per_row: bool = False,
    ) -> pd.DataFrame:
        """Write `attention`, its matrices and a heat map into the folder `attrs["folder"]`."""
        subset = self.inputs.subset(series, split)
        suffix = f"-{split}" if split else ""
        folder = Path(out or self._place(folders.ATTENTION, series, suffix)).expanduser()
        summary = summarise_attention(self.model, subset.samples)
        rows = attention_per_row(self.model, subset.table, subset.samples) if per_row else None
        is_input = partial(self.inputs.is_input, series=series)
        write_attention(summary, subset.table.source, folder, rows, is_input)
        summary.edges.attrs.update(
            notes=summary.sentences(), folder=str(folder), split=subset.split
        )
        return summary.edges
