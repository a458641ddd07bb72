"""A plain record as one safetensors file: its arrays, and compressed JSON for everything else."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dualflow.errors import DualFlowError
from dualflow.io.writing import atomic
from dualflow.runs.packing import Record

FORMAT = 3
_JSON = "record"  # a tensor, because the file's own header may not exceed 100 MB


def write_record(record: Record, path: Path) -> None:
    """Write the file whole, or leave the one before it."""
    tensors: dict[str, Tensor] = {}

    def set_aside(array: Tensor | np.ndarray) -> dict[str, str]:
        name = str(len(tensors))
        if isinstance(array, Tensor):
            tensors[name] = array.detach().to("cpu", copy=True).contiguous()
            return {"$tensor": name}
        tensors[name] = torch.from_numpy(array.copy())
        return {"$array": name}

    text = json.dumps(record, default=set_aside)
    compressed = zlib.compress(text.encode(), 1)
    tensors[_JSON] = torch.from_numpy(np.frombuffer(compressed, np.uint8).copy())
    header = {"format": FORMAT, "sha256": _checksum(tensors)}
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"dualflow": json.dumps(header)}))


def read_record(path: Path, remedy: str) -> tuple[int, Record]:
    """Return a file's format, and its record as that format has it.

    `remedy` ends the message if the file is damaged.
    """
    try:
        with safe_open(path, "pt") as file:
            header_text = (file.metadata() or {}).get("dualflow")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DualFlowError(
            f"{path} is cut short, damaged or not a checkpoint ({error}). {remedy}"
        ) from None
    if header_text is None:
        raise DualFlowError(f"{path} was not written by DualFlow. {remedy}")

    with refusing_damage(path, remedy):
        header = json.loads(header_text)
        version = header["format"]
        if version > FORMAT:
            raise DualFlowError(
                f"{path} has format {version}, from a newer DualFlow; this one reads up to "
                f"format {FORMAT}. Upgrade DualFlow."
            )
        if version == 1:  # it kept its record in the header, and had no checksum
            return version, header | {"tensors": tensors}
        if header["sha256"] != _checksum(tensors):
            raise ValueError("its checksum does not match")
        text = zlib.decompress(tensors[_JSON].numpy().data)
        return version, json.loads(text, object_hook=lambda item: _put_back(item, tensors))


@contextmanager
def refusing_damage(path: Path, remedy: str) -> Iterator[None]:
    """Turn a failure to make sense of a file into a message about that file."""
    try:
        yield
    except DualFlowError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise DualFlowError(f"{path} is damaged ({reason}). {remedy}") from error


def _put_back(item: Record, tensors: dict[str, Tensor]) -> Any:
    """Return the array that `item` refers to, or `item` itself if it is no such reference."""
    if len(item) == 1 and isinstance(item.get("$tensor"), str):
        return tensors[item["$tensor"]]
    if len(item) == 1 and isinstance(item.get("$array"), str):
        return tensors[item["$array"]].numpy()
    return item


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().reshape(-1).data)
    return digest.hexdigest()
