"""What every question to a run starts from."""

from pathlib import Path

import pandas as pd

from dualflow.api.inputs import Inputs
from dualflow.config import Config
from dualflow.errors import DualFlowError, option
from dualflow.io.reading import Sources
from dualflow.runs import folders
from dualflow.runs.checkpoint import Checkpoint


class RunBase:
    """A model with its history, its data and, once saved, its place on disk."""

    def __init__(self, checkpoint: Checkpoint, path: Path | None = None) -> None:
        self.saved, self.model = checkpoint, checkpoint.model
        self.history = pd.DataFrame(checkpoint.progress.history)
        self.inputs = Inputs(self.model, path and path.absolute())

    @property
    def checkpoint(self) -> Path | None:
        """The file that holds the model; None until the run is saved."""
        return self.inputs.checkpoint

    @property
    def folder(self) -> Path | None:
        return self.checkpoint and self.checkpoint.parent

    @property
    def config(self) -> Config:
        return self.model.config

    @property
    def targets(self) -> list[str]:
        return list(self.model.task.targets)

    def _place(self, name: str, series: Sources | None, suffix: str = "") -> Path:
        """Return where a result goes by default. One on other data never replaces the run's own."""
        if self.checkpoint is None:
            raise DualFlowError(f"This run has no folder. Save it first, or give {option('out')}.")
        if self.checkpoint.name != folders.BEST:
            name += f"-{self.checkpoint.stem}"
        if other := self.inputs.first_other(series):
            name += f"-{other}"
        return self.checkpoint.parent / f"{name}{suffix}"


def is_page(out: folders.Location | None) -> bool:
    return str(out).lower().endswith((".html", ".htm"))
