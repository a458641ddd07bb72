"""Forecasts, and how good they are."""

import logging
from collections.abc import Iterator

import pandas as pd

from dualflow.api.base import RunBase
from dualflow.api.live import Live
from dualflow.evaluation.metrics import evaluate
from dualflow.io.reading import Sources
from dualflow.io.writing import write_table
from dualflow.model.latest import first_needed_row
from dualflow.model.online.state import OnlineState
from dualflow.model.predict import counter_notes, joined, predict, predict_latest
from dualflow.model.training.devices import plain_torch
from dualflow.runs.folders import Location

log = logging.getLogger("dualflow")


class Forecasts(RunBase):
    """The methods of `Run` that answer these."""

    @plain_torch()
    def evaluate(
        self, series: Sources | None = None, split: str | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Return errors per target and horizon beside the baselines; by default on test rows."""
        subset = self.inputs.subset(series, split)
        return evaluate(self.model, subset.samples, subset.split, level)

    @plain_torch()
    def predict(
        self,
        series: Sources | None = None,
        *,
        latest: bool = False,
        level: float = 0.9,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Return forecasts with intervals from every full window, or from the `latest` one."""
        self.inputs.protect(series, out)
        table = self.inputs.table(series)
        if latest:
            table = table.from_row(first_needed_row(self.model, table))
            state = OnlineState(self.model)
            forecasts = predict_latest(state, table, self.model.series(table), level)
        else:
            forecasts = joined(predict(self.model, table, self.model.series(table), level))
            forecasts.attrs["notes"] = counter_notes(self.model)
        for note in forecasts.attrs["notes"]:
            log.warning("%s", note)
        if out is not None:
            write_table(forecasts, out)
        return forecasts

    def live(self, history: Sources | None = None, *, level: float = 0.9) -> Live:
        """Return a model in service, which has learned from `history` and takes later rows."""
        return Live(self.model, self.inputs.own() if history is None else history, level)

    @plain_torch()
    def write_forecasts(
        self, series: Sources | None, out: Location, *, level: float = 0.9
    ) -> tuple[int, object]:
        """Write `predict` into a file part by part, for more forecasts than memory holds.

        Returns how many there are, and the origin of the last.
        """
        self.inputs.protect(series, out)
        table = self.inputs.table(series)
        parts = predict(self.model, table, self.model.series(table), level=level)
        written: list[tuple[int, object]] = []

        def counted() -> Iterator[pd.DataFrame]:
            for part in parts:
                written.append((len(part), part["origin"].iloc[-1]))
                yield part

        write_table(counted(), out)
        return sum(count for count, _ in written), written[-1][1]
