"""The whole model: a linear flow plus an attention flow."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dualflow.config import ModelConfig
from dualflow.data.windows.inputs import Inputs
from dualflow.data.windows.running_sums import LARGEST_INPUT
from dualflow.nn.decoder import StepDecoder
from dualflow.nn.edge_flow import EdgeFlow
from dualflow.nn.flow import Attention, AttentionFlow, Sizes, Spreads, Wiring
from dualflow.nn.gat_flow import GatFlow
from dualflow.nn.linear import LinearFlow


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
    """prediction = linear flow + shrink × scale × attention flow + blend · departures.

    Attributes:
        live: (channels, 1, 1) zero for a column that was flat in training, and so is not read.
        scale: (targets, horizons, 1) the size of what the attention flow was asked to learn.
        shrink: (targets, horizons, 1) how much of that held up on validation rows, in [0, 1].
        blend: (2, targets, horizons, 1) likewise for the decoder's `departures`, if there is one.
        centre: (edges, horizons, 1) the training mean of each edge's message.
        own, known: the channel of each target's own past, and of each known column.
    """

    live: Tensor
    scale: Tensor
    shrink: Tensor
    blend: Tensor
    centre: Tensor
    own: Tensor
    known: Tensor

    def __init__(
        self, wiring: Wiring, sizes: Sizes, edge_index: Tensor, config: ModelConfig
    ) -> None:
        super().__init__()
        self.uses_linear = config.linear
        shape = (len(wiring.targets), sizes.horizons, 1)
        self.linear = LinearFlow(wiring, sizes)
        self.flow: AttentionFlow = (
            GatFlow(wiring, edge_index, sizes, config)
            if config.kind == "gat"
            else EdgeFlow(wiring, sizes, config, config.nhid)
        )
        self.decoder: StepDecoder | None = None
        self.register_buffer("own", wiring.targets, persistent=False)
        self.register_buffer("known", wiring.known, persistent=False)
        self.register_buffer("live", torch.ones(wiring.channels, 1, 1))
        self.register_buffer("scale", torch.ones(shape))
        self.register_buffer("shrink", torch.ones(shape))
        self.register_buffer("centre", torch.zeros(len(wiring.cause), sizes.horizons, 1))

    def add_decoder(self, decoder: StepDecoder) -> None:
        self.decoder = decoder
        self.register_buffer("blend", torch.zeros_like(decoder.size))

    def adapt(self, spreads: Spreads, reach: Tensor) -> None:
        """Note the usual size of each input, and each channel's farthest training reading."""
        self.live[:, 0, 0] = spreads.change > 0
        self.flow.adapt(spreads)
        if self.decoder is not None:
            self.decoder.adapt(spreads)
        limit = reach[self.linear.cause].fmax(torch.tensor(LARGEST_INPUT))
        self.linear.limit[:, 0, 0] = limit.index_fill(0, self.linear.loops, torch.inf)

    def features(self, inputs: Inputs) -> Tensor:
        """Return what `flow` takes."""
        return self.flow.features(self._alive(inputs))

    def departures(self, inputs: Inputs, linear: Tensor | None = None) -> Tensor:
        """Return the decoder's two forecasts less `linear`: (2, targets, horizons, batch)."""
        assert self.decoder is not None
        found = self.decoder.outputs(self.decoder.features(self._alive(inputs)))
        found[1] += inputs.windows[self.own, -1:] - (
            self.linear(inputs) if linear is None else linear
        )
        return found

    def forward(self, inputs: Inputs) -> Forecast:
        linear = self.linear(inputs)
        model = self.flow(self.features(inputs)) * (self.scale * self.shrink)
        if self._decodes:
            model = model + (self.blend * self.departures(inputs, linear)).sum(0)
        last = inputs.windows[self.own, -1:].expand_as(linear)
        return Forecast(linear + model if self.uses_linear else model, linear, last)

    def explain(self, inputs: Inputs) -> Explanation:
        """Split the forecast into one signed contribution per edge. Attention lies on channels."""
        messages, attention = self.flow.explain(self.features(inputs))
        messages = messages * (self.scale * self.shrink)[self.linear.effect]
        if self.uses_linear:
            messages = (
                messages + self.linear.messages(inputs) * self._linear_share[self.linear.effect]
            )
        if self._decodes:
            self._add_decoded(messages, inputs)
        return Explanation(messages - self.centre, attention)

    @property
    def constant(self) -> Tensor:
        """(targets, horizons, 1) the forecast when every contribution is zero."""
        return (self.linear.bias * self._linear_share).index_add(0, self.linear.effect, self.centre)

    def _add_decoded(self, messages: Tensor, inputs: Inputs) -> None:
        """Add the decoder's part to the `messages`, in place.

        A known cause gets what it adds to the decoder alone, and the own past all the rest.
        """
        assert self.decoder is not None
        decoder = self.decoder
        given = self.decoder.features(self._alive(inputs))

        def decoded(slots: Tensor | None) -> Tensor:
            return (self.blend * decoder.outputs(given, slots)).sum(0)

        own = decoded(None) + self.blend[1] * inputs.windows[self.own, -1:]
        if count := decoder.slots.shape[1]:
            without = decoded(torch.zeros(count, dtype=torch.bool))
            for edges, alone in zip(
                decoder.slots.T, torch.eye(count, dtype=torch.bool), strict=True
            ):
                added = decoded(alone) - without
                messages.index_add_(0, edges[edges >= 0], added[edges >= 0])
                own -= added
        messages.index_add_(0, self.linear.loops, own)

    @property
    def _decodes(self) -> bool:
        return self.decoder is not None and bool(self.blend.any())

    @property
    def _linear_share(self) -> Tensor:
        whole = torch.full_like(self.shrink, self.uses_linear)
        return whole if self.decoder is None else whole - self.blend[1]

    def _alive(self, inputs: Inputs) -> Inputs:
        """Return the inputs with flat columns at zero. Known ones keep upsets, so are clamped."""
        windows = inputs.windows * self.live
        edges = self.linear.foreseen
        if not len(edges):
            return inputs._replace(windows=windows)
        channels, limit = self.linear.cause[edges], self.linear.limit[edges]
        windows[channels] = windows[channels].clamp_(-limit, limit)
        return inputs._replace(windows=windows, known=inputs.known * self.live[self.known])
