"""Small plants with known truth, and the `dualflow` command run on their files."""

import contextlib
import io
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dualflow.cli.commands import app
from dualflow.data.plant import Plant

ROWS, VALIDATION, TEST = 3000, 2100, 2400
TARGETS = ["inlet_toc", "north_pressure", "treated_chlorine"]


@dataclass(frozen=True)
class System:
    """The truth, and its graph as a list of edges."""

    truth: pd.DataFrame
    edges: list[tuple[str, str]]


@cache
def works(seed: int) -> System:
    """Three targets of the simulated water works, with their causes."""
    plant = Plant(seed)
    edges = [edge for edge in plant.edges if edge[1] in TARGETS]
    tags = sorted({tag for edge in edges for tag in edge})
    return System(plant.simulate(ROWS, seed)[tags], edges)


@cache
def exchanger(seed: int) -> System:
    """A slow `inlet`, which drifts from its training mean, and a quick `steam` drive `outlet`."""
    shocks = np.random.default_rng(seed).standard_normal((ROWS, 4))
    state = np.zeros((ROWS, 4))
    for t in range(2, ROWS):
        ambient, inlet, steam, outlet = state[t - 1]
        state[t] = (
            0.98 * ambient + 0.1 * shocks[t, 0],
            inlet + 0.003 + 0.01 * ambient + 0.05 * shocks[t, 1],
            0.8 * steam + 0.6 * shocks[t, 2],
            0.5 * outlet + 1.5 * inlet + 0.3 * steam + 0.05 * shocks[t, 3],
        )
    time = pd.date_range("2025-03-03", periods=ROWS, freq="5min", name="time")
    levels = pd.Series({"ambient": 15, "inlet": 40, "steam": 12, "outlet": 90})
    edges = [("ambient", "inlet"), ("inlet", "outlet"), ("steam", "outlet")]
    return System(pd.DataFrame(state, time, levels.index) + levels, edges)


@dataclass
class Bench:
    """Runs commands on files in `folder`, and trains once on the same data and settings."""

    folder: Path
    overrides: tuple[str, ...] = ()
    runs: dict[str, Path] = field(default_factory=dict)

    def train(self, frame: pd.DataFrame, edges: list[tuple[str, str]], **data: Any) -> Path:
        """The folder of a run on default settings, but for these `data` keys."""
        key = repr((pd.util.hash_pandas_object(frame).sum(), edges, data))
        if key not in self.runs:
            run, graph = self.folder / f"run{len(self.runs)}", self.folder / "graph.csv"
            pd.DataFrame(edges, columns=["cause", "effect"]).to_csv(graph, index=False)
            files = {"series": self._write(frame, run.name), "graph": str(graph)}
            config = self.folder / "config.yaml"
            config.write_text(json.dumps({"data": files | data}))
            self._command(
                "train",
                "--config",
                config,
                "--out",
                run,
                *(f"--set={key}" for key in self.overrides),
            )
            self.runs[key] = run
        return self.runs[key]

    def evaluate(self, run: Path) -> pd.DataFrame:
        """`eval`'s figures on the test rows, by target."""
        metrics = json.loads(self._command("eval", run, "--json"))["metrics"]
        return pd.DataFrame(metrics).set_index("target")

    def predict(
        self,
        run: Path,
        frame: pd.DataFrame,
        truth: pd.DataFrame | None = None,
        latest: bool = False,
    ) -> pd.DataFrame:
        """`predict`'s rows, with the `row` of the origin, the `truth` and the `last` reading."""
        out = self.folder / "forecasts.parquet"
        series = self._write(frame, "new")
        self._command("predict", run, "--series", series, "--out", out, *["--latest"] * latest)
        found = pd.read_parquet(out).astype({"target": str})
        truth = frame if truth is None else truth
        row = frame.index.get_indexer(pd.Index(found["origin"]))
        column = frame.columns.get_indexer(pd.Index(found["target"]))
        ahead = np.vstack(
            [truth.to_numpy(), np.full((found["horizon"].max(), truth.shape[1]), np.nan)]
        )
        last = frame.ffill().to_numpy()[row, column]
        return found.assign(row=row, truth=ahead[row + found["horizon"], column], last=last)

    def _write(self, frame: pd.DataFrame, name: str) -> str:
        frame.to_parquet(self.folder / f"{name}.parquet")
        return str(self.folder / f"{name}.parquet")

    def _command(self, *arguments: object) -> str:
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()),
        ):
            app(list(map(str, arguments)), standalone_mode=False)
        return out.getvalue()


def rmse(errors: pd.Series) -> float:
    return float(np.sqrt((errors**2).mean()))


def against_last(rows: pd.DataFrame) -> float:
    """The RMSE as a share of the last reading's."""
    return rmse(rows["prediction"] - rows["truth"]) / rmse(rows["last"] - rows["truth"])


def coverage(rows: pd.DataFrame) -> float:
    rows = rows.dropna(subset="truth")
    return float(rows["truth"].between(rows["lower"], rows["upper"]).mean())


def width(rows: pd.DataFrame) -> float:
    return float((rows["upper"] - rows["lower"]).mean())
