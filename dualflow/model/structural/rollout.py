"""Equations run forward together, for many members of an ensemble at once.

All that the equations read lies in one array, the *state*, with a column per member. Its rows are
a constant 1, the exponentially weighted means, and then every node at each of some time steps. One
`take` thus fetches all factors of a step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.equation import Equation, Factor
from dualflow.model.structural.signals import Signal, Signals
from dualflow.stats.lag_designs import lag_rows
from dualflow.stats.moving import decays

CHUNK = 64  # the most steps that are taken at a time, so that the state stays small
_ONE = Factor(Signal(-1, 0))  # the factor of a constant term


class _Layer(NamedTuple):
    """Equations that do not read each other in the same row, as arrays.

    The factors are each term's first, and then the second of each term that has one.

    Attributes:
        equations: their places among the solved nodes.
        places: (factors,) the row of the state that each reads at the first step.
        strides: (factors,) how far that row moves with each step; 0 for a mean or the constant.
        knots, sharpness: (factors, members) each factor is tanh((signal − knot) × sharpness).
        paired: the terms that have a second factor.
        weights: (terms, members or 1), times the widths of their factors.
        starts: (equations,) each one's first term.
    """

    equations: slice
    places: np.ndarray
    strides: np.ndarray
    knots: np.ndarray
    sharpness: np.ndarray
    paired: np.ndarray
    weights: np.ndarray
    starts: np.ndarray

    def expected(self, state: np.ndarray, step: int, out: np.ndarray) -> np.ndarray:
        """Return each equation's value at a `step`, without noise. Shape (equations, members)."""
        factors = state.take(self.places + step * self.strides, 0)
        factors -= self.knots
        factors *= self.sharpness
        np.tanh(factors, out=factors)
        terms = factors[: len(self.weights)]
        second_factors = factors[len(self.weights) :]
        terms[self.paired] *= second_factors
        terms *= self.weights
        return np.add.reduceat(terms, self.starts, out=out)


class Rollout:
    """A simulation whose members start at the rows `origins` of `signals`, and know their past.

    Args:
        layers: the equations, in groups that read only earlier groups within a row.
        weights: each equation's, by its node: (terms, members or 1).
        carried: further nodes to keep in the state, though no equation reads them.

    Attributes:
        solved: the nodes that have an equation.
        nodes: those, and then all others in the state.
    """

    def __init__(
        self,
        layers: Sequence[Sequence[Equation]],
        weights: dict[int, np.ndarray],
        signals: Signals,
        origins: np.ndarray,
        carried: Sequence[int] = (),
    ) -> None:
        equations = [equation for layer in layers for equation in layer]
        read = sorted({signal for equation in equations for signal in equation.signals})
        self.solved = [equation.node for equation in equations]
        self.nodes = list(dict.fromkeys([*self.solved, *(s.node for s in read), *carried]))
        position = {node: at for at, node in enumerate(self.nodes)}
        limits = np.array([equation.limits for equation in equations], np.float32).reshape(-1, 2)
        self._floors, self._ceilings = limits.T[..., None]

        # Lay out the state. `_means` and `_rows` are views of it.
        means = [signal for signal in read if signal.half_life]
        self._depth = max([1, *(signal.lag for signal in read)])
        steps = self._depth + CHUNK
        first_row = 1 + len(means)
        self._state = np.ones((first_row + steps * len(self.nodes), len(origins)), np.float32)
        self._means = self._state[1:first_row]
        self._rows = self._state[first_row:].reshape(steps, len(self.nodes), len(origins))
        self._averaged_nodes = np.array([position[signal.node] for signal in means], int)
        self._forgetting = 1 - decays(np.array([signal.half_life for signal in means]))[:, None]

        # Fill in the past.
        past = lag_rows(origins, np.arange(self._depth, 0, -1), signals.first)
        for at, node in enumerate(self.nodes):
            self._rows[: self._depth, at] = signals.filled(node)[past]
        for at, signal in enumerate(means):
            self._means[at] = signals.without_lag(signal)[past[-1]]

        places = {_ONE.signal: 0} | {signal: 1 + at for at, signal in enumerate(means)}
        for signal in read:
            if not signal.half_life:
                step = self._depth - signal.lag
                places[signal] = first_row + step * len(self.nodes) + position[signal.node]
        self._layers = [self._as_arrays(layer, weights, places) for layer in layers]

    def advance(self, given: np.ndarray, shocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take some steps, and return the nodes' values and the solved nodes' disturbances.

        Where a solved node's value is given, its disturbance is what its equation leaves of that
        value. Elsewhere it is the shock that was supplied.

        Args:
            given: (steps, nodes, members) the values, NaN wherever an equation is to supply one.
            shocks: (steps, solved, members) what is then added to the equation's value.
        """
        steps = len(given)
        solved = len(self.solved)
        rows = self._rows[self._depth : self._depth + steps]
        rows[:] = given
        is_given = ~np.isnan(given[:, :solved])
        expected = np.empty((steps, solved, self._state.shape[1]), np.float32)
        for step, row in enumerate(rows):
            for layer in self._layers:
                own = layer.equations
                value = layer.expected(self._state, step, expected[step, own]) + shocks[step, own]
                value = np.minimum(np.maximum(value, self._floors[own]), self._ceilings[own])
                np.copyto(row[own], value, where=~is_given[step, own])
            self._means += self._forgetting * (row[self._averaged_nodes] - self._means)
        values = rows.copy()
        self._rows[: self._depth] = self._rows[steps : steps + self._depth].copy()

        # A node that rests on a limit which its equation would pass shows no disturbance.
        readings = values[:, :solved]
        is_censored = expected.clip(self._floors, self._ceilings) == readings
        return values, np.where(is_given, (readings - expected) * ~is_censored, shocks[:steps])

    def _as_arrays(
        self, layer: Sequence[Equation], weights: dict[int, np.ndarray], places: dict[Signal, int]
    ) -> _Layer:
        """Return a layer's equations as arrays. `places` is each signal's row in the state."""
        terms = [term or (_ONE,) for equation in layer for term in equation.terms]
        paired = np.array([at for at, term in enumerate(terms) if len(term) == 2], int)
        factors = [term[0] for term in terms] + [terms[at][1] for at in paired]
        factor_places = np.array([places[factor.signal] for factor in factors])
        knots = np.array([[factor.knot] for factor in factors], np.float32)
        widths = np.array([[factor.width] for factor in factors], np.float32)

        term_widths = widths[: len(terms)].copy()
        term_widths[paired] *= widths[len(terms) :]
        term_weights = np.concatenate([weights[equation.node] for equation in layer])
        first = self.solved.index(layer[0].node)
        members = self._state.shape[1]
        return _Layer(
            equations=slice(first, first + len(layer)),
            places=factor_places,
            strides=(factor_places > len(self._means)) * len(self.nodes),
            knots=knots.repeat(members, 1),
            sharpness=(1 / widths).repeat(members, 1),
            paired=paired,
            weights=(term_weights * term_widths).astype(np.float32),
            starts=np.cumsum([0, *(len(equation.terms) for equation in layer[:-1])]),
        )
