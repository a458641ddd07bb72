"""The files of a finished run."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dualflow.causal.attribution.attention import summarise_attention
from dualflow.data.windows.samples import Samples
from dualflow.evaluation.metrics import as_json, evaluate
from dualflow.io.writing import write_table, write_text
from dualflow.report.attention import write_attention
from dualflow.report.description import trained_on
from dualflow.runs import folders
from dualflow.runs.checkpoint import Checkpoint, save_checkpoint


class Records(NamedTuple):
    """The held-out `samples` that a run's metrics are taken on, and its discovered `edges`.

    A run that was saved before has those, with their evidence, only in its folder's file.
    """

    split: str
    samples: Samples
    edges: pd.DataFrame | Path | None = None


def write_records(saved: Checkpoint, records: Records, folder: Path) -> None:
    """Write the model and its results. The metrics come last, and mark the run as finished."""
    model = saved.model
    save_checkpoint(saved, folder / folders.BEST)
    write_table(pd.DataFrame(saved.progress.history), folder / folders.HISTORY)
    if isinstance(records.edges, Path):
        write_text(records.edges.read_text("utf-8"), folder / folders.GRAPH)
    elif model.provenance.discovered:
        pairs = pd.DataFrame(list(model.task.graph.edges), columns=["cause", "effect"])
        write_table(pairs if records.edges is None else records.edges, folder / folders.GRAPH)
    attention = summarise_attention(model, records.samples)
    write_attention(attention, trained_on(model), folder / folders.ATTENTION)
    contents = as_json(evaluate(model, records.samples, records.split))
    write_text(json.dumps(contents, indent=1, ensure_ascii=False), folder / folders.METRICS)
