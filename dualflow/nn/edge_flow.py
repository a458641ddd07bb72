"""The default attention flow, in which every edge has an identity."""

import torch
from torch import Tensor, nn

from dualflow.config import ModelConfig
from dualflow.nn.flow import Attention, AttentionFlow, Wiring
from dualflow.ops.edge import edge_attention
from dualflow.ops.graph import Edges

OWN_CHANGES = 1  # how many of the effect's latest changes each of its edges sees


class EdgeFlow(AttentionFlow):
    """`edge_attention` on the cause's window and the effect's present state.

    An edge's weights are those shared by all self-loops, or by all other edges, plus a deviation
    of its own, which `penalties` holds near zero unless the data says otherwise.

    Attributes:
        gain: (nodes, 1, 1) the inverse of each node's typical one-step change.
    """

    gain: Tensor
    kind: Tensor
    rows: Tensor
    recency: Tensor
    edge_index: Tensor
    targets: Tensor

    def __init__(self, wiring: Wiring, horizons: int, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.nheads, config.dropout
        nodes, targets, nfeat = wiring.nodes, len(wiring.targets), config.nfeat
        self.edges = Edges(wiring.cause, wiring.effect, nodes, targets)
        effect = wiring.targets[wiring.effect]

        # Where each edge's features lie among the rows that `_features` stacks.
        per_node = 2 * nfeat - 1
        state = torch.tensor([nfeat - 1, *range(nfeat, per_node)[-OWN_CHANGES:]])
        rows = [
            wiring.cause[:, None] * per_node + torch.arange(per_node),
            effect[:, None] * per_node + state,
            wiring.effect[:, None] + nodes * per_node,
            torch.full_like(effect, nodes * per_node + targets)[:, None],
        ]
        recency = 0.8 ** torch.arange(nfeat - 1).flip(0)
        for name, value in {
            "rows": torch.cat(rows, 1),
            "kind": nn.functional.one_hot((wiring.cause != effect).long(), 2).float(),
            "recency": (recency / recency.sum())[:, None],
            "edge_index": torch.stack([wiring.cause, effect]),
            "targets": wiring.targets,
        }.items():
            self.register_buffer(name, value, persistent=False)
        self.register_buffer("gain", torch.ones(nodes, 1, 1))

        (edges, features), units = self.rows.shape, config.nheads * config.nhid
        weight = torch.randn(2, features, units) / features**0.5
        weight[:, -1] = 0.5 * torch.randn(2, units)
        self.shared_weight = nn.Parameter(weight)
        self.shared_read = nn.Parameter(torch.zeros(2, 1 + horizons, units))
        self.own_weight = nn.Parameter(
            torch.randn(edges, features, units) * OWN_INIT / features**0.5
        )
        self.own_read = nn.Parameter(torch.zeros(edges, 1 + horizons, units))

    def penalties(self) -> dict[str, float]:
        return dict(PENALTIES)

    def adapt(self, change: Tensor) -> None:
        self.gain[:, 0, 0] = torch.where(change > 0, 1 / change, 0)

    def forward(self, x: Tensor) -> Tensor:
        return self._attend(x)[0]

    def explain(self, x: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        _, alpha, message = self._attend(x)
        return (alpha[:, :, None] * message).sum(1), {"output": Attention(self.edge_index, alpha)}

    @torch.no_grad()
    def _features(self, x: Tensor) -> Tensor:
        """(edges, features, batch): the cause's window, the effect's state, and a 1 for the bias.

        Levels and scaled changes are compressed to grow like a square root, to tame spikes.
        """
        raw = torch.cat([x, x.diff(dim=1).mul_(self.gain)], 1)
        tamed = raw.abs().mul_(TAME).add_(1).rsqrt_().mul_(raw)
        changes = tamed[:, x.shape[1] :].index_select(0, self.targets)
        moved = changes.abs_().mul_(self.recency).sum(1)
        stacked = torch.cat([tamed.flatten(0, 1), moved, torch.ones_like(moved[:1])])
        return stacked.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)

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


OWN_INIT = 1.0
TAME = 0.25
PENALTIES = {"shared_weight": 20, "shared_read": 20, "own_weight": 100, "own_read": 3}
