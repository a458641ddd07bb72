"""A trained model with everything that its questions need: the contents of a checkpoint."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dualflow.data.inferred import InferredOptions
from dualflow.data.splits import SeenRows
from dualflow.data.table import Table
from dualflow.data.windows.lags import ROUGHNESS_SPANS
from dualflow.model.core import CoreModel
from dualflow.model.corrections.drift import Drift
from dualflow.model.corrections.outage_correction import OutageCorrection
from dualflow.model.corrections.outages import Outages
from dualflow.model.corrections.sparse import SparseTargets
from dualflow.model.corrections.training_ranges import TrainingRanges
from dualflow.model.intervals.conformal import Intervals
from dualflow.model.normal.residuals import NormalBehaviour
from dualflow.model.online.combination import Combination
from dualflow.model.online.schedule import Schedule
from dualflow.model.structural.training_sample import TrainingSample

_SPARE_ROWS = 8  # for what looks a little further back: recent residuals, rates, stored points


@dataclass(frozen=True)
class Provenance:
    """What is remembered of the training data.

    Attributes:
        step: the sampling step, as `Table.step_seconds`.
        inferred: the reading options that the training file made evident.
        summary: what was understood of the data, by heading.
        discovered: whether the graph came from the training rows and not from the user.
    """

    seen: SeenRows
    step: float | None
    units: dict[str, str]
    inferred: InferredOptions
    summary: dict[str, str]
    notes: list[str]
    discovered: bool = False


@dataclass(frozen=True)
class TrainingReadings:
    """All that a run keeps of the plant's readings. A checkpoint holds none of it.

    Attributes:
        sample: the rows that `what-if` fits its equations on; format 1 kept none.
        landmarks: hashes by which `SeenRows` knows rows again. Readings can be guessed from them.
    """

    sample: TrainingSample | None
    landmarks: np.ndarray


@dataclass(kw_only=True)
class Model(CoreModel):
    """The network with its corrections and intervals, and what the causal questions need.

    Attributes:
        normal: what the monitor compares new rows with; None if only forecasts are wanted.
        readings: None if the checkpoint was opened without its run folder.
    """

    provenance: Provenance
    intervals: Intervals
    normal: NormalBehaviour | None = None
    readings: TrainingReadings | None = None
    outages: Outages | None = None
    sparse: SparseTargets | None = None
    drift: Drift = field(default_factory=Drift)

    @cached_property
    def training_ranges(self) -> TrainingRanges:
        bounds = self.config.data.bounds
        return TrainingRanges.of(self.task, self.scaling, self.conditioning, bounds)

    @property
    def outage_correction(self) -> OutageCorrection | None:
        if self.outages is None:
            return None
        linear = self.network.linear
        return OutageCorrection.of(self.outages, self.task, self.training_ranges, linear)

    @cached_property
    def combination(self) -> Combination:
        task = self.task
        gap = int(np.median(self.training_ranges.gap[task.own_channels]))
        periods = tuple(sorted(season.rows for season in task.lags.profiled))
        usual = self.network.scale.numpy()
        return Combination(Schedule.of(task.horizon, gap), usual, self.lateness.numpy(), periods)

    @property
    def is_combined(self) -> bool:
        """Whether any target's labels arrive in service, so that the combination can learn."""
        return self.combination.wait > 0

    @property
    def miss_memory(self) -> int:
        """How many rows before an origin have intervals whose misses steer its own."""
        return self.intervals.memory and self.intervals.memory + self.combination.wait

    @property
    def hindsight(self) -> int:
        """The rows that a forecast needs beyond `Lags.reach`. Older ones have no weight.

        The bounds follow the misses of earlier forecasts. Each of those was corrected by the
        errors of still earlier ones, and each of those read some rows before its own origin.
        """
        delay = max(channel.delay for channel in self.task.channels)
        frozen = max(self.conditioning.frozen_after.values(), default=0)
        learned = self.drift.memory
        read = ROUGHNESS_SPANS[-1]
        if self.is_combined:
            learned += self.combination.memory
            read = max(read, self.combination.reach)
        beyond_reach = max(0, read - self.task.lags.reach)
        return self.miss_memory + learned + beyond_reach + delay + frozen + _SPARE_ROWS

    def recognise(self, table: Table) -> np.ndarray | None:
        """Return the `Part` of each row of any table, or None if there is no way to tell."""
        landmarks = self.readings.landmarks if self.readings else None
        return self.provenance.seen.recognise(table, self.inputs, landmarks)
