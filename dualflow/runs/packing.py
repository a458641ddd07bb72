"""Typed values as JSON and arrays, and back again by their annotations."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, TypeAdapter
from torch import Tensor

T = TypeVar("T")


def pack(value: Any, tensors: dict[str, Tensor], place: str = "") -> Any:
    """What `json` can write. Each array moves into `tensors`, and leaves its name there behind."""
    if isinstance(value, Tensor | np.ndarray):
        array = value.detach() if isinstance(value, Tensor) else torch.tensor(value.copy())
        tensors[name := f"{len(tensors)}{place[:80]}"] = array.to("cpu", copy=True).contiguous()
        return {"$tensor" if isinstance(value, Tensor) else "$array": name}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: pack(item, tensors, f"{place}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [
            item if isinstance(item, str | int) else pack(item, tensors, place) for item in value
        ]
    return value.item() if isinstance(value, np.generic) else value


def with_arrays(record: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    """The `object_hook` that puts arrays back."""
    if isinstance(record.get("$tensor"), str) and len(record) == 1:
        return tensors[record["$tensor"]]
    if isinstance(record.get("$array"), str) and len(record) == 1:
        return tensors[record["$array"]].numpy()
    return record


def unpack(kind: Any, value: Any) -> Any:
    """A value of this type, from what `pack` made of one."""
    adapter = TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
    return adapter.validate_python((value,))[0]
