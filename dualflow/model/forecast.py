"""From the network's output to what a user is given: forecasts, bounds and contributions."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.model import Model
from dualflow.model.online.state import Bounded, OnlineState
from dualflow.nn.flow import Attention
from dualflow.nn.forecaster import Forecast


class Explained(NamedTuple):
    """A forecast is the network's `constant`, its edges' `contributions`, and its `rest`.

    Attributes:
        contributions: (links, horizons, batch); a self-loop's includes the corrections.
        rest: like the forecast: the corrections of targets that have no self-loop.
        uncorrected: the network's own forecast.
        attention: by layer, on channels.
    """

    origins: Tensor
    forecast: Forecast
    contributions: Tensor
    rest: Tensor
    uncorrected: Tensor
    attention: dict[str, Attention]


def forecast(model: Model, series: Series, origins: Tensor) -> Forecast:
    """Return the forecast and baselines from each of the sorted `origins`."""
    parts = [part.forecast for part in OnlineState(model).corrected(series, origins)]
    if not parts:
        return model.run_network(series, origins)
    return Forecast(*(torch.cat(pieces, 2) for pieces in zip(*parts, strict=True)))


def bounded(model: Model, series: Series, origins: Tensor, level: float) -> Iterator[Bounded]:
    """Yield forecasts with intervals from the sorted `origins`, some at a time."""
    return OnlineState(model).bounded(series, origins, level)


def explained(model: Model, series: Series, origins: Tensor) -> Iterator[Explained]:
    """Yield forecasts from the sorted `origins`, some at a time, split exactly by cause."""
    network = model.network
    effect, loops = network.linear.effect, network.linear.loops
    for part in OnlineState(model).corrected(series, origins):
        for batch, (edges, attention) in model.batches(network.explain, series, part.origins):
            places = torch.searchsorted(part.origins, batch)
            final = Forecast(*(values[..., places] for values in part.forecast))
            total = network.constant.expand_as(final.model).index_add(0, effect, edges)
            rest = final.model - total
            edges.index_add_(0, loops, rest[effect[loops]])
            rest.index_fill_(0, effect[loops], 0)
            yield Explained(batch, final, edges, rest, total, attention)
