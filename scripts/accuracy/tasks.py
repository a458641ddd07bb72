"""The forecasting tasks, hours ahead: eight on real data and two on simulated plants."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

EXAMPLE = Path(__file__).resolve().parents[2] / "data"

Use = Literal["tune", "confirm"]

# Defaults are developed on the "tune" tasks; the "confirm" tasks are run once they are settled.
USE: dict[str, Use] = {
    "victoria": "tune",
    "prices_np": "tune",
    "etth1": "tune",
    "losloop": "tune",
    "it_web": "tune",
    "plant": "tune",
    "prices_be": "confirm",
    "air_quality": "confirm",
    "rivers_flood": "confirm",
    "tep": "confirm",
}
SIMULATED = ("plant", "tep")


@dataclass(frozen=True)
class Task:
    """A table on a regular time index, its graph (row = cause), and what to forecast.

    Attributes:
        horizon: every step from 1 to this one is forecast.
        known: the columns whose future values are known at the origin.
        starts: the first validation row and the first test row, if not at 70% and 80%.
    """

    name: str
    series: pd.DataFrame
    graph: pd.DataFrame
    horizon: int
    known: tuple[str, ...] = ()
    starts: tuple[int, int] | None = None

    @property
    def adjacency(self) -> np.ndarray:
        """Whether column i causes column j, without self-loops."""
        columns = self.series.columns
        return (self.graph.loc[columns, columns].to_numpy() != 0) & ~np.eye(
            len(columns), dtype=bool
        )

    @property
    def targets(self) -> list[str]:
        """Every column that has a cause."""
        return list(self.series.columns[self.adjacency.any(0)])

    @property
    def split(self) -> tuple[int, int]:
        """The first validation row and the first test row."""
        return self.starts or (round(0.7 * len(self.series)), round(0.8 * len(self.series)))

    @property
    def data(self) -> dict[str, Any]:
        """All that DualFlow is told: the `data` section of its settings."""
        data: dict[str, Any] = {"horizon": self.horizon, "targets": self.targets}
        if self.known:
            data["known"] = list(self.known)
        if self.starts:
            data["split"] = [str(self.series.index[row]) for row in self.starts]
        return data


def load_task(name: str, folder: Path) -> Task:
    """The task ``name``, a key of ``USE``, from the ``folder`` of public data sets."""
    here = folder / name
    match name:
        case "plant":
            return Task(
                name, _series(EXAMPLE / "plant.csv"), _matrix(EXAMPLE / "plant_graph.csv"), 12
            )
        case "victoria" | "prices_np" | "prices_be":
            edges = pd.read_csv(here / "graph.csv")
            series = _series(here / "series.csv.gz")
            return Task(name, series, _from_edges(edges), 24, known=tuple(edges["cause"]))
        case "etth1":  # the usual split of Zhou and others (2021): 12, 4 and 4 months
            series = _series(here / "series.csv.gz")[:14_400]
            return Task(name, series, _complete(series), 96, starts=(8_640, 11_520))
        case "air_quality":
            series = _series(here / "series.csv.gz")
            return Task(name, series, _complete(series), 24)
        case "it_web" | "rivers_flood":
            steps = 12 if name == "it_web" else 24
            return Task(name, _series(here / "series.csv"), _matrix(here / "graph.csv"), steps)
        case "losloop":
            series = _timed(pd.read_csv(here / "los_speed.csv"), "2012-03-01", "5min")
            roads = pd.read_csv(here / "los_adj.csv", header=None).to_numpy()
            return Task(name, series, pd.DataFrame(roads, series.columns, series.columns), 12)
        case "tep":  # simulated, so the date is arbitrary
            graph = _from_edges(pd.read_csv(here / "graph.csv"))
            series = pd.read_csv(here / "series.csv.gz", usecols=list(graph.columns))
            return Task(name, _timed(series, "2000-01-01", "3min"), graph, 10)
    raise KeyError(name)


def _series(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0, parse_dates=True).rename_axis("time")


def _timed(series: pd.DataFrame, start: str, step: str) -> pd.DataFrame:
    return series.set_axis(pd.date_range(start, periods=len(series), freq=step, name="time"))


def _matrix(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col=0)


def _from_edges(edges: pd.DataFrame) -> pd.DataFrame:
    names = pd.unique(edges[["cause", "effect"]].to_numpy().ravel())
    counts = pd.crosstab(edges["cause"], edges["effect"]).rename_axis(index=None, columns=None)
    return counts.reindex(index=names, columns=names, fill_value=0)


def _complete(series: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(1 - np.eye(series.shape[1], dtype=int), series.columns, series.columns)
