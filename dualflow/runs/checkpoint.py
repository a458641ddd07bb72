"""A model as one safetensors file: tensors, and a JSON header for everything else."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dualflow.config import Config
from dualflow.data.graph import CausalGraph
from dualflow.data.layout import Layout, Link
from dualflow.data.series import Scaling
from dualflow.errors import DualFlowError
from dualflow.io.writing import atomic
from dualflow.model.model import Model, Provenance, build_network

FORMAT = 1


@dataclass
class Checkpoint:
    """A model, and how far its training had come.

    Attributes:
        history: one entry per epoch: `epoch`, `train_loss`, `val_error`.
        digest: of the data, so that training resumes only on the same.
        optimiser: the optimiser's state; only the last checkpoint has it.
    """

    model: Model
    history: list[dict[str, float]] = field(default_factory=list)
    digest: str = ""
    optimiser: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write the file whole, or leave the one before it."""
    model, nearby = checkpoint.model, []
    with suppress(ValueError):  # on another drive
        nearby = [os.path.relpath(f, path.parent.resolve()) for f in model.config.data.series]
    header = {
        "format": FORMAT,
        "config": model.config.model_dump(mode="json"),
        "series_nearby": nearby,
        "layout": _fields(model.layout) | {"graph": _fields(model.layout.graph)},
        "provenance": asdict(model.provenance),
        "history": checkpoint.history,
        "digest": checkpoint.digest,
    }
    groups = {
        "network": model.network.state_dict(),
        "scaling": {k: torch.from_numpy(v) for k, v in model.scaling._asdict().items()},
        "statistics": model.statistics,
        "optimiser": checkpoint.optimiser,
    }
    tensors = {
        f"{group}.{name}": tensor.to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"dualflow": json.dumps(header)}))


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint onto the CPU."""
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
                f"format {FORMAT}. Upgrade DualFlow."
            )
        return _assemble(header, tensors, path.parent)
    except DualFlowError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DualFlowError(
            f"{path} is damaged ({str(error).splitlines()[0]}). Copy it again, or train again."
        ) from None


def _assemble(header: dict[str, Any], tensors: dict[str, Tensor], folder: Path) -> Checkpoint:
    def group(name: str) -> dict[str, Tensor]:
        return {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{name}.")}

    data, nearby = header["config"]["data"], [folder / name for name in header["series_nearby"]]
    if not all(map(os.path.exists, data["series"])) and nearby and all(f.exists() for f in nearby):
        data["series"] = nearby  # the run has moved together with its data
    config = Config.model_validate(header["config"])
    fields, graph = header["layout"], header["layout"]["graph"]
    layout = Layout(
        CausalGraph(
            tuple(graph["nodes"]), tuple(map(tuple, graph["edges"])), tuple(graph["notes"])
        ),
        tuple(fields["targets"]),
        tuple(Link(*link) for link in fields["links"]),
        tuple(Link(*link) for link in fields["unused"]),
        fields["soft"],
    )
    provenance = TypeAdapter(Provenance).validate_python(header["provenance"])
    scaling = Scaling(**{name: tensor.numpy() for name, tensor in group("scaling").items()})
    network = build_network(layout, config)
    network.load_state_dict(group("network"))
    model = Model(config, layout, scaling, provenance, network, group("statistics"))
    return Checkpoint(model, header["history"], header["digest"], group("optimiser"))
