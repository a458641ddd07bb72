"""The terms and weights of one node's equation.

Forward selection finds the lags and memories that matter. They get splines and products, in
groups that stay only as far as the evidence supports them (`stats.relevance`).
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
from dualflow.stats.stepwise import ForwardSelection

NEAR, FAR = 8, 40  # the longest lags that are searched for bends, and for straight lines
CROWD = 32  # among more causes, only the last row is searched
ENTRY = 10.0  # the squared t-statistic from which a signal is offered; the evidence has the say
OWN_LAGS, KNOTS = 3, 8
OVERLAP = 1.4  # a spline's steps are so many times as wide as they are apart
CURVES, PARTNERS, PAIRS = 2, 8, 5  # splines per cause; signals that may form products; products
PASSES = 3  # across its range, before a curve in a tag can be told from a drift in time
WIDE, NARROW = 4.0, 0.01  # prior variances: of a term that always stays, and of others at first
# The chance given to a drift of any size. On simulated heaters in a drifting room, and the real
# one's training rows, 90% bands then covered 91%: 83% with none, and 95% with 0.03.
DRIFT = 0.01
HUBER = 3.0  # times the RMS error, from which a row counts less


class Fit(NamedTuple):
    """An equation, its (rows,) errors, the groups that stayed, and its strongest signals."""

    equation: Equation
    errors: np.ndarray
    groups: list[list[Term]]
    ranked: list[Signal]


def fit_equation(task: Regression, first_order: bool = False) -> Fit:
    """With `first_order`, the node reads only its last value, and bent memories of its causes."""
    fixed, evenly = [(), *lines(task.own)], np.ones_like(task.labels)
    groups = [lines(Signal(column, 0) for column in task.clock)]
    if task.own and not first_order:
        groups += [lines([Signal(task.node, lag)]) for lag in range(2, OWN_LAGS + 1)]
        groups.append(lines(task.memories(task.node)))
    if not task.causes:
        return _fit(task, fixed, groups, evenly)

    search = _Search(task, fixed if len(groups) == 1 else [*fixed, *groups[1]])
    chosen = search.signals(task.labels, evenly)
    groups += [lines([signal]) for signal in chosen]
    groups += [_spline(task, signal) for signal in task.own]
    for cause in task.causes:
        found, memories = [s for s in chosen if s.node == cause], task.memories(cause)
        groups += [_spline(task, signal) for signal in found[:CURVES]]
        if len(task.causes) <= 2 or any(signal.half_life for signal in found):
            groups.append(lines(memories))
            groups += [_spline(task, signal) for signal in memories[1:] if first_order]
    _, errors, groups, ranked = _fit(task, fixed, groups, evenly)

    root = _root_weights(task, errors)
    more = search.signals(errors, root)
    ranked = list(dict.fromkeys([*ranked, *more, *chosen]))
    leading = {signal.node: signal for signal in reversed(ranked) if signal.node in task.causes}
    main = [signal for signal in ranked if signal in leading.values()]
    groups += [lines([signal]) for signal in more]
    groups += [_spline(task, signal) for signal in [*more, *main]]
    others = [signal for signal in ranked if signal not in main][: max(0, 3 - len(main))]
    groups += _products(task, [*task.own, *main, *others][:PARTNERS], errors, root)
    # Each cause keeps a line, so that an effect too small to be seen is still in doubt.
    fixed += lines(leading.get(cause, Signal(cause, 1)) for cause in task.causes)
    return _fit(task, fixed, groups, root)


class _Search:
    """Every lag and memory of every cause as a line, and the near ones as a bend too."""

    def __init__(self, task: Regression, fixed: list[Term]) -> None:
        few = len(task.causes) <= CROWD
        straight = [
            signal
            for cause in task.causes
            for signal in (
                task.lags(cause, FAR) + task.memories(cause) if few else task.lags(cause, 1)
            )
        ]
        bent = [at for at, signal in enumerate(straight) if signal.lag <= NEAR]
        self.task, self.owners = task, straight + [straight[at] for at in bent]
        terms = np.empty((len(self.owners), len(task.rows)), np.float32)
        for line, signal in zip(terms, straight, strict=False):
            task.observed(signal, out=line)
        np.abs(terms[bent], out=terms[len(straight) :])
        self.terms, self.fixed = task.response(terms), task.with_controls(task.design(fixed))

    def signals(self, target: np.ndarray, root: np.ndarray) -> list[Signal]:
        """Those that help to explain `target`, the best first. `root` weighs the terms for good."""
        chosen = _select(self.task, target, self.fixed, self.terms, root)
        return list(dict.fromkeys(self.owners[at] for at in chosen))


def _select(
    task: Regression, y: np.ndarray, fixed: np.ndarray, terms: np.ndarray, root: np.ndarray
) -> list[int]:
    selection = ForwardSelection(y, fixed, terms, len(terms))
    selection.weigh(root)
    return selection.select(np.ones(len(terms), bool), entry=ENTRY * task.redundancy)


def _spline(task: Regression, signal: Signal) -> list[Term]:
    """Smooth steps across the signal's range.

    A tag with few levels shows no more bends than those, however its memories glide between them.
    """
    count = min(KNOTS, (task.record.levels(signal.node) - 2) // (4 if signal.half_life else 1))
    low, high = task.record.span(signal)
    if count < 1 or task.record.passes(signal.node) < PASSES or high - low < 1e-3:
        return []
    width = (high - low) / count
    return [(Factor(signal, low + (at + 0.5) * width, OVERLAP * width),) for at in range(count)]


def _products(
    task: Regression, signals: list[Signal], errors: np.ndarray, root: np.ndarray
) -> list[list[Term]]:
    """For each pair that acts together: a bounded product, its variations, a plain product."""
    soft = []
    for signal in (s for s in signals if task.record.passes(s.node) >= PASSES):
        values = task.observed(signal)
        soft.append(Factor(signal, float(values.mean()), float(values.std()) + 1e-3))
    if not (pairs := list(combinations(soft, 2))):
        return []
    fixed = task.design([(), *((factor,) for factor in soft)])
    groups: list[list[Term]] = []
    for at in _select(task, errors, fixed, task.design(pairs), root)[:PAIRS]:
        pair = pairs[at]
        sides = [
            [f._replace(knot=f.knot + side * f.width) for side in (0, -0.8, 0.8)] for f in pair
        ]
        groups += [[pair], list(product(*sides))]
        if all(factor.signal.node != task.node for factor in pair):
            groups.append([tuple(Factor(factor.signal, factor.knot) for factor in pair)])
    return groups


def _by_strength(task: Regression, terms: Sequence[Term], parts: np.ndarray) -> list[Signal]:
    """The causes' signals, by the variance of what their terms add: `parts` (terms, rows)."""
    owned: dict[Signal, list[int]] = {}
    for at, term in enumerate(terms):
        if term and term[0].signal.node in task.causes:
            owned.setdefault(term[0].signal, []).append(at)
    return sorted(owned, key=lambda signal: -parts[owned[signal]].sum(0).var())


