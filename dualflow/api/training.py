"""`dualflow.fit` and `dualflow.train`: from data and settings to a run."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import distributed

from dualflow.api.inputs import spelled
from dualflow.api.records import Records, write_records
from dualflow.api.run import Run, load
from dualflow.causal.discovery.engine import discover_graph
from dualflow.config import Config, load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.splits import Part
from dualflow.data.table import Table
from dualflow.errors import option
from dualflow.io.graphs.reading import GraphSource
from dualflow.io.reading import Sources, read_inputs
from dualflow.model.problem import Problem, build_problem, split
from dualflow.model.training import loop
from dualflow.model.training.devices import is_leader, plain_torch, training_device
from dualflow.runs import folders, session
from dualflow.runs.checkpoint import Checkpoint

Keys = Mapping[str, Any] | None
_MOST_NOTES = 12  # fit on a screen with the summary


@plain_torch()
def fit(
    series: Sources,
    graph: GraphSource | None = None,
    *,
    data: Keys = None,
    model: Keys = None,
    train: Keys = None,
    verbose: bool = False,
) -> Run:
    """Train a model in memory. Nothing is written until `Run.save`.

    Args:
        series: a DataFrame, a file, or a list of either.
        graph: a file, a DataFrame, a networkx graph or (cause, effect) pairs. Without one, it is
            discovered on the training rows.
        data, model, train: the keys of the config's three sections.
        verbose: show what was understood, and progress, on standard error.
    """
    config = with_sources(
        load_config({"data": data, "model": model, "train": train}), series, graph
    )
    with training_device(config.train) as device:
        problem, edges = read_problem(config, series, graph, verbose)
        if verbose:
            _introduce(problem, device)
        return _run(problem, loop.fit(problem, device, show=verbose), edges, series)


@plain_torch()
def train(
    config: folders.Location | Mapping[str, Any] | Config | None = None,
    *,
    series: Sources | None = None,
    graph: GraphSource | None = None,
    out: folders.Location | None = None,
    overrides: Sequence[str] = (),
    resume: bool = False,
    verbose: bool = True,
) -> Run:
    """Train a model into a run folder, with checkpoints on the way, and return the run.

    Args:
        config: a YAML file or the same as a mapping.
        series, graph: as for `fit`; they stand in for `data.series` and `data.graph`.
        out: the run folder; by default a new one under `runs/`.
        overrides: settings such as "train.epochs=3".
        resume: continue the unfinished run in `out`, or the newest one under `runs/`.
        verbose: show what was understood, and progress, on standard error.
    """
    settings = with_sources(load_config({} if config is None else config, overrides), series, graph)
    folder = folders.choose_folder(out, resume)
    verbose = verbose and is_leader()
    with training_device(settings.train) as device:
        problem, edges = read_problem(settings, series, graph, verbose)
        resumed = session.resume_point(problem, folder)
        if folder and folders.finished(folder):
            if verbose:
                print(f"{folder} is already finished.", file=sys.stderr)
            return load(folder)
        if verbose:
            _introduce(problem, device)
        place: list[Path | None] = [None]
        if is_leader():
            folder = folder or folders.new_folder()
            try:
                with folders.claimed(folder, resume):
                    session.begin(folder, Checkpoint(problem.model, digest=problem.digest))
                    pause = session.saving_to(folder, problem, resumed)
                    progress = loop.fit(problem, device, pause, resumed, verbose)
                    run = _run(problem, progress, edges, series)
                    assert run.records
                    write_records(run.saved, run.records, folder)
            except KeyboardInterrupt as stop:
                again = f"{option('resume', True)} {option('out', str(folder))}"
                stop.add_note(f"To go on, repeat the command with: {again}")
                raise
            place = [(folder / folders.BEST).absolute()]
        else:
            run = _run(problem, loop.fit(problem, device, None, resumed), edges, series)
        if distributed.is_initialized():
            distributed.broadcast_object_list(place)
    run.inputs.checkpoint, run.records = place[0], None
    return run


def read_problem(
    config: Config,
    series: Sources | None = None,
    graph: GraphSource | None = None,
    verbose: bool = False,
) -> tuple[Problem, pd.DataFrame | None]:
    """Return the problem that the data poses, and any edges that were discovered for it."""
    table, causal, _ = read_inputs(config.data, series, graph)
    return problem_of(spelled(config, list(table.frame.columns)), table, causal, verbose)


def problem_of(
    config: Config, table: Table, causal: CausalGraph | None, verbose: bool = False
) -> tuple[Problem, pd.DataFrame | None]:
    """Return `read_problem` for a table that has been read. Without a graph, one is found."""
    if causal is not None or config.data.soft_sensor:
        graph = causal or CausalGraph(tuple(table.frame.columns), edges=())
        return build_problem(config, table, graph), None
    found = discover_graph(table, split(table, config) == Part.TRAIN, config, progress=verbose)
    data = config.data.model_copy(update={"targets": config.data.targets or "all"})
    config = config.model_copy(update={"data": data})
    return build_problem(config, table, found.graph, discovered=True), found.edges


def _run(
    problem: Problem, progress: loop.Progress, edges: pd.DataFrame | None, series: Sources | None
) -> Run:
    run = Run(Checkpoint(problem.model, loop.Progress(progress.history), problem.digest))
    run.inputs.remember(series)
    run.records = Records(*problem.held_out(), edges)
    return run


def with_sources(config: Config, series: Sources | None, graph: GraphSource | None) -> Config:
    """Return the config that names the files really used, and none in place of data in memory."""
    tree = config.model_dump()
    for key, source in {"series": series, "graph": graph}.items():
        if source is not None:
            parts = source if isinstance(source, list | tuple) and key == "series" else [source]
            named = all(isinstance(part, str | os.PathLike) and str(part) != "-" for part in parts)
            tree["data"][key] = source if named else None
    return load_config(tree)


def _introduce(problem: Problem, device: torch.device) -> None:
    """Print what was understood of the data, so that a user can stop a wrong training early."""
    known = problem.model.provenance
    notes = known.notes[-_MOST_NOTES:]
    if earlier := len(known.notes) - len(notes):
        notes.append(f"{earlier} more notes on single columns are in the report.")
    lines = [*known.summary.items(), ("Device", str(device)), *(("Note", note) for note in notes)]
    print(*(f"{heading:8} {text}" for heading, text in lines), sep="\n", file=sys.stderr)
