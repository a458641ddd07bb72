"""The `data` section: the files, how to read them, and what to predict."""

import math
import os
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dualflow.config.reading import ReadingKeys
from dualflow.config.section import Section, Texts, several


def _absolute(path: Path) -> Path:
    if os.name != "nt" and PureWindowsPath(str(path)).is_absolute():  # of a run from Windows
        return path
    return Path(os.path.normpath(Path.cwd() / path.expanduser()))


File = Annotated[
    Path, AfterValidator(_absolute), PlainSerializer(Path.as_posix, str, when_used="json")
]
Time = Annotated[str, BeforeValidator(lambda when: str(when) if isinstance(when, date) else when)]


class TaskKeys(Section):
    """The table, the graph and what to predict."""

    series: Annotated[tuple[File, ...], BeforeValidator(several)] = Field(
        default=(), description="The table of readings: one file or a list."
    )
    graph: File | None = Field(
        default=None, description="What drives what. Without it, a graph is discovered."
    )
    targets: Literal["all"] | tuple[str, ...] | None = Field(
        default=None,
        description="Columns to predict, or all. By default, every node that has a cause.",
    )
    horizon: int = Field(
        default=1, ge=0, le=1000, description="Steps ahead; 0 estimates the present."
    )
    soft_sensor: bool = Field(default=False, description="Never use the targets as inputs.")
    known: Texts = Field(default=(), description="Columns whose future values are known.")
    delay: dict[str, str] = Field(
        default={}, description="How late a column's readings arrive, such as {lab_iron: 2h}."
    )
    bounds: dict[str, tuple[float | None, float | None]] = Field(
        default={}, description="Firm limits of a column, such as {h2s: [0, null]}."
    )
    angles: Texts | None = Field(
        default=None, description="Columns in degrees. By default, those that evidently are."
    )
    as_read: Texts = Field(
        default=(), description="Columns, or all, in which nothing is recognised or set aside."
    )
    split: tuple[float, float, float] | tuple[Time, Time] = Field(
        default=(0.7, 0.1, 0.2),
        description="Three shares, or the times where validation and test begin.",
    )
    exclude: tuple[tuple[Time, Time], ...] = Field(
        default=(), description="[from, to] times to leave out."
    )

    @model_validator(mode="before")
    @classmethod
    def _soft_sensors_estimate_the_present(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("horizon") is None:
            soft = str(given.get("soft_sensor")).lower() in {"true", "yes", "on", "1", "y", "t"}
            return {**given, "horizon": 0 if soft else 1}
        return given

    @field_validator("targets", mode="before")
    @classmethod
    def _targets(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() == "all":
            return "all"
        names = several(value)
        if not names or not all(isinstance(name, str | int) for name in names):
            raise ValueError(
                "give a list of column names, or all. Put quotes round a name such as 'null' or "
                "one that holds a colon."
            )
        return tuple(map(str, names))

    @field_validator("delay", "bounds", mode="before")
    @classmethod
    def _by_column(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, Mapping):
            example = "{lab_iron: 2h}" if info.field_name == "delay" else "{h2s: [0, null]}"
            raise ValueError(f"give a value for each column, such as {example}.")
        return {name: str(v) if isinstance(v, timedelta) else v for name, v in value.items()}

    @field_validator("bounds")
    @classmethod
    def _bounds(cls, bounds: dict[str, tuple[float | None, float | None]]) -> Any:
        for name, (low, high) in bounds.items():
            if low is not None and high is not None and low >= high:
                raise ValueError(f"give the floor of {name} first, and then a higher ceiling.")
        return bounds

    @field_validator("split", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        """Check that the split is three shares that sum to 1, or two times."""
        parts = [str(part) for part in several(value)]
        if len(parts) == 2 and not any(part.startswith(("0.", ".")) for part in parts):
            return parts
        try:
            train, val, test = (float(p.rstrip("%")) / (100 if "%" in p else 1) for p in parts)
        except ValueError:
            raise ValueError(
                "give three shares, such as [0.7, 0.1, 0.2], or the two times where validation "
                "and test begin."
            ) from None
        if min(train, val) <= 0 or test < 0 or not math.isclose(train + val + test, 1):
            raise ValueError("the shares must add up to 1, with some for training and validation.")
        return train, val, test

    @field_validator("exclude", mode="before")
    @classmethod
    def _exclude(cls, value: Any) -> Any:
        items = several(value)
        if items and not any(isinstance(item, list | tuple | Mapping) for item in items):
            items = (items,)
        ranges = [
            (item.get("from"), item.get("to")) if isinstance(item, Mapping) else several(item)
            for item in items
        ]
        if any(len(ends) != 2 or None in ends for ends in ranges):
            raise ValueError("give [from, to] pairs, such as [[2024-03-01, 2024-03-04]].")
        return ranges

    @model_validator(mode="after")
    def _soft_sensors_have_targets(self) -> Self:
        if self.soft_sensor and not isinstance(self.targets, tuple):
            raise ValueError(
                "soft_sensor keeps the targets out of the inputs, so list them in data.targets."
            )
        return self


class DataConfig(ReadingKeys, TaskKeys):
    """The `data` section."""
