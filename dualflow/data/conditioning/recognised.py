"""All that was recognised in a run's training and validation rows."""

from dataclasses import dataclass, field

from dualflow.data.conditioning.upsets import Fences


@dataclass(frozen=True)
class Limit:
    """A floor and a ceiling, either of which may be None."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Rest:
    """How a tag rests, as a set point does on any value and an intermittent demand on zero.

    Attributes:
        stays: the steps ahead at which it usually reads what it does now.
        idle: the limit on which most of its readings sit, if any.
        returns: the steps ahead at which it is usually back on that limit after leaving it.
    """

    stays: tuple[int, ...]
    idle: float | None
    returns: tuple[int, ...]


@dataclass(frozen=True)
class Conditioning:
    """How a run takes any table; `Readings` applies it. The defaults take a table as it is.

    Attributes:
        interpolated: for each such tag, the largest bend that rounding leaves in a straight line.
        held: the targets whose repeated values are no labels.
        rates: the `counters` that the forecaster takes as rates. A run of format 2 has none.
        limits: the floor or ceiling that each tag rested on.
        rests: how each tag rests that mostly repeats its last reading.
        frozen_after: for each tag that keeps moving, the repeats after which it is frozen.
        gaps: the usual rows from one reading to the next, for each tag that skips rows.
        fences: what tells an upset from normal operation.
        notes: what was set aside, and the key that overrules it.
    """

    interpolated: dict[str, float] = field(default_factory=dict)
    held: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    rates: tuple[str, ...] = ()
    angles: tuple[str, ...] = ()
    limits: dict[str, Limit] = field(default_factory=dict)
    rests: dict[str, Rest] = field(default_factory=dict)
    frozen_after: dict[str, int] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    fences: Fences = field(default_factory=Fences)
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> list[str]:
        """The counters that the forecaster takes as they read."""
        return [name for name in self.counters if name not in self.rates]
