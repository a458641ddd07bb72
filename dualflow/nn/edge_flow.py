"""The default attention flow, in which every edge has an identity."""

import torch
from torch import Tensor, nn

from dualflow.config import ModelConfig
from dualflow.nn.flow import Attention, AttentionFlow, Wiring
from dualflow.ops.edge import edge_attention
from dualflow.ops.graph import Edges

PENALTIES = {"shared_weight": 70.0, "shared_read": 70.0, "own_weight": 100.0, "own_read": 10.0}


class EdgeFlow(AttentionFlow):
    """`edge_attention` on the cause's window and the effect's latest level and step.

    An edge's weights are those shared by all self-loops, or by all other edges, plus a deviation
    of its own, which `penalties` holds near zero unless the data says otherwise.

    Attributes:
        gain: (nodes, 1, 1) the inverse of each node's typical step.
    """

    gain: Tensor
    kind: Tensor
    rows: Tensor
    edge_index: Tensor

    def __init__(self, wiring: Wiring, horizons: int, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.nheads, config.dropout
        self.edges = Edges(wiring.cause, wiring.effect, wiring.nodes, len(wiring.targets))
        cause, effect = wiring.cause[:, None], wiring.targets[wiring.effect, None]

        # Each node has a row for each level, then for each step, and a row of ones for the bias.
        per_node = 2 * config.nfeat
        state = torch.tensor(sorted({config.nfeat - 1, per_node - 2}))
        rows = [effect * per_node + state, cause * per_node + torch.arange(per_node)]
        kind = torch.cat([cause == effect, cause != effect], 1).float()
        self.register_buffer("rows", torch.cat(rows, 1), persistent=False)
        self.register_buffer("kind", kind, persistent=False)
        self.register_buffer("edge_index", torch.cat([cause, effect], 1).T, persistent=False)
        self.register_buffer("gain", torch.ones(wiring.nodes, 1, 1))

        # Messages start at zero, so training begins at the linear flow. Scores do not: with both
        # at zero, a product of two causes would have no gradient.
        (edges, features), units = self.rows.shape, config.nheads * config.nhid
        weight = torch.randn(2 + edges, features, units) / features**0.5
        weight[:2, -1] = 0.5 * torch.randn(2, units)
        read = torch.zeros(2 + edges, 1 + horizons, units)
        read[2:, 0] = 0.3 * torch.randn(edges, units)
        self.shared_weight = nn.Parameter(weight[:2].clone())
        self.shared_read = nn.Parameter(read[:2].clone())
        self.own_weight = nn.Parameter(weight[2:].clone())
        self.own_read = nn.Parameter(read[2:].clone())

    def penalties(self) -> dict[str, float]:
        return PENALTIES

    def adapt(self, change: Tensor) -> None:
        self.gain[:, 0, 0] = torch.where(change > 0, 1 / change, 0)

    def forward(self, x: Tensor) -> Tensor:
        return self._attend(x)[0]

    def explain(self, x: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        _, alpha, message = self._attend(x)
        return (alpha[:, :, None] * message).sum(1), {"output": Attention(self.edge_index, alpha)}

    def _features(self, x: Tensor) -> Tensor:
        """(edges, features, batch). Each value v becomes v / √(1 + |v| / 2), to tame spikes."""
        x = x.detach()
        raw = torch.cat([x, x.diff(dim=1).mul_(self.gain), torch.ones_like(x[:, :1])], 1)
        tamed = raw.abs().mul_(0.5).add_(1).rsqrt_().mul_(raw).flatten(0, 1)
        return tamed.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)

    def _attend(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, read = (
            torch.addmm(own.flatten(1), self.kind, shared.flatten(1)).view_as(own)
            for own, shared in [
                (self.own_weight, self.shared_weight),
                (self.own_read, self.shared_read),
            ]
        )
        dropout = self.dropout if self.training else 0.0
        return edge_attention(self._features(x), weight, read, self.edges, self.heads, dropout)
