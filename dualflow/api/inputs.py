"""The data that a question to a run is about, and the files that its answer must not replace."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dualflow.config import Config, load_config
from dualflow.config.reading import NeedsKey, ReadingKeys
from dualflow.data.names import match_name
from dualflow.data.table import Table, describe_step
from dualflow.errors import DualFlowError, option
from dualflow.io.ownership import files_among, is_input
from dualflow.io.reading import Sources, read_table
from dualflow.model.model import Model
from dualflow.model.subset import Subset, select
from dualflow.runs import folders

READING_KEYS = [
    k for k in ReadingKeys.model_fields if k not in ("max_gap", "on_change") and "graph" not in k
]


@dataclass
class Inputs:
    """Wherever `series` is None, the run's own data is meant.

    Attributes:
        checkpoint: the file that holds the model; None until it is saved.
        given: the data handed to `fit` or `train` in this process, in place of `data.series`.
        kept: `given` as it was then, whatever the caller has done to it since.
    """

    model: Model
    checkpoint: Path | None = None
    given: Sources | None = None
    kept: Sources | None = None

    def remember(self, series: Sources | None) -> None:
        """Take `series` for the run's own data. pandas copies a frame only once it is changed."""
        parts: Sequence[Any] = series if isinstance(series, list | tuple) else [series]
        kept = [part.copy(deep=False) if isinstance(part, pd.DataFrame) else part for part in parts]
        self.given = series
        self.kept = kept if kept[1:] else kept[0]

    def is_own(self, series: Sources | None) -> bool:
        if series is None or series is self.given:
            return True
        return bool(files_among(series) & files_among(self.model.config.data.series))

    def first_other(self, series: Sources | None) -> str:
        """Return a name for the first of `series` that is not the run's own, or "" if all are."""
        for source in series if isinstance(series, list | tuple) else [series]:
            if not self.is_own(source) and series is not self.given:
                return Path(source).stem if isinstance(source, str | Path) else "other"
        return ""

    def table(
        self, series: Sources | None, required: list[str] | None = None, others: bool = False
    ) -> Table:
        """Return the table for a question, and log any note that the training data did not get."""
        table = read_for(self.model, self.own() if series is None else series, required, others)
        for note in table.notes:
            if note not in self.model.provenance.notes:
                logging.getLogger("dualflow").warning("%s", note)
        return table

    def subset(self, series: Sources | None, split: str | None) -> Subset:
        return select(self.model, self.table(series), split, self.is_own(series))

    def is_input(self, path: Path, series: Sources | None = None) -> bool:
        """Return whether `path` is among `series`, part of the run, or a training file."""
        data = self.model.config.data
        parts = [self.checkpoint.parent / name for name in folders.FILES] if self.checkpoint else []
        own = [*data.series, *([data.graph] if data.graph else [])]
        places = [*own, *files_among([self.checkpoint, *parts]), *files_among(series)]
        return is_input(path, places, self.model.provenance.inferred.inputs)

    def protect(self, series: Sources | None, *outputs: folders.Location | None) -> None:
        """Refuse to write over an input or a file of the run."""
        paths = [Path(out).expanduser().resolve() for out in outputs if out is not None]
        if len(set(paths)) < len(paths):
            raise DualFlowError(
                f"Two results would be written to {paths[0]}. Name a file for each."
            )
        for out in outputs:
            if out is not None and self.is_input(Path(out), series):
                raise DualFlowError(f"{out} is an input or part of the run. Write to another file.")

    def own(self) -> Sources:
        """Return the data that the run was trained on."""
        files = self.model.config.data.series
        gone = [f"{file}, which is no longer there" for file in files if not file.exists()]
        if files and not gone:
            return files
        if not files and self.kept is not None:
            return self.kept
        what = gone[0] if gone else "a DataFrame or a stream, which is not saved with it"
        raise DualFlowError(
            f"The run was trained on {what}. Give the data with {option('series')}."
        )


def with_reading(model: Model, overrides: Sequence[str]) -> Model:
    """Return the same model with other options for reading files, such as "data.encoding=utf-8"."""
    keys = {text.partition("=")[0].strip().removeprefix("data.") for text in overrides}
    config = load_config(model.config, overrides)
    if fixed := sorted(keys.difference(READING_KEYS)):
        raise DualFlowError(
            f"Changing {fixed[0]} needs a new run. For a trained one, {option('overrides')} takes "
            f"only these keys of data: {', '.join(READING_KEYS)}."
        )
    undone: dict[str, Any] = dict.fromkeys(keys & {"time_format", "decimal", "good_quality"})
    inferred = replace(model.provenance.inferred, **undone)
    return replace(model, config=config, provenance=replace(model.provenance, inferred=inferred))


def read_for(
    model: Model, source: Sources, required: Sequence[str] | None = None, others: bool = False
) -> Table:
    """Return a table with the `required` columns (by default the inputs) and any other nodes."""
    required = model.inputs if required is None else required
    data, inferred = model.config.data, model.provenance.inferred
    optional = sorted(set(model.task.nodes).difference(required))
    try:
        table = read_table(source, data, required, optional, others, inferred)
        table.require_step(model.provenance.step)
    except NeedsKey as error:
        if not error.key:
            raise
        raise DualFlowError(_for_a_trained_run(error, model)) from None
    for name, unit in table.units.items():
        if model.provenance.units.get(name, unit) != unit:
            table.notes.append(
                f"{name} is in {unit} here, but was trained in {model.provenance.units[name]}."
            )
    return table


def _for_a_trained_run(error: NeedsKey, model: Model) -> str:
    """Return the message of `error`, with the way to set its key without training again."""
    step = model.provenance.step
    if error.key == "resample" and error.problem and step:
        is_dated = bool(model.provenance.seen.spans)
        own_step = describe_step(pd.Timedelta(seconds=step) if is_dated else step)
        remedy = option("overrides", f"data.resample={own_step}")
        return f"{error.problem} To average them onto the run's step, add {remedy}."
    if error.key == "episode" and error.problem:
        remedy = option("overrides", "data.episode=COLUMN")
        return f"{error.problem} Give only one of them or, to treat each on its own, add {remedy}."
    return f"{error} For a trained run, add {option('overrides', f'data.{error.key}=VALUE')}."


def spelled(config: Config, columns: list[str]) -> Config:
    """Return the config with its names of columns spelled as the table does."""
    spelt: dict[str, Any] = {}
    for key in ("targets", "known", "angles", "as_read", "delay", "bounds"):
        names = getattr(config.data, key)
        if isinstance(names, tuple | dict) and (key, names) != ("as_read", ("all",)):
            found = {match_name(name, columns, f"data.{key}"): name for name in names}
            keyed = isinstance(names, dict)
            spelt[key] = {new: names[old] for new, old in found.items()} if keyed else tuple(found)
    return config.model_copy(update={"data": config.data.model_copy(update=spelt)})
