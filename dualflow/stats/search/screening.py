"""The few columns, out of very many, that each of several responses depends on.

This is iterated sure independence screening (Fan and Lv, 2008): every column is scored against each
fit's residuals, a shortlist joins the fit, and the fit keeps those that it can use.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dualflow.budgets import BUDGETS
from dualflow.stats.effective_samples import autoregressive_time
from dualflow.stats.lag_designs import lagged
from dualflow.stats.least_squares import orthonormal, partial_out
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import NEAR_LAGS, LaggedColumns
from dualflow.stats.search.score_tests import Evidence, eliminate
from dualflow.stats.search.spline_fit import Response, SplineFit, product_score_statistics
from dualflow.stats.stepwise import ENTRY

# These bound the time of a search.
ROUNDS = 3
_SHORTLIST, _PAIRED_SHORTLIST = 5, 2  # columns that a round brings alone, and as a factor
_PARTNERS = 3  # readings of a fit, whose products with every other column are screened
_SUSPECTS = 8  # columns whose size goes with the residuals', and whose products are screened
_SLOW_SUSPECTS = 192  # the same at the newest lag alone, where slow residuals hide that sign
_CHUNK_ROWS = 4096  # whose features fit in the processor's cache

_SLOW = 2  # an autocorrelation time from which residuals go with slow columns by chance


@dataclass
class Search:
    """The search for one response's inputs.

    Attributes:
        offered: (columns,) marks those that may become inputs.
        given: inputs that stay whatever the data says.
        found: the other inputs so far, the strongest first.
        always_prune: whether every fit is pruned, and not only one whose residuals are slow.
        window: if given, each fit that took a new input is tested at once, with this window.
        tests: the evidence on the inputs of the last such fit.
        untried: (columns,) marks the offered ones that no fit has had yet.
        residuals: (rows,) those of the fit on `given` and `found`.
        root: (rows,) the square roots of the weights that those residuals suggest.
        partners: the (column, lag) of that fit's first terms.
    """

    response: Response
    offered: np.ndarray
    given: list[int] = field(default_factory=list)
    found: list[int] = field(default_factory=list)
    always_prune: bool = False
    window: int | None = None
    tests: dict[int, Evidence] = field(default_factory=dict, init=False)
    untried: np.ndarray = field(init=False)
    residuals: np.ndarray = field(init=False)
    root: np.ndarray = field(init=False)
    partners: list[tuple[int, int]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.offered = self.offered.copy()
        self.offered[[self.response.column, *self.given]] = False
        self.untried = self.offered.copy()
        self.untried[self.found] = False

    @property
    def inputs(self) -> list[int]:
        return self.given + self.found

    def start(self, columns: LaggedColumns) -> None:
        """Fit the response on the inputs that are known at the outset, or on its own past alone."""
        if self.inputs:
            self._adopt(SplineFit(columns, self.response, self.inputs))
            return
        change, fixed = self.response.baseline(columns)
        root = root_weights(change)
        self.residuals = partial_out(change * root, orthonormal(fixed * root)) / root
        self.root = root_weights(self.residuals)

    def offer(self, columns: LaggedColumns, newcomers: list[int]) -> bool:
        """Refit with the columns `newcomers` as well, and return whether the fit took any."""
        self.untried[newcomers] = False
        self._adopt(SplineFit(columns, self.response, self.inputs + newcomers, self.root))
        return not set(newcomers).isdisjoint(self.found)

    def shortlist(self, scores: np.ndarray, least: float, most: int) -> list[int]:
        """Return the untried columns that score above `least`: at most `most`, the best first."""
        scores = np.where(self.untried, scores, 0)
        best = np.argsort(-scores, kind="stable")[:most]
        return best[scores[best] > least].tolist()

    def _adopt(self, fit: SplineFit) -> None:
        """Make a new fit the search's present one."""
        if self.always_prune or (not self.given and _are_slow(fit.residuals())):
            fit.prune()
        self.found = [column for column in fit.used() if column not in self.given]
        self.residuals = fit.residuals()
        self.root = root_weights(self.residuals)
        self.partners = fit.first_readings()[:_PARTNERS]
        if self.window and not self.tests.keys() >= set(self.inputs):
            self.tests = eliminate(fit, self.given, self.window)


class _Scores(NamedTuple):
    """Three signs that a column acts on a response, each a score statistic for every column.

    Attributes:
        alone: one of its features goes with the residuals.
        paired: its product with one of the fit's first readings does.
        sized: its size goes with theirs, as it would if it were one of two unknown factors.
    """

    alone: np.ndarray
    paired: np.ndarray
    sized: np.ndarray


def search_inputs(
    columns: LaggedColumns,
    searches: Sequence[Search],
    present: bool,
    tick: Callable[[int], object] = lambda steps: None,
) -> None:
    """Complete the `searches` in place. Each ends when a round adds nothing to its fit.

    With `present`, columns are also screened in a response's own row. For a progress bar, `tick`
    is told of `ROUNDS` + 1 steps for each search.
    """
    for search in searches:
        search.start(columns)
        tick(1)
    by_chance = 2 * np.log(len(columns.values))  # about the largest of so many χ² variables
    for rounds_left in range(ROUNDS, 0, -1):
        unfinished = []
        for search, scores in _scores(columns, searches, present):
            newcomers = search.shortlist(scores.alone, by_chance, _SHORTLIST)
            newcomers += search.shortlist(scores.paired, by_chance + ENTRY / 2, _PAIRED_SHORTLIST)
            newcomers += _unknown_factors(columns, search, scores.sized, by_chance, present)
            if newcomers and search.offer(columns, list(dict.fromkeys(newcomers))):
                unfinished.append(search)
                tick(1)
            else:
                tick(rounds_left)
        searches = unfinished


