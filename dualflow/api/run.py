"""A trained run, and the questions that can be put to it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from dualflow.api.attention import Attributions
from dualflow.api.discovery import GraphChecks
from dualflow.api.forecasts import Forecasts
from dualflow.api.incidents import Incidents
from dualflow.api.inputs import with_reading
from dualflow.api.interventions import Interventions
from dualflow.api.reports import Reports
from dualflow.model.devices import plain_torch
from dualflow.runs import folders
from dualflow.runs.checkpoint import load_checkpoint
from dualflow.runs.folders import Location

log = logging.getLogger("dualflow")


@plain_torch()
def load(run: Location | None = None, overrides: Sequence[str] = ()) -> "Run":
    """Open a run folder or a checkpoint file; by default the newest finished run under `runs/`.

    `overrides` change how files are read, such as "data.encoding=utf-8".
    """
    path = folders.find_checkpoint(run)
    if run is not None and Path(run).is_dir() and not folders.finished(path.parent):
        log.warning("%s is not finished, so this is its best epoch so far.", run)
    checkpoint = load_checkpoint(path)
    checkpoint.model = with_reading(checkpoint.model, overrides)
    return Run(checkpoint, path)


class Run(Forecasts, Attributions, GraphChecks, Interventions, Incidents, Reports):
    """Each method takes `series` as files or a DataFrame, and returns a DataFrame.

    Without `series` it reads the data that the run was trained on. With `out` it also writes the
    result. The result's `attrs["notes"]` says in sentences what it shows.

    Attributes:
        history: the training loss and validation error of each epoch.
    """

    def __repr__(self) -> str:
        place = self.folder or "in memory"
        return f"<Run {place}: {self.config.model.kind} model, {len(self.targets)} targets>"
