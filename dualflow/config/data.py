"""The `data` section: the files, how to read them, and what to predict."""

import codecs
import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from dualflow.config.section import Section
from dualflow.errors import suggest


def _several(value: Any) -> tuple[Any, ...]:
    """A list as it is, and a single item as a list of one."""
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return (value,) if single else tuple(value)


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(Path.cwd() / path.expanduser()))


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    return codecs.lookup(name).name


File = Annotated[Path, AfterValidator(_absolute)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Time = Annotated[str, BeforeValidator(lambda when: str(when) if isinstance(when, date) else when)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_several)]


class DataConfig(Section):
    """The table, the graph and the task."""

    series: Annotated[tuple[File, ...], BeforeValidator(_several)] = Field(
        default=(), description="The table of readings: one file or a list."
    )
    graph: File | None = Field(default=None, description="The graph: a matrix or an edge list.")
    targets: Literal["all"] | tuple[str, ...] | None = Field(
        default=None,
        description="Columns to predict, or all. By default, every node that has a cause.",
    )
    horizon: int = Field(
        default=1, ge=0, le=1000, description="Steps ahead; 0 estimates the present."
    )
    soft_sensor: bool = Field(default=False, description="Never use the targets as inputs.")
    split: tuple[float, float, float] | tuple[Time, Time] = Field(
        default=(0.7, 0.1, 0.2),
        description="Three shares, or the times where validation and test begin.",
    )
    exclude: tuple[tuple[Time, Time], ...] = Field(
        default=(), description="[from, to] times to leave out."
    )
    max_gap: int = Field(
        default=12, ge=0, description="Steps for which a reading is carried forward."
    )
    time: str | None = Field(default=None, description="The time column, where it is not evident.")
    episode: str | None = Field(default=None, description="The column that separates recordings.")
    time_format: str | None = Field(
        default=None, description="day-first, month-first, or a pattern such as '%d.%m.%Y %H:%M'."
    )
    timezone: str | None = Field(
        default=None, description="The zone of the times, such as Europe/Berlin."
    )
    resample: str | None = Field(
        default=None, description="Average readings over steps such as 5min."
    )
    missing: Texts = Field(
        default=(), description="Values that stand for no reading, such as -9999."
    )
    good_quality: Texts = Field(
        default=(), description="The quality codes of good readings, such as 192."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, if in doubt."
    )
    encoding: Encoding = Field(default="utf-8", description="The files' encoding, such as cp1252.")
    graph_encoding: Encoding | None = Field(default=None, description="The graph's, if it differs.")
    graph_rows: Literal["cause", "effect"] = Field(
        default="cause", description="What a row of the matrix is; lingam and pcalg write effect."
    )
    graph_notation: Literal["weights", "causal-learn"] | None = Field(
        default=None, description="What a -1 facing a 1 means: weights or causal-learn."
    )

    @property
    def reads_present(self) -> bool:
        """Whether causes are read in the row predicted, while a target's own past ends before."""
        return self.horizon == 0 and not self.soft_sensor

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
        names = _several(value)
        if not names or not all(isinstance(name, str | int) for name in names):
            raise ValueError(
                "give a list of column names, or all. Put quotes round a name such as 'null' or "
                "one that holds a colon."
            )
        return tuple(map(str, names))

    @field_validator("split", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        parts = [str(part) for part in _several(value)]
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
        items = _several(value)
        if items and not any(isinstance(item, list | tuple | Mapping) for item in items):
            items = (items,)
        ranges = [
            (item.get("from"), item.get("to")) if isinstance(item, Mapping) else _several(item)
            for item in items
        ]
        if any(len(ends) != 2 or None in ends for ends in ranges):
            raise ValueError("give [from, to] pairs, such as [[2024-03-01, 2024-03-04]].")
        return ranges

    @field_validator("time_format")
    @classmethod
    def _time_format(cls, form: str) -> str:
        if order := re.fullmatch(r"(day|month|year)[-_ ]?first", form.lower()):
            return f"{order[1]}-first"
        if "%" not in form:
            raise ValueError("give day-first, month-first, or a pattern such as '%d.%m.%Y %H:%M'.")
        return form

    @field_validator("timezone")
    @classmethod
    def _timezone(cls, zone: str) -> str:
        if zone not in (zones := available_timezones()):
            raise ValueError(f"'{zone}' is not a zone like Europe/Berlin.{suggest(zone, zones)}")
        return zone

    @model_validator(mode="after")
    def _soft_sensors_have_targets(self) -> Self:
        if self.soft_sensor and not isinstance(self.targets, tuple):
            raise ValueError(
                "soft_sensor keeps the targets out of the inputs, so list them in data.targets."
            )
        return self
