"""What every flow has in common: the edges that it reads and the parts that it returns."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn


@dataclass(frozen=True)
class Wiring:
    """The edges into the targets, self-loops included, sorted by target and then by cause.

    Attributes:
        nodes: how many nodes there are.
        targets: (targets,) the node that each target is.
        cause: (edges,) the node that each edge starts at.
        effect: (edges,) the position in `targets` that each edge ends at.
    """

    nodes: int
    targets: Tensor
    cause: Tensor
    effect: Tensor


class Attention(NamedTuple):
    """One layer's attention: `edge_index` (2, edges) of nodes, `weights` (edges, heads, batch)."""

    edge_index: Tensor
    weights: Tensor


class AttentionFlow(nn.Module):
    """A network over windows `x` of shape (nodes, nfeat, batch), the latest reading last."""

    def forward(self, x: Tensor) -> Tensor:
        """The flow's share of each prediction: (targets, horizons, batch)."""
        raise NotImplementedError

    def explain(self, x: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        """Messages (edges, horizons, batch) that sum per target to `forward`, and attention.

        Attention is keyed by layer. The layer "output" lies on the wiring's edges, in order.
        """
        raise NotImplementedError

    def adapt(self, change: Tensor) -> None:
        """Take note of each node's typical one-step `change` (nodes,), which is 0 if it is flat."""

    def penalties(self) -> dict[str, float]:
        """The precision of the zero-mean Gaussian prior on each parameter that has one."""
        return {}

    def shared_size(self) -> int:
        """How many of the leading parameter values belong to no single edge."""
        return sum(parameter.numel() for parameter in self.parameters())
