"""A model with everything needed to use it on a table: the contents of a checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dualflow.config import Config
from dualflow.data.layout import Layout
from dualflow.data.series import Scaling, Series, standardise
from dualflow.data.settled import Settled
from dualflow.data.splits import SeenRows
from dualflow.data.table import Table
from dualflow.nn.flow import Wiring
from dualflow.nn.forecaster import Forecast, Forecaster

T = TypeVar("T")


@dataclass(frozen=True)
class Provenance:
    """What is remembered of the training data.

    Attributes:
        step: the sampling step, as `Table.step_seconds`.
        settled: the reading options that the training file made evident.
        summary: what was understood of the data, by heading.
    """

    seen: SeenRows
    step: float | None
    units: dict[str, str]
    settled: Settled
    summary: dict[str, str]
    notes: list[str]


@dataclass
class Model:
    """The network, with the names, scaling and error statistics that give it meaning.

    Attributes:
        network: in evaluation mode and on the CPU.
        statistics: further tensors that are stored in the checkpoint, by name.
    """

    config: Config
    layout: Layout
    scaling: Scaling
    provenance: Provenance
    network: Forecaster
    statistics: dict[str, Tensor] = field(default_factory=dict)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return input_columns(self.layout, self.config)

    @property
    def target_scale(self) -> np.ndarray:
        """(targets,) one standardised unit of each target, in its own units."""
        return self.scaling.scale[[self.layout.position[name] for name in self.layout.targets]]

    def in_units(self, values: Tensor) -> np.ndarray:
        """Standardised (targets, horizons, batch) values in the targets' own units."""
        mean = self.scaling.mean[[self.layout.position[name] for name in self.layout.targets]]
        return values.numpy() * self.target_scale[:, None, None] + mean[:, None, None]

    def series(self, table: Table, kept: np.ndarray | None = None) -> Series:
        """The table standardised as in training."""
        return standardise(table, self.layout, self.scaling, self.config, kept)

    def forecast(self, series: Series, origins: Tensor) -> Forecast:
        """The forecast and baselines from each origin."""
        shape = (*self.network.scale.shape[:2], len(origins))
        whole, done = Forecast(*torch.empty(3, *shape)), 0
        for batch, part in self.batches(self.network, series, origins):
            for full, values in zip(whole, part, strict=True):
                full[..., done : done + len(batch)] = values
            done += len(batch)
        return whole

    def batches(
        self, function: Callable[[Tensor], T], series: Series, origins: Tensor
    ) -> Iterator[tuple[Tensor, T]]:
        """`function` of the windows at `origins`, in batches that suit the processor's cache."""
        size = 64 * min(4, max(1, 2**10 // len(self.layout.links)))
        for batch in origins.split(size) if len(origins) else ():
            with torch.no_grad():
                result = function(series.windows(batch))
            yield batch, result


def input_columns(layout: Layout, config: Config) -> tuple[str, ...]:
    """The columns that a model of this kind reads."""
    return layout.inputs(layers=2 if config.model.kind == "gat" else 1)


def obstacles_to_rolling(config: Config) -> dict[str, str]:
    """Why such a model cannot be rolled forward with a tag held, by the setting that mends each."""
    obstacles = {
        "model.kind=edge": config.model.kind == "gat" and "is a gat, which reads past a held tag",
        "model.hops=1": config.model.hops == 2 and "reads two hops, and so past a held tag",
        "data.horizon=1": config.data.horizon == 0 and "estimates the present, not the next step",
        "data.soft_sensor=false": config.data.soft_sensor and "is a soft sensor",
    }
    return {setting: why for setting, why in obstacles.items() if why}


def build_network(layout: Layout, config: Config) -> Forecaster:
    """An untrained network, initialised from the config's seed and not from torch's generator."""
    position, sensors = layout.position, set(layout.sensors)
    target = {name: at for at, name in enumerate(layout.targets)}
    wiring = Wiring(
        len(position),
        torch.tensor([position[name] for name in layout.targets]),
        torch.tensor([position[link.cause] for link in layout.links]),
        torch.tensor([target[link.effect] for link in layout.links]),
    )
    # A soft sensor's edges are its links, which may differ from the graph's.
    pairs = [edge for edge in layout.graph.edges if sensors.issuperset(edge)]
    pairs += [link[:2] for link in layout.links if layout.soft and link.hops]
    edge_index = torch.tensor([[position[name] for name in pair] for pair in pairs]).long()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.train.seed)
        return Forecaster(wiring, edge_index.reshape(-1, 2).T, config).eval()
