"""What reading the training files decided, which holds for every later file."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dualflow.data.time.calendar import Calendar
from dualflow.data.time.opening_hours import OpeningHours


@dataclass(frozen=True)
class Fingerprint:
    """A file by its name and the SHA-256 of its first `length` bytes, which survive a move."""

    name: str
    length: int
    digest: str


class Range(NamedTuple):
    """The lowest and the highest reading of a column."""

    low: float
    high: float


@dataclass(frozen=True)
class InferredOptions:
    """The reading options that the training files made evident. It is stored with a run.

    Attributes:
        good_quality: a good quality code, which stands for its scheme.
        zone: the clock on which times with offsets were read: a zone's name, or an offset.
        hours: the hours of the week that have rows, if the others are closed.
        tags: the columns of a long table whose cells were joined into names, if there were several.
        sentinels: by column, the codes that were recognised as standing for no reading.
        ranges: by column, those of the real readings, by which a new code is known.
        angles: the columns in degrees, each with the reading at which its dial begins.
        counters: the columns that only rise, but for resets.
        change_logs: the columns that have a sample only when their value changes.
        inputs: the files that were read, so that no result replaces them.
    """

    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    good_quality: str | None = None
    zone: str | None = None
    calendar: Calendar | None = None
    hours: OpeningHours | None = None
    tags: tuple[str, ...] = ()
    sentinels: dict[str, tuple[float, ...]] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    angles: dict[str, float] = field(default_factory=dict)
    counters: tuple[str, ...] = ()
    change_logs: tuple[str, ...] = ()
    inputs: tuple[Fingerprint, ...] = ()

    def __or__(self, other: "InferredOptions") -> "InferredOptions":
        """Return these decisions, with those that `other` has made in their place."""
        return InferredOptions(
            **vars(self) | {key: made for key, made in vars(other).items() if made}
        )
