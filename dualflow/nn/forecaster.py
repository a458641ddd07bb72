"""The whole model: a linear flow plus an attention flow."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dualflow.config import Config
from dualflow.nn.edge_flow import EdgeFlow
from dualflow.nn.flow import Attention, AttentionFlow, Wiring
from dualflow.nn.gat_flow import GatFlow
from dualflow.nn.linear import LinearFlow

FARTHEST = 50.0  # standard deviations up to which the linear flow follows a cause


class Forecast(NamedTuple):
    """The model's forecast and its baselines, each (targets, horizons, batch) and standardised."""

    model: Tensor
    linear: Tensor
    last: Tensor


class Explanation(NamedTuple):
    """A forecast is `Forecaster.constant` plus its `contributions` (edges, horizons, batch)."""

    contributions: Tensor
    attention: dict[str, Attention]


class Forecaster(nn.Module):
    """prediction = linear flow + shrink × scale × attention flow, on standardised windows.

    At horizon 0 a target's own past ends a row before its causes' windows do. Those earlier
    windows are appended as extra nodes, so neither flow can reach the value that it predicts.

    Attributes:
        live: (nodes, 1, 1) zero for a node that was flat in training, of which nothing was learned.
        scale: (targets, horizons, 1) the size of what the attention flow was asked to learn.
        shrink: (targets, horizons, 1) how much of that held up on validation rows, in [0, 1].
        centre: (edges, horizons, 1) the training mean of each edge's message.
        node: the node that each window belongs to.
    """

    live: Tensor
    scale: Tensor
    shrink: Tensor
    centre: Tensor
    node: Tensor
    own: Tensor

    def __init__(self, wiring: Wiring, edge_index: Tensor, config: Config) -> None:
        super().__init__()
        model, horizons = config.model, max(1, config.data.horizon)
        self.uses_linear, self.present = model.linear, config.data.reads_present
        node, count = torch.arange(wiring.nodes), len(wiring.targets)
        if self.present:
            own = wiring.nodes + torch.arange(count)
            loop = wiring.cause == wiring.targets[wiring.effect]
            node = torch.cat([node, wiring.targets])
            cause = torch.where(loop, own[wiring.effect], wiring.cause)
            wiring = replace(wiring, nodes=len(node), targets=own, cause=cause)
        self.linear = LinearFlow(wiring, model.nfeat, horizons)
        self.flow: AttentionFlow = (
            GatFlow(wiring, edge_index, horizons, model)
            if model.kind == "gat"
            else EdgeFlow(wiring, horizons, model)
        )
        self.register_buffer("node", node, persistent=False)
        self.register_buffer("own", wiring.targets, persistent=False)
        self.register_buffer("live", torch.ones(len(node), 1, 1))
        self.register_buffer("scale", torch.ones(count, horizons, 1))
        self.register_buffer("shrink", torch.ones(count, horizons, 1))
        self.register_buffer("centre", torch.zeros(len(wiring.cause), horizons, 1))

    def adapt(self, change: Tensor, reach: Tensor) -> None:
        """Note each node's typical step, 0 if it is flat, and its farthest training reading."""
        self.live[:, 0, 0] = change[self.node] > 0
        self.flow.adapt(change[self.node])
        cause = self.linear.cause
        limit = reach[self.node[cause]].fmax(torch.tensor(FARTHEST))
        self.linear.limit[:, 0, 0] = limit.masked_fill(
            cause == self.own[self.linear.effect], torch.inf
        )

    def align(self, windows: Tensor) -> Tensor:
        """(nodes, span, batch) -> the windows of `nfeat` readings that the flows take."""
        if not self.present:
            return windows
        return torch.cat([windows[:, 1:], windows[self.node[self.own], :-1]])

    def linear_forecast(self, windows: Tensor) -> Tensor:
        """The linear flow alone, without running the attention flow."""
        return self.linear(self.align(windows))

    def correction(self, windows: Tensor) -> Tensor:
        """The attention flow as it is trained, before `scale` and `shrink`."""
        return self.flow(self.align(windows) * self.live)

    def forward(self, windows: Tensor) -> Forecast:
        x = self.align(windows)
        linear, learned = self.linear(x), self.correction(windows) * (self.scale * self.shrink)
        last = x[self.own, -1:].expand_as(linear)
        return Forecast(linear + learned if self.uses_linear else learned, linear, last)

    def explain(self, windows: Tensor) -> Explanation:
        """Split the forecast into one signed contribution per edge."""
        x = self.align(windows)
        messages, attention = self.flow.explain(x * self.live)
        messages = messages * (self.scale * self.shrink)[self.linear.effect]
        if self.uses_linear:
            messages = messages + self.linear.messages(x)
        layers = {name: Attention(self.node[at], w) for name, (at, w) in attention.items()}
        return Explanation(messages - self.centre, layers)

    @property
    def constant(self) -> Tensor:
        """(targets, horizons, 1) the forecast when every contribution is zero."""
        return (self.linear.bias * self.uses_linear).index_add(0, self.linear.effect, self.centre)
