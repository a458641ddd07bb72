"""The few columns, out of very many, that each of several responses depends on.

This is iterated sure independence screening (Fan and Lv, 2008): every column is held against what
the fits leave, a shortlist joins each fit, and the fit keeps those that it can use.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dualflow.stats.least_squares import orthonormal, partial_out
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import NEAR, LaggedColumns
from dualflow.stats.search.score_tests import Evidence, eliminate
from dualflow.stats.search.spline_fit import Response, SplineFit, effective_samples, product_echoes
from dualflow.stats.stepwise import ENTRY

ROUNDS, SHORTLIST = 3, 5  # of screening, and the columns that each may bring on their own merit
PARTNERS = 3  # readings of a fit, whose products with every other column are screened
SUSPECTS = 8  # columns whose size goes with the errors', and whose products are screened
SLOW_SUSPECTS = 192  # the same, at the newest lag alone, where slow errors hide such a sign
BATCH = 2**23  # errors that are screened at a time
CHUNK = 4096  # rows whose features fit in the processor's cache


@dataclass
class Search:
    """The search for one response's inputs.

    Attributes:
        offered: (columns,) marks those that may become inputs.
        given: inputs that stay whatever the data says.
        found: the other inputs so far, the strongest first.
        sparing: whether every fit is pruned, and not only one whose errors are slow.
        window: if given, each fit that took a new input is tested at once, with this window.
        tests: the evidence on the inputs of the last such fit.
        untried: (columns,) marks the offered ones that no fit has had yet.
        errors: (rows,) what the fit on `given` and `found` leaves.
        root: (rows,) the roots of the weights that those errors suggest.
        readings: the (column, lag) of that fit's first terms.
    """

    response: Response
    offered: np.ndarray
    given: list[int] = field(default_factory=list)
    found: list[int] = field(default_factory=list)
    sparing: bool = False
    window: int | None = None
    tests: dict[int, Evidence] = field(default_factory=dict, init=False)
    untried: np.ndarray = field(init=False)
    errors: np.ndarray = field(init=False)
    root: np.ndarray = field(init=False)
    readings: list[tuple[int, int]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.offered = self.offered.copy()
        self.offered[[self.response.column, *self.given]] = False
        self.untried = self.offered.copy()
        self.untried[self.found] = False

    def start(self, columns: LaggedColumns) -> None:
        """Fit the inputs that are known at the outset."""
        if self.given or self.found:
            self._keep(SplineFit(columns, self.response, self.given + self.found))
            return
        change, fixed = self.response.baseline(columns)
        root = root_weights(change)
        self.errors = partial_out(change * root, orthonormal(fixed * root)) / root
        self.root = root_weights(self.errors)

    def offer(self, columns: LaggedColumns, newcomers: list[int]) -> bool:
        """Refit with the `newcomers`, and say whether the fit took any."""
        inputs = self.given + self.found + newcomers
        self.untried[newcomers] = False
        self._keep(SplineFit(columns, self.response, inputs, self.root))
        return not set(newcomers).isdisjoint(self.found)

    def _keep(self, fit: SplineFit) -> None:
        if self.sparing or (not self.given and _slow(fit.errors())):
            fit.prune()
        self.found = [column for column in fit.used() if column not in self.given]
        self.errors, self.readings = fit.errors(), fit.readings()[:PARTNERS]
        self.root = root_weights(self.errors)
        if self.window and not self.tests.keys() >= {*self.given, *self.found}:
            self.tests = eliminate(fit, self.given, self.window)


def search_inputs(
    columns: LaggedColumns,
    searches: Sequence[Search],
    present: bool,
    tick: Callable[[int], object] = lambda steps: None,
) -> None:
    """Complete the `searches`, calling `tick` for `ROUNDS` + 1 steps of each.

    With `present`, columns are also screened in a response's own row.
    """
    for search in searches:
        search.start(columns)
        tick(1)
    chance = 2 * np.log(len(columns.values))  # about the largest echo that chance gives
    for left in range(ROUNDS, 0, -1):
        going = []
        for search, (alone, paired, sized) in _echoes(columns, searches, present):
            newcomers = _best(search, alone, chance, SHORTLIST)
            newcomers += _best(search, paired, chance + ENTRY / 2, 2)
            newcomers += _factors(columns, search, sized, chance, present)
            took = bool(newcomers) and search.offer(columns, list(dict.fromkeys(newcomers)))
            going += [search] if took else []
            tick(1 if took else left)
        searches = going


def _slow(errors: np.ndarray) -> bool:
    return 2 * effective_samples(errors) < len(errors)


def _best(search: Search, echoes: np.ndarray, least: float, most: int) -> list[int]:
    echoes = np.where(search.untried, echoes, 0)
    best = np.argsort(-echoes, kind="stable")[:most]
    return best[echoes[best] > least].tolist()


def _echoes(
    columns: LaggedColumns, searches: Sequence[Search], present: bool
) -> Iterator[tuple[Search, np.ndarray]]:
    """Each search with (3, columns) echoes: score statistics, with White's variance.

    The first holds a column's features against the errors, and the second its products with the
    fit's first readings. The third holds its size against theirs, as a product of two columns
    that are both unknown would leave it. Each is the best of its kind, less a toll for the choice.
    """
    toll, span = -2 * np.log(columns.prior, dtype=np.float32)[:, None], columns.longest + 1
    near = min(NEAR, span)
    kinds = [slice(None), slice(near), slice(span, span + near)]
    for batch, rows in _batches(searches):
        lines = [np.concatenate(line).T.copy() for line in _lines(columns, batch, rows)]
        squares = [line**2 for line in lines]
        parts = [slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)]
        backs = [columns.back(rows[part]) for part in parts]
        echoes = np.zeros((len(batch), 3, len(columns.values)), np.float32)
        for column in np.flatnonzero(np.any([search.untried for search in batch], 0)).tolist():
            sums, spreads = [0.0] * 3, [1e-20] * 3
            for part, back in zip(parts, backs, strict=True):
                x = columns.features(column, back, present)
                x[kinds[2]] -= x[kinds[2]].mean(1, keepdims=True)
                sums = [sums[k] + x[kinds[k]] @ lines[k][part] for k in range(3)]
                x *= x
                spreads = [spreads[k] + x[kinds[k]] @ squares[k][part] for k in range(3)]
            for k, kind in enumerate(kinds):
                best = (np.square(sums[k]) / spreads[k] - toll[kind]).max(0, initial=0)
                echoes[:, k, column] = best.reshape(len(batch), len(best) // len(batch)).max(
                    1, initial=0
                )
        yield from zip(batch, echoes, strict=True)


def _batches(searches: Sequence[Search]) -> Iterator[tuple[Sequence[Search], np.ndarray]]:
    """As many searches at a time as memory allows, with all the rows that they use."""
    if searches:
        rows = np.unique(np.concatenate([search.response.rows for search in searches]))
        size = max(1, BATCH // len(rows) // (PARTNERS + 2))
        yield from ((searches[at : at + size], rows) for at in range(0, len(searches), size))


def _lines(columns: LaggedColumns, batch: Sequence[Search], rows: np.ndarray) -> list[np.ndarray]:
    """(searches, lines, rows) for each kind of echo; zero outside a search's own rows."""
    counts = 1, max(len(search.readings) for search in batch), 1
    alone, paired, sized = (np.zeros((len(batch), n, len(rows)), np.float32) for n in counts)
    for at, search in enumerate(batch):
        own, errors = search.response.rows, search.errors * search.root**2
        places, size = rows.searchsorted(own), np.abs(search.errors)
        alone[at, 0, places], sized[at, 0, places] = errors, size - size.mean()
        for line, (column, lag) in zip(paired[at], search.readings, strict=False):
            line[places] = (
                errors * columns.values[column, np.maximum(own - lag, columns.first[own])]
            )
    return [alone, paired, sized]


def _factors(
    columns: LaggedColumns, search: Search, sized: np.ndarray, chance: float, present: bool
) -> list[int]:
    """The two columns whose product goes best with the errors, if it stands out."""
    rows, newest = search.response.rows, int(not present)
    trials, found = [(_best(search, sized, chance, SUSPECTS), NEAR)], []
    if _slow(search.errors):
        trials.append((np.argsort(-sized, kind="stable")[:SLOW_SUSPECTS].tolist(), newest + 1))
    for suspects, lags in trials:
        if len(suspects := [column for column in suspects if search.offered[column]]) < 2:
            continue
        back = columns.back(rows)[newest:lags]
        levels = np.concatenate([columns.values[column].take(back) for column in suspects])
        match = product_echoes(levels, levels, search.errors * search.root**2)
        best = np.unravel_index(match.argmax(), match.shape)
        if match[best] > ENTRY + 2 * np.log(match.size):
            found += [suspects[at // len(back)] for at in best]
    return [column for column in found if column not in search.found]
