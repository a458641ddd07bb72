"""An equation fitted to its own roll-outs: output-error identification by multiple shooting.

Where readings are noisy or a hidden state lies between cause and effect, the best next step leans
on the node's recent course, which a free run does not have. Each round here linearises the
roll-outs in the weights (Gauss-Newton), selects terms afresh for that linear problem, and joins
the running average of such fits.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dualflow.model.structural.equation import SELECTION, Equation, design
from dualflow.model.structural.fitting import fit_equation
from dualflow.model.structural.regression import Regression
from dualflow.model.structural.rollout import CHUNK, Rollout
from dualflow.model.structural.signals import Signal

LENGTHS = (32, 64, 128)  # of the roll-outs, by turns
ROUNDS = 9
UNEXPLAINED = 0.1  # the most of the node's variance that its roll-outs may miss
# On held-out blocks of the tanks' training record, roll-out fits were the better even where they
# missed twice as much as the one-step fit on the rows that both had seen.
OVERFIT = 4.0
WHITENING = 0.85  # of each error is taken off the next, so that a slow drift does not rule the fit
CAUTION = 2.0  # times the measured correlation time, which a fitted model's errors understate
MOST_ROWS = 4096
FEWEST_ROWS, FEWEST_ERRORS = 256, 30
HIDDEN = 0.1  # the share of the error that the longer past must remove to hint at a hidden state
FENCE = 50.0  # standard deviations within which a trial stays


@dataclass(frozen=True, kw_only=True)
class Shooting(Regression):
    """Roll-outs of `equation`, with the causes as recorded, as a regression on its terms.

    Attributes:
        grid: (steps, roll-outs) the rows that they pass, as far as these are `valid`.
    """

    equation: Equation
    grid: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, task: Regression, equation: Equation, turn: int) -> "Shooting":
        """Roll-outs that overlap by about half, or less in a long record."""
        steps, first, rows = LENGTHS[turn % len(LENGTHS)], task.record.first, task.rows
        usable = np.zeros(len(first) + steps, bool)
        usable[rows] = True
        every = max(steps // 2, steps * len(rows) // MOST_ROWS) + turn
        grid = rows[::every] + np.arange(steps)[:, None]
        valid, grid = usable[grid], grid.clip(max=len(first) - 1)
        valid = np.minimum.accumulate(valid & (first[grid] == first[grid[0]]))
        known = task.record, task.node, task.causes, task.limits, task.present, task.clock
        return cls(*known, equation=equation, grid=grid, valid=valid)

    @cached_property
    def rows(self) -> np.ndarray:
        return self.grid[self.valid]

    @cached_property
    def path(self) -> np.ndarray:
        """Like `grid`: the node's simulated values."""
        low, high = self.limits
        fenced = replace(self.equation, limits=(max(low, -FENCE), min(high, FENCE)))
        weights = {self.node: fenced.weights[:, None]}
        rollout = Rollout([[fenced]], weights, self.record, self.grid[0])
        given = np.stack([self.record.filled(node)[self.grid] for node in rollout.nodes], 1)
        given[:, 0], calm = np.nan, np.zeros((CHUNK, 1, 1), np.float32)
        parts = np.split(given, range(CHUNK, len(given), CHUNK))
        return np.concatenate([rollout.advance(part, calm)[0][:, 0] for part in parts])

    @cached_property
    def misses(self) -> np.ndarray:
        """Like `grid`: reading minus roll-out; 0 where not valid."""
        return np.where(self.valid, self.record.values[self.node][self.grid] - self.path, 0)

    @cached_property
    def errors(self) -> np.ndarray:
        return _whitened(self.misses.copy()) * self.valid

    @cached_property
    def labels(self) -> np.ndarray:
        fitted = self.equation.weights @ self.design(self.equation.terms)
        return (self.errors[self.valid] + fitted).astype(np.float32)

    @cached_property
    def redundancy(self) -> float:
        """The errors' correlation time, by batch means, for each time that a row is passed."""
        time = CAUTION * np.sum(self.errors.sum(0) ** 2) / (np.sum(self.errors**2) + 1e-20)
        passes = len(self.rows) / len(np.unique(self.rows))
        return float(max(1, min(time * passes, len(self.rows) / FEWEST_ERRORS)))

    @property
    def thrift(self) -> float:
        """None: the average over rounds evens out what a single one takes by chance."""
        return 0.0

    @cached_property
    def _last(self) -> np.ndarray:
        start = self.record.filled(self.node)[self.grid[0] - 1]
        return np.vstack([start, self.path[:-1]])[self.valid]

    @cached_property
    def _free(self) -> np.ndarray:
        return (self.path > self.limits[0]) & (self.path < self.limits[1])

    @cached_property
    def gains(self) -> np.ndarray:
        """Like `grid`: the share of a change in the node's last value that lasts to the next."""

        def nudged(by: float) -> np.ndarray:
            def read(signal: Signal) -> np.ndarray:
                return self.read(signal) + by * (signal.node == self.node)

            return self.equation.weights @ design(self.equation.terms, read, len(self.rows))

        gains = np.zeros(self.grid.shape, np.float32)
        gains[self.valid] = (nudged(0.05) - nudged(-0.05)) / 0.1
        return gains.clip(-1, 1.02) * self._free

    def read(self, signal: Signal) -> np.ndarray:
        return self._last if signal in self.own else self.observed(signal)

    def response(self, terms: np.ndarray) -> np.ndarray:
        carried = np.zeros((*self.grid.shape, len(terms)), np.float32)
        carried[self.valid] = terms.T
        carried *= self._free[..., None]
        for step, gains in enumerate(self.gains[1:, :, None]):
            carried[step + 1] += gains * carried[step]
        return np.ascontiguousarray(_whitened(carried)[self.valid].T)

    def censored(self, errors: np.ndarray) -> np.ndarray:
        return np.zeros(len(errors), bool)


