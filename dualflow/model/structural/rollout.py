"""Equations run forward together, for many members of an ensemble at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualflow.model.structural.equation import Equation, Factor
from dualflow.model.structural.signals import Record, Signal, decays

CHUNK = 64  # the most steps that are taken at a time
_ONE = Factor(Signal(-1, 0))


class _Layer(NamedTuple):
    """Equations that do not read each other in the same row, as arrays over their factors.

    The factors are each term's first, and then the second of the terms at `paired`.
    """

    equations: slice
    place: np.ndarray
    stride: np.ndarray
    knot: np.ndarray
    sharpness: np.ndarray
    paired: np.ndarray
    weights: np.ndarray
    starts: np.ndarray


class Rollout:
    """Members start at the rows `origins` of a record, and know the rows before.

    Attributes:
        nodes: those of the equations, in their order, and then the others that they read or
            that are `carried` along.
    """

    def __init__(
        self,
        layers: Sequence[Sequence[Equation]],
        weights: dict[int, np.ndarray],
        record: Record,
        origins: np.ndarray,
        carried: Sequence[int] = (),
    ) -> None:
        """`weights` are (terms, members or 1) by node."""
        equations = [equation for layer in layers for equation in layer]
        signals = sorted({signal for equation in equations for signal in equation.signals})
        self.solved = [equation.node for equation in equations]
        self.nodes = list(
            dict.fromkeys([*self.solved, *(signal.node for signal in signals), *carried])
        )
        self.low, self.high = (
            np.array([each.limits for each in equations], np.float32).reshape(-1, 2).T[..., None]
        )
        self.depth, count = max([1, *(signal.lag for signal in signals)]), len(self.nodes)
        column = {node: at for at, node in enumerate(self.nodes)}
        means = [signal for signal in signals if signal.half_life]
        self.averaged = np.array([column[signal.node] for signal in means], int)
        self.rate = 1 - decays(np.array([signal.half_life for signal in means]))[:, None]

        size = 1 + len(means) + (self.depth + CHUNK) * count
        self.state = np.ones((size, len(origins)), np.float32)
        self.means = self.state[1 : 1 + len(means)]
        self.rows = self.state[1 + len(means) :].reshape(self.depth + CHUNK, count, len(origins))
        past = np.maximum(origins - np.arange(self.depth, 0, -1)[:, None], record.first[origins])
        for at, node in enumerate(self.nodes):
            self.rows[: self.depth, at] = record.filled(node)[past]
        for mean, signal in zip(self.means, means, strict=True):
            mean[:] = record.source(signal)[past[-1]]

        places = {_ONE.signal: 0} | {signal: 1 + at for at, signal in enumerate(means)}
        for signal in signals:
            row = self.depth - signal.lag
            places.setdefault(signal, 1 + len(means) + row * count + column[signal.node])
        self.layers, done = list[_Layer](), 0
        for layer in layers:
            self.layers.append(self._compiled(layer, done, weights, places))
            done += len(layer)

    def _compiled(
        self,
        layer: Sequence[Equation],
        done: int,
        weights: dict[int, np.ndarray],
        places: dict[Signal, int],
    ) -> _Layer:
        terms = [term or (_ONE,) for equation in layer for term in equation.terms]
        paired = np.array([at for at, term in enumerate(terms) if len(term) == 2], int)
        factors = [term[0] for term in terms] + [terms[at][1] for at in paired]
        place = np.array([places[factor.signal] for factor in factors])
        knot, width = np.array([factor[1:] for factor in factors], np.float32).T[..., None]
        scale = width[: len(terms)].copy()
        scale[paired] *= width[len(terms) :]
        members = self.state.shape[1]
        return _Layer(
            slice(done, done + len(layer)),
            place,
            (place > len(self.means)) * len(self.nodes),
            knot.repeat(members, 1),
            (1 / width).repeat(members, 1),
            paired,
            (np.concatenate([weights[each.node] for each in layer]) * scale).astype(np.float32),
            np.cumsum([0, *(len(equation.terms) for equation in layer[:-1])]),
        )

    def advance(self, given: np.ndarray, shocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next values (steps, nodes, members), and the disturbances that the solved nodes met.

        `given` is like those values, and NaN wherever an equation is to supply one. It then adds
        its part of `shocks` (steps, solved, members).
        """
        steps, solved = len(given), len(self.solved)
        rows, known = self.rows[self.depth : self.depth + steps], ~np.isnan(given[:, :solved])
        rows[:], expected = given, np.empty((steps, solved, self.state.shape[1]), np.float32)
        for step, row in enumerate(rows):
            for own, place, stride, knot, sharpness, paired, weights, starts in self.layers:
                factors = self.state.take(place + step * stride, 0)
                factors -= knot
                factors *= sharpness
                terms = np.tanh(factors, out=factors)[: len(weights)]
                terms[paired] *= factors[len(weights) :]
                terms *= weights
                value = np.add.reduceat(terms, starts, out=expected[step, own]) + shocks[step, own]
                value = np.minimum(np.maximum(value, self.low[own]), self.high[own])
                np.copyto(row[own], value, where=~known[step, own])
            self.means += self.rate * (row[self.averaged] - self.means)
        values = rows.copy()
        self.rows[: self.depth] = self.rows[steps : steps + self.depth].copy()
        read = values[:, :solved]
        censored = expected.clip(self.low, self.high) == read  # so their disturbance cannot show
        return values, np.where(known, (read - expected) * ~censored, shocks[:steps])
