"""The data sets of the accuracy benchmark: three public ones and four simulated ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.data.plant import Plant

EXAMPLE = Path(__file__).resolve().parents[2] / "data"


@dataclass
class Case:
    """A table, its labelled graph (row = cause), the window and the steps ahead to forecast."""

    name: str
    series: pd.DataFrame
    graph: pd.DataFrame
    nfeat: int
    horizon: int


def cases(folder: Path | None, seed: int = 0) -> dict[str, Case]:
    """Every case by name; the public ones only if ``folder`` is given.

    ``seed`` redraws the simulated cases. At 0, ``plant`` is the example as shipped; otherwise it is
    a fresh run of the same plant, as long.
    """
    example = _read("plant", EXAMPLE / "plant.csv", EXAMPLE / "plant_graph.csv", 8, 1)
    if seed:
        example.series = Plant().simulate(len(example.series), seed)
    found = [example]
    if folder:
        for name, nfeat, horizon in [("rivers_flood", 48, 4), ("it_web", 12, 1)]:
            files = folder / name / "series.csv", folder / name / "graph.csv"
            found.append(_read(name, *files, nfeat, horizon))
        speeds = pd.read_csv(folder / "losloop" / "los_speed.csv")
        roads = pd.read_csv(folder / "losloop" / "los_adj.csv", header=None).to_numpy()
        graph = pd.DataFrame(roads, speeds.columns, speeds.columns)
        found.append(Case("losloop", speeds, graph, 12, 2))
    small = Plant(seed + 1)
    found.append(Case("short_plant", small.simulate(700, seed + 1), small.graph, 8, 1))
    return {case.name: case for case in [*found, _linear(seed), _counts(seed)]}


def _read(name: str, series: Path, graph: Path, nfeat: int, horizon: int) -> Case:
    table = pd.read_csv(series, index_col=0, parse_dates=True)
    return Case(name, table, pd.read_csv(graph, index_col=0), nfeat, horizon)


def _simulated(name: str, values: np.ndarray, matrix: np.ndarray, nfeat: int) -> Case:
    names = [f"node_{i:03}" for i in range(len(matrix))]
    graph = pd.DataFrame((matrix != 0).astype(int), names, names)
    return Case(name, pd.DataFrame(values, columns=names), graph, nfeat, 1)


def _linear(seed: int, nodes: int = 40, rows: int = 3000) -> Case:
    """An autoregression with Gaussian noise, on an acyclic graph: nothing for a network to add."""
    rng = np.random.default_rng([seed, 10])
    weights = np.zeros((4, nodes, nodes))  # (lag, cause, effect), oldest first
    for effect in range(8, nodes):
        causes = rng.choice(effect, 3, replace=False)
        strength = rng.uniform(0.15, 0.4, 3) * rng.choice([-1, 1], 3)
        weights[rng.integers(4, size=3), causes, effect] = strength
    matrix = weights.sum(0)
    weights[-1] += np.diag(rng.uniform(0.3, 0.8, nodes))
    values = rng.standard_normal((rows + 200, nodes))
    for t in range(4, len(values)):
        values[t] += np.einsum("lc,lce->e", values[t - 4 : t], weights)
    return _simulated("linear", values[200:], matrix, 8)


def _counts(seed: int, nodes: int = 100, rows: int = 1200) -> Case:
    """Poisson counts, mostly zero, that spread between near neighbours by one rule for all."""
    rng = np.random.default_rng([seed, 11])
    places = rng.random((nodes, 2))
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(1)[:, 1:5]
    matrix = np.zeros((nodes, nodes))
    matrix[nearest, np.arange(nodes)[:, None]] = 1 / 4
    values, recent = np.zeros((rows + 200, nodes)), np.zeros(nodes)
    for t in range(len(values)):
        pressure = 0.4 * recent + 0.55 * recent @ matrix
        values[t] = rng.poisson(0.03 + pressure / (1 + pressure / 20))
        recent += 0.5 * (values[t] - recent)
    return _simulated("counts", values[200:], matrix, 8)


# Each takes three standardised sensors; the first five read only two of them.
_FORMULAS = [
    lambda a, b, _: a * b,
    lambda a, b, _: a / (1 + np.exp(b)),
    lambda a, b, _: np.sin(1.5 * a) + 0.5 * b,
    lambda a, b, _: np.abs(a - b),
    lambda a, b, _: np.maximum(a, b),
    lambda a, b, c: np.tanh(2 * a) + 0.5 * b * c,
    lambda a, b, c: (a + b) / (1 + c**2),
    lambda a, b, c: np.minimum(a, b) + np.abs(c),
]


def soft_sensors(
    rows: int = 6000, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, list[str], dict[str, list[str]]]:
    """The plant's 145 sensors and 47 half-missing lab values, each a function of two or three.

    Returns the table, the plant's graph (without the labs), the labs' names and each one's inputs.
    """
    rng, plant = np.random.default_rng([seed, 12]), Plant(seed)
    sensors = plant.simulate(rows, seed)
    standard = (sensors - sensors.mean()) / sensors.std()
    labs, inputs = {}, {}
    for k in range(47):
        name, formula = f"lab_{k + 1:02}", k % len(_FORMULAS)
        chosen = rng.choice(plant.names, 3, replace=False).tolist()
        value = _FORMULAS[formula](*standard[chosen].to_numpy().T)
        value = value / value.std() + 0.1 * rng.standard_normal(rows)
        labs[name] = np.where(rng.random(rows) < 0.5, np.nan, 50 + 5 * value)
        inputs[name] = chosen[: 2 if formula < 5 else 3]
    series = sensors.join(pd.DataFrame(labs, sensors.index))
    return series, plant.graph, list(labs), inputs
