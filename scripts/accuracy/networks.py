"""The neural peers, and the loop that trains them."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import GATv2Conv

EPOCHS = 150
PATIENCE = 12  # epochs without a gain

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Labelled = tuple[torch.Tensor, torch.Tensor]  # sample numbers, and labels (samples, targets, steps)


class GATv2Forecaster(nn.Module):
    """Window encoder, node embeddings, one GATv2 layer (Brody and others, 2022) and a skip path.

    Maps (batch, nodes, features) to each node's change: (batch, nodes), or (batch, nodes, steps)
    for more than one step.
    """

    def __init__(
        self,
        edge_index: torch.Tensor,
        nodes: int,
        features: int,
        hidden: int = 32,
        heads: int = 4,
        steps: int = 1,
    ) -> None:
        super().__init__()
        self.nodes = nodes
        self.register_buffer("edge_index", edge_index)
        self.encoder = nn.Linear(features, hidden)
        self.embedding = nn.Parameter(0.3 * torch.randn(nodes, hidden))
        self.conv = GATv2Conv(hidden, hidden // heads, heads)
        self.head = nn.Sequential(
            nn.Linear(2 * hidden, hidden), nn.SiLU(), nn.Linear(hidden, steps)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        offsets = torch.arange(len(x), device=x.device)[:, None] * self.nodes
        edges = (self.edge_index[:, None] + offsets).flatten(1)  # one copy of the graph per sample
        own = nn.functional.silu(self.encoder(x) + self.embedding).flatten(0, 1)
        change = self.head(torch.cat([own, self.conv(own, edges)], 1))
        return change.view(len(x), self.nodes, -1).squeeze(2)


class STID(nn.Module):
    """A residual MLP on a window and its node, time-of-day and weekday (Shao and others, 2022).

    Maps windows (batch, nodes, window) and two indices (batch,) to (batch, nodes, steps).
    """

    def __init__(self, nodes: int, window: int, day: int, steps: int, width: int = 32) -> None:
        super().__init__()
        self.encoder = nn.Linear(window, width)
        self.node = nn.Parameter(nn.init.xavier_uniform_(torch.empty(nodes, width)))
        # From zero, so that a weekday that the training rows lack adds no noise.
        self.time, self.weekday = (nn.Parameter(torch.zeros(size, width)) for size in (day, 7))
        hidden = 4 * width
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.15), nn.Linear(hidden, hidden)
            )
            for _ in range(3)
        )
        self.head = nn.Linear(hidden, steps)

    def forward(self, x: torch.Tensor, time: torch.Tensor, weekday: torch.Tensor) -> torch.Tensor:
        parts = self.encoder(x), self.node, self.time[time, None], self.weekday[weekday, None]
        state = torch.cat(torch.broadcast_tensors(*parts), 2)
        for block in self.blocks:
            state = state + block(state)
        return self.head(state)


def fit_network(
    model: nn.Module,
    forward: Callable[[torch.Tensor], torch.Tensor],
    train: Labelled,
    val: Labelled,
    *,
    loss: Loss = nn.functional.huber_loss,
    rate: float = 0.005,
    batch: int = 64,
    epoch_samples: int | None = None,
    seconds: float = np.inf,
) -> None:
    """Train ``model`` with AdamW, and leave it with the weights of its best validation epoch.

    ``forward`` maps sample numbers to forecasts. The rate halves when the validation error stalls.
    No epoch starts after ``seconds`` of CPU.
    """
    (samples, labels), deadline = train, time.process_time() + seconds
    optimiser = torch.optim.AdamW(model.parameters(), lr=rate)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.5, patience=4, threshold=0
    )
    best, best_epoch, weights = np.inf, 0, model.state_dict()
    for epoch in range(EPOCHS):
        model.train()
        for chosen in torch.randperm(len(samples))[:epoch_samples].split(batch):
            y = labels[chosen]
            known = ~y.isnan()
            optimiser.zero_grad()
            loss(forward(samples[chosen])[known], y[known]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        model.eval()
        squares = (in_batches(forward, val[0]) - val[1]) ** 2
        error = squares.nanmean((0, 2)).add(1e-3).log().nanmean().item()
        schedule.step(error)
        if error < best:
            best, best_epoch, weights = error, epoch, copy.deepcopy(model.state_dict())
        if epoch - best_epoch >= PATIENCE or time.process_time() > deadline:
            break
    model.load_state_dict(weights)


@torch.no_grad()
def in_batches(
    forward: Callable[[torch.Tensor], torch.Tensor], samples: torch.Tensor
) -> torch.Tensor:
    return torch.cat([forward(batch) for batch in samples.split(64)])
