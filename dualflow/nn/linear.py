"""The linear flow."""

import torch
from torch import Tensor, nn

from dualflow.nn.flow import Wiring


class LinearFlow(nn.Module):
    """out[k] = bias[k] + Σ weight[e] · x[cause of e], over the edges e into target k.

    The weights are solved in closed form, so they are buffers. A self-loop's weights include the
    1 that repeats the last value. Readings are clamped to each edge's `limit`, so that a spike
    unlike anything in training cannot throw its effects.
    """

    weight: Tensor
    bias: Tensor
    limit: Tensor
    cause: Tensor
    effect: Tensor

    def __init__(self, wiring: Wiring, nfeat: int, horizons: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(len(wiring.cause), horizons, nfeat))
        self.register_buffer("bias", torch.zeros(len(wiring.targets), horizons, 1))
        self.register_buffer("limit", torch.full((len(wiring.cause), 1, 1), torch.inf))
        self.register_buffer("cause", wiring.cause, persistent=False)
        self.register_buffer("effect", wiring.effect, persistent=False)

    def messages(self, x: Tensor) -> Tensor:
        """(nodes, nfeat, batch) -> (edges, horizons, batch)."""
        read = x.contiguous().index_select(0, self.cause)
        return self.weight @ read.clamp_min_(-self.limit).clamp_max_(self.limit)

    def forward(self, x: Tensor) -> Tensor:
        """(nodes, nfeat, batch) -> (targets, horizons, batch)."""
        return self.bias.expand(-1, -1, x.shape[2]).index_add(0, self.effect, self.messages(x))