def _whitened(values: np.ndarray) -> np.ndarray:
    values[1:] -= WHITENING * values[:-1]
    return values


def refined(task: Regression, equation: Equation) -> Equation:
    """A fit to roll-outs in place of the one-step `equation`, where the causes rule the node.

    Under large disturbances the one-step fit is the more efficient, and it alone can ring.
    """
    trial = _descend(task, fit_equation(task, first_order=True).equation)
    one_step, final = (Shooting.of(task, each, len(LENGTHS) - 1) for each in (equation, trial))
    missed, variance = np.sum(final.misses**2), final.valid.sum() * task.labels.var()
    if missed > min(UNEXPLAINED * variance, OVERFIT * np.sum(one_step.misses**2)):
        return equation
    spread = np.ones(final.grid.shape)  # the variance that noise of size 1 builds up
    for step, gains in enumerate(final.gains[1:]):
        spread[step + 1] += gains**2 * spread[step]
    noise = np.sqrt(np.sum(final.misses**2) / spread[final.valid].sum())
    # An average of fits already holds the doubt about which terms to select.
    return replace(trial, covariance=trial.covariance / SELECTION**2, noise=float(noise))


def hints_at_a_state(task: Regression, equation: Equation) -> bool:
    """Whether memories, or the node's older past, matter to its next step: Wald's statistic."""
    if len(task.rows) < FEWEST_ROWS or not task.causes or not task.own:
        return False
    older = {s for s in equation.signals if s.half_life or (s.node == task.node and s.lag > 1)}
    at = [at for at, term in enumerate(equation.terms) if older & {f.signal for f in term}]
    weights, covariance = equation.weights[at], equation.covariance[np.ix_(at, at)]
    return bool(weights @ np.linalg.pinv(covariance) @ weights > HIDDEN * len(task.rows))


def _descend(task: Regression, equation: Equation) -> Equation:
    """Rounds with ever smaller steps, each halved until it does little harm."""
    for turn in range(ROUNDS):
        now = Shooting.of(task, equation, turn)
        proposal, share = fit_equation(now, first_order=True).equation, 2 / (2 + turn)
        for halvings in range(3):
            trial = replace(now, equation=equation.blended(proposal, share / 2**halvings))
            if np.sum(trial.errors**2) < 1.1 * np.sum(now.errors**2):
                equation = trial.equation
                break
    return equation
