"""A node's next value as a weighted sum of terms, each a product of up to two factors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.signals import Signal

STRAIGHT = 2.0**20  # a factor this wide is a straight line wherever it matters
# A posterior takes its terms as given, though they were selected. On simulated plants kept for
# development its 90% bands held 70% of the true effects, and 90% once widened by this much.
SELECTION_WIDENING = 1.8


class Factor(NamedTuple):
    """A smooth step in a signal: width × tanh((signal − knot) / width).

    It has slope 1 at the knot and is level far from it. By default it is the signal itself.
    """

    signal: Signal
    knot: float = 0.0
    width: float = STRAIGHT

    def of(self, values: np.ndarray) -> np.ndarray:
        """Return the factor at these values of its signal."""
        offset = values - self.knot
        return offset if self.width == STRAIGHT else self.width * np.tanh(offset / self.width)


Term = tuple[Factor, ...]  # their product; the empty term is the constant 1


@dataclass(frozen=True)
class Equation:
    """value = clip(Σ weight × term + noise, limits), in standard deviations.

    Attributes:
        covariance: the posterior covariance of the `weights`.
        noise: the size of the white noise that spreads a roll-out as far as its real errors.
        limits: the floor and the ceiling, which may be infinite.
    """

    node: int
    terms: tuple[Term, ...]
    weights: np.ndarray
    covariance: np.ndarray
    noise: float
    limits: tuple[float, float]

    @cached_property
    def signals(self) -> set[Signal]:
        return {factor.signal for term in self.terms for factor in term}

    @cached_property
    def is_own_line(self) -> np.ndarray:
        """A mask of the terms that are straight lines in the node's own past.

        Their weights sum to the node's *inertia*: the share of a lasting change that it keeps.
        """
        return np.array(
            [
                len(term) == 1 and term[0].signal.node == self.node and term[0].width == STRAIGHT
                for term in self.terms
            ]
        )

    def stabilised(self, weights: np.ndarray) -> np.ndarray:
        """Return the likeliest weights near these (terms, members) whose inertia is at most 1.

        With more, a simulation would run away.
        """
        excess = (self.is_own_line @ weights - 1).clip(0)
        direction = self.covariance @ self.is_own_line
        return weights - np.outer(direction / (direction @ self.is_own_line + 1e-300), excess)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return stable weights drawn from the widened posterior. Shape (terms, count).

        They come in mirrored pairs, so that few are needed for their mean to be right.
        """
        variances, axes = np.linalg.eigh(self.covariance)
        steps = axes * np.sqrt(variances.clip(0)) @ rng.standard_normal((len(axes), count // 2))
        mirrored = np.hstack([steps, -steps])
        return self.stabilised(self.weights[:, None] + SELECTION_WIDENING * mirrored)

    def mixed_with(self, other: "Equation", share: float) -> "Equation":
        """Return an equation with the terms of both, and the mean and covariance of their mixture.

        The `other` has the probability `share`. A term that one lacks has the weight 0 there.
        """
        terms = tuple(dict.fromkeys(self.terms + other.terms))
        place = {term: at for at, term in enumerate(terms)}
        means = np.zeros((2, len(terms)))
        covariance = np.zeros((len(terms), len(terms)))
        for mean, part, probability in zip(means, (self, other), (1 - share, share), strict=True):
            places = [place[term] for term in part.terms]
            mean[places] = part.weights
            covariance[np.ix_(places, places)] += probability * part.covariance
        difference = means[1] - means[0]
        covariance += share * (1 - share) * np.outer(difference, difference)
        weights = means[0] + share * difference
        return replace(self, terms=terms, weights=weights, covariance=covariance)


def lines(signals: Iterable[Signal]) -> list[Term]:
    """Return a term for each signal that is that signal itself."""
    return [(Factor(signal),) for signal in signals]


def design(terms: Sequence[Term], read: Callable[[Signal], np.ndarray], rows: int) -> np.ndarray:
    """Return the value of each term, where `read` gives that of a signal. Shape (terms, rows)."""
    values = np.ones((len(terms), rows), np.float32)
    signals: dict[Signal, np.ndarray] = {}
    for product, term in zip(values, terms, strict=True):
        for factor in term:
            if factor.signal not in signals:
                signals[factor.signal] = read(factor.signal)
            product *= factor.of(signals[factor.signal])
    return values
