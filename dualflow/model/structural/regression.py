"""The rows and regressors of one node's equation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflow.model.structural.equation import Term, design
from dualflow.model.structural.signals import HALF_LIVES, Signal, Signals

SPARSE_SHARE = 0.4  # a node that is read in fewer of its rows cannot be followed row by row
_SETTLING_ROWS = 4  # at the start of a stretch, whose past is a guess
_ROWS_PER_LAG = 16  # a lag or half-life must fit into the rows so many times to be estimated


@dataclass(frozen=True)
class Regression:
    """What is to be explained one step ahead, and from what.

    `refining.Shooting` overrides some methods, so that the same fitting code serves roll-outs.

    Attributes:
        limits: the node's floor and ceiling.
        present: the causes that may act within the row.
        clock: the nodes of `signals` that tell the time.
        controls: (terms, all rows) regressors that belong to the disturbance, not to the equation.
    """

    signals: Signals
    node: int
    causes: Sequence[int]
    limits: tuple[float, float] = (-np.inf, np.inf)
    present: Collection[int] = ()
    clock: Sequence[int] = ()
    controls: np.ndarray | None = None

    @cached_property
    def own(self) -> list[Signal]:
        """The node's last value, or nothing if too few of its readings follow one another."""
        is_read = self.signals.is_read(self.node)
        follows_reading = is_read & is_read[self.signals.earlier(1)] & (self._rows_before > 0)
        is_dense = follows_reading.sum() >= SPARSE_SHARE * is_read.sum()
        return [Signal(self.node, 1)] if is_dense else []

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows to fit: those with a label, and with the node's last value if that is read.

        Rows that lack a fresh reading of a cause, or that open a stretch, are left out as well,
        as long as half remain.
        """
        row_before = self.signals.earlier(1)
        usable = self.signals.is_read(self.node)
        if self.own:
            usable = usable & usable[row_before] & (self._rows_before > 0)
        fewest = usable.sum() / 2
        are_fresh = [read & read[row_before] for read in map(self.signals.is_read, self.causes)]
        for condition in [*are_fresh, self._rows_before >= _SETTLING_ROWS]:
            if np.count_nonzero(usable & condition) >= fewest:
                usable = usable & condition
        return np.flatnonzero(usable)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.signals.values[self.node, self.rows]

    @cached_property
    def autocorrelation_time(self) -> float:
        """How many rows it takes to make one independent error. One-step errors are independent."""
        return 1.0

    @property
    def complexity_penalty(self) -> float:
        """The degrees of freedom that a group of terms is charged: a lone one needs t² > 5.8."""
        return 1.0

    def observed(self, signal: Signal, out: np.ndarray | None = None) -> np.ndarray:
        """Return the signal as it was recorded, in the rows to fit."""
        if signal.lag not in self._lag_rows:
            self._lag_rows[signal.lag] = self.signals.earlier(signal.lag)[self.rows]
        values = self.signals.without_lag(signal)
        return values.take(self._lag_rows[signal.lag], out=out, mode="wrap")

    def read(self, signal: Signal) -> np.ndarray:
        """Return the signal as the equation meets it. One step ahead, that is as recorded."""
        return self.observed(signal)

    def response(self, terms: np.ndarray) -> np.ndarray:
        """Return what these (terms, rows) add to the fit per unit of weight: here, themselves."""
        return terms

    def design(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the regressor of each term. Shape (terms, rows)."""
        return self.response(design(terms, self.read, len(self.rows)))

    def with_controls(self, regressors: np.ndarray) -> np.ndarray:
        """Return `regressors` (terms, rows) followed by the `controls`, if there are any."""
        if self.controls is None:
            return regressors
        return np.vstack([regressors, self.controls[:, self.rows]])

    def is_censored(self, residuals: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that rest on a limit which the fit would pass.

        The equation is clipped there and so is right. Such a row must not pull the fit back.
        """
        low, high = self.limits
        return ((self.labels >= high) & (residuals < 0)) | ((self.labels <= low) & (residuals > 0))

    def means_of(self, node: int) -> list[Signal]:
        """Return the node's exponentially weighted means that the rows are enough to estimate."""
        longest = len(self.rows) / _ROWS_PER_LAG
        return [Signal(node, 1, half_life) for half_life in HALF_LIVES if half_life <= longest]

    def lags_of(self, cause: int, longest: int) -> list[Signal]:
        """Return the cause at each lag up to `longest`, as far as the rows are enough."""
        shortest = 0 if cause in self.present else 1
        longest = min(longest, max(2, len(self.rows) // _ROWS_PER_LAG))
        return [Signal(cause, lag) for lag in range(shortest, longest + 1)]

    @cached_property
    def _rows_before(self) -> np.ndarray:
        """For every row of the signals, how many come before it in its stretch."""
        return np.arange(len(self.signals.first)) - self.signals.first

    @cached_property
    def _lag_rows(self) -> dict[int, np.ndarray]:
        return {}
