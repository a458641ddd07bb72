"""Questions about a change to the plant."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.causal.what_if.asking import what_if
from dualflow.causal.what_if.question import Question
from dualflow.causal.what_if.schedule import by_step, future_start
from dualflow.config import DataConfig
from dualflow.data.inferred import InferredOptions
from dualflow.data.splits import Part
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, listing, option
from dualflow.io.reading import Sources, read_table
from dualflow.io.writing import write_table
from dualflow.model.structural.system import Dynamics
from dualflow.model.structural.training_sample import TrainingSample
from dualflow.model.training.devices import plain_torch
from dualflow.report.what_if import write_what_if
from dualflow.runs.folders import READINGS, Location

_FEWEST_TO_LEARN = 128  # rows; with fewer, the search for lags stops short of 8 rows


class Interventions(RunBase):
    """The methods of `Run` that answer these."""

    _dynamics: Dynamics | None = None  # with the equations that earlier questions needed

    @plain_torch()
    def what_if(
        self,
        hold: Mapping[str, float] | None = None,
        at: object = None,
        steps: int | None = None,
        series: Sources | None = None,
        *,
        shift: Mapping[str, float] | None = None,
        schedule: Sources | None = None,
        reach: Mapping[str, float] | None = None,
        by: str | None = None,
        out: Location | None = None,
    ) -> pd.DataFrame:
        """Return the effect of a change in `steps` rows from time `at`, or after the last row.

        Args:
            hold, shift: tags with the value to keep them at, or to add to them.
            schedule: a table with a column per tag and a row per step.
            reach, by: a tag with the value that it is to end at, and the tag to set for that.
        """
        self.inputs.protect(series, out)
        self.inputs.protect(schedule, out)
        plan = None
        if schedule is not None:
            data = DataConfig(encoding=self.config.data.encoding)
            inferred = InferredOptions(hours=self.model.provenance.inferred.hours)
            written = read_table(schedule, data, (), self.model.task.nodes, True, inferred)
            plan = by_step(written, self.model)
        question = Question.of(self.model, hold, shift, plan, reach, by)
        table = self.inputs.table(series)
        if at is None and schedule is not None:
            at = future_start(written, table, self.model.task)
        answer = what_if(self._dynamics_for(table, question), table, question, at, steps)
        result = answer.table()
        if is_page(out):
            write_what_if(answer, table.source, self.model.provenance.units, Path(str(out)))
        elif out is not None:
            write_table(result, out)
        return result

    def _dynamics_for(self, table: Table, question: Question) -> Dynamics:
        """Return the equations of the training rows or, if those are not at hand, of `table`."""
        if self._dynamics is None and (sample := self._training_sample()):
            self._dynamics = Dynamics(self.model, sample)
        if self._dynamics is not None:
            return self._dynamics

        _require_enough_to_learn(table, question.held)
        logging.getLogger("dualflow").warning(
            "The run's training readings are not at hand, so the effects are learned from %s.",
            table.source,
        )
        return Dynamics(self.model, self._sample_of(table, np.ones(len(table.frame), bool)))

    def _training_sample(self) -> TrainingSample | None:
        """Return the readings that the run kept or, without them, those of its training file."""
        model = self.model
        if model.readings and model.readings.sample:
            return model.readings.sample
        try:
            own = self.inputs.table(None)
        except DualFlowError:
            return None
        parts = model.recognise(own)
        if parts is None:
            return None
        seen = parts <= Part.VAL
        is_whole = 2 * seen.sum() > model.provenance.seen.count  # the file may have rolled on
        return self._sample_of(own, seen) if is_whole else None

    def _sample_of(self, table: Table, rows: np.ndarray) -> TrainingSample:
        model = self.model
        readings = model.prepared(table)
        upsets = readings.upsets_in_hindsight(rows)
        return TrainingSample.of(readings, rows, upsets, model.task, model.scaling)


def _require_enough_to_learn(table: Table, held: Sequence[str]) -> None:
    """Refuse a table that is too short to show any effect, or in which a `held` tag stood still."""
    rows = int(table.frame.count().median())
    still = [name for name in held if name not in table.frame or table.frame[name].nunique() < 2]
    if rows < _FEWEST_TO_LEARN:
        problem = f"whose {rows} rows of readings are too few. Give at least {_FEWEST_TO_LEARN}"
    elif still:
        problem = f"in which {listing(still)} never moved. Give a period with such moves"
    else:
        return
    raise DualFlowError(
        f"The run's training readings are not at hand, so the effects must be learned from "
        f"{table.source}, {problem} with {option('series')}, or use a run folder that holds "
        f"{READINGS}."
    )
