"""A folder to start from: a commented config, and the example plant."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dualflow.config import Config
from dualflow.data.plant import DAY, Plant
from dualflow.errors import DualFlowError, listing, option
from dualflow.io.writing import write_text

Settings = Mapping[str, Mapping[str, Any]]

EXAMPLE_BYTES = 2_900_000  # so that the example fits in a repository under 3 MB
EXAMPLE_CONFIGS: dict[str, tuple[str, Settings]] = {
    "default": ("The recommended model, on the simulated example plant.", {}),
    "gat": (
        "The textbook two-layer GAT, on the simulated example plant.\n"
        "It sees one reading per node and cannot tell one sensor from another, so on its own it\n"
        "does worse than repeating the last value. `linear: true` lets it correct a ridge\n"
        "regression instead; set it to false for the bare network.",
        {
            "model": {
                "kind": "gat",
                "linear": True,
                "nfeat": 1,
                "nhid": 64,
                "nheads": 4,
                "noutput": 47,
                "dropout": 0.3,
                "alpha": 0.2,
            }
        },
    ),
    "causal": (
        "The simulated example plant with every node forecast.",
        {"data": {"targets": "all"}},
    ),
}


def init(
    folder: str | os.PathLike[str] = ".",
    series: str | os.PathLike[str] | None = None,
    graph: str | os.PathLike[str] | None = None,
) -> list[Path]:
    """Write `config.yaml` for these files or, without them, for the example and its configs.

    Returns the files written. No existing file is replaced.
    """
    folder = Path(folder).expanduser()
    if series is None and graph is None:
        files = {"series": "data/plant.csv", "graph": "data/plant_graph.csv"}
        examples = [*files.values(), *(f"configs/{name}.yaml" for name in EXAMPLE_CONFIGS)]
    else:
        files, examples = {}, []
        for key, given in {"series": series, "graph": graph}.items():
            if given is None and key == "series":
                raise DualFlowError(f"A graph needs its table. Give {option('series')} as well.")
            if given is not None:
                if not Path(given).is_file():
                    raise DualFlowError(f"{given} is not a file. Check {option(key)}.")
                files[key] = _seen_from(folder, Path(given))
    written = [folder / name for name in ("config.yaml", *examples)]
    if taken := [str(path) for path in written if path.exists()]:
        raise DualFlowError(f"Already there: {listing(taken)}. Name another folder.")
    if examples:
        write_examples(folder)
    heading = "The settings for `dualflow train`."
    write_text(commented_config(heading, {"data": files}), written[0])
    return written


def _seen_from(folder: Path, file: Path) -> str:
    """Return the path as given if it is absolute, and otherwise relative to `folder`."""
    if not file.is_absolute():
        with suppress(ValueError):  # on another drive
            return Path(os.path.relpath(file.absolute(), folder.resolve())).as_posix()
    return file.absolute().as_posix()


def write_example(folder: Path) -> None:
    """Write ``plant.csv`` and ``plant_graph.csv``: as many rows as fit in ``EXAMPLE_BYTES``."""
    plant = Plant()
    graph = plant.graph.to_csv(lineterminator="\n")
    decimals = np.ceil(np.log10(40 / plant.spread)).clip(0).astype(int)  # a 40th of the spread
    series = plant.simulate(15 * DAY).round(dict(zip(plant.names, decimals, strict=True)))
    text = series.to_csv(lineterminator="\n", float_format="%g", date_format="%Y-%m-%d %H:%M")
    text = text[: text.rindex("\n", 0, EXAMPLE_BYTES - len(graph)) + 1]
    write_text(text, folder / "plant.csv")
    write_text(graph, folder / "plant_graph.csv")


def write_examples(folder: Path) -> None:
    """Write `data/` and `configs/` as they are in the repository."""
    write_example(folder / "data")
    files = {"series": "../data/plant.csv", "graph": "../data/plant_graph.csv"}
    for name, (heading, settings) in EXAMPLE_CONFIGS.items():
        chosen = {**settings, "data": files | dict(settings.get("data", {}))}
        text = commented_config(heading, chosen, defaults=False)
        write_text(text, folder / "configs" / f"{name}.yaml")


def commented_config(heading: str, settings: Settings, defaults: bool = True) -> str:
    """Return YAML of the `settings` with what each means, and the other keys commented out."""
    lines = [f"# {line}" for line in heading.splitlines()]
    lines.append("# Paths are relative to this file. Keys that are left out take their defaults.")
    for name, section in Config():
        chosen = settings.get(name, {})
        lines += ["", f"{name}:"] if chosen or defaults else []
        for key, field in type(section).model_fields.items():
            if key in chosen or defaults:
                value = json.dumps(chosen.get(key, field.default), ensure_ascii=False)
                bare = value.strip('"')
                value = bare if bare.isalpha() and key not in ("series", "graph") else value
                entry = f"  {'' if key in chosen else '# '}{key}: {value}"
                lines.append(f"{entry:28}  # {field.description}")
    return "\n".join(lines) + "\n"
