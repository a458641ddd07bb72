"""Typed values as plain records, and back again by their annotations.

A plain record is made of dicts, lists, numbers, text, None and arrays. It names every field, so it
can be read and migrated without the classes that it came from.
"""

from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

Record = dict[str, Any]


@cache
def field_types(kind: Any) -> dict[str, Any]:
    """Return the type of each field of a dataclass or named tuple; {} for any other type."""
    if is_dataclass(kind):
        names = [field.name for field in fields(kind)]
    else:
        names = getattr(kind, "_fields", [])
    hints = get_type_hints(kind) if names else {}
    return {name: hints[name] for name in names}


def pack(value: Any) -> Any:
    """Return `value` as a plain record. Its arrays are shared, not copied."""
    if names := field_types(type(value)):  # type: ignore[arg-type]
        return {name: pack(getattr(value, name)) for name in names}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, dict):
        return {key: pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(kind: Any, plain: Any) -> Any:
    """Return the value of type `kind` that `pack` turned into `plain`.

    Raises:
        ValueError: if a field is missing or unknown. No default stands in, because a field that
            was renamed without a migration would then be lost in silence.
    """
    if types := field_types(kind):
        require_fields(plain, set(types), kind.__name__)
        return kind(**{name: unpack(types[name], plain[name]) for name in types})
    container = get_origin(kind)
    items = get_args(kind)
    if container in (Union, UnionType):
        (present,) = set(items) - {NoneType}
        return None if plain is None else unpack(present, plain)
    if container is dict:
        return {key: unpack(items[1], item) for key, item in plain.items()}
    if container is list or (container is tuple and items[-1] is Ellipsis):
        return container(unpack(items[0], item) for item in plain)
    if container is tuple:
        return tuple(unpack(*pair) for pair in zip(items, plain, strict=True))
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind.model_validate(plain)
    return plain


def require_fields(record: Any, expected: set[str], what: str) -> None:
    """Raise a ValueError unless `record` is a dict with exactly the `expected` keys."""
    if not isinstance(record, dict):
        raise ValueError(f"the fields of {what} have no names")
    if unknown := record.keys() - expected:
        raise ValueError(f"{what} has the unknown field '{min(unknown)}'")
    if missing := expected - record.keys():
        raise ValueError(f"{what} lacks the field '{min(missing)}'")
