"""A trained model with everything that its questions need: the contents of a checkpoint."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dualflow.data.inferred import InferredOptions
from dualflow.data.splits import SeenRows
from dualflow.data.table import Table
from dualflow.model.core import CoreModel
from dualflow.model.corrections.drift import Drift
from dualflow.model.corrections.outages import Outages
from dualflow.model.corrections.sparse import SparseTargets
from dualflow.model.corrections.training_ranges import TrainingRanges
from dualflow.model.intervals.conformal import Intervals
from dualflow.model.normal.residuals import NormalBehaviour
from dualflow.model.structural.training_sample import TrainingSample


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
    def hindsight(self) -> int:
        """The lookback: how many rows before an origin have forecasts that bear on its own.

        The intervals and the drift correction each remember some errors, and an error is known
        only once its label has arrived.
        """
        wait_for_label = self.task.horizon + 1 + max(self.task.delays.values(), default=0)
        memories = [rows for rows in (self.intervals.memory, self.drift.memory) if rows]
        return sum(rows + wait_for_label for rows in memories)

    def recognise(self, table: Table) -> np.ndarray | None:
        """Return the `Part` of each row of any table, or None if there is no way to tell."""
        landmarks = self.readings.landmarks if self.readings else None
        return self.provenance.seen.recognise(table, self.inputs, landmarks)
