"""A model with everything needed to use it on a table: the contents of a checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.conditioning import Conditioning
from dualflow.data.inputs import Backcast, Inputs
from dualflow.data.scaling import Scaling
from dualflow.data.seasons import clock_size
from dualflow.data.series import NEVER, Series
from dualflow.data.settled import Settled
from dualflow.data.splits import SeenRows
from dualflow.data.standardising import standardise
from dualflow.data.table import Table
from dualflow.data.task import Task
from dualflow.model.drift import Drift
from dualflow.model.dynamics.excerpt import Excerpt
from dualflow.model.intervals import Intervals
from dualflow.model.norms import Norms
from dualflow.model.outages import Outages
from dualflow.model.residuals import NormalBehaviour
from dualflow.model.sparse import SparseTargets
from dualflow.nn.decoder import StepDecoder
from dualflow.nn.flow import Sizes, Wiring
from dualflow.nn.forecaster import Forecast, Forecaster

T = TypeVar("T")


@dataclass(frozen=True)
class Provenance:
    """What is remembered of the training data.

    Attributes:
        step: the sampling step, as `Table.step_seconds`.
        settled: the reading options that the training file made evident.
        summary: what was understood of the data, by heading.
        discovered: whether the graph came from the training rows and not from the user.
    """

    seen: SeenRows
    step: float | None
    units: dict[str, str]
    settled: Settled
    summary: dict[str, str]
    notes: list[str]
    discovered: bool = False


@dataclass(frozen=True)
class TrainingReadings:
    """All that a run keeps of the plant's readings. A checkpoint holds none of it.

    Attributes:
        excerpt: the rows that `what-if` fits its equations on; format 1 kept none.
        landmarks: hashes by which `SeenRows` knows rows again. Readings can be guessed from them.
    """

    excerpt: Excerpt | None
    landmarks: np.ndarray


@dataclass
class Model:
    """The network, with the names, scaling and statistics that give it meaning.

    Attributes:
        network: in evaluation mode and on the CPU.
        readings: None if the checkpoint was opened without its run folder.
    """

    config: Config
    task: Task
    scaling: Scaling
    provenance: Provenance
    network: Forecaster
    intervals: Intervals
    normal: NormalBehaviour | None = None
    backcast: Backcast | None = None
    readings: TrainingReadings | None = None
    conditioning: Conditioning = field(default_factory=Conditioning)
    outages: Outages | None = None
    sparse: SparseTargets | None = None
    drift: Drift = field(default_factory=Drift)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return self.task.inputs

    @cached_property
    def norms(self) -> Norms:
        return Norms.of(self.task, self.scaling, self.conditioning, self.config.data.bounds)

    @property
    def target_scale(self) -> np.ndarray:
        """(targets,) one standardised unit of each target, in its own units."""
        return self.scaling.scale[self.task.target_nodes]

    @property
    def lateness(self) -> Tensor:
        """(targets, horizons) the rows after an origin by which its label may be used."""
        task = self.task
        delays = [task.delays.get(name, NEVER * bool(task.hidden)) for name in task.targets]
        return (torch.tensor(delays)[:, None] + torch.tensor(task.steps)).clamp(min=1)

    @property
    def hindsight(self) -> int:
        """The rows before an origin whose forecasts bear on its own."""
        late = self.task.horizon + 1 + max(self.task.delays.values(), default=0)
        return sum(memory + late for memory in (self.intervals.memory, self.drift.memory) if memory)

    def in_units(self, values: Tensor) -> np.ndarray:
        """Standardised (targets, horizons, batch) values in the targets' own units."""
        mean = self.scaling.mean[self.task.target_nodes]
        return values.numpy() * self.target_scale[:, None, None] + mean[:, None, None]

    def series(self, table: Table, kept: np.ndarray | None = None) -> Series:
        """The table standardised as in training."""
        return standardise(table, self.task, self.scaling, self.conditioning, self.backcast, kept)

    def recognise(self, table: Table) -> np.ndarray | None:
        """Return the `Part` of each row of any table, or None if there is no way to tell."""
        landmarks = self.readings.landmarks if self.readings else None
        return self.provenance.seen.recognise(table, self.inputs, landmarks)

    def run_network(self, series: Series, origins: Tensor) -> Forecast:
        """The network's own output from each origin; `model.forecast` makes forecasts of it."""
        parts = [part for _, part in self.batches(self.network, series, origins)]
        if len(parts) == 1:
            return parts[0]
        empty = torch.empty(*self.network.scale.shape[:2], 0)
        return Forecast(*(torch.cat([empty, *(part[at] for part in parts)], 2) for at in range(3)))

    def batches(
        self, function: Callable[[Inputs], T], series: Series, origins: Tensor
    ) -> Iterator[tuple[Tensor, T]]:
        """`function` of the inputs at `origins`, in batches that suit the processor's cache."""
        size = 64 * min(16, max(1, 2**10 // len(self.task.links)))
        for batch in origins.split(size) if len(origins) else ():
            with torch.no_grad():
                result = function(series.inputs(batch))
            yield batch, result


def wiring_of(task: Task) -> Wiring:
    known = torch.tensor([task.position[name] for name in task.known], dtype=torch.int64)
    own, cause, effect = map(torch.from_numpy, (task.own_taps, *task.link_ends))
    return Wiring(len(task.taps), own, cause, effect, known)


def build_network(task: Task, config: Config) -> Forecaster:
    """An untrained network, initialised from the config's seed and not from torch's generator."""
    lags, hidden, wiring = task.lags, set(task.hidden), wiring_of(task)
    # A soft sensor's edges are its links, which may differ from the graph's.
    pairs = [edge for edge in task.graph.edges if hidden.isdisjoint(edge) and task.layers == 2]
    pairs += [link[:2] for link in task.links if hidden and link.hops]
    edge_index = torch.tensor([[task.position[name] for name in pair] for pair in pairs]).long()
    seasons, path = lags.season_size(task.horizon), lags.path_size(task.horizon)
    sizes = Sizes(lags.length, len(task.steps), seasons, path, clock_size(lags))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.train.seed)
        network = Forecaster(wiring, sizes, edge_index.reshape(-1, 2).T, config.model)
        if task.decoded:
            network.add_decoder(StepDecoder(wiring, sizes, lags))
    return network.eval()
