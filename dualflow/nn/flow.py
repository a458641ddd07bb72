"""What every flow has in common: the edges that it reads and the parts that it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dualflow.data.windows.inputs import Inputs


class Sizes(NamedTuple):
    """The second axis of each of the `Inputs`, the clock's first, and the number of horizons."""

    entries: int
    horizons: int
    seasons: int = 0
    path: int = 0
    clock: int = 0


@dataclass(frozen=True)
class Wiring:
    """The edges into the targets, self-loops included, sorted by target and then by cause.

    Attributes:
        channels: how many windows there are.
        targets: (targets,) the channel of each target's own past.
        cause: (edges,) the channel that each edge reads.
        effect: (edges,) the position in `targets` that each edge ends at.
        known: (known columns,) their channels, in order.
    """

    channels: int
    targets: Tensor
    cause: Tensor
    effect: Tensor
    known: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))

    @property
    def loops(self) -> Tensor:
        """(edges,) marks the self-loops."""
        return self.cause == self.targets[self.effect]

    @property
    def foreseen(self) -> Tensor:
        """(edges,) marks those from a known column."""
        return torch.isin(self.cause, self.known)


class Spreads(NamedTuple):
    """The RMS of the `Inputs` in training, 0 for a flat column.

    Attributes:
        steps: (channels, entries - 1, 1) of the change from each entry of a window to the next.
        change: (channels,) of the change from row to row.
        seasons, known: like those inputs, with a batch of one.
    """

    steps: Tensor
    change: Tensor
    seasons: Tensor
    known: Tensor


def inverse(spread: Tensor) -> Tensor:
    """Return 1 / `spread`, or 0 for a flat input, which is then never read."""
    return torch.where(spread > 0, 1 / spread, 0)


class Attention(NamedTuple):
    """One layer's attention: `edge_index` (2, edges) of nodes, `weights` (edges, heads, batch)."""

    edge_index: Tensor
    weights: Tensor


class AttentionFlow(nn.Module):
    """A network over the `Inputs`."""

    def features(self, inputs: Inputs) -> Tensor:
        """Return all that the flow reads, which no training changes. Shape (features, batch)."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        """Return the flow's share of each prediction: (targets, horizons, batch)."""
        raise NotImplementedError

    def explain(self, features: Tensor) -> tuple[Tensor, dict[str, Attention]]:
        """Return messages (edges, horizons, batch) that sum per target to `forward`, and attention.

        Attention is keyed by layer. The layer "output" lies on the wiring's edges, in order.
        """
        raise NotImplementedError

    def adapt(self, spreads: Spreads) -> None:
        """Take note of the usual size of each input."""

    def penalties(self) -> dict[str, float]:
        """Return the precision of the zero-mean Gaussian prior on each parameter that has one."""
        return {}

    def shared_size(self) -> int:
        """Return how many of the leading parameter values belong to no single edge."""
        return sum(parameter.numel() for parameter in self.parameters())
