"""The rows of a table that a question is asked about: train, val, test or all."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dualflow.data.splits import Part, kept_rows
from dualflow.data.table import Table
from dualflow.data.windows.samples import Samples
from dualflow.errors import DualFlowError, option
from dualflow.model.model import Model

SPLITS = ("train", "val", "test", "all")
_LOG = logging.getLogger("dualflow")


@dataclass(frozen=True)
class Subset:
    """Samples of `table` whose labels lie in the named `split`.

    Attributes:
        parts: the `Part` of every row, or None if the table cannot be matched to the training data.
    """

    table: Table
    split: str
    parts: np.ndarray | None
    samples: Samples


def select(model: Model, table: Table, split: str | None, own: bool) -> Subset:
    """Return the samples of a `split`: by default the test rows, or else the validation rows.

    `own` says that the table comes from the run's own file, which may have changed since.
    """
    if split not in (None, *SPLITS):
        raise DualFlowError(f"The split '{split}' is not one of {', '.join(SPLITS)}.")
    seen = model.provenance.seen
    parts = model.recognise(table)
    if parts is None and split != "all":
        problem = (
            f"{table.source} has no dates in common with the run and does not hold the readings "
            "it was trained on, so training and test rows cannot be told apart."
        )
        if own or split:
            raise DualFlowError(
                f"{problem} Use {option('split', 'all')}, or give the original with "
                f"{option('series')}."
            )
        _LOG.warning("%s All its rows are used.", problem)
        split = "all"

    if isinstance(table.frame.index, pd.DatetimeIndex) and seen.spans:
        kept = kept_rows(table, model.config.data)
        parts = np.where(kept, np.asarray(parts), Part.EXCLUDED)
    else:  # row numbers mean other moments in another file, so go by the rows recognised
        kept = np.full(len(table.frame), True) if parts is None else parts != Part.EXCLUDED
    series = model.series(table, kept)

    for name in [split] if split else ["test", "val"]:
        rows = kept if name == "all" else np.asarray(parts) == Part[name.upper()]
        samples = Samples.within(series, rows)
        if len(samples.origins):
            if name == "val" and not split:
                _LOG.warning("%s has no test rows, so the validation rows are used.", table.source)
            return Subset(table, name, parts, samples)
    wanted = "rows" if split == "all" else f"{split or 'test'} rows"
    raise DualFlowError(
        f"{table.source} has no {wanted} with a "
        f"reading of a target and a full window of {series.span} rows. Give a longer period that "
        f"holds the targets, or another {option('split')}."
    )