def _are_slow(residuals: np.ndarray) -> bool:
    return bool(autoregressive_time(residuals) > _SLOW)


def _scores(
    columns: LaggedColumns, searches: Sequence[Search], present: bool
) -> Iterator[tuple[Search, _Scores]]:
    """Yield each search with the scores of every column that it has not tried.

    A column's score is that of its best feature, with White's variance, less a multiplicity
    penalty. Searches are batched, so that a column's features are made once for all of them.
    """
    penalty = -2 * np.log(columns.prior, dtype=np.float32)[:, None]
    lags = columns.longest + 1
    near = min(NEAR_LAGS, lags)
    every_feature = slice(None)
    near_levels = slice(near)
    near_sizes = slice(lags, lags + near)
    tested = [every_feature, near_levels, near_sizes]  # for each kind of score

    for batch, rows in _batches(searches):
        targets = [np.concatenate(kind).T.copy() for kind in _targets(columns, batch, rows)]
        squared_targets = [target**2 for target in targets]
        chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(rows), _CHUNK_ROWS)]
        lag_rows = [columns.lag_rows(rows[chunk]) for chunk in chunks]

        scores = np.zeros((len(batch), len(tested), len(columns.values)), np.float32)
        is_wanted = np.any([search.untried for search in batch], 0)
        for column in np.flatnonzero(is_wanted).tolist():
            sums = [0.0] * len(tested)
            variances = [1e-20] * len(tested)
            for chunk, chunk_lag_rows in zip(chunks, lag_rows, strict=True):
                features = columns.features(column, chunk_lag_rows, present)
                features[near_sizes] -= features[near_sizes].mean(1, keepdims=True)
                for kind, some in enumerate(tested):
                    sums[kind] += features[some] @ targets[kind][chunk]
                features *= features
                for kind, some in enumerate(tested):
                    variances[kind] += features[some] @ squared_targets[kind][chunk]
            for kind, some in enumerate(tested):
                statistics = np.square(sums[kind]) / variances[kind] - penalty[some]
                by_target = statistics.max(0, initial=0)
                by_search = by_target.reshape(len(batch), len(by_target) // len(batch))
                scores[:, kind, column] = by_search.max(1, initial=0)
        for search, its_scores in zip(batch, scores, strict=True):
            yield search, _Scores(*its_scores)


def _batches(searches: Sequence[Search]) -> Iterator[tuple[Sequence[Search], np.ndarray]]:
    """Yield as many searches at a time as memory allows, with all the rows that any one uses."""
    if not searches:
        return
    rows = np.unique(np.concatenate([search.response.rows for search in searches]))
    cells = len(rows) * (_PARTNERS + 2)
    size = max(1, BUDGETS.kept_cells // 8 // cells)
    for start in range(0, len(searches), size):
        yield searches[start : start + size], rows


def _targets(columns: LaggedColumns, batch: Sequence[Search], rows: np.ndarray) -> list[np.ndarray]:
    """Return the series that features are scored against, for each of the three `_Scores`.

    They are the weighted residuals, those times each partner, and the residuals' centred size.
    Each has the shape (searches, series, rows), and is zero outside a search's own rows.
    """
    counts = 1, max(len(search.partners) for search in batch), 1
    alone, paired, sized = (np.zeros((len(batch), n, len(rows)), np.float32) for n in counts)
    for at, search in enumerate(batch):
        own_rows = search.response.rows
        places = rows.searchsorted(own_rows)
        weighted = search.residuals * search.root**2
        alone[at, 0, places] = weighted
        for number, (column, lag) in enumerate(search.partners):
            partner = lagged(columns.values[column], own_rows, lag, columns.first)
            paired[at, number, places] = weighted * partner
        size = np.abs(search.residuals)
        sized[at, 0, places] = size - size.mean()
    return [alone, paired, sized]


def _unknown_factors(
    columns: LaggedColumns, search: Search, sized: np.ndarray, by_chance: float, present: bool
) -> list[int]:
    """Return the two columns whose product goes best with the residuals, if it stands out.

    Neither factor of a pure product shows on its own. Trying all pairs would take too long, so
    only columns with a high `sized` score are tried.
    """
    newest_lag = 0 if present else 1
    trials = [(search.shortlist(sized, by_chance, _SUSPECTS), NEAR_LAGS)]
    if _are_slow(search.residuals):
        many = np.argsort(-sized, kind="stable")[:_SLOW_SUSPECTS].tolist()
        trials.append((many, newest_lag + 1))

    factors = []
    for suspects, end_lag in trials:
        suspects = [column for column in suspects if search.offered[column]]
        if len(suspects) < 2:
            continue
        lag_rows = columns.lag_rows(search.response.rows)[newest_lag:end_lag]
        levels = np.concatenate([columns.values[column].take(lag_rows) for column in suspects])
        scores = product_score_statistics(levels, levels, search.residuals * search.root**2)
        best = np.unravel_index(scores.argmax(), scores.shape)
        if scores[best] > ENTRY + 2 * np.log(scores.size):
            factors += [suspects[row // len(lag_rows)] for row in best]
    return [column for column in factors if column not in search.found]
