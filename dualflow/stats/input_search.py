"""The few columns, out of very many, that each of several responses depends on.

This is iterated sure independence screening (Fan and Lv, 2008): every column's features are held
against what the fits leave, a shortlist joins each fit, and the fit keeps those that it can use.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dualflow.stats.lagged import LaggedColumns
from dualflow.stats.spline_fit import Response, SplineFit
from dualflow.stats.stepwise import orthonormal, partial_out, root_weights

ROUNDS, SHORTLIST = 3, 5  # of screening, and the columns that each may bring to a fit
BATCH = 2**23  # errors that are screened at a time
CHUNK = 4096  # rows whose features fit in the processor's cache


@dataclass
class Search:
    """The search for one response's inputs.

    Attributes:
        given: inputs that stay whatever the data says.
        found: the other inputs so far, the strongest first.
        untried: (columns,) marks those that may yet be offered.
        errors: (rows,) what the fit on `given` and `found` leaves.
    """

    response: Response
    untried: np.ndarray
    given: list[int] = field(default_factory=list)
    found: list[int] = field(default_factory=list)
    errors: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.untried = self.untried.copy()
        self.untried[[self.response.column, *self.given, *self.found]] = False

    def start(self, columns: LaggedColumns) -> None:
        """Fit the inputs that are known at the outset."""
        if self.given or self.found:
            self._keep(SplineFit(columns, self.response, self.given + self.found))
            return
        change, fixed = self.response.baseline(columns)
        root = root_weights(change)
        self.errors = partial_out(change * root, orthonormal(fixed * root)) / root

    def offer(self, columns: LaggedColumns, newcomers: list[int]) -> bool:
        """Refit with the `newcomers`, and say whether the fit took any."""
        inputs = self.given + self.found + newcomers
        self.untried[newcomers] = False
        self._keep(SplineFit(columns, self.response, inputs, self.errors))
        return not set(newcomers).isdisjoint(self.found)

    def _keep(self, fit: SplineFit) -> None:
        self.found = [column for column in fit.used() if column not in self.given]
        self.errors = fit.errors()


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
    least = 2 * np.log(len(columns.values))  # about the largest echo that chance gives
    for left in range(ROUNDS, 0, -1):
        going = []
        for search, echoes in screen(columns, searches, present):
            best = np.argsort(-np.where(search.untried, echoes, 0), kind="stable")[:SHORTLIST]
            newcomers = best[search.untried[best] & (echoes[best] > least)].tolist()
            took = bool(newcomers) and search.offer(columns, newcomers)
            going += [search] if took else []
            tick(1 if took else left)
        searches = going


def screen(
    columns: LaggedColumns, searches: Sequence[Search], present: bool
) -> Iterator[tuple[Search, np.ndarray]]:
    """Each search with its echoes: how clearly each column's best feature goes with the errors.

    An echo is a squared score statistic with White's variance, less a toll for unlikely features.
    """
    toll = -2 * np.log(columns.prior, dtype=np.float32)[:, None]
    for batch, rows, errors in stacked_errors(searches):
        echoes, squares = np.zeros((len(batch), len(columns.values)), np.float32), errors**2
        parts = [slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)]
        backs = [columns.back(rows[part]) for part in parts]
        for column in np.flatnonzero(np.any([search.untried for search in batch], 0)).tolist():
            sums, spreads = np.zeros((2, len(toll), len(batch)), np.float32)
            for part, back in zip(parts, backs, strict=True):
                features = columns.features(column, back, present)
                sums += features @ errors[part]
                spreads += np.square(features, out=features) @ squares[part]
            echoes[:, column] = (sums**2 / (spreads + 1e-20) - toll).max(0)
        yield from zip(batch, echoes, strict=True)


def stacked_errors(
    searches: Sequence[Search],
) -> Iterator[tuple[Sequence[Search], np.ndarray, np.ndarray]]:
    """Batches of searches, all their rows, and (rows, batch) errors times weights, else zero."""
    if not searches:
        return
    rows = np.unique(np.concatenate([search.response.rows for search in searches]))
    size = max(1, BATCH // len(rows))
    for start in range(0, len(searches), size):
        batch = searches[start : start + size]
        errors = np.zeros((len(batch), len(rows)), np.float32)
        for line, search in zip(errors, batch, strict=True):
            weights = root_weights(search.errors) ** 2
            line[rows.searchsorted(search.response.rows)] = search.errors * weights
        yield batch, rows, np.ascontiguousarray(errors.T)
