"""The data that a question to a run is about, and the files that its answer must not replace."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dualflow.config import load_config
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, option
from dualflow.io.reading import Sources, read_table
from dualflow.model.model import Model
from dualflow.model.subset import Subset, select
from dualflow.runs import folders

READING_KEYS = "time episode time_format timezone resample missing good_quality decimal encoding"


@dataclass
class Inputs:
    """Wherever `series` is None, the run's own data is meant.

    Attributes:
        checkpoint: the file that holds the model; None until it is saved.
        given: the data handed to `fit` or `train` in this process, in place of `data.series`.
    """

    model: Model
    checkpoint: Path | None = None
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
        """`read_for`, with a notice of whatever was not already said of the training data."""
        table = read_for(self.model, self._own() if series is None else series, required, others)
        for note in table.notes:
            if note not in self.model.provenance.notes:
                logging.getLogger("dualflow").warning("%s", note)
        return table

    def subset(self, series: Sources | None, split: str | None) -> Subset:
        return select(self.model, self.table(series), split, self.is_own(series))

    def protect(self, series: Sources | None, *outputs: folders.Location | None) -> None:
        """Refuse to write over an input or a file of the run."""
        data = self.model.config.data
        parts = [self.checkpoint.parent / name for name in folders.FILES] if self.checkpoint else []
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
        raise DualFlowError(
            f"The run was trained on {what}. Give the data with {option('series')}."
        )


def _files(sources: object) -> set[Path]:
    """The existing files among `sources`, with links followed."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | Path)]
    return {path.resolve() for path in paths if path.exists()}


def with_reading(model: Model, overrides: Sequence[str]) -> Model:
    """The same model with other options for reading files, such as "data.encoding=utf-8"."""
    keys = {text.partition("=")[0].strip().removeprefix("data.") for text in overrides}
    config = load_config(model.config, overrides)
    if fixed := sorted(keys.difference(READING_KEYS.split())):
        raise DualFlowError(
            f"Changing {fixed[0]} needs a new run. For a trained one, {option('overrides')} takes "
            f"only these keys of data: {', '.join(READING_KEYS.split())}."
        )
    settled = {k: v for k, v in model.provenance.settled.items() if k not in keys}
    return replace(model, config=config, provenance=replace(model.provenance, settled=settled))


def read_for(
    model: Model, source: Sources, required: Sequence[str] | None = None, others: bool = False
) -> Table:
    """A table with the `required` columns (by default the inputs) and any other nodes."""
    required = model.inputs if required is None else required
    data = model.config.data.model_copy(update=model.provenance.settled)
    optional = sorted(set(model.layout.nodes).difference(required))
    try:
        table = read_table(source, data, required, optional, others)
    except DualFlowError as error:
        if key := re.search(rf"data\.({READING_KEYS.replace(' ', '|')})\b", str(error)):
            raise DualFlowError(
                f"{error} For a trained run, add {option('overrides', f'{key[0]}=VALUE')}."
            ) from None
        raise
    table.require_step(model.provenance.step)
    for name, unit in table.units.items():
        if model.provenance.units.get(name, unit) != unit:
            table.notes.append(
                f"{name} is in {unit} here, but was trained in {model.provenance.units[name]}."
            )
    return table
