"""One step of the `edge` model beside one of the PyG GATv2 forecaster, optimiser included."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from dualflow.config import Config
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.graph import CausalGraph
from dualflow.data.plant import Plant
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.data.task import build_task
from dualflow.data.time.clock import Season
from dualflow.data.time.durations import DAY
from dualflow.data.windows.build import build_series
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.model.core import build_network
from dualflow.model.linear.backcast import with_lags
from dualflow.model.training.optimiser import Optimiser
from scripts.accuracy.peers import GATv2Forecaster
from scripts.speed.timing import Work, median_ms, peak_mb

ROWS, NFEAT = 1024, Config().model.least
SHORT = Lags(NFEAT, NFEAT)
LONG = Lags(NFEAT, NFEAT, (12, 18, 28, 42, 64), (Season(24, DAY, (1, 8)),))
LARGEST = 3e6  # edges × batch


class Cell(NamedTuple):
    """A third of the nodes are targets. In a sparse graph each has 4 causes; in a full one, all."""

    nodes: int
    graph: str
    batch: int
    mode: str
    lags: Lags = SHORT


HEADLINE = Cell(145, "plant", 64, "train")
GRID = [
    Cell(*cell)
    for cell in product((30, 145, 1000, 5000), ("sparse", "full"), (1, 16, 256), ("train", "infer"))
    if cell[1] == "sparse" or cell[0] <= 145
]


def adjacency(cell: Cell) -> Tensor:
    """Row = cause."""
    if cell.graph == "plant":
        return torch.tensor(Plant().graph.to_numpy()).bool()
    matrix, targets = torch.zeros(cell.nodes, cell.nodes, dtype=torch.bool), cell.nodes // 3
    causes = cell.nodes if cell.graph == "full" else 4
    matrix[torch.rand(cell.nodes, targets).argsort(0)[:causes], torch.arange(targets)] = True
    return matrix.fill_diagonal_(False)


def ours(cell: Cell, matrix: Tensor, device: str, steps: int) -> Work:
    """The product's own steps, from slicing the inputs to the update."""
    names, config = [f"n{at:04}" for at in range(cell.nodes)], Config()
    edges = tuple((names[a], names[b]) for a, b in matrix.nonzero().tolist())
    task = replace(build_task(CausalGraph(tuple(names), edges), (), config)[0], lags=cell.lags)
    times = pd.date_range("2024-01-01", periods=ROWS, freq="h")
    table = Table(pd.DataFrame(torch.randn(ROWS, cell.nodes).double().numpy(), times, names))
    scaling = Scaling.fit(table, names, np.ones(ROWS, bool))
    series = build_series(Readings.of(table, Conditioning()), task, scaling)
    series = with_lags(Samples.within(series, np.ones(ROWS, bool)), cell.lags)
    network = build_network(task, config).to(device)
    batches = torch.randint(NFEAT, ROWS, (steps, cell.batch))
    if cell.mode == "infer":
        series, batches = series.to(torch.device(device)), batches.to(device)
        return torch.no_grad()(lambda: [network(series.inputs(batch)) for batch in batches])
    goals = torch.rand(ROWS, 2, len(task.targets), 1)
    optimiser = Optimiser(network, series, torch.arange(ROWS), goals, lr=1e-3, steps=10**4)
    return lambda: optimiser.run(batches)


def peer(cell: Cell, matrix: Tensor, device: str, steps: int) -> Work:
    """The peer's steps, on a batch that is already prepared, with its fused optimiser."""
    targets = matrix.any(0).nonzero()[:, 0].to(device)
    model = GATv2Forecaster(matrix.nonzero().T, cell.nodes, 2 * NFEAT - 1).to(device)
    x = torch.randn(cell.batch, cell.nodes, 2 * NFEAT - 1, device=device)
    y = torch.randn(cell.batch, len(targets), device=device)
    if cell.mode == "infer":
        return torch.no_grad()(lambda: [model(x)[:, targets] for _ in range(steps)])
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def train() -> None:
        for _ in range(steps):
            optimiser.zero_grad()
            torch.nn.functional.huber_loss(model(x)[:, targets], y).backward()
            optimiser.step()

    return train


def measure(cell: Cell, device: str) -> dict[str, object]:
    matrix = adjacency(cell)
    steps = max(1, min(20, int(LARGEST / 8 / matrix.sum() / cell.batch)))
    works = {
        "dualflow": ours(cell, matrix, device, steps),
        "GATv2": peer(cell, matrix, device, steps),
    }
    for work in works.values():
        work()
    memory = {f"{name} MB": peak_mb(work, device) for name, work in works.items()}
    times = median_ms(works, 3.0 if cell.graph == "plant" else 0.4, device)
    per_step = {f"{name} ms": ms / steps for name, ms in times.items()}
    return (
        cell._asdict()
        | {
            "lags": "short" if cell.lags == SHORT else "long",
            "speedup": times["GATv2"] / times["dualflow"],
        }
        | per_step
        | memory
    )


def run(quick: bool, device: str) -> pd.DataFrame:
    """One row per cell, the example plant first: also with long memory and seasons."""
    torch.manual_seed(0)
    cells = [HEADLINE, HEADLINE._replace(lags=LONG), *([] if quick else GRID)]
    return pd.DataFrame([measure(c, device) for c in tqdm(cells, leave=False, disable=None)])
