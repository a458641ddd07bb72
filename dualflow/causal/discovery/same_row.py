"""Effects that arrive within one row, as in a structural autoregression.

Such an effect ties the residuals of two lagged fits (Swanson and Granger, 1997). Among the columns
so tied, the order is sought in which linear regressions on the past, and on the present of earlier
columns, need the fewest terms. The wrong direction fits as well, but needs more of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dualflow.causal.discovery.ordering import Arrow, Fit, sparsest_order
from dualflow.stats.least_squares import partial_gram
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import LaggedColumns
from dualflow.stats.search.screening import Search
from dualflow.stats.search.spline_fit import own_means
from dualflow.stats.stepwise import ENTRY, ROUNDING, penalised_subset

# These bound the time of the search.
_POOL = 48  # the most correlated columns, among which a column's Markov blanket is sought
_CLOSEST = 4  # the most correlated, which are neighbours even outside that blanket
_MOST_NEIGHBOURS = 12
_LAGS = 4  # of each other column, in the linear regressions

_CORRELATED = 6.6  # χ² at p = 0.01: two columns that are not even so correlated are no neighbours
_LEAST_SHARE_OF_COLUMNS = 0.05  # a row in which fewer have a residual would only add zeros


@dataclass(frozen=True)
class _Regression:
    """One column on a choice of terms, as their `covariance` with that column first.

    Attributes:
        columns: the column that each term reads.
        is_present: whether it reads that column in the same row.
    """

    covariance: np.ndarray
    columns: np.ndarray
    is_present: np.ndarray
    rows: int

    def fit(self, earlier: Collection[int]) -> Fit:
        """Return the best fit that reads the present of none but the `earlier` columns."""
        allowed = ~self.is_present
        allowed[self.is_present] = [c in earlier for c in self.columns[self.is_present].tolist()]
        terms = np.flatnonzero(allowed)
        taken, cost = penalised_subset(self.covariance[terms][:, terms], self.rows)
        columns, is_present = self.columns[terms[taken]], self.is_present[terms[taken]]
        present = sorted(set(columns[is_present].tolist()))
        past = sorted(set(columns[~is_present].tolist()))
        return Fit(tuple(present), tuple(past), cost)


class SameRow:
    """The search for ties among the residuals of finished `searches`.

    `allowed` is a matrix (cause, effect) of the pairs that may act within a row.

    Attributes:
        nodes: the columns that take part.
        rows: the rows in which their residuals are compared.
        residuals: (nodes, rows) standardised, and zero where there is none.
    """

    def __init__(
        self, columns: LaggedColumns, searches: Mapping[int, Search], allowed: np.ndarray
    ) -> None:
        self.columns = columns
        self.searches = searches
        self.allowed = allowed
        self.nodes = np.array([column for column in searches if columns.usable[column]], int)
        explained = np.zeros(len(columns.first), int)
        for column in self.nodes:
            explained[searches[column].response.rows] += 1
        fewest = max(2, int(_LEAST_SHARE_OF_COLUMNS * explained.max()))
        self.rows = np.flatnonzero(explained >= fewest)
        self.residuals = self._aligned({node: searches[node].residuals for node in self.nodes})

    def causes(self) -> dict[int, Fit]:
        """Return, for each column that may have a tie, its fit in the sparsest order."""
        if not len(self.rows):
            return {}
        root = self._shared_root_weights(self.nodes)
        residuals = self.residuals * root
        residuals /= np.sqrt(np.vecdot(residuals, residuals))[:, None] + 1e-15
        correlations = residuals @ residuals.T
        neighbours = self._neighbours(correlations)
        regressions = {
            column: self._regression(column, its_neighbours, (), root)
            for column, its_neighbours in neighbours.items()
        }

        # An effect goes with all that its causes go with, so it has at least as many correlates.
        correlates = np.count_nonzero(correlations**2 * len(root) > ENTRY, axis=0)
        return sparsest_order(
            neighbours,
            regress=lambda column, earlier: regressions[column].fit(earlier),
            start=self.nodes[np.argsort(correlates, kind="stable")].tolist(),
            one_way=lambda cause, effect: not self.allowed[effect, cause],
        )

    def are_copies(self, a: int, b: int) -> bool:
        """Return whether two columns are one series, apart from their units and rounding."""
        rows = self.rows[self.columns.read[[a, b]][:, self.rows].all(0)]
        steps = np.diff(self.columns.values[[a, b]][:, rows].astype(float))
        gram = steps @ steps.T
        return gram[0, 1] ** 2 > (1 - ROUNDING) * gram[0, 0] * gram[1, 1]

    def advantage(self, cause: int, effect: int, others: Sequence[int]) -> float:
        """Return how much lower the BIC is for `cause` → `effect` than for the reverse.

        Both directions hold the present of the `others` fixed.
        """
        root = self._shared_root_weights([cause, effect])
        of_effect = self._regression(effect, [cause], others, root, self.searches[cause].inputs)
        of_cause = self._regression(cause, [effect], others, root, self.searches[effect].inputs)
        along = of_cause.fit([]).cost + of_effect.fit([cause]).cost
        against = of_effect.fit([]).cost + of_cause.fit([effect]).cost
        return against - along

    def curved_ties(self, residuals: Mapping[int, np.ndarray]) -> list[Arrow]:
        """Return the pairs in which an effect's `residuals` follow a cause's size, clearest first.

        A correlation misses such an effect, since it is the same for a high cause and a low one.
        """
        if not len(self.rows):
            return []
        weighted = self._aligned(residuals)
        for series in weighted:
            series *= root_weights(series) ** 2
        sizes = np.abs(self.columns.values[self.nodes[:, None], self.rows])
        sizes -= sizes.mean(1, keepdims=True)
        scores = (sizes @ weighted.T) ** 2 / (sizes**2 @ weighted.T**2 + 1e-20)
        scores *= self.allowed[self.nodes[:, None], self.nodes]

        least = ENTRY + 2 * np.log(len(scores))
        best_causes = np.argsort(-scores, axis=0, kind="stable")[:_CLOSEST].T
        clear = [
            (scores[cause, effect], cause, effect)
            for effect, causes in enumerate(best_causes)
            for cause in causes
            if scores[cause, effect] > least
        ]
        clear.sort(reverse=True)
        return [(int(self.nodes[cause]), int(self.nodes[effect])) for _, cause, effect in clear]

    def _aligned(self, residuals: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return each node's residuals in the shared rows, over their RMS. Shape (nodes, rows).

        Each node was fitted in rows of its own, and gets zero in the others.
        """
        aligned = np.zeros((len(self.nodes), len(self.rows)), np.float32)
        for at, node in enumerate(self.nodes):
            in_all_rows = np.zeros(len(self.columns.first), np.float32)
            in_all_rows[self.searches[node].response.rows] = residuals[node]
            aligned[at] = in_all_rows[self.rows] / (np.sqrt(np.mean(residuals[node] ** 2)) + 1e-12)
        return aligned

    def _shared_root_weights(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return one set of `root_weights` for these columns, so that their BICs can be added."""
        residuals = self.residuals[self.nodes.searchsorted(nodes)]
        return root_weights(np.sqrt(np.mean(residuals**2, axis=0)))

    def _neighbours(self, correlations: np.ndarray) -> dict[int, list[int]]:
        """Return, for each column, the few whose present may act on it, the most correlated first.

        They are its Markov blanket and its closest correlates, by the `correlations` of residuals.
        """
        nodes, rows = self.nodes, len(self.rows)
        clearly_correlated = ENTRY + 2 * np.log(len(nodes))
        near: list[set[int]] = [set() for _ in nodes]
        for at, with_others in enumerate(correlations):
            pool = np.argsort(-np.abs(with_others), kind="stable")[: _POOL + 1]
            pool = np.append(at, pool[pool != at])
            taken, _ = penalised_subset(correlations[np.ix_(pool, pool)], rows)
            blanket = pool[taken]
            closest = pool[1 : _CLOSEST + 1]
            chi_squared = with_others**2 * rows
            for group, least in [(blanket, _CORRELATED), (closest, clearly_correlated)]:
                for other in group[chi_squared[group] > least].tolist():
                    near[at].add(other)
                    near[other].add(at)

        neighbours = {}
        for at, others in enumerate(near):
            ranked = sorted(others, key=lambda other: (-abs(correlations[other, at]), other))
            causes = [int(nodes[o]) for o in ranked if self.allowed[nodes[o], nodes[at]]]
            if causes:
                neighbours[int(nodes[at])] = causes[:_MOST_NEIGHBOURS]
        return neighbours

    def _regression(
        self,
        column: int,
        neighbours: Sequence[int],
        held_fixed: Sequence[int],
        root: np.ndarray,
        also_lagged: Sequence[int] = (),
    ) -> _Regression:
        """Return a column's regression on a choice of its `neighbours`' present and of the past.

        The past is that of every column named, and of the column's lagged causes. A constant, the
        clock and the present of those `held_fixed` are always in the fit.
        """
        values, rows = self.columns.values, self.rows
        lag_rows = self.columns.lag_rows(rows)[1 : _LAGS + 1]
        lagged = {column, *neighbours, *held_fixed, *also_lagged, *self.searches[column].inputs}
        own_older_past = own_means(self.columns, column, rows)[_LAGS:]

        terms = [values[[column, *neighbours]].take(rows, 1), own_older_past]
        read = [column, *neighbours] + [column] * len(own_older_past)
        for other in sorted(lagged):
            terms.append(values[other].take(lag_rows))
            read += [other] * len(lag_rows)
        is_present = np.zeros(len(read), bool)
        is_present[1 : 1 + len(neighbours)] = True

        constant = np.ones((1, len(rows)))
        always = [constant, self.columns.clock[:, rows], values[list(held_fixed)].take(rows, 1)]
        design = np.concatenate(terms + always, dtype=float)
        design *= root
        return _Regression(partial_gram(design, len(read)), np.array(read), is_present, len(rows))
