"""How an equation goes on beyond the range of a cause: straight, as a natural spline does.

Its curves level off out there, which would leave the slope that the whole range had on average.
A dead zone or a threshold at one end says nothing about the other, so each end goes on at the
mean slope of the part next to it.
"""

from dataclasses import replace

import numpy as np

from dualflow.model.structural.equation import STRAIGHT, Equation, Factor, Term
from dualflow.model.structural.signals import Record, Signal

OUTER = 0.5  # the share of the range whose least-squares slope goes on
FADING = 0.06  # the share of it over which the curves still rise beyond its end
SHARP = 0.05  # the width of the corner


def with_tails(equation: Equation, record: Record) -> Equation:
    """The same equation within the record's range. Its weights stay linear in the fitted ones."""
    bent: dict[Signal, list[tuple[int, Factor, float]]] = {}
    for at, term in enumerate(equation.terms):
        for place, factor in enumerate(term):
            if factor.width != STRAIGHT and factor.signal.node != equation.node:
                others = [
                    f.of(record.source(f.signal)[::8]).mean() for f in term if f != term[place]
                ]
                bent.setdefault(factor.signal, []).append((at, factor, float(np.prod(others))))

    identity = np.eye(len(equation.terms))
    mixes: dict[Term, np.ndarray] = dict(zip(equation.terms, identity, strict=True))
    for signal, factors in bent.items():
        low, high = record.span(signal)
        for end, outward in [(low, low - high), (high, high - low)] if high > low else []:
            points, slope = np.linspace(end - OUTER * outward, end, 9), np.zeros(len(identity))
            centred = points - points.mean()
            for at, factor, mean in factors:
                slope[at] += mean * (factor.of(points) @ centred) / (centred @ centred)
            corner = end + FADING * outward
            size = (Factor(signal, corner), Factor(signal, corner, SHARP))  # SHARP × |x − corner|
            hinge = {size: np.sign(outward) / SHARP, (Factor(signal),): 1, (): -corner}
            for term, weight in hinge.items():
                mixes[term] = mixes.get(term, 0) + slope * weight / 2
    mix = np.array(list(mixes.values()))
    return replace(
        equation,
        terms=tuple(mixes),
        weights=mix @ equation.weights,
        covariance=mix @ equation.covariance @ mix.T,
    )
