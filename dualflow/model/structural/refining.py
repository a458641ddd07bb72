"""An equation fitted to its own roll-outs: output-error identification by multiple shooting.

Where readings are noisy or a hidden state lies between cause and effect, the best next step leans
on the node's recent course, which a free run does not have. Each round here linearises the
roll-outs in the weights (Gauss-Newton), selects terms afresh for that linear problem, and joins
the running average of such fits.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dualflow.model.structural.equation import SELECTION_WIDENING, Equation, design
from dualflow.model.structural.fitting import fit_equation
from dualflow.model.structural.regression import Regression
from dualflow.model.structural.rollout import CHUNK, Rollout
from dualflow.model.structural.signals import Signal
from dualflow.stats.effective_samples import batch_means_time

# When to refine.
_FEWEST_ROWS = 256  # two of the longest roll-outs
_HIDDEN_SHARE = 0.1  # of the error, which the older past must remove to hint at a hidden state
_MOST_UNEXPLAINED = 0.1  # of the node's variance; beyond it, disturbances rule the node

# These were chosen on held-out blocks of the training rows of the tanks and the heater.
_LENGTHS = (32, 64, 128)  # of the roll-outs, by turns
_ROUNDS = 9
_WHITENING = 0.85  # of each error is taken off the next, so that a slow drift does not rule the fit
_CAUTION = 2.0  # times the measured autocorrelation time, which a fitted model's errors understate

# These keep a round quick and stable.
_MOST_ROWS = 4096
_FEWEST_INDEPENDENT_ERRORS = 30  # that the rows count as, however slow the errors are
_FENCE = 50.0  # standard deviations within which a trial's roll-outs stay
_NUDGE = 0.05  # standard deviations, for a numerical derivative in single precision
_HIGHEST_GAIN = 1.02  # so that a sensitivity grows at most 13-fold over the longest roll-out
_STEP_TRIES, _TOLERATED_RISE = 3, 1.1  # a step is halved while the squared error rises by more


@dataclass(frozen=True, kw_only=True)
class Shooting(Regression):
    """Roll-outs of `equation`, with the causes as recorded, as a linear regression on its terms.

    Fitting this regression is one Gauss-Newton step toward the best roll-outs.

    Attributes:
        grid: (steps, roll-outs) the rows that they pass.
        is_valid: likewise; False from where one meets a gap or the end of its stretch.
    """

    equation: Equation
    grid: np.ndarray
    is_valid: np.ndarray

    @classmethod
    def of(cls, regression: Regression, equation: Equation, turn: int) -> "Shooting":
        """Return roll-outs over the regression's rows that overlap by half, or less if many.

        Each `turn` gives them another length and other starts.
        """
        steps = _LENGTHS[turn % len(_LENGTHS)]
        first = regression.signals.first
        rows = regression.rows
        is_usable = np.zeros(len(first) + steps, bool)
        is_usable[rows] = True
        apart = max(steps // 2, steps * len(rows) // _MOST_ROWS) + turn
        grid = rows[::apart] + np.arange(steps)[:, None]
        is_valid = is_usable[grid]
        grid = grid.clip(max=len(first) - 1)
        is_valid &= first[grid] == first[grid[0]]
        return cls(
            regression.signals,
            regression.node,
            regression.causes,
            regression.limits,
            regression.present,
            regression.clock,
            equation=equation,
            grid=grid,
            is_valid=np.minimum.accumulate(is_valid),
        )

    @cached_property
    def rows(self) -> np.ndarray:
        return self.grid[self.is_valid]

    @cached_property
    def path(self) -> np.ndarray:
        """The node's simulated values, shaped like `grid`. Each starts from the true past."""
        low, high = self.limits
        fenced = replace(self.equation, limits=(max(low, -_FENCE), min(high, _FENCE)))
        weights = {self.node: fenced.weights[:, None]}
        rollout = Rollout([[fenced]], weights, self.signals, self.grid[0])
        given = np.stack([self.signals.filled(node)[self.grid] for node in rollout.nodes], 1)
        given[:, 0] = np.nan  # the node itself is simulated
        no_shocks = np.zeros((CHUNK, 1, 1), np.float32)
        chunks = np.split(given, range(CHUNK, len(given), CHUNK))
        return np.concatenate([rollout.advance(chunk, no_shocks)[0][:, 0] for chunk in chunks])

    @cached_property
    def misses(self) -> np.ndarray:
        """Each reading less its roll-out, shaped like `grid`; 0 where not valid."""
        return np.where(self.is_valid, self.signals.values[self.node][self.grid] - self.path, 0)

    @cached_property
    def errors(self) -> np.ndarray:
        """The whitened `misses`, whose squares are to be made least."""
        return _whitened(self.misses.copy()) * self.is_valid

    @cached_property
    def labels(self) -> np.ndarray:
        """The errors plus the present weights' part, so that a fit gives weights and not steps."""
        fitted = self.equation.weights @ self.design(self.equation.terms)
        return (self.errors[self.is_valid] + fitted).astype(np.float32)

    @cached_property
    def autocorrelation_time(self) -> float:
        """That of the errors, times how often the overlapping roll-outs pass a row."""
        passes = len(self.rows) / len(np.unique(self.rows))
        time = _CAUTION * batch_means_time(self.errors.T) * passes
        return float(max(1, min(time, len(self.rows) / _FEWEST_INDEPENDENT_ERRORS)))

    @property
    def complexity_penalty(self) -> float:
        """None: the average over rounds evens out what a single one takes by chance."""
        return 0.0

    @cached_property
    def gains(self) -> np.ndarray:
        """The share of a change in the node's last value that lasts a step, shaped like `grid`."""

        def next_values(nudge: float) -> np.ndarray:
            def read(signal: Signal) -> np.ndarray:
                return self.read(signal) + nudge * (signal.node == self.node)

            return self.equation.weights @ design(self.equation.terms, read, len(self.rows))

        gains = np.zeros(self.grid.shape, np.float32)
        gains[self.is_valid] = (next_values(_NUDGE) - next_values(-_NUDGE)) / (2 * _NUDGE)
        return gains.clip(-1, _HIGHEST_GAIN) * self._is_within_limits

    def read(self, signal: Signal) -> np.ndarray:
        """Return the signal as a roll-out meets it: the node's own last value is simulated."""
        return self._last_values if signal in self.own else self.observed(signal)

    def response(self, terms: np.ndarray) -> np.ndarray:
        """Return how the whitened roll-outs change with the weight of each of these (terms, rows).

        What a term adds at one step is carried on to later ones by the `gains`.
        """
        sensitivity = np.zeros((*self.grid.shape, len(terms)), np.float32)
        sensitivity[self.is_valid] = terms.T
        sensitivity *= self._is_within_limits[..., None]
        for step in range(1, len(sensitivity)):
            sensitivity[step] += self.gains[step, :, None] * sensitivity[step - 1]
        return np.ascontiguousarray(_whitened(sensitivity)[self.is_valid].T)

    def is_censored(self, residuals: np.ndarray) -> np.ndarray:
        """Return False for every row, since `response` has dealt with the limits."""
        return np.zeros(len(residuals), bool)

    @cached_property
    def _last_values(self) -> np.ndarray:
        """The node's value a step before each of the `rows`, in that row's own roll-out."""
        start = self.signals.filled(self.node)[self.grid[0] - 1]
        return np.vstack([start, self.path[:-1]])[self.is_valid]

    @cached_property
    def _is_within_limits(self) -> np.ndarray:
        return (self.path > self.limits[0]) & (self.path < self.limits[1])


