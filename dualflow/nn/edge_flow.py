"""The default attention flow, in which every edge has an identity."""

import torch
from torch import Tensor, nn

from dualflow.config import ModelConfig
from dualflow.data.windows.inputs import Inputs
from dualflow.nn.flow import Attention, AttentionFlow, Sizes, Spreads, Wiring, inverse
from dualflow.ops.edge import EdgeIndex, EdgeWeights, edge_attention, feature_table, tamed

# The precision of each weight's prior, chosen on the validation rows of the development sets.
PENALTIES = {"shared_weight": 70.0, "shared_read": 70.0, "own_weight": 80.0, "own_read": 4.0}


class EdgeFlow(AttentionFlow):
    """`edge_attention` on the cause's window and the effect's latest level and step.

    A self-loop also reads the seasons and the clock, and an edge from a known column that column's
    path and the clock. An edge's weights are those shared by its kind (self-loops, known causes,
    or other causes) plus a deviation of its own, which `penalties` holds near zero unless the data
    says otherwise.

    Attributes:
        gain, context_gain: the inverse of the usual size of each step, and of each other input.
    """

    gain: Tensor
    context_gain: Tensor
    rows: Tensor
    blocks: Tensor
    effect: Tensor
    into: Tensor
    edge_index: Tensor

    def __init__(self, wiring: Wiring, sizes: Sizes, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.heads, self.dropout = config.nheads, config.dropout
        kind = torch.where(wiring.loops, 0, 1 + wiring.foreseen.long())
        rows = _rows(wiring, sizes, kind)
        index = EdgeIndex.of(rows, kind, wiring.effect)
        self.shapes = index.shapes
        for name in ("rows", "blocks", "effect", "into"):
            self.register_buffer(name, getattr(index, name), persistent=False)
        edge_index = torch.stack([wiring.cause, wiring.targets[wiring.effect]])
        self.register_buffer("edge_index", edge_index, persistent=False)
        self.register_buffer("gain", torch.ones(wiring.channels, sizes.entries - 1, 1))
        context = len(wiring.targets) * sizes.seasons + len(wiring.known) * sizes.path + sizes.clock
        self.register_buffer("context_gain", torch.ones(context, 1))

        # Messages start at zero, so training begins at the linear flow. Scores do not: with both
        # at zero, a product of two causes would have no gradient.
        units = config.nheads * width
        shared = [torch.randn(count, units) / count**0.5 for _, count in self.shapes]
        for weight in shared:
            weight[-1] = 0.5 * torch.randn(units)
        read = torch.zeros(len(kind), 1 + sizes.horizons, units)
        read[:, 0] = 0.3 * (4 / width) ** 0.5 * torch.randn(len(kind), units)
        self.shared_weight = nn.Parameter(torch.cat(shared))
        self.shared_read = nn.Parameter(torch.zeros(len(shared), 1 + sizes.horizons, units))
        self.own_weight = nn.Parameter(torch.zeros(len(index.rows), units))
        self.own_read = nn.Parameter(read)

    def shared_size(self) -> int:
        return self.shared_weight.numel() + self.shared_read.numel()

    def penalties(self) -> dict[str, float]:
        return PENALTIES

    def adapt(self, spreads: Spreads) -> None:
        self.gain.copy_(inverse(spreads.steps))
        sizes = torch.cat([spreads.seasons.flatten(0, 1), spreads.known.flatten(0, 1)])
        self.context_gain[: len(sizes)] = inverse(sizes)

    def features(self, inputs: Inputs) -> Tensor:
        table = feature_table(inputs.windows, self.gain)
        if not len(self.context_gain):
            return table
        parts = [inputs.seasons.flatten(0, 1), inputs.known.flatten(0, 1), inputs.clock]
        return torch.cat([table, tamed(torch.cat(parts) * self.context_gain)])

    def forward(self, features: Tensor) -> Tensor:
        return self._attend(features, explain=False)[0]

    def explain(self, features: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        _, alpha, sent = self._attend(features, explain=True)
        return sent, {"output": Attention(self.edge_index, alpha)}

    def _attend(self, table: Tensor, explain: bool) -> tuple[Tensor, Tensor, Tensor]:
        return edge_attention(
            table,
            EdgeWeights(self.shared_weight, self.own_weight, self.shared_read, self.own_read),
            EdgeIndex(self.rows, self.blocks, self.effect, self.into, self.shapes),
            self.heads,
            self.dropout if self.training else 0.0,
            explain,
        )


def _rows(wiring: Wiring, sizes: Sizes, kind: Tensor) -> list[Tensor]:
    """Return, for each kind of edge, where its inputs lie in the table: (edges, features).

    The table holds each channel's levels, steps and a one; then the seasons, paths and clock.
    """
    per_channel, effect = 2 * sizes.entries, wiring.effect[:, None]
    state = torch.tensor(sorted({sizes.entries - 1, per_channel - 2}))
    state = wiring.targets[effect] * per_channel + state
    window = wiring.cause[:, None] * per_channel + torch.arange(per_channel)
    start = wiring.channels * per_channel
    seasons = start + effect * sizes.seasons + torch.arange(sizes.seasons)
    start += len(wiring.targets) * sizes.seasons
    known = torch.searchsorted(wiring.known, wiring.cause)[:, None]
    path = start + known * sizes.path + torch.arange(sizes.path)
    start += len(wiring.known) * sizes.path
    clock = (start + torch.arange(sizes.clock)).expand(len(kind), -1)
    kinds = [[seasons, clock], [], [path, clock]][: 2 + bool(len(wiring.known))]
    return [torch.cat([*more, state, window], 1)[kind == at] for at, more in enumerate(kinds)]
