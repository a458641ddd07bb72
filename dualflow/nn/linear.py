"""The linear flow."""

import torch
from torch import Tensor, nn

from dualflow.data.windows.inputs import Inputs
from dualflow.nn.flow import Sizes, Wiring


class LinearFlow(nn.Module):
    """out[k] = bias[k] + Σ weight[e] · window[cause of e], over the edges e into target k.

    A self-loop adds the seasons and the clock, and an edge from a known column that column's path.
    The weights are solved in closed form, so they are buffers. A self-loop's weights include the
    1 that repeats the last value. Readings are clamped to each edge's `limit`, so that a spike
    unlike anything in training cannot throw its effects.

    Attributes:
        loops, foreseen: the edges that are self-loops, and those from a known column.
        column: which known column each of the latter reads.
    """

    weight: Tensor
    season_weight: Tensor
    clock_weight: Tensor
    path_weight: Tensor
    bias: Tensor
    limit: Tensor
    cause: Tensor
    effect: Tensor
    loops: Tensor
    foreseen: Tensor
    column: Tensor

    def __init__(self, wiring: Wiring, sizes: Sizes) -> None:
        super().__init__()
        edges = len(wiring.cause)
        targets = len(wiring.targets)
        loops = wiring.loops.nonzero()[:, 0]
        foreseen = wiring.foreseen.nonzero()[:, 0]
        for name, count, terms in [
            ("weight", edges, sizes.entries),
            ("season_weight", targets, sizes.seasons),
            ("clock_weight", targets, sizes.clock),
            ("path_weight", len(foreseen), sizes.path),
            ("bias", targets, 1),
        ]:
            self.register_buffer(name, torch.zeros(count, sizes.horizons, terms))
        self.register_buffer("limit", torch.full((edges, 1, 1), torch.inf))
        column = torch.searchsorted(wiring.known, wiring.cause[foreseen])
        places = {"cause": wiring.cause, "effect": wiring.effect, "column": column}
        for name, place in (places | {"loops": loops, "foreseen": foreseen}).items():
            self.register_buffer(name, place, persistent=False)

    def messages(self, inputs: Inputs) -> Tensor:
        """Return what each edge adds to its target's forecast. Shape (edges, horizons, batch)."""
        read = inputs.windows.contiguous().index_select(0, self.cause)
        sent = self.weight @ read.clamp_min_(-self.limit).clamp_max_(self.limit)
        if inputs.seasons.numel() or len(inputs.clock):
            seasonal = self.season_weight @ inputs.seasons + self.clock_weight @ inputs.clock
            sent.index_add_(0, self.loops, seasonal)
        if len(self.foreseen):
            sent.index_add_(0, self.foreseen, self.path_weight @ inputs.known[self.column])
        return sent

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the forecasts. Shape (targets, horizons, batch)."""
        sent = self.messages(inputs)
        return self.bias.expand(-1, -1, sent.shape[2]).index_add(0, self.effect, sent)
