"""Training into a run folder, so that an interruption at any moment loses at most one epoch."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from dualflow.config import Config, dump_config
from dualflow.io.writing import write_table, write_text
from dualflow.errors import DualFlowError, listing
from dualflow.runs import folders
from dualflow.model.calibration import fit_centres
from dualflow.runs.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from dualflow.model.loop import fit
from dualflow.model.problem import Problem


def resume_point(problem: Problem, folder: Path | None) -> Checkpoint | None:
    """The last checkpoint in `folder`, if there is one and it belongs to this very problem."""
    if folder is None or not (folder / folders.LAST).exists():
        return None
    last = load_checkpoint(folder / folders.LAST)
    before, now = _settings(last.model.config), _settings(problem.model.config)
    changed = [f"{key} was {value}" for key, value in before.items() if now[key] != value]
    if changed or last.digest != problem.digest:
        what = f"config has changed ({listing(changed)})" if changed else "data has changed"
        raise DualFlowError(
            f"Cannot resume {folder}: the {what}. Put it back, or train into a new folder."
        )
    return last


def _settings(config: Config) -> dict[str, object]:
    """The keys that decide the result. The files are judged by their contents, not their place."""
    free = {"data": {"series", "graph"}, "train": {"device"}}
    sections = config.model_dump(mode="json", exclude=free)
    return {f"{s}.{key}": value for s, keys in sections.items() for key, value in keys.items()}


def train_into(
    folder: Path, problem: Problem, device: torch.device, resumed: Checkpoint | None, progress: bool
) -> Checkpoint:
    """Train, keeping the folder's config, checkpoints and history current. Returns the best."""
    write_text(folders.HEADING + dump_config(problem.model.config), folder / folders.CONFIG)
    for leftover in folder.rglob(".????????????.tmp.*"):  # of a process that was killed mid-write
        leftover.unlink()

    def save(checkpoint: Checkpoint, best: bool) -> None:
        if best:  # first, so that the last checkpoint never tells of a best one that is not there
            save_checkpoint(replace(checkpoint, optimiser={}), folder / folders.BEST)
        save_checkpoint(checkpoint, folder / folders.LAST)
        write_table(pd.DataFrame(checkpoint.history), folder / folders.HISTORY)

    history = fit(problem, device, save, resumed, progress)
    write_table(pd.DataFrame(history), folder / folders.HISTORY)
    best = replace(load_checkpoint(folder / folders.BEST), history=history)
    best.model.config = problem.model.config  # the data may have moved since that epoch
    fit_centres(best.model, problem.train)
    save_checkpoint(best, folder / folders.BEST)
    return best
