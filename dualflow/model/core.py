"""The network with the names and scaling that give it meaning, before any correction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.data.time.clock import clock_size
from dualflow.data.windows.build import build_series
from dualflow.data.windows.filling import NEVER
from dualflow.data.windows.inputs import Backcast, Inputs
from dualflow.data.windows.series import Series
from dualflow.nn.decoder import StepDecoder
from dualflow.nn.flow import Sizes, Wiring
from dualflow.nn.forecaster import Forecast, Forecaster

T = TypeVar("T")

# A batch holds about this many (link, origin) pairs, so that its inputs fit the processor's cache.
_BATCH_PAIRS = 2**16
_SMALLEST_BATCH, _LARGEST_BATCH = 64, 1024  # origins; the kernels work in blocks of 64


@dataclass(kw_only=True)
class CoreModel:
    """All that it takes to run the network on a table. The corrections are built on this.

    Attributes:
        network: in evaluation mode and on the CPU.
        backcast: fills in the history that a short table lacks; None if none can be lacking.
    """

    config: Config
    task: Task
    scaling: Scaling
    network: Forecaster
    conditioning: Conditioning = field(default_factory=Conditioning)
    backcast: Backcast | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return self.task.inputs

    @property
    def target_scale(self) -> np.ndarray:
        """One standardised unit of each target, in its own units. Shape (targets,)."""
        return self.scaling.scale[self.task.target_nodes]

    @property
    def lateness(self) -> Tensor:
        """How many rows after an origin its label has arrived. Shape (targets, horizons)."""
        task = self.task
        usual_delay = NEVER if task.hidden else 0  # a soft sensor's labels need not arrive at all
        delays = torch.tensor([task.delays.get(name, usual_delay) for name in task.targets])
        return (delays[:, None] + torch.tensor(task.steps)).clamp(min=1)

    def in_units(self, values: Tensor) -> np.ndarray:
        """Return standardised (targets, horizons, batch) values in the targets' own units."""
        mean = self.scaling.mean[self.task.target_nodes]
        return values.numpy() * self.target_scale[:, None, None] + mean[:, None, None]

    def prepared(self, table: Table) -> Readings:
        """Return the table with what was recognised in training applied to it."""
        return Readings.of(table, self.conditioning)

    def labelled(self, table: Table) -> Table:
        """Return the table in the terms of the forecasts, in which a counter is its rate."""
        return Readings.taken_as_is(table, self.conditioning).as_forecast().table

    def series(self, table: Table, kept: np.ndarray | None = None) -> Series:
        """Return the table as the network reads it. Rows outside the mask `kept` are blank."""
        return build_series(self.prepared(table), self.task, self.scaling, self.backcast, kept)

    def run_network(self, series: Series, origins: Tensor) -> Forecast:
        """Return the network's own forecast from each origin, without any correction."""
        parts = [part for _, part in self.batches(self.network, series, origins)]
        if len(parts) == 1:
            return parts[0]
        if not parts:
            empty = torch.empty(*self.network.scale.shape[:2], 0)
            return Forecast(empty, empty, empty)
        return Forecast(*(torch.cat(pieces, 2) for pieces in zip(*parts, strict=True)))

    def batches(
        self, function: Callable[[Inputs], T], series: Series, origins: Tensor
    ) -> Iterator[tuple[Tensor, T]]:
        """Yield each batch of `origins`, with `function` of its inputs. No gradient is kept."""
        if not len(origins):
            return
        blocks = _BATCH_PAIRS // _SMALLEST_BATCH // len(self.task.links)
        size = min(_LARGEST_BATCH, _SMALLEST_BATCH * max(1, blocks))
        for batch in origins.split(size):
            with torch.no_grad():
                result = function(series.inputs(batch))
            yield batch, result


def wiring_of(task: Task) -> Wiring:
    """Return the task's links as the tensors of channel numbers that the network takes."""
    known = torch.tensor([task.position[name] for name in task.known], dtype=torch.int64)
    cause, effect = map(torch.from_numpy, task.link_ends)
    return Wiring(len(task.channels), torch.from_numpy(task.own_channels), cause, effect, known)


def build_network(task: Task, config: Config) -> Forecaster:
    """Return an untrained network. It uses the config's seed, and leaves torch's own alone."""
    lags, wiring = task.lags, wiring_of(task)
    sizes = Sizes(
        lags.length,
        len(task.steps),
        lags.season_size(task.horizon),
        lags.path_size(task.horizon),
        clock_size(lags.seasons),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.train.seed)
        network = Forecaster(wiring, sizes, _first_layer_edges(task), config.model)
        if task.decoded:
            network.add_decoder(StepDecoder(wiring, sizes, lags))
    return network.eval()


def _first_layer_edges(task: Task) -> Tensor:
    """Return the edges that the first layer of `gat` passes messages along. Shape (2, edges).

    A soft sensor's target is never read, so it gets its links in place of its edges in the graph.
    """
    hidden = set(task.hidden)
    edges = []
    if task.layers == 2:
        edges += [edge for edge in task.graph.edges if hidden.isdisjoint(edge)]
    if hidden:
        edges += [(link.cause, link.effect) for link in task.links if link.hops]
    numbered = [[task.position[cause], task.position[effect]] for cause, effect in edges]
    return torch.tensor(numbered).long().reshape(-1, 2).T
