"""The linear relations that hold among the nodes in normal times, and their residuals.

They are not the linear flow: they read causes in the same row, and cover every node.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from dualflow.data.task import Task
from dualflow.model.normal.filled_readings import FilledReadings, SensorStatistics
from dualflow.stats.lag_designs import lagged
from dualflow.stats.least_squares import NormalEquations

LAGS = np.array([0, 1, 2, 4, 8, 16])  # a term is the mean from after the lag before up to its own
FOLDS = 8
MOST_CAUSES = 12  # per node; of more, those that go with it most closely
ROWS_PER_TERM = 4  # the fewest
MOST_PEERS = 256  # nodes that are regressed on one another
WORTH = 0.5  # peers are kept if they leave at most this share of the squared error that causes do
PENALTY = 1.0  # on terms in spreads: one row's worth, which only keeps the fit defined


class Basis(IntEnum):
    """What a node's reading is compared with."""

    MEAN = 0
    PAST = 1  # its own
    CAUSES = 2  # their present and past
    CAUSES_AND_PAST = 3
    FORECAST = 4  # the network's
    PEERS = 5  # all other nodes in the same row, whatever the graph says


@dataclass(frozen=True)
class Relations:
    """Each relation's `node` and `basis`, and a sparse matrix from the `terms` to its residual.

    Attributes:
        places: (2, entries) the relation and the term of each of the `weights`, in order.
    """

    node: np.ndarray
    basis: np.ndarray
    places: np.ndarray
    weights: np.ndarray

    def fullest(self, nodes: np.ndarray) -> np.ndarray:
        """The place of the linear relation with the most terms, for each of these nodes."""
        return self.node[self.basis < Basis.FORECAST].searchsorted(nodes, "right") - 1

    def with_forecasts(self, nodes: np.ndarray) -> "Relations":
        """With a relation more for each of these, whose residual the network is to fill in."""
        basis = np.r_[self.basis, np.full(len(nodes), Basis.FORECAST)]
        return replace(self, node=np.r_[self.node, nodes], basis=basis)

    def residuals_in(self, tracks: FilledReadings, gauges: SensorStatistics) -> np.ndarray:
        """(relations, rows), with 0 where the node was not read."""
        found = self.residuals(
            terms_of(tracks.values, tracks.first), uncertainties_of(tracks, gauges)
        )
        return found * tracks.read[self.node]

    def residuals(self, terms: np.ndarray, uncertainties: np.ndarray) -> np.ndarray:
        """(relations, rows) each moved toward zero by as much as its terms are in uncertainty."""
        found = self.combine(terms, self.weights)
        if len(rows := np.flatnonzero(uncertainties.any(0))):
            slack = self.combine(uncertainties[:, rows], abs(self.weights))
            found[:, rows] -= found[:, rows].clip(-slack, slack)
        return found

    def combine(self, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sparse product, with these `weights` in the matrix."""
        relation, term = self.places
        starts = relation.searchsorted(np.arange(len(self.node)))
        given = term, np.ascontiguousarray(terms), starts, weights
        index, table, offsets, scales = map(torch.from_numpy, given)
        return embedding_bag(index, table, offsets, mode="sum", per_sample_weights=scales).numpy()


def terms_of(values: np.ndarray, first: np.ndarray, constant: float = 1.0) -> np.ndarray:
    """(lags * nodes + 1, rows) and last a constant. A stretch's first value stands for its past."""

    def earlier(part: np.ndarray, rows: int) -> np.ndarray:
        return lagged(part, np.arange(len(first)), rows, first)

    parts, mean = [values, earlier(values, 1), earlier(values, 2)], values
    for lag in LAGS[2:-1]:
        mean = (mean + earlier(mean, lag // 2)) / 2
        parts.append(earlier(mean, lag + 1))
    return np.concatenate([*parts, np.full_like(values[:1], constant)])


def uncertainties_of(tracks: FilledReadings, gauges: SensorStatistics) -> np.ndarray:
    """Like `terms_of`: how far each term may be off, also for lying before its stretch."""
    age = np.arange(len(tracks.first)) - tracks.first
    uncertainties = np.zeros((len(LAGS) * len(tracks.uncertainty) + 1, len(age)), np.float32)
    if tracks.uncertainty.any():
        uncertainties = terms_of(tracks.uncertainty, tracks.first, 0)
    early = np.flatnonzero(age < LAGS[-1])
    lacking = [gauges.drift((lag - age[early]).clip(0)) for lag in LAGS]
    uncertainties[:-1, early] += np.concatenate(lacking)
    return uncertainties


def fit_relations(
    task: Task, tracks: FilledReadings, gauges: SensorStatistics
) -> tuple[Relations, np.ndarray]:
    """The relations, and their residuals (relations, rows) from fits that left out each fold."""
    terms, uncertainties = terms_of(tracks.values, tracks.first), uncertainties_of(tracks, gauges)
    fits = [*_regressions(task, tracks, terms), *_on_peers(tracks, terms)]
    node, basis = np.array([fit[:2] for fit in fits]).T
    relation = np.repeat(np.arange(len(fits)), [len(fit[2]) for fit in fits])
    places = np.stack([relation, np.concatenate([fit[2] for fit in fits])])
    weights = np.concatenate([fit[3] for fit in fits], 1).astype(np.float32)
    folds = zip(weights, np.hsplit(terms, FOLDS), np.hsplit(uncertainties, FOLDS), strict=False)
    left = np.hstack([Relations(node, basis, places, w).residuals(*fold) for w, *fold in folds])
    left *= tracks.read[node]

    power, known = np.square(left).mean(1), np.full(len(task.nodes), np.inf)
    static = np.isin(basis, [Basis.MEAN, Basis.CAUSES])
    np.minimum.at(known, node[static], power[static])
    kept = (basis != Basis.PEERS) | (power < WORTH * known[node])
    places = np.stack([kept.cumsum()[relation] - 1, places[1]]).compress(kept[relation], 1)
    return Relations(node[kept], basis[kept], places, weights[-1, kept[relation]]), left[kept]


_Fit = tuple[int, Basis, np.ndarray, np.ndarray]  # node, basis, terms, weights (folds + 1, terms)


def _regressions(task: Task, tracks: FilledReadings, terms: np.ndarray) -> Iterator[_Fit]:
    count = len(task.nodes)
    varied = (np.ptp(tracks.values, axis=1) > 0) & (tracks.read.sum(1) >= ROWS_PER_TERM * len(LAGS))
    causes: list[list[int]] = [[] for _ in task.nodes]
    for cause, effect in task.graph.edges:
        if varied[task.position[cause]]:
            causes[task.position[effect]].append(task.position[cause])
    offsets, constant = count * np.arange(len(LAGS)), [len(terms) - 1]
    for node in range(count):
        yield node, Basis.MEAN, np.array([node]), np.ones((FOLDS + 1, 1))
        room = min(MOST_CAUSES, tracks.read[node].sum() // (ROWS_PER_TERM * len(LAGS)) - 1)
        if room < 0 or not (varied[node] or causes[node]):
            continue
        others = np.array(causes[node], int)[:, None] + offsets
        if len(others) > room:
            others = others[np.argsort(-abs(terms[others] @ terms[node]).max(1))[:room]]
        past, others = node + offsets[1:], others.ravel()
        used = np.r_[past, constant, others]
        parts = {Basis.PAST: slice(len(LAGS))}
        if len(others):
            parts |= {Basis.CAUSES: slice(len(past), None), Basis.CAUSES_AND_PAST: slice(None)}
        gram, moment = _without_each_fold(terms[used], terms[node, None], tracks.read[node, None])
        for basis, part in parts.items():
            fit = NormalEquations(gram[:, part, part], moment[..., part]).solve(PENALTY)[:, 0]
            yield node, basis, np.r_[node, used[part]], np.c_[np.ones(FOLDS + 1), -fit.numpy()]


def _on_peers(tracks: FilledReadings, terms: np.ndarray) -> Iterator[_Fit]:
    """What the graph leaves out. A row of the inverse Gram matrix regresses one on all others."""
    nodes = np.flatnonzero((tracks.read.mean(1) > 0.9) & (np.ptp(tracks.values, axis=1) > 0))
    size = min(MOST_PEERS, terms.shape[1] // ROWS_PER_TERM)
    for group in np.array_split(nodes, 1 + len(nodes) // size):
        used = np.r_[group, len(terms) - 1]
        gram, _ = _without_each_fold(terms[used], terms[:1])
        units = torch.eye(len(used), dtype=gram.dtype).expand_as(gram)
        inverse = NormalEquations(gram, units).solve(PENALTY).numpy()
        for at, node in enumerate(group):
            yield node, Basis.PEERS, used, inverse[:, at] / inverse[:, at, at, None]


def _without_each_fold(*arrays: np.ndarray) -> NormalEquations:
    """Of terms, labels and weights (..., rows): a batch that lacks each fold, and then none."""
    x, y, *weights = (torch.from_numpy(a).unflatten(1, (FOLDS, -1)).transpose(0, 1) for a in arrays)
    parts = NormalEquations.of(x, y, *weights)
    return NormalEquations(*(p.sum(0) - torch.cat([p, 0 * p[:1]]) for p in parts))
