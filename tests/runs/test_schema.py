"""What a run stores changes only on purpose.

If this fails, give the change a migration in `dualflow/runs/migrations/`. Then write the snapshot
again with `python -m tests.runs.test_schema`.
"""

from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel

import dualflow
from dualflow.data.conditioning.fence import Fence
from dualflow.model.model import Model
from dualflow.model.training.loop import Progress
from dualflow.runs.packing import field_types
from dualflow.runs.storage import FORMAT
from tests.runs.questions import FORMAT_2

SNAPSHOT = Path(__file__).with_name("schema.txt")


def spelled(kind):
    """A type without the names of classes and modules, which are not stored."""
    if field_types(kind) or (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return "record"
    if items := get_args(kind):
        container = get_origin(kind).__name__.removesuffix("Type")
        return f"{container}[{', '.join(map(spelled, items))}]"
    return getattr(kind, "__name__", repr(kind))


def stored_fields(kind, path):
    """A line for each field that is stored below `path`."""
    for name, inner in field_types(kind).items():
        if name != "network":
            yield f"{path}.{name}: {spelled(inner)}"
            yield from stored_fields(inner, f"{path}.{name}")
    for item in get_args(kind):
        yield from stored_fields(item, path)


def schema():
    lines = [f"format {FORMAT}"]
    lines += stored_fields(Model, "model")
    lines += stored_fields(Progress, "progress")
    lines.append(f"columns of model.conditioning.fences.values: {' '.join(Fence._fields)}")
    weights = set()
    for case in ("seasons", "gat"):
        run = dualflow.load(FORMAT_2 / case / "best.safetensors")
        weights |= run.model.network.state_dict().keys()
    lines += [f"model.network.{name}" for name in sorted(weights)]
    for section, keys in run.config.model_dump().items():
        lines += [f"model.config.{section}.{key}" for key in sorted(keys)]
    return lines


def test_the_stored_fields_are_those_of_the_snapshot():
    assert schema() == SNAPSHOT.read_text("utf-8").splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(schema()) + "\n", "utf-8")
