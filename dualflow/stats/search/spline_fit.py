"""One column on the lags of a few others, with splines and products, as in MARS (Friedman, 1991).

Terms are taken by forward selection: first the features of `LaggedColumns`, then splines of the
readings that were taken, and the products of two readings that go best with what is left.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from dualflow.stats.least_squares import partial_out
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import NEAR, LaggedColumns
from dualflow.stats.stepwise import ENTRY, ForwardSelection

OWN_BLOCKS = (0, 1, 2, 3, 4, 6, 10, 16, 24, 32)  # lags between which the own past is averaged
ROUGH = 50.0  # the entry for a first fit, which only shows where the errors are large
CURVES = 8  # the first terms of a fit, whose readings get splines
INTERACTING = 4  # the first readings of a fit, each two of which get kinks and scaled products
FACTORS = 12  # columns that may enter products
PRODUCTS, PRODUCT_ROUNDS = 8, 3  # the likeliest are offered to the fit, or tested
_KNOTS = np.array([-1.6, -1, -0.5, 0, 0.5, 1, 1.6], np.float32)[:, None]


@dataclass(frozen=True)
class Response:
    """The `column` that is to be explained in `rows`, and which others may help.

    Attributes:
        present: the columns that may be read in the response's own row.
        change: what to explain, if not the column's change since its last reading.
    """

    column: int
    rows: np.ndarray
    present: Collection[int] = ()
    change: np.ndarray | None = None

    def baseline(self, columns: LaggedColumns) -> tuple[np.ndarray, np.ndarray]:
        """(rows,) the change since the last reading, and (terms, rows) the terms of every fit."""
        rows, values = self.rows, columns.values[self.column]
        fixed = [np.ones((1, len(rows)), np.float32), columns.clock[:, rows]]
        means = own_means(columns, self.column, rows)
        change = values[rows] - means[0] if self.change is None else self.change
        return change, np.concatenate([*fixed, means[:1], np.diff(means, axis=0)])


def own_means(columns: LaggedColumns, column: int, rows: np.ndarray) -> np.ndarray:
    """(blocks, rows) the last few readings, and then means of ever longer blocks before them."""
    past = columns.values[column].take(columns.back(rows)[1:]) * (rows > columns.first[rows])
    return np.stack([past[a:b].mean(0) for a, b in pairwise(OWN_BLOCKS) if a < len(past)])


class SplineFit:
    """A weighted fit of a response on its own past and on `inputs`.

    The weights play down stormy periods. Their `root` may come from an earlier fit.

    Attributes:
        members: the response's column and then the inputs.
        owners: (terms, 2) the places in `members` that each term reads, often the same twice.
        levels: (members, near lags, rows) the factors of products.
        chosen: the terms of the fit on all inputs.
        taken: the (place in `members`, lag) of its first features, and of its products' factors.
        factors: the places in `members` whose products were offered to that fit.
    """

    def __init__(
        self,
        columns: LaggedColumns,
        response: Response,
        inputs: Sequence[int],
        root: np.ndarray | None = None,
    ) -> None:
        self.columns, self.response = columns, response
        self.members = [response.column, *inputs]
        back, count = columns.back(response.rows), len(columns.lags)
        spare = CURVES * len(_KNOTS) + PRODUCT_ROUNDS * PRODUCTS + 2 * INTERACTING**2
        terms = np.empty((len(self.members) * count + spare, back.shape[1]), np.float32)
        features = terms[:-spare].reshape(-1, count, back.shape[1])
        for at, member in enumerate(self.members):
            columns.features(member, back, at > 0 and member in response.present, features[at])
        self.levels = features[:, : min(NEAR, len(back))].copy()
        self.owners = np.arange(len(features)).repeat(count)[:, None].repeat(2, 1)
        self.everyone = np.ones(len(features), bool)

        change, fixed = response.baseline(columns)
        self.selection = ForwardSelection(change, fixed, terms, len(self.owners))
        if root is None:
            self.selection.weigh(root_weights(change))
            self.chosen = self.selection.select(np.ones(len(self.owners), bool), entry=ROUGH)
            root = root_weights(self.errors())
        self.selection.weigh(root)
        self.chosen = self.select(self.everyone, [])
        self.factors = self.leading(self.everyone)
        self._add_curves()

    def errors(self) -> np.ndarray:
        """(rows,) what the fit leaves, unweighted."""
        return self._weighted_errors() / self.selection.root

    def used(self) -> list[int]:
        """The inputs that the fit reads, the one that it took first in front."""
        owners = dict.fromkeys(self.owners[self.chosen].ravel().tolist())
        return [self.members[owner] for owner in owners if owner]

    def readings(self) -> list[tuple[int, int]]:
        """The (column, lag) at which the fit first reads each input, in the order taken."""
        present = self.response.present
        taken = [(self.members[at], lag) for at, lag in self._first_readings()]
        return [(column, max(lag, int(column not in present))) for column, lag in taken]

    def prune(self) -> None:
        """Drop the inputs that are not worth their terms, counting only independent errors.

        Slow errors go with any slow column by chance. Often a shape is lacking, so each two of the
        first readings are offered as kinks and scaled products before.
        """
        for one, other in combinations(self._first_readings()[:INTERACTING], 2):
            a, b = self.levels[one], self.levels[other]
            shapes = np.stack([np.abs(a + b), np.abs(a - b), a * np.abs(b), np.abs(a) * b])
            self.selection.add(shapes)
            self.owners = np.concatenate([self.owners, [(one[0], other[0])] * len(shapes)])
        self.chosen, standing = self.select(self.everyone, self.chosen), self.everyone.copy()
        errors, floor = self._weighted_errors(), self.selection.floor
        samples, error = effective_samples(errors), errors @ errors + floor
        for at in map(self.members.index, self.used()[::-1]):
            standing[at] = False
            without = self.select(standing, self.chosen)
            errors = partial_out(self.selection.y, self.selection.basis(without))
            rise = samples * np.log((errors @ errors + floor) / error)
            standing[at] = rise > ENTRY * (2 + len(self.chosen) - len(without))
            if not standing[at]:
                self.chosen, error = without, errors @ errors + floor

    def select(self, standing: np.ndarray, start: list[int]) -> list[int]:
        """The terms of a fit on the `standing` members alone, beginning with those in `start`."""
        allowed = standing[self.owners]
        return self.selection.select(allowed[:, 0] & allowed[:, 1], start)

    def leading(self, standing: np.ndarray) -> np.ndarray:
        """Some of the `standing` members, first those that the fit reads."""
        ranked = dict.fromkeys([0, *self.owners[self.chosen].ravel(), *range(len(standing))])
        return np.array([at for at in ranked if standing[at]][:FACTORS])

    def products(
        self, left: np.ndarray, right: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The products of readings that go best with `errors`, their owners and their lags."""
        near = self.levels.shape[1]
        a, b = (self.levels[side].reshape(-1, len(errors)) for side in (left, right))
        match = product_echoes(a, b, errors * self.selection.root)
        i, j = np.unravel_index(np.argsort(-match, None)[:PRODUCTS], match.shape)
        return (
            a[i] * b[j],
            np.stack([left[i // near], right[j // near]], 1),
            np.stack([i, j], 1) % near,
        )

    def _first_readings(self) -> list[tuple[int, int]]:
        lags, used = dict(self.taken[::-1]), map(self.members.index, self.used())
        return [(at, lags[at]) for at in used if at in lags]

    def _weighted_errors(self) -> np.ndarray:
        return partial_out(self.selection.y, self.selection.basis(self.chosen))

    def _add_curves(self) -> None:
        """Offer splines of the readings that the fit uses, and the products that suit its error."""
        member, feature = np.divmod(np.array(self.chosen[:CURVES], int), len(self.columns.lags))
        lag = self.columns.lags[feature].clip(max=self.levels.shape[1] - 1)
        hinges = np.abs(self.levels[member, lag][:, None] - _KNOTS)
        owners = member.repeat(len(_KNOTS))[:, None].repeat(2, 1)
        self._offer(hinges.reshape(-1, self.levels.shape[2]), owners)
        self.taken = list(zip(member.tolist(), lag.tolist(), strict=True))
        for _ in range(PRODUCT_ROUNDS):
            start, errors = len(self.owners), self._weighted_errors()
            products, owners, lags = self.products(self.factors, self.factors, errors)
            if not self._offer(products, owners):
                break
            for new in (term - start for term in self.chosen if term >= start):
                self.taken += zip(owners[new].tolist(), lags[new].tolist(), strict=True)

    def _offer(self, terms: np.ndarray, owners: np.ndarray) -> bool:
        """Add terms to the selection, and say whether the fit took any."""
        self.selection.add(terms)
        self.owners, before = np.concatenate([self.owners, owners]), self.chosen
        self.chosen = self.select(self.everyone, before)
        return self.chosen != before


def effective_samples(errors: np.ndarray) -> float:
    """How many independent errors these are worth, going by their autocorrelation (Bartlett)."""
    memory = np.clip(errors[1:] @ errors[:-1] / (errors @ errors + 1e-20), 0, 0.99)
    return len(errors) * (1 - memory) / (1 + memory)


def product_echoes(a: np.ndarray, b: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The score statistic, with White's variance, of each line of `a` times each line of `b`."""
    a_errors = a * errors
    return (a_errors @ b.T) ** 2 / (a_errors**2 @ (b**2).T + 1e-20)
