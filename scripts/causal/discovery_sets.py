"""The tables with a known graph on which discovery is measured."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.data.plant import DAY

# The lags that each peer is given. The last two sets played no part in development.
LAGS = {
    "it_web": 4,
    "tep": 3,
    "rivers_flood": 4,
    "dream3_ecoli1": 2,
    "petshop_low": 2,
    "causrca": 4,
}
RECORDINGS = 20  # of causrca's 170: the first ones, to keep the benchmark short


@dataclass
class Known:
    """Readings, the recording that each row belongs to, and the true 0/1 matrix (row = cause)."""

    name: str
    series: pd.DataFrame
    runs: np.ndarray
    truth: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """What a user would hand over, to be read with `data.episode: run`."""
        return self.series.assign(run=[f"run {run:03}" for run in self.runs])


def load(name: str, folder: Path) -> Known:
    """The varying columns of a public set that are also in its graph."""
    series = pd.read_csv(next((folder / name).glob("series.csv*")))
    graph = pd.read_csv(folder / name / "graph.csv")
    if "cause" in graph:
        truth = pd.crosstab(graph["cause"], graph["effect"])
    else:
        truth = graph.set_index(graph.columns[0])
    if name == "light_tunnel":
        series = series[series["run"] == "reference"]
    runs = pd.factorize(series.get("run", series.get("recording", pd.Series(0, series.index))))[0]
    if name == "causrca":
        series, runs = series[runs < RECORDINGS], runs[runs < RECORDINGS]
    if "timestamp" in series:
        series = series.set_index(pd.to_datetime(series["timestamp"]))
    nodes = set(series) if name == "dream3_ecoli1" else {*truth.index, *truth.columns}
    names = [n for n in series if n in nodes - {"run", "time"} and series[n].nunique() > 1]
    truth = truth.reindex(index=names, columns=names, fill_value=0).clip(upper=1)
    return Known(name, series[names].astype(float), runs, truth)


def independent(seed: int, columns: int = 50, rows: int = 3600) -> pd.DataFrame:
    """Slow series that share only a daily cycle, each in its own shape, and four shutdowns."""
    rng = np.random.default_rng([seed, 30])
    memory = 1 - 1 / rng.uniform(10, 200, columns)
    values = rng.standard_normal((rows, columns)) * np.sqrt(1 - memory**2)
    for t in range(1, rows):
        values[t] += memory * values[t - 1]
    angle = 2 * np.pi * np.arange(rows)[:, None] / DAY
    for harmonic in (1, 2, 3):
        phase, size = rng.uniform([[0], [0.5]], [[2 * np.pi], [2]], (2, columns))
        values += size / harmonic * np.cos(harmonic * angle + phase)
    values += 20 + 0.05 * rng.standard_normal(values.shape)
    for start in rng.choice(rows // 100 - 1, 4, replace=False) * 100 + 50:
        values[start : start + 50] = 0
    time = pd.date_range("2025-03-03", periods=rows, freq="5min", name="time")
    return pd.DataFrame(values, time, [f"tag_{i:02}" for i in range(columns)])


def same_row(seed: int, memory: float, nodes: int = 20, rows: int = 2000) -> Known:
    """A linear system in which half the edges act within a row; all do, without `memory`."""
    rng = np.random.default_rng([seed, 31])
    weights = np.zeros((3, nodes, nodes))  # (lag, cause, effect)
    for effect in range(3, nodes):
        causes = rng.choice(effect, rng.integers(1, 3), replace=False)
        lags = rng.choice([0, 0, 1, 2], len(causes)) * (memory > 0)
        weights[lags, causes, effect] = rng.uniform(0.3, 0.8) * rng.choice([-1, 1], len(causes))
    truth = (weights != 0).any(0).astype(int)
    weights[1] += np.diag(rng.uniform(memory / 3, memory, nodes))
    values, within = rng.standard_normal((rows, nodes)), np.linalg.inv(np.eye(nodes) - weights[0])
    for t in range(2, rows):
        values[t] = (values[t] + values[t - 1] @ weights[1] + values[t - 2] @ weights[2]) @ within
    names = [f"node_{i:02}" for i in rng.permutation(nodes)]
    series = pd.DataFrame(values[2:], columns=names)
    return Known("same row", series, np.zeros(len(series), int), pd.DataFrame(truth, names, names))
