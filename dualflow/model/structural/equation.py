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
SELECTION = 1.8


class Factor(NamedTuple):
    """width × tanh((signal − knot) / width): of slope 1 at the knot, and level far from it."""

    signal: Signal
    knot: float = 0.0
    width: float = STRAIGHT

    def of(self, values: np.ndarray) -> np.ndarray:
        offset = values - self.knot
        return offset if self.width == STRAIGHT else self.width * np.tanh(offset / self.width)


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Equation:
    """value = clip(Σ weight × term + noise, limits), in standard deviations.

    Attributes:
        covariance: the doubt in `weights`.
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
    def own_line(self) -> np.ndarray:
        """(terms,) marks the straight lines of the node's own past. They sum to its inertia."""
        return np.array(
            [
                len(term) == 1 and term[0].signal.node == self.node and term[0].width == STRAIGHT
                for term in self.terms
            ]
        )

    def stable(self, weights: np.ndarray) -> np.ndarray:
        """The likeliest `weights` (terms, members) near these whose inertia is at most 1."""
        direction = self.covariance @ self.own_line
        excess = (self.own_line @ weights - 1).clip(0)
        return weights - np.outer(direction / (direction @ self.own_line + 1e-300), excess)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(terms, count) likely weights, in mirrored pairs."""
        variances, axes = np.linalg.eigh(self.covariance)
        steps = axes * np.sqrt(variances.clip(0)) @ rng.standard_normal((len(axes), count // 2))
        return self.stable(self.weights[:, None] + SELECTION * np.hstack([steps, -steps]))

    def blended(self, other: "Equation", share: float) -> "Equation":
        """The mixture that is `other` with this probability, by its mean and covariance."""
        place = {term: at for at, term in enumerate(dict.fromkeys(self.terms + other.terms))}
        weights, covariance = np.zeros((2, len(place))), np.zeros((len(place), len(place)))
        for line, part, chance in zip(weights, (self, other), (1 - share, share), strict=True):
            at = [place[term] for term in part.terms]
            line[at] = part.weights
            covariance[np.ix_(at, at)] += chance * part.covariance
        step = weights[1] - weights[0]
        covariance += share * (1 - share) * np.outer(step, step)
        mean = weights[0] + share * step
        return replace(self, terms=tuple(place), weights=mean, covariance=covariance)


def lines(signals: Iterable[Signal]) -> list[Term]:
    return [(Factor(signal),) for signal in signals]


def design(terms: Sequence[Term], read: Callable[[Signal], np.ndarray], rows: int) -> np.ndarray:
    """(terms, rows) the value of each term, where `read` gives that of a signal."""
    found = np.ones((len(terms), rows), np.float32)
    signals: dict[Signal, np.ndarray] = {}
    for line, term in zip(found, terms, strict=True):
        for factor in term:
            if factor.signal not in signals:
                signals[factor.signal] = read(factor.signal)
            line *= factor.of(signals[factor.signal])
    return found
