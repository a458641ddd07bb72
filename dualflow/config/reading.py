"""The keys of the `data` section that say how to read a file."""

import codecs
import re
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    Field,
    field_validator,
)

from dualflow.config.section import Section, Texts
from dualflow.errors import DualFlowError, suggest


class NeedsKey(DualFlowError):
    """A file cannot be read as it stands, but may be with the reading key `key`.

    Attributes:
        problem: the message without its remedy, where a trained run needs another remedy.
    """

    def __init__(self, message: str, key: str = "", problem: str = "") -> None:
        super().__init__(message)
        self.key, self.problem = key, problem


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_encoding)]


class ReadingKeys(Section):
    """How files are read."""

    max_gap: int = Field(
        default=12, ge=0, description="Absent steps up to which a stretch is unbroken."
    )
    time: str | tuple[str, ...] | None = Field(
        default=None,
        description="The time column or columns, if not evident; none for row numbers.",
    )
    tag: str | tuple[str, ...] | None = Field(
        default=None, description="A long table's column of names, or several to join."
    )
    value: str | None = Field(default=None, description="A long table's column of readings.")
    quality: str | None = Field(
        default=None, description="A long table's column of quality codes, or none."
    )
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
    on_change: Texts = Field(
        default=(), description="Columns, or all, whose values hold until the next one is logged."
    )
    missing: Texts = Field(
        default=(), description="Values that stand for no reading, such as -9999."
    )
    not_missing: Texts = Field(default=(), description="Codes such as -200 that are real readings.")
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
    graph_notation: Literal["weights", "lags", "causal-learn", "pcalg"] | None = Field(
        default=None, description="Its numbers: weights, lags, causal-learn or pcalg."
    )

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
