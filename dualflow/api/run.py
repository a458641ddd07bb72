"""A trained run, and the questions that can be put to it."""

import logging
from pathlib import Path

import pandas as pd

from dualflow.causal.attention import per_row as attention_per_row
from dualflow.causal.attention import summarise_attention
from dualflow.config import Config
from dualflow.data.reading import Sources
from dualflow.data.table import Table
from dualflow.data.writing import write_table
from dualflow.errors import DualFlowError
from dualflow.report.attention import write_attention
from dualflow.training import runs
from dualflow.training.checkpoint import Checkpoint, load_checkpoint
from dualflow.training.evaluation import Verdict, evaluate
from dualflow.training.prediction import doubts, predict
from dualflow.training.runs import Location
from dualflow.training.subset import Subset, select

log = logging.getLogger("dualflow")


def load(run: Location | None = None) -> "Run":
    """Open a run folder or a checkpoint file; by default the newest finished run under `runs/`."""
    path = runs.find_checkpoint(run)
    if run is not None and Path(run).is_dir() and not runs.finished(path.parent):
        log.warning("%s is not finished, so this is its best epoch so far.", run)
    return Run(path, load_checkpoint(path))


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
        self.own_series: Sources | None = None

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

    def evaluate(
        self, series: Sources | None = None, split: str | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Errors per target and horizon beside the baselines; by default on the test rows."""
        subset = self._subset(series, split)
        metrics = evaluate(self.model, subset.samples, level)
        verdict = Verdict.of(metrics, subset.split, level)
        metrics.attrs.update(verdict=verdict, notes=verdict.sentences())
        return metrics

    def predict(
        self,
        series: Sources | None = None,
        *,
        latest: bool = False,
        level: float = 0.9,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Forecasts with intervals from every full window, or only from the `latest` one."""
        self._protect(out, series)
        table = self._read(series)
        forecasts = predict(self.model, table, latest, level)
        forecasts.attrs["notes"] = doubts(self.model, table) if latest else []
        for note in forecasts.attrs["notes"]:
            log.warning("%s", note)
        if out is not None:
            write_table(forecasts, out)
        return forecasts

    def attention(self, series: Sources | None = None, split: str | None = None) -> pd.DataFrame:
        """The mean attention, contribution and importance of each edge."""
        summary = summarise_attention(self.model, self._subset(series, split).samples)
        summary.edges.attrs["notes"] = summary.sentences()
        return summary.edges

    def contributions(
        self, series: Sources | None = None, split: str | None = None
    ) -> pd.DataFrame:
        """Attention and signed contributions over time, which add up to the predictions."""
        subset = self._subset(series, split)
        return attention_per_row(self.model, subset.table, subset.samples)

    def export_attention(
        self,
        series: Sources | None = None,
        split: str | None = None,
        *,
        out: Location | None = None,
        per_row: bool = False,
    ) -> pd.DataFrame:
        """Write `attention`, its matrices and a heat map into the folder `attrs["folder"]`."""
        subset = self._subset(series, split)
        if out is None:  # other data never replaces the run's own export
            other = None if self._is_own(series) else Path(subset.table.source).stem
            epoch = None if self.checkpoint.name == runs.BEST else self.checkpoint.stem
            out = self.folder / "-".join(filter(None, [runs.ATTENTION, epoch, other, split]))
        folder = Path(out).expanduser()
        for name in ("edges.csv", "matrix.csv", "per_row.csv"):
            self._protect(folder / name, series)
        summary = summarise_attention(self.model, subset.samples)
        write_attention(summary, folder)
        if per_row:
            rows = attention_per_row(self.model, subset.table, subset.samples)
            write_table(rows, folder / "per_row.csv")
        summary.edges.attrs.update(notes=summary.sentences(), folder=folder, split=subset.split)
        return summary.edges

    def _source(self, series: Sources | None) -> Sources:
        if series is not None:
            return series
        if self.own_series is not None:
            return self.own_series
        files = self.config.data.series
        if gone := [file for file in files if not file.exists()] or not files:
            what = "a DataFrame" if gone is True else f"{gone[0]}, which is no longer there"
            raise DualFlowError(f"The run was trained on {what}. Give the data with --series.")
        return files

    def _is_own(self, series: Sources | None) -> bool:
        if series is None or series is self.own_series:
            return True
        return bool(_files(series) & _files(self.config.data.series))

    def _read(
        self, series: Sources | None, required: list[str] | None = None, others: bool = False
    ) -> Table:
        table = self.model.read(self._source(series), required, others)
        for note in table.notes:
            if note not in self.model.provenance.notes:
                log.warning("%s", note)
        return table

    def _subset(self, series: Sources | None, split: str | None, others: bool = False) -> Subset:
        return select(self.model, self._read(series, others=others), split, self._is_own(series))

    def _protect(self, out: Location | None, series: Sources | None) -> None:
        """Refuse to write over an input or a file of the run."""
        data, names = (
            self.config.data,
            (runs.CONFIG, runs.BEST, runs.LAST, runs.HISTORY, runs.METRICS),
        )
        kept = [*data.series, data.graph, self.checkpoint, *(self.folder / name for name in names)]
        if _files(out) & (_files(kept) | _files(series)):
            raise DualFlowError(f"{out} is an input or part of the run. Write to another file.")


def _files(sources: object) -> set[Path]:
    """The existing files among `sources`, with links followed."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | Path)]
    return {path.resolve() for path in paths if path.exists()}