def _root_weights(task: Regression, errors: np.ndarray) -> np.ndarray:
    """The roots of Huber's weights; none for a censored row."""
    usual = HUBER * np.sqrt(np.mean(errors**2)) + 1e-12
    weights = usual / np.maximum(np.abs(errors), usual) * ~task.censored(errors)
    return np.sqrt(weights, dtype=np.float32)


def _with_drift(task: Regression, x: np.ndarray, root: np.ndarray, found: Posterior) -> np.ndarray:
    """The covariance, if a slow drift may have done part of what the terms `x` seem to do.

    The drift is the cosines that cross the record too seldom to be told from the node's own course
    (Müller and Watson, 2008). Woodbury's identity gives the doubt that they would add to the fit.
    """
    phases = np.outer(np.arange(1, PASSES), np.pi * task.rows / len(task.record.first))
    drifts = np.linalg.qr((task.response(np.cos(phases, dtype=np.float32)) * root).T)[0]
    overlap = x @ drifts / np.sqrt(found.noise)
    shared = found.covariance @ overlap
    left = np.eye(overlap.shape[1]) - overlap.T @ shared
    return found.covariance + DRIFT * shared @ np.linalg.pinv(left, hermitian=True) @ shared.T


def _fit(task: Regression, fixed: list[Term], groups: list[list[Term]], root: np.ndarray) -> Fit:
    owner: dict[Term, int] = {}
    for number, group in enumerate([fixed, *groups]):
        owner |= {term: number for term in group if term not in owner}
    terms, x = list(owner), task.with_controls(task.design(list(owner)))
    numbers = np.array([*owner.values(), *[0] * (len(x) - len(terms))])
    root = root / np.sqrt(task.redundancy, dtype=float)
    y, rows = task.labels * root, max(1, int(np.count_nonzero(root))) / task.redundancy
    prior = np.where(numbers == 0, WIDE, NARROW)
    found = fit_ard(x * root, y, rows, numbers, prior, task.thrift)

    count, weights = np.count_nonzero(found.kept < len(terms)), found.mean.astype(np.float32)
    x = x[found.kept]
    errors = task.labels - weights @ x
    disturbance = errors + weights[count:] @ x[count:]
    variance = np.mean((disturbance * ~task.censored(errors)) ** 2) + found.noise / rows
    unexplained = 1 if task.controls is None else variance / found.noise
    covariance = found.covariance
    if task.record.passes(task.node) < PASSES:
        covariance = _with_drift(task, x * root, root, found)
    equation = Equation(
        task.node,
        tuple(terms[at] for at in found.kept[:count]),
        found.mean[:count],
        covariance[:count, :count] * unexplained,
        float(np.sqrt(max(variance, found.noise))),
        task.limits,
    )
    equation = replace(equation, weights=equation.stable(equation.weights[:, None])[:, 0])
    stayed = [groups[at - 1] for at in np.unique(numbers[found.kept]) if at]
    return Fit(equation, errors, stayed, _by_strength(task, equation.terms, weights[:, None] * x))
