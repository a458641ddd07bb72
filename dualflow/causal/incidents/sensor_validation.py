"""Is it the process that changed, or only the reading?

Effects follow a real change and ignore a false one. So a false one leaves errors in their
relations, which the relations themselves foretell (after Dunia and Qin's reconstruction, 1998).
"""

from typing import NamedTuple

import numpy as np

from dualflow.causal.incidents.evidence import Evidence
from dualflow.model.normal.relations import LAGS, Basis, terms_of

LEEWAY = 1.5  # by which a response may differ from the linear relation's
SOON = 16  # rows after an onset that are compared
LATELY = 10  # rows before an onset in which a tag's jump is sought


class Fit(NamedTuple):
    """How well a false reading accounts for its effects' errors.

    Attributes:
        slope: of those errors on the ones foretold: 1 for a false reading, 0 for a true one.
        share: of their square that it removes.
        clarity: the size of the foretold ones, in upper quartiles of normal errors.
        drift: the share that a steady drift of one effect would remove instead.
    """

    slope: float
    share: float
    clarity: float
    drift: float


class SensorValidation:
    """The relations' residuals around an onset."""

    def __init__(self, evidence: Evidence, onset: int, stop: int) -> None:
        self.normal, start = evidence.normal, max(0, onset - LATELY - int(LAGS[-1]))
        self.tracks, self.left = evidence.residuals(slice(start, min(onset + SOON, stop)))
        relations = self.normal.relations
        learned = relations.basis == Basis.FORECAST
        self.left[relations.fullest(relations.node[learned])] += self.left[learned]
        self.lately = slice(max(0, onset - start - LATELY), onset - start + 1)

    def misread(self, node: int) -> Fit:
        """If this node's latest jump were false, or all its departure since: the better fit."""
        relations, values = self.normal.relations, self.tracks.values[node]
        jumps = self.left[relations.fullest(np.array([node]))[0]]
        jump = self.lately.start + int(abs(jumps[self.lately]).argmax())
        caused = self.left[(relations.node == node) & (relations.basis == Basis.CAUSES)]
        departure = (caused[0] if len(caused) else values - values[jump - 1] * (jump > 0))[jump:]
        step = np.median(departure[: SOON // 2], keepdims=True)
        lasting = abs(step) > 3 * np.median(abs(np.diff(values, prepend=0)))  # and not just noise
        fits = (self._fit(node, jump, error) for error in (departure, step * lasting))
        return max(fits, key=lambda fit: fit.share if fit.clarity > 1e-3 else -np.inf)

    def _fit(self, node: int, jump: int, error: np.ndarray) -> Fit:
        relations, false = self.normal.relations, np.zeros_like(self.tracks.values)
        mine, false[node, jump:] = relations.node == node, error
        foretold = relations.combine(terms_of(false, self.tracks.first, 0), relations.weights)
        effects = ~mine & (relations.basis == Basis.CAUSES_AND_PAST) & foretold.any(1)
        tail = self.normal.tails[0]
        weight = self.tracks.read[relations.node[effects]] / (tail.start + tail.scale)[effects]
        errors = self.left[effects] * weight
        seen, foretold = errors[:, jump:], (foretold[effects] * weight)[:, jump:]
        power, both = np.square(foretold).sum() + 1e-12, (seen * foretold).sum()
        gain = np.clip(both / power, 1 / LEEWAY, LEEWAY)
        total = np.square(seen).sum() + 1e-12
        share, drift = gain * (2 * both - gain * power) / total, _drift(errors) / total
        return Fit(both / power, share, np.sqrt(power / seen.shape[1]), drift)


def _drift(errors: np.ndarray) -> float:
    """The most of the square of one relation's errors that a ramp from some row removes."""
    rows = np.arange(errors.shape[1])
    ramps = (1 + rows[:, None] - rows).clip(0)
    return (np.square(errors @ ramps) / np.square(ramps).sum(0)).max(initial=0)
