"""How an equation goes on beyond the range of a cause: straight, as a natural spline does.

Its curves level off out there, which would leave the slope that the whole range had on average.
A dead zone or a threshold at one end says nothing about the other, so each end goes on at the
mean slope of the part next to it.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.equation import STRAIGHT, Equation, Factor, Term
from dualflow.model.structural.signals import Signal, Signals

_OUTER_SHARE = 0.5  # of the range: the part whose least-squares slope goes on
_FADING_SHARE = 0.06  # of the range: how far past its end the curves still rise by themselves
_CORNER_WIDTH = 0.05  # standard deviations
_SLOPE_POINTS = 9  # one for each knot of a spline, and one more
_EVERY = 8  # one row in so many is enough for a factor's mean


class _Curve(NamedTuple):
    """A curved `factor` of the term numbered `term`, and the mean of that term's other factor."""

    term: int
    factor: Factor
    other_factor: float


def with_tails(equation: Equation, signals: Signals) -> Equation:
    """Return the equation with a hinge at each end of the range of each signal that it bends.

    Within the training range nothing changes. The hinges' weights are linear in the fitted ones,
    so the covariance carries over.
    """
    # For each term of the result, its weight as a combination of the fitted weights.
    count = len(equation.terms)
    combinations: dict[Term, np.ndarray] = dict(zip(equation.terms, np.eye(count), strict=True))
    for signal, curves in _curves(equation, signals).items():
        low, high = signals.range(signal)
        if high <= low:
            continue
        for end, outward in [(low, low - high), (high, high - low)]:
            slope = _slope(curves, end - _OUTER_SHARE * outward, end, count)
            corner = end + _FADING_SHARE * outward
            for term, weight in _hinge(signal, corner, np.sign(outward)).items():
                combinations[term] = combinations.get(term, 0) + slope * weight

    matrix = np.array(list(combinations.values()))
    return replace(
        equation,
        terms=tuple(combinations),
        weights=matrix @ equation.weights,
        covariance=matrix @ equation.covariance @ matrix.T,
    )


def _curves(equation: Equation, signals: Signals) -> dict[Signal, list[_Curve]]:
    """Return the equation's curved factors by their signal, except those of its own past."""
    curves = defaultdict(list)
    for at, term in enumerate(equation.terms):
        for factor in term:
            if factor.width != STRAIGHT and factor.signal.node != equation.node:
                others = [other for other in term if other != factor]
                means = [f.of(signals.without_lag(f.signal)[::_EVERY]).mean() for f in others]
                curves[factor.signal].append(_Curve(at, factor, float(np.prod(means))))
    return curves


def _slope(curves: list[_Curve], start: float, end: float, terms: int) -> np.ndarray:
    """Return each term's least-squares slope in the curves' signal, from `start` to `end`."""
    points = np.linspace(start, end, _SLOPE_POINTS)
    centred = points - points.mean()
    slope = np.zeros(terms)
    for term, factor, other_factor in curves:
        slope[term] += other_factor * (factor.of(points) @ centred) / (centred @ centred)
    return slope


def _hinge(signal: Signal, corner: float, direction: float) -> dict[Term, float]:
    """Return terms and weights whose sum is x − `corner` beyond the corner, and 0 before it.

    That is (x − corner + direction × |x − corner|) / 2, with a `direction` of 1 or −1.
    """
    size = (Factor(signal, corner), Factor(signal, corner, _CORNER_WIDTH))  # width × |x − corner|
    return {size: direction / _CORNER_WIDTH / 2, (Factor(signal),): 0.5, (): -corner / 2}
