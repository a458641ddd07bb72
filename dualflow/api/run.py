"""A trained run, and the questions that can be put to it."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from dualflow.api.inputs import Inputs
from dualflow.causal.attention import per_row as attention_per_row
from dualflow.causal.attention import summarise_attention
from dualflow.causal.graph_check import check_graph, revised_graph
from dualflow.causal.root_cause import root_cause
from dualflow.causal.what_if import what_if
from dualflow.config import Config
from dualflow.data.reading import Sources
from dualflow.data.writing import write_table
from dualflow.errors import DualFlowError
from dualflow.report.answers import write_root_cause, write_what_if
from dualflow.report.attention import write_attention
from dualflow.report.page import write_report
from dualflow.training import runs
from dualflow.training.checkpoint import Checkpoint, load_checkpoint
from dualflow.training.devices import plain_torch
from dualflow.training.evaluation import judged
from dualflow.training.prediction import doubts, predict
from dualflow.training.runs import Location
from dualflow.training.subset import select

log = logging.getLogger("dualflow")


@plain_torch()
def load(run: Location | None = None, overrides: Sequence[str] = ()) -> "Run":
    """Open a run folder or a checkpoint file; by default the newest finished run under `runs/`.

    `overrides` change how files are read, such as "data.encoding=utf-8".
    """
    path = runs.find_checkpoint(run)
    if run is not None and Path(run).is_dir() and not runs.finished(path.parent):
        log.warning("%s is not finished, so this is its best epoch so far.", run)
    checkpoint = load_checkpoint(path)
    checkpoint.model = checkpoint.model.reading(overrides)
    return Run(path, checkpoint)


class Run:
    """Each method takes `series` as files or a DataFrame, and returns a DataFrame.

    Without `series` it reads the data that the run was trained on. With `out` it also writes the
    result. The result's `attrs["notes"]` says in sentences what it shows.

    Attributes:
        checkpoint: the file that the model came from.
        history: the training loss and validation error of each epoch.
    """

    def __init__(self, path: Path, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.model = path.absolute(), checkpoint.model
        self.history = pd.DataFrame(checkpoint.history)
        self.inputs = Inputs(self.model, self.checkpoint)

    @property
    def folder(self) -> Path:
        return self.checkpoint.parent

    @property
    def config(self) -> Config:
        return self.model.config

    @property
    def targets(self) -> list[str]:
        return list(self.model.layout.targets)

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.config.model.kind} model, {len(self.targets)} targets>"

    @plain_torch()
    def evaluate(
        self, series: Sources | None = None, split: str | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Errors per target and horizon beside the baselines; by default on the test rows."""
        subset = self.inputs.subset(series, split)
        return judged(self.model, subset.samples, subset.split, level)

    @plain_torch()
    def predict(
        self,
        series: Sources | None = None,
        *,
        latest: bool = False,
        level: float = 0.9,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Forecasts with intervals from every full window, or only from the `latest` one."""
        self.inputs.protect(series, out)
        table = self.inputs.table(series)
        forecasts = predict(self.model, table, latest, level)
        forecasts.attrs["notes"] = doubts(self.model, table) if latest else []
        for note in forecasts.attrs["notes"]:
            log.warning("%s", note)
        if out is not None:
            write_table(forecasts, out)
        return forecasts

    @plain_torch()
    def attention(self, series: Sources | None = None, split: str | None = None) -> pd.DataFrame:
        """The mean attention, contribution and importance of each edge."""
        summary = summarise_attention(self.model, self.inputs.subset(series, split).samples)
        summary.edges.attrs["notes"] = summary.sentences()
        return summary.edges

    @plain_torch()
    def contributions(
        self, series: Sources | None = None, split: str | None = None
    ) -> pd.DataFrame:
        """Attention and signed contributions over time, which add up to the predictions."""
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
        default = self._place(runs.ATTENTION, series, f"-{split}" if split else "")
        folder = default if out is None else Path(out).expanduser()
        self.inputs.protect(series, *(folder / f"{n}.csv" for n in ("edges", "matrix", "per_row")))
        summary = summarise_attention(self.model, subset.samples)
        write_attention(summary, folder)
        if per_row:
            rows = attention_per_row(self.model, subset.table, subset.samples)
            write_table(rows, folder / "per_row.csv")
        summary.edges.attrs.update(
            notes=summary.sentences(), folder=str(folder), split=subset.split
        )
        return summary.edges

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
        config = self.folder / runs.CONFIG
        retrain = (
            f"dualflow train --config {shlex.quote(str(config)) if config.exists() else 'FILE'}"
        )
        for key in ("series", "graph"):  # a run that was trained on DataFrames names no files
            retrain += "" if getattr(self.config.data, key) else f" --set data.{key}=FILE"
        answer = what_if(self.model, self.inputs.table(series), hold, at, steps, retrain)
        if _is_page(out):
            write_what_if(answer, self.model.provenance.units, Path(str(out)))
        elif out is not None:
            write_table(answer, out)
        return answer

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
        if _is_page(out):
            write_root_cause(ranking, Path(str(out)))
        del ranking.attrs["evidence"]  # pandas can neither compare nor save a frame in attrs
        if out is not None and not _is_page(out):
            write_table(ranking, out)
        return ranking

    @plain_torch()
    def report(self, series: Sources | None = None, *, out: Location | None = None) -> Path:
        """Write one self-contained HTML page, and return its path."""
        path = self._place("report", series, ".html") if out is None else Path(out).expanduser()
        self.inputs.protect(series, path)
        if not _is_page(path):
            raise DualFlowError(f"The report is a web page, so {path} must end in .html.")
        table, own = self.inputs.table(series, others=True), self.inputs.is_own(series)
        checked = check_graph(self.model, select(self.model, table, "all", own))
        write_report(self.model, select(self.model, table, None, own), self.history, checked, path)
        return path

    def _place(self, name: str, series: Sources | None, suffix: str = "") -> Path:
        """Where a result goes by default. One on other data never replaces the run's own."""
        if self.checkpoint.name != runs.BEST:
            name += f"-{self.checkpoint.stem}"
        if other := self.inputs.first_other(series):
            name += f"-{other}"
        return self.folder / f"{name}{suffix}"


def _is_page(out: Location | None) -> bool:
    return str(out).lower().endswith((".html", ".htm"))
