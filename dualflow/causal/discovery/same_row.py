"""Effects that arrive within one row, as in a structural autoregression.

Such an effect ties the errors of two lagged fits (Swanson and Granger, 1997). Among the columns so
tied, the order is sought in which linear regressions on the past, and on the present of earlier
columns, need the fewest terms. The wrong direction fits as well, but needs more of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dualflow.causal.discovery.ordering import Arrow, Fit, sparsest_order
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search
from dualflow.stats.search.spline_fit import own_means
from dualflow.stats.stepwise import ENTRY, ROUNDING, penalised_subset

POOL = 48  # the most correlated columns, among which a column's Markov blanket is sought
CLOSEST, NEIGHBOURS = 4, 12  # the most correlated join that blanket, up to so many in all
MARGINAL = 6.6  # χ² at p = 0.01: two columns that are not even so correlated are no neighbours
LAGS = 4  # of each other column, in the linear regressions


@dataclass(frozen=True)
class _Regression:
    """One column on any of the terms in its `covariance`, each of one column `read` at a lag."""

    covariance: np.ndarray
    read: np.ndarray
    present: np.ndarray
    rows: int

    def fit(self, earlier: Collection[int]) -> Fit:
        """The best fit, if only the `earlier` columns have a present."""
        offered = ~self.present
        offered[self.present] = [column in earlier for column in self.read[self.present].tolist()]
        terms = np.flatnonzero(offered)
        taken, cost = penalised_subset(self.covariance[terms][:, terms], self.rows)
        read, present = self.read[terms[taken]], self.present[terms[taken]]
        now, before = (tuple(sorted(set(read[kind].tolist()))) for kind in (present, ~present))
        return Fit(now, before, cost)


class SameRow:
    """The search among the errors of finished `searches`; `allowed` marks (cause, effect) pairs.

    Attributes:
        nodes: the columns that take part.
        errors: (nodes, rows) standardised, and zero where there is none.
    """

    def __init__(
        self, columns: LaggedColumns, searches: Mapping[int, Search], allowed: np.ndarray
    ) -> None:
        self.columns, self.searches, self.allowed = columns, searches, allowed
        self.nodes = np.array([at for at in searches if columns.usable[at]], int)
        counts = np.zeros(len(columns.first), int)
        for at in self.nodes:
            counts[searches[at].response.rows] += 1
        self.rows = np.flatnonzero(counts >= max(2, counts.max() // 20))
        self.errors = self._aligned({at: searches[at].errors for at in self.nodes})

    def causes(self) -> dict[int, Fit]:
        """The fit of each column that may have a tie."""
        if not len(self.rows):
            return {}
        root = self._root(self.nodes)
        errors = self.errors * root
        errors /= np.sqrt(np.vecdot(errors, errors))[:, None] + 1e-15
        correlations = errors @ errors.T
        offered = self._neighbours(correlations)
        # An effect goes with all that its causes go with, so it has at least as many correlates.
        correlates = np.count_nonzero(correlations**2 * len(root) > ENTRY, axis=0)
        start = self.nodes[np.argsort(correlates, kind="stable")].tolist()
        fits = {at: self._regression(at, near, (), root) for at, near in offered.items()}
        return sparsest_order(
            offered,
            lambda at, earlier: fits[at].fit(earlier),
            start,
            lambda cause, effect: not self.allowed[effect, cause],
        )

    def alike(self, a: int, b: int) -> bool:
        """Whether two columns are one series, apart from their units and rounding."""
        rows = self.rows[self.columns.read[[a, b]][:, self.rows].all(0)]
        steps = np.diff(self.columns.values[[a, b]][:, rows].astype(float))
        gram = steps @ steps.T
        return gram[0, 1] ** 2 > (1 - ROUNDING) * gram[0, 0] * gram[1, 1]

    def lead(self, cause: int, effect: int, others: Sequence[int]) -> float:
        """How much lower the BIC is for this direction than for the reverse, beside `others`."""
        root = self._root([cause, effect])
        along, against = (
            self._regression(b, [a], others, root, self._inputs(a))
            for a, b in [(cause, effect), (effect, cause)]
        )
        reverse = along.fit([]).cost + against.fit([effect]).cost
        return reverse - against.fit([]).cost - along.fit([cause]).cost

    def curved(self, left: Mapping[int, np.ndarray]) -> list[Arrow]:
        """Pairs in which what is `left` of an effect follows a cause's size, the clearest first."""
        if not len(self.rows):
            return []
        errors, sizes = (
            self._aligned(left),
            np.abs(self.columns.values[self.nodes[:, None], self.rows]),
        )
        sizes -= sizes.mean(1, keepdims=True)
        for line in errors:
            line *= root_weights(line) ** 2
        match = (sizes @ errors.T) ** 2 / (sizes**2 @ errors.T**2 + 1e-20)
        match *= self.allowed[self.nodes[:, None], self.nodes]
        best = np.argsort(-match, axis=0, kind="stable")[:CLOSEST]
        pairs = [(match[a, b], a, b) for b, column in enumerate(best.T) for a in column]
        clear = sorted(pair for pair in pairs if pair[0] > ENTRY + 2 * np.log(len(match)))
        return [(int(self.nodes[a]), int(self.nodes[b])) for _, a, b in clear[::-1]]

    def _aligned(self, errors: Mapping[int, np.ndarray]) -> np.ndarray:
        """(nodes, rows) each node's errors over their root mean square; zero where it has none."""
        lines = np.zeros((len(self.nodes), len(self.rows)), np.float32)
        for line, at in zip(lines, self.nodes, strict=True):
            everywhere = np.zeros(len(self.columns.first), np.float32)
            everywhere[self.searches[at].response.rows] = errors[at]
            line[:] = everywhere[self.rows] / (np.sqrt(np.mean(errors[at] ** 2)) + 1e-12)
        return lines

    def _root(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Weights that these columns share, since only so can their regressions be compared."""
        errors = self.errors[self.nodes.searchsorted(nodes)]
        return root_weights(np.sqrt(np.mean(errors**2, axis=0)))

    def _inputs(self, column: int) -> list[int]:
        return self.searches[column].given + self.searches[column].found

    def _neighbours(self, correlations: np.ndarray) -> dict[int, list[int]]:
        """For each column, the few whose present may act on it."""
        nodes, rows = self.nodes, len(self.rows)
        entry = ENTRY + 2 * np.log(len(nodes))
        near: dict[int, set[int]] = {at: set() for at in range(len(nodes))}
        for at, line in enumerate(correlations):
            pool = np.argsort(-np.abs(line), kind="stable")[: POOL + 1]
            pool = np.append(at, pool[pool != at])
            blanket = pool[penalised_subset(correlations[np.ix_(pool, pool)], rows)[0]]
            closest = pool[1 : CLOSEST + 1]
            for group, least in [(blanket, MARGINAL), (closest, entry)]:
                for other in group[line[group] ** 2 * rows > least].tolist():
                    near[at].add(other)
                    near[other].add(at)
        offered = {}
        for at, others in near.items():
            ranked = sorted(others, key=lambda other: (-abs(correlations[other, at]), other))
            if kept := [int(nodes[o]) for o in ranked if self.allowed[nodes[o], nodes[at]]]:
                offered[int(nodes[at])] = kept[:NEIGHBOURS]
        return offered

    def _regression(
        self,
        column: int,
        near: Sequence[int],
        fixed: Sequence[int],
        root: np.ndarray,
        more: Sequence[int] = (),
    ) -> _Regression:
        """A column on the clock and the present of `fixed`, and on a choice of other terms."""
        columns, rows = self.columns, self.rows
        values, back = columns.values, columns.back(rows)[1 : LAGS + 1]
        lagged = sorted({column, *near, *fixed, *more, *self._inputs(column)})
        older = own_means(columns, column, rows)[LAGS:]
        terms = [values[[column, *near]].take(rows, 1), older]
        terms += [values[other].take(back) for other in lagged]
        terms += [
            np.ones((1, len(rows))),
            columns.clock[:, rows],
            values[list(fixed)].take(rows, 1),
        ]
        x = np.concatenate(terms, dtype=float)
        x *= root
        read = np.array([column, *near, *[column] * len(older), *np.repeat(lagged, len(back))])
        gram, count = x @ x.T, len(read)
        block = gram[count:, count:] + 1e-9 * len(rows) * np.eye(len(x) - count)
        explained = gram[:count, count:] @ np.linalg.solve(block, gram[count:, :count])
        present = (np.arange(count) > 0) & (np.arange(count) <= len(near))
        return _Regression(gram[:count, :count] - explained, read, present, len(rows))
