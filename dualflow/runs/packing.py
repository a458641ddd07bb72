"""Typed values as JSON and arrays, and back again by their annotations."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, TypeAdapter
from torch import Tensor


def pack(value: Any, tensors: dict[str, Tensor]) -> str:
    """JSON text. Each array moves into `tensors`, and leaves its name there behind."""

    def plain(item: Any) -> Any:
        if isinstance(item, Tensor | np.ndarray):
            array = item.detach() if isinstance(item, Tensor) else torch.from_numpy(item.copy())
            tensors[name := str(len(tensors))] = array.to("cpu", copy=True).contiguous()
            return {"$tensor" if isinstance(item, Tensor) else "$array": name}
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json")
        if is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in fields(item)}
        return item.item() if isinstance(item, np.generic) else sorted(item)

    return json.dumps(value, default=plain)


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
