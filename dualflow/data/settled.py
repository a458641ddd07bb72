"""What reading the training files decided, which holds for every later file."""

from dataclasses import dataclass, field
from typing import Literal

from dualflow.data.calendar import Calendar


@dataclass(frozen=True)
class Fingerprint:
    """A file by its name and the SHA-256 of its first `length` bytes, which survive a move."""

    name: str
    length: int
    digest: str


@dataclass(frozen=True)
class Settled:
    """The reading options that the training files made evident. It is stored with a run.

    Attributes:
        zone: the clock on which times with offsets were read: a zone's name, or an offset.
        sentinels: by column, the codes that were recognised as standing for no reading.
        inputs: the files that were read, so that no result replaces them.
    """

    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    good_quality: str | None = None
    zone: str | None = None
    calendar: Calendar | None = None
    sentinels: dict[str, tuple[float, ...]] = field(default_factory=dict)
    inputs: tuple[Fingerprint, ...] = ()

    def __or__(self, other: "Settled") -> "Settled":
        """These decisions, with those that `other` has made in their place."""
        return Settled(**vars(self) | {key: made for key, made in vars(other).items() if made})
