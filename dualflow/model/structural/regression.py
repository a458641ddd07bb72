"""The rows and regressors of one node's equation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.model.structural.equation import Term, design
from dualflow.model.structural.signals import HALF_LIVES, Record, Signal

SETTLING = 4  # rows at the start of a stretch, whose past is a guess
ROWS_PER_LAG = 16  # no lag or half-life is longer than this share of the rows
SPARSE = 0.4  # a node read in fewer of its rows is fitted without its own past


@dataclass(frozen=True)
class Regression:
    """What is to be explained one step ahead, and from what.

    Attributes:
        present: the causes that may act within the row.
        clock: the record's columns that tell the time.
        controls: (terms, all rows) regressors that belong to the disturbance, not to the equation.
    """

    record: Record
    node: int
    causes: Sequence[int]
    limits: tuple[float, float] = (-np.inf, np.inf)
    present: Collection[int] = ()
    clock: Sequence[int] = ()
    controls: np.ndarray | None = None

    @cached_property
    def own(self) -> list[Signal]:
        """The node's last value, if its readings mostly follow each other."""
        read = self.record.read(self.node)
        follow = read[1:] & read[:-1] & (self.record.earlier(1)[1:] == np.arange(len(read) - 1))
        return [Signal(self.node, 1)] if follow.sum() >= SPARSE * read.sum() else []

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows with a label and, as far as half are left, fresh readings of the causes."""
        record, usable = self.record, self.record.read(self.node)
        age = np.arange(len(usable)) - record.first
        if self.own:
            usable = usable & usable[record.earlier(1)] & (age > 0)
        enough = usable.sum() / 2
        wishes = [read & read[record.earlier(1)] for read in map(record.read, self.causes)]
        for wish in [*wishes, age >= SETTLING]:
            if np.count_nonzero(fewer := usable & wish) >= enough:
                usable = fewer
        return np.flatnonzero(usable)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.record.values[self.node, self.rows]

    @cached_property
    def redundancy(self) -> float:
        """How many rows it takes to make one independent error."""
        return 1.0

    @property
    def thrift(self) -> float:
        """The degrees of freedom that a group of terms is charged: a lone one needs t² > 5.8."""
        return 1.0

    @cached_property
    def _earlier(self) -> dict[int, np.ndarray]:
        return {}

    def observed(self, signal: Signal, out: np.ndarray | None = None) -> np.ndarray:
        """(rows,) the signal as it was recorded."""
        if signal.lag not in self._earlier:
            self._earlier[signal.lag] = self.record.earlier(signal.lag)[self.rows]
        return self.record.source(signal).take(self._earlier[signal.lag], out=out, mode="wrap")

    def read(self, signal: Signal) -> np.ndarray:
        """(rows,) the signal as the equation meets it."""
        return self.observed(signal)

    def response(self, terms: np.ndarray) -> np.ndarray:
        """What each of these (terms, rows) adds to the fit, per unit of its weight."""
        return terms

    def design(self, terms: Sequence[Term]) -> np.ndarray:
        return self.response(design(terms, self.read, len(self.rows)))

    def with_controls(self, terms: np.ndarray) -> np.ndarray:
        return terms if self.controls is None else np.vstack([terms, self.controls[:, self.rows]])

    def censored(self, errors: np.ndarray) -> np.ndarray:
        """The rows that rest on a limit which the equation would pass."""
        low, high = self.limits
        return ((self.labels >= high) & (errors < 0)) | ((self.labels <= low) & (errors > 0))

    def memories(self, node: int) -> list[Signal]:
        longest = len(self.rows) / ROWS_PER_LAG
        return [Signal(node, 1, life) for life in HALF_LIVES if life <= longest]

    def lags(self, cause: int, longest: int) -> list[Signal]:
        longest = min(longest, max(2, len(self.rows) // ROWS_PER_LAG))
        return [Signal(cause, lag) for lag in range(cause not in self.present, longest + 1)]
