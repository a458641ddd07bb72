"""`dualflow.train`: from a config to a finished run."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import distributed

from dualflow.api.run import Run, load
from dualflow.causal.attention import summarise_attention
from dualflow.config import Config, load_config
from dualflow.data.splits import Part
from dualflow.errors import option
from dualflow.evaluation.metrics import as_json, judged
from dualflow.io.formats import Source
from dualflow.io.reading import Sources
from dualflow.io.writing import write_text
from dualflow.model.devices import is_leader, plain_torch, training_device
from dualflow.model.loop import fit
from dualflow.model.problem import Problem, Samples, build_problem
from dualflow.report.attention import write_attention
from dualflow.runs import folders
from dualflow.runs.checkpoint import Checkpoint
from dualflow.runs.session import resume_point, train_into

_MOST_NOTES = 12


@plain_torch()
def train(
    config: folders.Location | Mapping[str, Any] | Config | None = None,
    *,
    series: Sources | None = None,
    graph: Source | None = None,
    out: folders.Location | None = None,
    overrides: Sequence[str] = (),
    resume: bool = False,
    verbose: bool = True,
) -> Run:
    """Train a model and write its run folder.

    Args:
        config: a YAML file or the same as a mapping.
        series, graph: files or DataFrames that stand in for `data.series` and `data.graph`.
        out: the run folder; by default a new one under `runs/`.
        overrides: settings such as "train.epochs=3".
        resume: continue the unfinished run in `out`, or the newest one under `runs/`.
        verbose: show what was understood, and progress, on standard error.
    """
    settings = _with_sources(
        load_config({} if config is None else config, overrides), series, graph
    )
    folder, verbose = folders.choose_folder(out, resume), verbose and is_leader()
    with training_device(settings.train) as device:
        problem = build_problem(settings, series, graph)
        resumed = resume_point(problem, folder)
        if folder and folders.finished(folder):
            if verbose:
                print(f"{folder} is already finished.", file=sys.stderr)
            return load(folder)
        if verbose:
            _introduce(problem, device)
        result: list[Any] = [None]
        if is_leader():
            folder = folder or folders.new_folder()
            try:
                with folders.claimed(folder, resume):
                    best = train_into(folder, problem, device, resumed, verbose)
                    _finish(folder, problem, best)
            except KeyboardInterrupt as stop:
                again = f"{option('resume', True)} {option('out', str(folder))}"
                stop.add_note(f"To go on, repeat the command with: {again}")
                raise
            result = [Run(best, folder / folders.BEST)]
        else:
            fit(problem, device, lambda *_: None, resumed)
        if distributed.is_initialized():
            distributed.broadcast_object_list(result)
    result[0].inputs.given = series
    return result[0]


def _with_sources(config: Config, series: Sources | None, graph: Source | None) -> Config:
    """The config that names the files really used, and none in place of a DataFrame."""
    tree = config.model_dump()
    for key, source in {"series": series, "graph": graph}.items():
        if source is not None:
            parts = source if isinstance(source, list | tuple) else [source]
            tree["data"][key] = None if any(isinstance(p, pd.DataFrame) for p in parts) else source
    return load_config(tree)


def _introduce(problem: Problem, device: torch.device) -> None:
    known = problem.model.provenance
    notes = known.notes[-_MOST_NOTES:]
    if earlier := len(known.notes) - len(notes):
        notes.append(f"{earlier} more notes on single columns are in the report.")
    lines = [*known.summary.items(), ("Device", str(device)), *(("Note", note) for note in notes)]
    print(*(f"{heading:8} {text}" for heading, text in lines), sep="\n", file=sys.stderr)


def _finish(folder: Path, problem: Problem, best: Checkpoint) -> None:
    """Write attention and metrics for the test rows, or the validation rows if there are none."""
    for part in (Part.TEST, Part.VAL):
        samples = Samples.within(problem.series, problem.parts == part)
        if len(samples.origins):
            break
    write_attention(summarise_attention(best.model, samples), folder / folders.ATTENTION)
    contents = as_json(judged(best.model, samples, part.name.lower()))
    write_text(json.dumps(contents, indent=1, ensure_ascii=False), folder / folders.METRICS)
