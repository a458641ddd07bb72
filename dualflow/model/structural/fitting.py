"""The terms and weights of one node's equation.

Forward selection finds the lags and means that matter. They get splines and products, in groups
that stay only as far as the evidence supports them (`stats.ard`).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.equation import Equation, Factor, Term, lines
from dualflow.model.structural.regression import Regression
from dualflow.model.structural.signals import Signal
from dualflow.stats.ard import Posterior, fit_ard
from dualflow.stats.robust import huber_weights
from dualflow.stats.stepwise import ForwardSelection

# These bound the time of a fit.
_LONGEST_LAG, _LONGEST_BENT_LAG = 40, 8  # that are searched for a straight effect, and a bent one
_MANY_CAUSES = 32  # among more, only the last row is searched
_SPLINES_PER_CAUSE = 2
_FEWEST_FACTORS, _MOST_FACTORS, _MOST_PRODUCTS = 3, 8, 5

_ENTRY = 10.0  # the squared t-statistic from which a signal is offered; the evidence has the say
_OWN_LAGS = 3  # enough for a damped oscillation that is read with noise
_MOST_STEPS, _STEP_OVERLAP = 8, 1.4  # a spline's steps, and how much wider than apart they are
_KNOT_SHIFT = 0.8  # standard deviations by which a product's variations move each knot
_FEWEST_CROSSINGS = 3  # of its range, before a curve in a tag can be told from a drift in time
_FIXED_VARIANCE, _OPTIONAL_VARIANCE = 4.0, 0.01  # prior: of a term that always stays; of others
# The chance given to a drift of any size. On simulated heaters in a drifting room, and the real
# one's training rows, 90% bands then covered 91%: 83% with none, and 95% with 0.03.
_DRIFT_CHANCE = 0.01
_HUBER = 3.0  # times the RMS residual, from which a row counts less

Group = list[Term]  # terms that share one prior variance, and so stay or go together


class Fit(NamedTuple):
    """A fitted equation.

    Attributes:
        residuals: in the regression's rows.
        groups: the optional groups that stayed.
        ranked: the signals of its causes, the strongest first.
    """

    equation: Equation
    residuals: np.ndarray
    groups: list[Group]
    ranked: list[Signal]


def fit_equation(regression: Regression, first_order: bool = False) -> Fit:
    """Return a node's equation, from two rounds of proposing terms and fitting them.

    With `first_order`, the node reads of itself only its last value, and the means of its causes
    may bend. That is the form that `refining` can fit to roll-outs.
    """
    fixed = [(), *lines(regression.own)]
    groups = [lines(Signal(node, 0) for node in regression.clock)]
    older_past: list[Group] = []
    if regression.own and not first_order:
        older_past += [lines([Signal(regression.node, lag)]) for lag in range(2, _OWN_LAGS + 1)]
        older_past.append(lines(regression.means_of(regression.node)))
    groups += older_past
    equal_weights = np.ones_like(regression.labels)
    if not regression.causes:
        return _fit(regression, fixed, groups, equal_weights)

    # First round: the lags and means that explain the node, and a curve in each.
    search = _SignalSearch(regression, fixed + older_past[0] if older_past else fixed)
    found = search.best_signals(regression.labels, equal_weights)
    groups += [lines([signal]) for signal in found]
    groups += [_spline(regression, signal) for signal in regression.own]
    for cause in regression.causes:
        groups += _groups_of_cause(regression, cause, found, first_order)
    first = _fit(regression, fixed, groups, equal_weights)

    # Second round, with outliers played down: what explains the residuals, and products.
    root = _root_weights(regression, first.residuals)
    more = search.best_signals(first.residuals, root)
    ranked = list(dict.fromkeys([*first.ranked, *more, *found]))
    strongest = {signal.node: signal for signal in reversed(ranked)}
    main = [signal for signal in ranked if signal == strongest[signal.node]]
    runners_up = [signal for signal in ranked if signal not in main]
    factors = [*regression.own, *main, *runners_up[: max(0, _FEWEST_FACTORS - len(main))]]
    groups = first.groups + [lines([signal]) for signal in more]
    groups += [_spline(regression, signal) for signal in [*more, *main]]
    groups += _products(regression, factors[:_MOST_FACTORS], first.residuals, root)

    # Each cause keeps a line, so that an effect too small to be seen still has a variance.
    fixed += lines(strongest.get(cause, Signal(cause, 1)) for cause in regression.causes)
    return _fit(regression, fixed, groups, root)


class _SignalSearch:
    """Forward selection among every lag and mean of every cause, beside the `fixed` terms.

    Each signal is a candidate as it is. A near one is also a candidate by its size, which shows an
    effect that is bent.
    """

    def __init__(self, regression: Regression, fixed: list[Term]) -> None:
        self.regression = regression
        signals = []
        for cause in regression.causes:
            if len(regression.causes) > _MANY_CAUSES:
                signals += regression.lags_of(cause, 1)
            else:
                signals += regression.lags_of(cause, _LONGEST_LAG) + regression.means_of(cause)
        near = [at for at, signal in enumerate(signals) if signal.lag <= _LONGEST_BENT_LAG]
        self.signals = signals + [signals[at] for at in near]

        values = np.empty((len(self.signals), len(regression.rows)), np.float32)
        for at, signal in enumerate(signals):
            regression.observed(signal, out=values[at])
        np.abs(values[near], out=values[len(signals) :])
        self.candidates = regression.response(values)
        self.fixed = regression.with_controls(regression.design(fixed))

    def best_signals(self, y: np.ndarray, root: np.ndarray) -> list[Signal]:
        """Return the signals that help to explain `y`, the best first.

        The candidates are multiplied by the weights' `root` in place, and stay so.
        """
        chosen = _select(self.regression, y, self.fixed, self.candidates, root)
        return list(dict.fromkeys(self.signals[at] for at in chosen))


def _select(
    regression: Regression,
    y: np.ndarray,
    fixed: np.ndarray,
    candidates: np.ndarray,
    root: np.ndarray,
) -> list[int]:
    """Return the numbers of the `candidates` that forward selection takes to explain `y`."""
    selection = ForwardSelection(y, fixed, candidates, len(candidates))
    selection.weigh(root)
    entry = _ENTRY * regression.autocorrelation_time
    return selection.select(np.ones(len(candidates), bool), entry=entry)


def _groups_of_cause(
    regression: Regression, cause: int, found: list[Signal], bend_means: bool
) -> list[Group]:
    """Return splines in the cause's best `found` signals and, if one is a mean, all its means.

    A slow response seldom has exactly one of the half-lives, so it needs a mix of them. With
    `bend_means` they also get splines, except the fastest, which is nearly the last reading.
    """
    its_signals = [signal for signal in found if signal.node == cause]
    groups = [_spline(regression, signal) for signal in its_signals[:_SPLINES_PER_CAUSE]]
    if any(signal.half_life for signal in its_signals):
        means = regression.means_of(cause)
        groups.append(lines(means))
        if bend_means:
            groups += [_spline(regression, signal) for signal in means[1:]]
    return groups


def _spline(regression: Regression, signal: Signal) -> Group:
    """Return smooth steps across the signal's range, or none if its data cannot show a curve.

    A tag with few levels shows no more bends than those, however its means glide between them.
    """
    signals = regression.signals
    bends = signals.levels(signal.node) - 2
    count = min(_MOST_STEPS, bends // 4 if signal.half_life else bends)
    low, high = signals.range(signal)
    if count < 1 or signals.crossings(signal.node) < _FEWEST_CROSSINGS or high - low < 1e-3:
        return []
    apart = (high - low) / count
    knots = [low + (step + 0.5) * apart for step in range(count)]
    return [(Factor(signal, knot, _STEP_OVERLAP * apart),) for knot in knots]


def _products(
    regression: Regression, signals: list[Signal], residuals: np.ndarray, root: np.ndarray
) -> list[Group]:
    """Return groups for the pairs of `signals` whose product helps to explain the `residuals`.

    Each pair gets a product of two smooth steps, and variations of it with shifted knots. Two
    causes also get a plain product; with the node's own past, that could run away.
    """
    factors = []
    for signal in signals:
        if regression.signals.crossings(signal.node) >= _FEWEST_CROSSINGS:
            values = regression.observed(signal)
            factors.append(Factor(signal, float(values.mean()), float(values.std()) + 1e-3))
    pairs = list(combinations(factors, 2))
    if not pairs:
        return []
    each_alone = regression.design([(), *((factor,) for factor in factors)])
    chosen = _select(regression, residuals, each_alone, regression.design(pairs), root)

    groups: list[Group] = []
    for pair in (pairs[at] for at in chosen[:_MOST_PRODUCTS]):
        shifted = [
            [f._replace(knot=f.knot + shift * f.width) for shift in (0, -_KNOT_SHIFT, _KNOT_SHIFT)]
            for f in pair
        ]
        groups += [[pair], list(product(*shifted))]
        if all(factor.signal.node != regression.node for factor in pair):
            groups.append([tuple(Factor(factor.signal, factor.knot) for factor in pair)])
    return groups


def _root_weights(regression: Regression, residuals: np.ndarray) -> np.ndarray:
    """Return the square roots of Huber's weights, with 0 for a censored row."""
    weights = huber_weights(residuals, _HUBER) * ~regression.is_censored(residuals)
    return np.sqrt(weights, dtype=np.float32)


