"""The two-layer GAT as an attention flow."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dualflow.data.windows.inputs import Inputs
from dualflow.errors import DualFlowError
from dualflow.nn.flow import Attention, AttentionFlow, Sizes, Wiring
from dualflow.nn.gat import GAT
from dualflow.ops.graph import Edges

if TYPE_CHECKING:
    from dualflow.config import ModelConfig


class GatFlow(AttentionFlow):
    """A `GAT` in which target k's horizons are the k-th group of channels at its own node.

    Inside, nodes are ordered as the targets, their other causes, and the rest. Each layer then
    computes only the leading nodes, which are those that the next one reads.

    Args:
        wiring: the edges of the output layer.
        edge_index: (2, edges) the whole graph, without self-loops.
        sizes: the readings per node, and the outputs per target.
        config: the sizes of the network.
    """

    order: Tensor

    def __init__(
        self, wiring: Wiring, edge_index: Tensor, sizes: Sizes, config: "ModelConfig"
    ) -> None:
        super().__init__()
        nodes, targets = wiring.channels, len(wiring.targets)
        self.network = GAT(
            sizes.entries,
            config.nhid,
            targets * sizes.horizons,
            config.dropout,
            config.alpha,
            config.nheads,
        )
        near = dict.fromkeys(wiring.targets.tolist() + wiring.cause.tolist())
        order = torch.tensor(list(near | dict.fromkeys(range(nodes))))
        self.register_buffer("order", order, persistent=False)
        place = order.argsort()
        cause, effect = place[torch.cat([edge_index, torch.arange(nodes).expand(2, -1)], 1)]
        read = effect < len(near)
        self.all_edges = Edges(cause, effect, nodes, nodes)
        self.hidden_edges = Edges(cause[read], effect[read], nodes, len(near))
        self.output_edges = Edges(place[wiring.cause], wiring.effect, len(near), targets)

    def features(self, inputs: Inputs) -> Tensor:
        x = inputs.windows
        expected = (len(self.order), self.network.hidden.in_features)
        if x.shape[:-1] != expected:
            raise DualFlowError(f"x must have shape {expected} + (batch,); got {tuple(x.shape)}.")
        return x.contiguous().index_select(0, self.order).flatten(0, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden, _ = self._encode(features, self.hidden_edges)
        summed, _ = self.network.output.attend_inputs(hidden, self.output_edges)
        return self._read_out() @ summed.squeeze(2).mT

    def explain(self, features: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        edges = self.output_edges
        hidden, first = self._encode(features, self.all_edges)
        hidden = hidden[: self.hidden_edges.effects]
        _, second = self.network.output.attend_inputs(hidden, edges)
        messages = second.mT * (self._read_out()[edges.effect] @ hidden[edges.cause].mT)
        return messages, {
            "hidden": self._attention(self.all_edges, first),
            "output": self._attention(edges, second),
        }

    def _encode(self, features: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        return self.network.encode(features.unflatten(0, (len(self.order), -1)).mT, edges, None)

    def _read_out(self) -> Tensor:
        """Return each target's own rows of the output weight: (targets, horizons, units)."""
        return self.network.output.lin.weight.unflatten(0, (self.output_edges.effects, -1))

    def _attention(self, edges: Edges, weights: Tensor) -> Attention:
        return Attention(self.order[torch.stack([edges.cause, edges.effect])], weights.mT)
