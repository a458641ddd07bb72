"""The default attention flow, in which every edge has an identity."""

import torch
from torch import Tensor, nn

from dualflow.config import ModelConfig
from dualflow.nn.flow import Attention, AttentionFlow, Wiring
from dualflow.ops.edge import EdgeIndex, EdgeWeights, edge_attention, feature_table

PENALTIES = {"shared_weight": 70.0, "shared_read": 70.0, "own_weight": 80.0, "own_read": 4.0}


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
    effect: Tensor
    into: Tensor
    edge_index: Tensor

    def __init__(self, wiring: Wiring, horizons: int, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.nheads, config.dropout
        cause, effect = wiring.cause[:, None], wiring.targets[wiring.effect, None]

        # Each node has a row for each level, then for each step, and a row of ones for the bias.
        per_node = 2 * config.nfeat
        state = torch.tensor(sorted({config.nfeat - 1, per_node - 2}))
        rows = [effect * per_node + state, cause * per_node + torch.arange(per_node)]
        kind = torch.cat([cause == effect, cause != effect], 1).float()
        self.register_buffer("rows", torch.cat(rows, 1), persistent=False)
        into = torch.searchsorted(wiring.effect, torch.arange(len(wiring.targets) + 1))
        self.register_buffer("into", into, persistent=False)
        self.register_buffer("effect", wiring.effect, persistent=False)
        self.register_buffer("kind", kind, persistent=False)
        self.register_buffer("edge_index", torch.cat([cause, effect], 1).T, persistent=False)
        self.register_buffer("gain", torch.ones(wiring.nodes, 1, 1))

        # Messages start at zero, so training begins at the linear flow. Scores do not: with both
        # at zero, a product of two causes would have no gradient.
        (edges, features), units = self.rows.shape, config.nheads * config.nhid
        weight = torch.randn(2, features, units) / features**0.5
        weight[:, -1] = 0.5 * torch.randn(2, units)
        read = torch.zeros(edges, 1 + horizons, units)
        read[:, 0] = 0.3 * torch.randn(edges, units)
        self.shared_weight = nn.Parameter(weight)
        self.shared_read = nn.Parameter(torch.zeros(2, 1 + horizons, units))
        self.own_weight = nn.Parameter(torch.zeros(edges, features, units))
        self.own_read = nn.Parameter(read)

    def shared_size(self) -> int:
        return self.shared_weight.numel() + self.shared_read.numel()

    def penalties(self) -> dict[str, float]:
        return PENALTIES

    def adapt(self, change: Tensor) -> None:
        self.gain[:, 0, 0] = torch.where(change > 0, 1 / change, 0)

    def forward(self, x: Tensor) -> Tensor:
        return self._attend(x)[0]

    def explain(self, x: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        _, alpha, message = self._attend(x)
        return (alpha[:, :, None] * message).sum(1), {"output": Attention(self.edge_index, alpha)}

    def _attend(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return edge_attention(
            feature_table(x, self.gain),
            EdgeWeights(self.shared_weight, self.own_weight, self.shared_read, self.own_read),
            EdgeIndex(self.rows, self.kind, self.effect, self.into),
            self.heads,
            self.dropout if self.training else 0.0,
        )
