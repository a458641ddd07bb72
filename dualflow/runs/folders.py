"""Run folders: their files, where they are found, and which may be written to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from dualflow.errors import DualFlowError, option

RUNS = Path("runs")
CONFIG, BEST, LAST, HISTORY = "config.yaml", "best.safetensors", "last.safetensors", "history.csv"
METRICS = "metrics.json"  # written last, so it marks a finished run
GRAPH = "graph.csv"  # if it was discovered
READINGS = "readings.safetensors"  # all that the run keeps of the plant's readings
FILES = (CONFIG, BEST, LAST, READINGS, HISTORY, GRAPH, METRICS)
ATTENTION = "attention"
HEADING = "# The settings of this run, as DualFlow resolved them.\n"

Location = str | os.PathLike[str]


def finished(folder: Path) -> bool:
    return (folder / METRICS).is_file()


def _newest(marker: str, done: bool) -> Path | None:
    files = [file for file in RUNS.glob(f"*/{marker}") if finished(file.parent) == done]
    return max(files, key=lambda file: (file.stat().st_mtime_ns, file)).parent if files else None


def find_checkpoint(run: Location | None) -> Path:
    """Return the checkpoint of a run folder or a file; by default, of the newest finished run."""
    path = _newest(METRICS, done=True) if run is None else Path(run).expanduser()
    if path is None:
        raise DualFlowError(
            f"There is no finished run under {RUNS.resolve()}. Name a run folder, or train one."
        )
    for candidate in (path, path / BEST, path / LAST):
        if candidate.is_file():
            return candidate
    problem = f"holds no {BEST}" if path.exists() else "does not exist"
    raise DualFlowError(f"{path} {problem}. Name a run folder or a checkpoint file.")


def choose_folder(out: Location | None, resume: bool, key: str = "out") -> Path | None:
    """Return the folder to train into, or None for a new one.

    Nothing in it may be lost by training. `key` is the argument that named it.
    """
    if out is None:
        if resume and not (out := _newest(CONFIG, done=False)):
            raise DualFlowError(
                f"There is no unfinished run under {RUNS.resolve()} to resume. Name its folder "
                f"with {option('out')}, or leave out {option('resume', True)}."
            )
        return out and Path(out)
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise DualFlowError(f"{folder} is a file. Give {option(key)} a new folder.")
    if finished(folder) and not resume:
        raise DualFlowError(f"{folder} holds a finished run. Give {option(key)} a new folder.")
    if (folder / LAST).exists() or finished(folder):
        if not resume:
            raise DualFlowError(
                f"{folder} holds an unfinished run. Add {option('resume', True)}, or give "
                f"{option(key)} a new folder."
            )
    elif not started(folder) and any((folder / name).exists() for name in (*FILES, ATTENTION)):
        raise DualFlowError(
            f"{folder} holds files that a run would overwrite. Give {option(key)} a new folder."
        )
    return folder


@contextmanager
def claimed(folder: Path, resume: bool) -> Iterator[None]:
    """Keep other trainings out of the folder. The lock ends with the process, however it ends."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except OSError as error:
        problem = "another training is using it" if isinstance(error, Timeout) else error.strerror
        raise DualFlowError(
            f"Cannot train into {folder}: {problem}. Give {option('out')} a new folder."
        ) from None
    try:
        choose_folder(folder, resume and not finished(folder))  # another may have come and gone
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / ".lock").unlink()


def started(folder: Path) -> bool:
    """Return whether training has written its config here, as opposed to a user."""
    config = folder / CONFIG
    return config.is_file() and config.read_bytes().startswith(HEADING.strip().encode())


def new_folder() -> Path:
    """Create a folder under `runs/` that no other process has been given."""
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    for attempt in count(1):
        folder = RUNS / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if folder.exists():
                continue
            raise DualFlowError(
                f"Cannot create {folder}: {error.strerror}. Give {option('out')} a writable folder."
            ) from None
        break
    return folder
