"""Questions about a change to the plant."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.api.base import RunBase, is_page
from dualflow.causal.what_if.asking import what_if
from dualflow.causal.what_if.question import Question
from dualflow.causal.what_if.schedule import by_step, future_start
from dualflow.config import DataConfig
from dualflow.data.splits import Part
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, option
from dualflow.io.reading import Sources, read_table
from dualflow.io.writing import write_table
from dualflow.model.devices import plain_torch
from dualflow.model.dynamics.excerpt import Excerpt
from dualflow.model.dynamics.system import Dynamics
from dualflow.report.what_if import write_what_if
from dualflow.runs.folders import Location

FEWEST_TO_LEARN = 128  # rows; with fewer, the search for lags stops short of 8 rows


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
        """What happens in the `steps` rows from time `at`, or else after the last row, on a change.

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
            written = read_table(schedule, data, (), self.model.task.nodes, others=True)
            plan = by_step(written, self.model)
        question = Question.of(self.model, hold, shift, plan, reach, by)
        table = self.inputs.table(series)
        if at is None and schedule is not None:
            at = future_start(written, table, self.model.task)
        answer = what_if(self._dynamics_for(table), table, question, at, steps)
        result = answer.table()
        if is_page(out):
            write_what_if(answer, table.source, self.model.provenance.units, Path(str(out)))
        elif out is not None:
            write_table(result, out)
        return result

    def _dynamics_for(self, table: Table) -> Dynamics:
        """A format-1 run kept no readings: it reads its data again, or else learns from these."""
        model = self.model
        if self._dynamics is None and model.excerpt is not None:
            self._dynamics = Dynamics(model, model.excerpt)
        if self._dynamics is None:
            try:
                own = self.inputs.table(None)
            except DualFlowError:
                if (rows := int(table.frame.count().median())) < FEWEST_TO_LEARN:
                    raise DualFlowError(
                        "This run is from an earlier version and its training data is not at "
                        f"hand, so the effects must be learned from {table.source}, whose {rows} "
                        f"rows of readings are too few. Give at least {FEWEST_TO_LEARN} with "
                        f"{option('series')}, or train the run again."
                    ) from None
                logging.getLogger("dualflow").warning(
                    "This run is from an earlier version and its training data is not at hand, so "
                    "the effects are learned from %s.",
                    table.source,
                )
                return self._learned_from(table, None)
            self._dynamics = self._learned_from(
                own, model.provenance.seen.recognise(own, model.inputs)
            )
        return self._dynamics

    def _learned_from(self, table: Table, parts: np.ndarray | None) -> Dynamics:
        model, conditioning = self.model, self.model.conditioning
        seen = np.ones(len(table.frame), bool)
        if parts is not None and (parts <= Part.VAL).any():
            seen = parts <= Part.VAL
        upsets = conditioning.upsets_in_hindsight(table, seen)
        return Dynamics(
            model, Excerpt.of(table, seen, model.task, model.scaling, conditioning, upsets)
        )
