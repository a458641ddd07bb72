"""The whole config, from and to YAML."""

import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from dualflow.config.data import DataConfig
from dualflow.config.model import ModelConfig, TrainConfig
from dualflow.config.section import Section
from dualflow.errors import DualFlowError

# Far beyond any real config. A few nested aliases can otherwise expand to fill the memory.
_MOST_BYTES, _MOST_VALUES, _DEEPEST = 2 << 20, 50_000, 16


class Config(Section):
    """Everything that decides a run."""

    data: DataConfig = Field(default_factory=DataConfig, description="The files and the task.")
    model: ModelConfig = Field(default=ModelConfig.model_validate({}), description="The two flows.")
    train: TrainConfig = Field(
        default=TrainConfig.model_validate({}), description="The optimisation."
    )

    @model_validator(mode="after")
    def _no_target_reads_itself(self) -> Self:
        if self.model.kind == "gat" and self.data.horizon == 0 and not self.data.soft_sensor:
            raise ValueError(
                "model.kind gat with data.horizon 0 would read the very value it predicts. Use "
                "model.kind: edge, or data.soft_sensor: true."
            )
        return self


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the schema to type: `NO` and `010` stay names, `1e-3` a number."""

    def construct_scalar(self, node: Any) -> Any:
        empty = node.style is None and node.value in {"", "~", "null", "Null", "NULL"}
        return None if empty else super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _refuse_oversized(text: str, origin: str) -> None:
    """Measure a document, with its aliases expanded, before PyYAML expands it or recurses."""
    sizes: dict[str | None, tuple[int, int, int]] = {}  # values, characters and depth by anchor
    opened: list[tuple[str | None, int, int]] = []
    values = characters = deepest = 0
    for event in yaml.parse(text, _TextLoader):
        added = (1, len(getattr(event, "value", "")), 0)
        if isinstance(event, yaml.AliasEvent):
            added = sizes.get(event.anchor, added)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = added
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, *before = opened.pop()
            sizes[anchor] = (values - before[0], characters - before[1], deepest - len(opened))
        values += added[0]
        characters += added[1]
        deepest = max(deepest, len(opened) + added[2])
        if values > _MOST_VALUES or characters > _MOST_BYTES or deepest > _DEEPEST:
            raise DualFlowError(
                f"{origin[:200]} is too large or too deeply nested for a config, counting what its "
                "aliases (*name) stand for. Write plain 'key: value' lines."
            )


def _parse(text: str, origin: str) -> Any:
    # Editors and web pages put tabs and no-break spaces where YAML wants plain spaces.
    """Return the values of a YAML document as text. `origin` names it in a message."""
    tab = min(map(len, re.findall(r"(?m)^ +(?=\w)", text)), default=2)
    blanks = r"(?m)^[ \t\xa0]+|(?<=:)[\t\xa0]"
    text = re.sub(blanks, lambda blank: " " * len(blank[0].expandtabs(tab)), text)
    try:
        _refuse_oversized(text, origin)
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise DualFlowError(
            f"{origin}{f', line {mark.line + 1}' if mark else ''}: "
            f"{getattr(error, 'problem', error)}. Write each key once, as 'key: value', indented "
            "alike, with single quotes round a value that holds punctuation."
        ) from None


def _read(path: Path) -> dict[str, Any]:
    """Return a config file's keys, with its paths made absolute."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        tree = _parse(text, str(path)) if len(text) <= _MOST_BYTES else None
    except OSError as error:
        raise DualFlowError(
            f"Cannot read the config {path}: {error.strerror}. `dualflow init` writes one."
        ) from None
    except UnicodeError:
        raise DualFlowError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(tree, dict):
        raise DualFlowError(f"{path} is not a config: it needs 'data:' with 'series'.")

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if isinstance(value, str):
            return path.parent.resolve() / Path(value.replace("\\", "/")).expanduser()
        return value

    if isinstance(data := tree.get("data"), dict):
        data.update({key: anchored(data.get(key)) for key in ("series", "graph")})
    return tree


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"][:2]))
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "model_type":
        return f"{key}: expected indented 'key: value' lines, got {reprlib.repr(problem['input'])}."
    return f"{key}: {problem['msg'].removeprefix('Input ')}, got {reprlib.repr(problem['input'])}."


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any] | Config, overrides: Sequence[str] = ()
) -> Config:
    """Read and check a config, after applying `overrides` such as "train.epochs=3".

    Paths in a file are relative to that file; all others are relative to the working folder.
    """
    origin = "config"
    if isinstance(source, Config):
        tree = source.model_dump()
    elif isinstance(source, Mapping):
        tree = dict(source)
    else:
        origin = str(source)
        tree = _read(Path(source).expanduser())
    for override in overrides:
        if not (parts := re.fullmatch(r"\s*(\w+)\.(\w+)\s*=(.*)", override, re.DOTALL)):
            raise DualFlowError(f"Write '{override}' as section.key=value, like train.epochs=3.")
        section, key, text = parts.groups()
        value = text if text.startswith(("%", ",")) else _parse(text, f"'{override}'")
        keys = tree.get(section) or {}
        if isinstance(keys, Mapping | Section):
            tree[section] = {**dict(keys), key: value}
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        problems = " ".join(_explain(problem) for problem in error.errors())
        raise DualFlowError(f"{origin}: {problems}") from None


def dump_config(config: Config, relative_to: Path | None = None) -> str:
    """Return YAML that `load_config` reads back, with paths as seen from `relative_to`."""

    def shown(path: Path) -> str:
        if relative_to is not None:
            with suppress(ValueError):  # on another drive
                path = Path(os.path.relpath(path, relative_to.resolve()))
        return path.as_posix()

    tree = config.model_dump(mode="json")
    series = [shown(path) for path in config.data.series]
    tree["data"]["series"] = series[0] if len(series) == 1 else series
    tree["data"]["graph"] = config.data.graph and shown(config.data.graph)
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)
