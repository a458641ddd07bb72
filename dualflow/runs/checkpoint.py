"""A model as one safetensors file: its arrays, and compressed JSON for everything else."""

import hashlib
import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dualflow.errors import DualFlowError
from dualflow.io.writing import atomic
from dualflow.model.loop import Progress
from dualflow.model.model import Model, build_network
from dualflow.runs.migrations import from_format_1
from dualflow.runs.packing import pack, unpack, with_arrays

FORMAT = 2
_RECORD = "record"  # not in the file's own header, which may not exceed 100 MB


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
    """Write the file whole, or leave the one before it."""
    model, nearby = checkpoint.model, []
    with suppress(ValueError):  # on another drive
        nearby = [os.path.relpath(f, path.parent.resolve()) for f in model.config.data.series]
    parts = {part.name: getattr(model, part.name) for part in fields(model)}
    record = {
        "model": parts | {"network": model.network.state_dict()},
        "progress": checkpoint.progress,
        "digest": checkpoint.digest,
        "series_nearby": nearby,
    }
    tensors: dict[str, Tensor] = {}
    text = zlib.compress(pack(record, tensors).encode(), 1)
    tensors[_RECORD] = torch.from_numpy(np.frombuffer(text, np.uint8).copy())
    header = {"format": FORMAT, "sha256": _checksum(tensors)}
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"dualflow": json.dumps(header)}))


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().reshape(-1).data)
    return digest.hexdigest()


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of this format or an earlier one onto the CPU."""
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get("dualflow")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DualFlowError(
            f"{path} is cut short, damaged or not a checkpoint ({error}). Copy it again, or name "
            "a run folder or one of the .safetensors files in it."
        ) from None
    if text is None:
        raise DualFlowError(f"{path} was not written by DualFlow. Name a run's best.safetensors.")
    try:
        header = json.loads(text)
        if header["format"] > FORMAT:
            raise DualFlowError(
                f"{path} has format {header['format']}, from a newer DualFlow; this one reads "
                f"up to format {FORMAT}. Upgrade DualFlow."
            )
        if header["format"] == 1:
            return _assemble(from_format_1(header, tensors), path.parent)
        if header["sha256"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        record = zlib.decompress(tensors[_RECORD].numpy().data)
        hook = partial(with_arrays, tensors=tensors)
        return _assemble(json.loads(record, object_hook=hook), path.parent)
    except DualFlowError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DualFlowError(
            f"{path} is damaged ({str(error).splitlines()[0]}). Copy it again, or train again."
        ) from error


def _assemble(record: dict[str, Any], folder: Path) -> Checkpoint:
    stored, nearby = record["model"], [folder / name for name in record["series_nearby"]]
    data = stored["config"]["data"]
    if not all(map(os.path.exists, data["series"])) and nearby and all(f.exists() for f in nearby):
        data["series"] = nearby  # the run has moved together with its data
    weights = stored.pop("network")
    parts = {f.name: unpack(f.type, stored[f.name]) for f in fields(Model) if f.name in stored}
    network = build_network(parts["task"], parts["config"])
    network.load_state_dict(weights)
    model = Model(network=network, **parts)
    return Checkpoint(model, Progress(**record["progress"]), record["digest"])