def _whitened(values: np.ndarray) -> np.ndarray:
    """Return `values` (steps, ...), changed in place to lose most of each step before."""
    values[1:] -= _WHITENING * values[:-1]
    return values


def hints_at_a_state(regression: Regression, equation: Equation) -> bool:
    """Return whether a one-step `equation` shows a hidden state, and so may gain from `refined`.

    It does if means, or the node's older past, matter much to it, going by Wald's statistic.
    """
    if len(regression.rows) < _FEWEST_ROWS or not regression.causes or not regression.own:
        return False

    def is_older(signal: Signal) -> bool:
        return signal.half_life > 0 or (signal.node == regression.node and signal.lag > 1)

    older = [at for at, term in enumerate(equation.terms) if any(is_older(f.signal) for f in term)]
    weights = equation.weights[older]
    covariance = equation.covariance[np.ix_(older, older)]
    wald = weights @ np.linalg.pinv(covariance) @ weights
    return bool(wald > _HIDDEN_SHARE * len(regression.rows))


def refined(regression: Regression, one_step: Equation) -> Equation:
    """Return a fit to roll-outs if the causes explain nearly all of the node, or else `one_step`.

    Under large disturbances the one-step fit is the more efficient, and it alone can oscillate.
    """
    equation = _fit_to_roll_outs(regression, fit_equation(regression, first_order=True).equation)
    longest = Shooting.of(regression, equation, turn=len(_LENGTHS) - 1)
    squared_misses = np.sum(longest.misses**2)
    if squared_misses > _MOST_UNEXPLAINED * longest.is_valid.sum() * regression.labels.var():
        return one_step

    # The noise is as large as it takes to spread the roll-outs as far as they miss.
    variance_per_noise = np.ones(longest.grid.shape)
    for step in range(1, len(variance_per_noise)):
        variance_per_noise[step] += longest.gains[step] ** 2 * variance_per_noise[step - 1]
    noise = np.sqrt(squared_misses / variance_per_noise[longest.is_valid].sum())
    # An average of fits already holds the uncertainty of selection, so undo that widening.
    covariance = equation.covariance / SELECTION_WIDENING**2
    return replace(equation, covariance=covariance, noise=float(noise))


def _fit_to_roll_outs(regression: Regression, equation: Equation) -> Equation:
    """Return the `equation` after rounds of Gauss-Newton steps.

    Each round's fit is mixed in with an ever smaller share, which is halved if it does harm.
    """
    for turn in range(_ROUNDS):
        shooting = Shooting.of(regression, equation, turn)
        proposal = fit_equation(shooting, first_order=True).equation
        share = 2 / (2 + turn)
        for _ in range(_STEP_TRIES):
            trial = replace(shooting, equation=equation.mixed_with(proposal, share))
            if np.sum(trial.errors**2) < _TOLERATED_RISE * np.sum(shooting.errors**2):
                equation = trial.equation
                break
            share /= 2
    return equation
