"""Saving and loading a model.

People pass checkpoints around, so the training readings that some questions need are kept in a
file of their own, which stays in the run folder.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dualflow.errors import DualFlowError
from dualflow.model.core import build_network
from dualflow.model.model import Model, TrainingReadings
from dualflow.model.training.loop import Progress
from dualflow.runs import folders
from dualflow.runs.migrations import upgrade
from dualflow.runs.packing import Record, field_types, pack, require_fields, unpack
from dualflow.runs.storage import FORMAT, read_record, refusing_damage, write_record

# The fields of `Model` that are stored by their annotations.
_MODEL_PARTS = {
    name: kind for name, kind in field_types(Model).items() if name not in ("network", "readings")
}
_CHECKPOINT_REMEDY = "Copy it again, or name a run folder or its best.safetensors."
_READINGS_REMEDY = "Copy it again, or delete it: forecasts do not need it."


@dataclass
class Checkpoint:
    """A model, and how far its training had come.

    Attributes:
        progress: only the last checkpoint of a run has more of it than the history.
        digest: of the data, so that training resumes only on the same.
    """

    model: Model
    progress: Progress = field(default_factory=Progress)
    digest: str = ""


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write all but the model's training readings."""
    model = checkpoint.model
    parts = {name: pack(getattr(model, name)) for name in _MODEL_PARTS}
    record = {
        "model": parts | {"network": model.network.state_dict()},
        "progress": pack(checkpoint.progress),
        "digest": checkpoint.digest,
        "series_nearby": _relative_paths(model.config.data.series, path.parent),
    }
    write_record(record, path)


def save_readings(checkpoint: Checkpoint, folder: Path) -> None:
    """Write the model's training readings into a run folder, if it has any."""
    if checkpoint.model.readings is not None:
        record = {"readings": pack(checkpoint.model.readings), "digest": checkpoint.digest}
        write_record(record, folder / folders.READINGS)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of any released format onto the CPU, with its readings if it has them."""
    version, record = read_record(path, _CHECKPOINT_REMEDY)
    if "model" not in record and "readings" in record:
        raise DualFlowError(f"{path} holds readings and no model. Name the run folder instead.")
    with refusing_damage(path, _CHECKPOINT_REMEDY):
        record = upgrade(record, version)
        if version == FORMAT:
            readings = _readings_in(path.parent, record["digest"])
        else:  # earlier formats held them in the checkpoint
            readings = unpack(TrainingReadings, record.pop("readings"))
        require_fields(record, {"model", "progress", "digest", "series_nearby"}, "the checkpoint")
        _follow_moved_series(record, path.parent)
        model = _model_of(record["model"], readings)
        return Checkpoint(model, unpack(Progress, record["progress"]), record["digest"])


def _model_of(record: Record, readings: TrainingReadings | None) -> Model:
    require_fields(record, {*_MODEL_PARTS, "network"}, "Model")
    parts = {name: unpack(kind, record[name]) for name, kind in _MODEL_PARTS.items()}
    network = build_network(parts["task"], parts["config"])
    network.load_state_dict(record["network"])
    return Model(network=network, readings=readings, **parts)


def _readings_in(folder: Path, digest: str) -> TrainingReadings | None:
    """Return the readings in `folder`, unless there are none or they are another run's."""
    path = folder / folders.READINGS
    if not path.is_file():
        return None
    _, record = read_record(path, _READINGS_REMEDY)
    with refusing_damage(path, _READINGS_REMEDY):
        require_fields(record, {"readings", "digest"}, "the file")
        return unpack(TrainingReadings, record["readings"]) if record["digest"] == digest else None


def _relative_paths(files: tuple[Path, ...], folder: Path) -> list[str]:
    """Return the way from `folder` to each file, with the slashes that every system reads."""
    try:
        return [Path(os.path.relpath(file, folder.resolve())).as_posix() for file in files]
    except ValueError:  # on Windows, no relative path leads to another drive
        return []


def _follow_moved_series(record: Record, folder: Path) -> None:
    """Point the config at the series' new place, if the run has moved together with its data."""
    data = record["model"]["config"]["data"]
    nearby = [folder.resolve() / name for name in record["series_nearby"]]
    if all(map(os.path.exists, data["series"])):
        return
    if nearby and all(file.exists() for file in nearby):
        data["series"] = nearby