def _fit(regression: Regression, fixed: list[Term], groups: list[Group], root: np.ndarray) -> Fit:
    """Return the Bayesian fit of the `fixed` terms and of those `groups` that prove relevant.

    `root` are the square roots of the rows' weights.
    """
    # A term belongs to the first group that has it. Group 0 is the fixed terms and the controls.
    group_of: dict[Term, int] = {}
    for number, group in enumerate([fixed, *groups]):
        for term in group:
            group_of.setdefault(term, number)
    terms = list(group_of)
    x = regression.with_controls(regression.design(terms))
    numbers = np.array([*group_of.values(), *[0] * (len(x) - len(terms))])

    root = root / np.sqrt(regression.autocorrelation_time, dtype=float)
    samples = max(1, int(np.count_nonzero(root))) / regression.autocorrelation_time
    prior = np.where(numbers == 0, _FIXED_VARIANCE, _OPTIONAL_VARIANCE)
    y = regression.labels * root
    posterior = fit_ard(x * root, y, samples, numbers, prior, regression.complexity_penalty)

    # The controls are no part of the equation, so what they explain is part of its noise.
    x = x[posterior.kept]
    weights = posterior.mean.astype(np.float32)
    count = np.count_nonzero(posterior.kept < len(terms))
    residuals = regression.labels - weights @ x
    disturbance = (residuals + weights[count:] @ x[count:]) * ~regression.is_censored(residuals)
    noise = np.mean(disturbance**2) + posterior.noise / samples

    covariance = posterior.covariance
    if regression.signals.crossings(regression.node) < _FEWEST_CROSSINGS:
        covariance = _covariance_with_drift(regression, x * root, root, posterior)
    if regression.controls is not None:
        covariance = covariance * (noise / posterior.noise)
    equation = Equation(
        node=regression.node,
        terms=tuple(terms[at] for at in posterior.kept[:count]),
        weights=posterior.mean[:count],
        covariance=covariance[:count, :count],
        noise=float(np.sqrt(max(noise, posterior.noise))),
        limits=regression.limits,
    )
    equation = replace(equation, weights=equation.stabilised(equation.weights[:, None])[:, 0])
    stayed = [groups[number - 1] for number in np.unique(numbers[posterior.kept]) if number]
    ranked = _by_strength(regression.causes, equation.terms, weights[:, None] * x)
    return Fit(equation, residuals, stayed, ranked)


