"""Training into a run folder, so that an interruption at any moment loses little."""

import math
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from dualflow.config import Config, dump_config
from dualflow.errors import DualFlowError, listing
from dualflow.io.writing import write_table, write_text
from dualflow.model.problem import Problem
from dualflow.model.training.loop import Progress
from dualflow.runs import folders
from dualflow.runs.checkpoint import Checkpoint, load_checkpoint, save_checkpoint, save_readings


def resume_point(problem: Problem, folder: Path | None) -> Progress | None:
    """Return how far training in `folder` had come, if it had begun and on this very problem."""
    if folder is None or not (folder / folders.LAST).exists():
        return None
    last = load_checkpoint(folder / folders.LAST)
    if last.progress.state is None:
        if folders.finished(folder):
            return None
        raise DualFlowError(
            f"Cannot resume {folder}: an earlier release began it. Its best epoch so far can be "
            "used as it is; to train on, use a new folder."
        )
    before = _settings(last.model.config)
    now = _settings(problem.model.config)
    changed = [f"{key} was {value}" for key, value in before.items() if now[key] != value]
    if changed or last.digest != problem.digest:
        what = f"config has changed ({listing(changed)})" if changed else "data has changed"
        raise DualFlowError(
            f"Cannot resume {folder}: the {what}. Put it back, or train into a new folder."
        )
    return last.progress


def _settings(config: Config) -> dict[str, object]:
    """Return the keys that decide the result.

    The files are judged by their contents, not their place.
    """
    free = {"data": {"series", "graph"}, "train": {"device"}}
    sections = config.model_dump(mode="json", exclude=free)
    return {f"{s}.{key}": value for s, keys in sections.items() for key, value in keys.items()}


def begin(folder: Path, checkpoint: Checkpoint) -> None:
    """Write the config, which marks the folder as a run's, and the training readings."""
    write_text(folders.HEADING + dump_config(checkpoint.model.config), folder / folders.CONFIG)
    save_readings(checkpoint, folder)
    for leftover in folder.rglob(".????????????.tmp.*"):  # of a process that was killed mid-write
        leftover.unlink()


def saving_to(
    folder: Path, problem: Problem, resumed: Progress | None
) -> Callable[[Progress], None]:
    """Return what keeps the folder's checkpoints and history current during training."""
    lowest = min(
        (entry["val_error"] for entry in (resumed or Progress()).history), default=math.inf
    )

    def save(progress: Progress) -> None:
        nonlocal lowest
        if (error := progress.history[-1]["val_error"]) < lowest:
            lowest = error  # written first, so that a last checkpoint never stands alone
            best = Checkpoint(problem.model, Progress(progress.history), problem.digest)
            save_checkpoint(best, folder / folders.BEST)
        save_checkpoint(Checkpoint(problem.model, progress, problem.digest), folder / folders.LAST)
        write_table(pd.DataFrame(progress.history), folder / folders.HISTORY)

    return save
