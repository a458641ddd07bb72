"""`GAT(1, 64, 47, dropout, 0.2, 4)` beside the same network built in other ways."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import DenseGATConv, GATConv
from tqdm import tqdm

from dualflow.nn.gat import GAT
from dualflow.ops.graph import Graph
from scripts.speed.timing import Work, median_ms, peak_mb

WIDTH, HEADS, OUTPUTS, SLOPE = 64, 4, 47, 0.2
LARGEST_TENSOR = 2.1e8  # numbers; a training step holds about ten such tensors


class Cell(NamedTuple):
    """One piece of work. A sparse graph has 4 edges into each node, and a self-loop."""

    nodes: int
    graph: str
    batch: int
    mode: str
    dropout: float


HEADLINE = [Cell(145, "sparse", 32, "train", 0.3), Cell(145, "sparse", 32, "train", 0.0)]
# Compiling takes many seconds per peer and shape, so only these cells have compiled peers.
COMPILED = [*HEADLINE, Cell(30, "sparse", 1, "infer", 0.0), Cell(145, "full", 32, "infer", 0.0)]
GRID = [
    Cell(nodes, graph, batch, mode, 0.3 if mode == "train" else 0.0)
    for nodes, graph, batch, mode in product(
        (30, 145, 1000, 5000), ("sparse", "full"), (1, 16, 256), ("train", "infer")
    )
]


class DenseLayer(nn.Module):
    """Attention over a masked nodes × nodes matrix, with `DenseGATConv`'s arguments."""

    def __init__(self, inputs: int, width: int, heads: int, dropout: float, **_: object) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.lin = nn.Linear(inputs, heads * width, bias=False)
        self.att_src = nn.Parameter(torch.randn(heads, width, 1) / width**0.5)
        self.att_dst = nn.Parameter(torch.randn(heads, width, 1) / width**0.5)

    def forward(self, x: Tensor, listens: Tensor) -> Tensor:
        z = self.lin(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
        score = F.leaky_relu(z @ self.att_dst + (z @ self.att_src).mT, SLOPE)
        weights = torch.where(listens, score, -torch.inf).softmax(-1)
        return (F.dropout(weights, self.dropout, self.training) @ z).transpose(1, 2).flatten(2)


class Peer(nn.Module):
    """The two-layer network from another layer class. Its graph already has the self-loops."""

    def __init__(self, layer: Callable[..., nn.Module], dropout: float, **options: bool) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.hidden = layer(1, WIDTH, HEADS, dropout=dropout, bias=False, **options)
        self.output = layer(WIDTH * HEADS, OUTPUTS, 1, dropout=dropout, bias=False, **options)

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        return self.output(self.drop(F.elu(self.hidden(self.drop(x), graph))), graph)


@lru_cache(maxsize=1)
def make_graph(nodes: int, kind: str, device: str) -> tuple[Tensor, Graph]:
    """A bool matrix with row = effect, as the dense peers take it, and the prepared graph."""
    listens = torch.full((nodes, nodes), kind == "full")
    causes = torch.randint(nodes, (nodes, 4), generator=torch.Generator().manual_seed(0))
    listens = listens.scatter_(1, causes, True).fill_diagonal_(True).to(device)
    return listens, Graph(listens.T)


def contenders(cell: Cell, device: str) -> dict[str, tuple[nn.Module, Tensor, Tensor | Graph]]:
    """Each model that fits in memory, with its input and graph made ready beforehand."""
    listens, graph = make_graph(cell.nodes, cell.graph, device)
    x = torch.randn(cell.batch, cell.nodes, 1, device=device)
    edges, units = graph.edge_index.shape[1], WIDTH * HEADS
    models: dict[str, tuple[nn.Module, Tensor, Tensor | Graph]] = {}
    if cell.batch * edges * (HEADS if device == "cpu" else OUTPUTS) <= LARGEST_TENSOR:
        models["dualflow"] = GAT(1, WIDTH, OUTPUTS, cell.dropout, SLOPE, HEADS), x, graph
    if cell.batch * cell.nodes**2 * HEADS <= LARGEST_TENSOR:
        models["dense"] = Peer(DenseLayer, cell.dropout), x, listens
        models["DenseGATConv"] = Peer(DenseGATConv, cell.dropout), x, listens
    if cell.batch * edges * units <= LARGEST_TENSOR:
        first = cell.nodes * torch.arange(cell.batch, device=device)
        repeated = (graph.edge_index[:, None] + first[:, None]).flatten(1)
        peer = Peer(GATConv, cell.dropout, add_self_loops=False)
        models["GATConv"] = peer, x.flatten(0, 1), repeated
    return models


def step(model: nn.Module, x: Tensor, graph: Tensor | Graph, mode: str) -> Work:
    """Forward and backward through the full output, or the forward pass alone."""
    model.to(x.device).train(mode == "train")
    upstream = torch.randn(*x.shape[:-1], OUTPUTS, device=x.device)

    def train() -> None:
        model.zero_grad()
        model(x, graph).backward(upstream)

    return train if mode == "train" else torch.no_grad()(lambda: model(x, graph))


def measure(cell: Cell, device: str, compiled: bool) -> dict[str, object]:
    """One row of the table, or an empty one if nothing fits."""
    works = {}
    for name, (model, x, graph) in contenders(cell, device).items():
        works[name] = step(model, x, graph, cell.mode)
        if compiled and name != "dualflow":
            fast = torch.compile(model, dynamic=False)
            works[f"compiled {name}"] = step(fast, x, graph, cell.mode)
    if "dualflow" not in works:
        return {}
    for name, work in works.items():
        if compiled or name == "dualflow":  # compile and sort edges before anything is measured
            work()
    memory = {name: peak_mb(work, device) for name, work in works.items()}
    times = median_ms(works, 1.0 if compiled else 0.25, device)
    torch.compiler.reset()
    peers = {name: ms for name, ms in times.items() if name != "dualflow"}
    fastest = min(peers, key=peers.__getitem__, default=None)
    return {
        **cell._asdict(),
        "compiled": compiled,
        "fastest_peer": fastest,
        "speedup": peers[fastest] / times["dualflow"] if fastest else None,
        **{f"{name} ms": ms for name, ms in times.items()},
        **{f"{name} MB": mb for name, mb in memory.items()},
    }


def run(quick: bool, device: str) -> pd.DataFrame:
    """One row per cell: each model's time and peak memory, and the speed-up on the fastest peer.

    A peer that does not fit has NaN, and a cell where nothing fits is left out. `compiled` says
    whether the peers also ran under `torch.compile`. `quick` runs two cells and compiles nothing.
    """
    torch.manual_seed(0)
    cells = HEADLINE if quick else sorted({*COMPILED, *GRID})
    rows = [
        measure(cell, device, cell in COMPILED and not quick)
        for cell in tqdm(cells, "layers", leave=False, disable=None)
    ]
    return pd.DataFrame([row for row in rows if row])