def _covariance_with_drift(
    regression: Regression, x: np.ndarray, root: np.ndarray, posterior: Posterior
) -> np.ndarray:
    """Return a wider covariance, since a slow drift may have done what the terms `x` seem to do.

    The drift is the cosines that cross the rows too seldom to be told from the node's own course
    (Müller and Watson, 2008). Woodbury's identity gives the variance that they would add to the
    fit.
    """
    time = regression.rows / len(regression.signals.first)
    cosines = np.cos(np.outer(np.arange(1, _FEWEST_CROSSINGS), np.pi * time), dtype=np.float32)
    drifts = np.linalg.qr((regression.response(cosines) * root).T).Q
    overlap = x @ drifts / np.sqrt(posterior.noise)
    sensitivity = posterior.covariance @ overlap
    unexplained = np.eye(overlap.shape[1]) - overlap.T @ sensitivity
    added = sensitivity @ np.linalg.pinv(unexplained, hermitian=True) @ sensitivity.T
    return posterior.covariance + _DRIFT_CHANCE * added


def _by_strength(causes: Sequence[int], terms: Sequence[Term], parts: np.ndarray) -> list[Signal]:
    """Return the signals of the `causes`, ordered by the variance of what their terms add.

    `parts` (terms, rows) is what each term adds. A product counts under its first factor.
    """
    terms_of: dict[Signal, list[int]] = {}
    for at, term in enumerate(terms):
        if term and term[0].signal.node in causes:
            terms_of.setdefault(term[0].signal, []).append(at)
    return sorted(terms_of, key=lambda signal: -parts[terms_of[signal]].sum(0).var())
