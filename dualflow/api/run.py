"""A trained run, and the questions that can be put to it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from dualflow.api.attention import Attributions
from dualflow.api.discovery import GraphChecks
from dualflow.api.explanations import Explanations
from dualflow.api.forecasts import Forecasts
from dualflow.api.incidents import Incidents
from dualflow.api.inputs import with_reading
from dualflow.api.interventions import Interventions
from dualflow.api.records import Records, write_records
from dualflow.api.reports import Reports
from dualflow.io.reading import Sources
from dualflow.model.training.devices import plain_torch
from dualflow.runs import folders, session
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


class Run(Forecasts, Explanations, Attributions, GraphChecks, Interventions, Incidents, Reports):
    """Each method takes `series` as files or a DataFrame, and returns a DataFrame.

    Without `series` it reads the data that the run was trained on. With `out` it also writes the
    result. The result's `attrs["notes"]` says in sentences what it shows.

    Attributes:
        history: the training loss and validation error of each epoch.
    """

    records: Records | None = None  # what `fit` leaves for `save`

    @plain_torch()
    def save(self, folder: Location | None = None, series: Sources | None = None) -> Path:
        """Write a finished run into a new `folder`, by default one under `runs/`, and return it.

        `series` is needed only for a loaded run whose own data is not at hand.
        """
        place = folders.choose_folder(folder, False, "folder")
        records = self.records
        if records is None:
            subset = self.inputs.subset(series, None)
            own = self.folder and folders.started(self.folder) and self.folder / folders.GRAPH
            records = Records(subset.split, subset.samples, own if own and own.is_file() else None)
        place = place or folders.new_folder()
        with folders.claimed(place, resume=False):
            session.begin(place, self.saved)
            write_records(self.saved, records, place)
        self.inputs.checkpoint = (place / folders.BEST).absolute()
        return place

    def __repr__(self) -> str:
        place = self.folder or "in memory"
        return f"<Run {place}: {self.config.model.kind} model, {len(self.targets)} targets>"
