"""The data that a question to a run is about, and the files that its answer must not replace."""

import logging
from dataclasses import dataclass
from pathlib import Path

from dualflow.data.reading import Sources
from dualflow.data.table import Table
from dualflow.errors import DualFlowError
from dualflow.training import runs
from dualflow.training.model import Model
from dualflow.training.subset import Subset, select


@dataclass
class Inputs:
    """Wherever `series` is None, the run's own data is meant.

    Attributes:
        given: the data handed to `dualflow.train` in this process, in place of `data.series`.
    """

    model: Model
    checkpoint: Path
    given: Sources | None = None

    def is_own(self, series: Sources | None) -> bool:
        if series is None or series is self.given:
            return True
        return bool(_files(series) & _files(self.model.config.data.series))

    def first_other(self, series: Sources | None) -> str:
        """A name for the first of `series` that is not the run's own, or "" if all are."""
        for source in series if isinstance(series, list | tuple) else [series]:
            if not self.is_own(source) and series is not self.given:
                return Path(source).stem if isinstance(source, str | Path) else "other"
        return ""

    def table(
        self, series: Sources | None, required: list[str] | None = None, others: bool = False
    ) -> Table:
        """`Model.read`, with a notice of whatever was not already said of the training data."""
        table = self.model.read(self._own() if series is None else series, required, others)
        for note in table.notes:
            if note not in self.model.provenance.notes:
                logging.getLogger("dualflow").warning("%s", note)
        return table

    def subset(self, series: Sources | None, split: str | None) -> Subset:
        return select(self.model, self.table(series), split, self.is_own(series))

    def protect(self, series: Sources | None, *outputs: runs.Location | None) -> None:
        """Refuse to write over an input or a file of the run."""
        data = self.model.config.data
        parts = [self.checkpoint.parent / name for name in runs.FILES]
        kept = _files([*data.series, data.graph, self.checkpoint, *parts]) | _files(series)
        paths = [Path(out).expanduser().resolve() for out in outputs if out is not None]
        if len(set(paths)) < len(paths):
            raise DualFlowError(
                f"Two results would be written to {paths[0]}. Name a file for each."
            )
        for out in outputs:
            if _files(out) & kept:
                raise DualFlowError(f"{out} is an input or part of the run. Write to another file.")

    def _own(self) -> Sources:
        files = self.model.config.data.series
        gone = [f"{file}, which is no longer there" for file in files if not file.exists()]
        if files and not gone:
            return files
        if not files and self.given is not None:
            return self.given
        what = gone[0] if gone else "a DataFrame"
        raise DualFlowError(f"The run was trained on {what}. Give the data with --series.")


def _files(sources: object) -> set[Path]:
    """The existing files among `sources`, with links followed."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | Path)]
    return {path.resolve() for path in paths if path.exists()}
