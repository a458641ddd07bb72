"""One column on the lags of a few others, with splines and products, as in MARS (Friedman, 1991).

Terms are taken by forward selection: first the features of `LaggedColumns`, then splines of the
readings that were taken, and the products of two readings that go best with the residuals.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from dualflow.stats.effective_samples import effective_samples
from dualflow.stats.robust import root_weights
from dualflow.stats.search.features import NEAR_LAGS, LaggedColumns
from dualflow.stats.stepwise import ENTRY, ForwardSelection

# Block edges, in rows before the last reading. The older the own past, the less detail it needs.
_OWN_BLOCKS = (0, 1, 2, 3, 4, 6, 10, 16, 24, 32)
_ROUGH_ENTRY = 50.0  # for a first fit, which need only show where the errors are large
_KNOTS = np.array([-1.6, -1, -0.5, 0, 0.5, 1, 1.6], np.float32)[:, None]  # span 90% of a normal

# These bound the time of a fit. Forward selection takes the strongest terms first.
_CURVED_TERMS = 8  # the first terms, whose readings get splines
_KINKED_READINGS = 4  # the first readings, each two of which get kinks and scaled products
_MOST_FACTORS = 12  # columns that may enter products
_PRODUCTS_PER_ROUND, _PRODUCT_ROUNDS = 8, 3


@dataclass(frozen=True)
class Response:
    """The `column` that is to be explained in `rows`.

    Attributes:
        present: the columns that may be read in the response's own row.
        change: what to explain, if not the column's change since its last reading.
    """

    column: int
    rows: np.ndarray
    present: Collection[int] = ()
    change: np.ndarray | None = None

    def baseline(self, columns: LaggedColumns) -> tuple[np.ndarray, np.ndarray]:
        """Return the change to explain (rows,), and the terms that every fit has (terms, rows).

        Those are a constant, the clock and the column's own past, so that another column is only
        credited with what these do not tell.
        """
        means = own_means(columns, self.column, self.rows)
        change = self.change
        if change is None:
            change = columns.values[self.column, self.rows] - means[0]
        constant = np.ones((1, len(self.rows)), np.float32)
        terms = [constant, columns.clock[:, self.rows], means[:1], np.diff(means, axis=0)]
        return change, np.concatenate(terms)


def own_means(columns: LaggedColumns, column: int, rows: np.ndarray) -> np.ndarray:
    """Return a column's past in few terms: its last readings, then means of ever longer blocks.

    All are 0 where a stretch begins. Shape (blocks, rows).
    """
    has_past = rows > columns.first[rows]
    past = columns.values[column].take(columns.lag_rows(rows)[1:]) * has_past
    blocks = [past[start:end] for start, end in pairwise(_OWN_BLOCKS) if start < len(past)]
    return np.stack([block.mean(0) for block in blocks])


class SplineFit:
    """A weighted fit of a response on its own past and on the columns `inputs`.

    The weights play down stormy periods. Their square `root` may come from an earlier fit.

    Attributes:
        members: the response's column and then the inputs. A *place* is a position in this list.
        owners: (terms, 2) the two places that each candidate term reads, often the same twice.
        levels: (members, near lags, rows) the readings from which products are made.
        chosen: the terms of the fit on all inputs.
        taken: the (place, lag) of that fit's first features, and of its products' factors.
        factors: the places whose products were offered to that fit.
    """

    def __init__(
        self,
        columns: LaggedColumns,
        response: Response,
        inputs: Sequence[int],
        root: np.ndarray | None = None,
    ) -> None:
        self.columns = columns
        self.response = response
        self.members = [response.column, *inputs]
        self._all_members = np.ones(len(self.members), bool)

        # Every member's features, with room after them for the curves that are offered later.
        lag_rows = columns.lag_rows(response.rows)
        per_member = len(columns.lags)
        rows = len(response.rows)
        room = _CURVED_TERMS * len(_KNOTS) + _PRODUCT_ROUNDS * _PRODUCTS_PER_ROUND
        room += 2 * _KINKED_READINGS**2
        storage = np.empty((len(self.members) * per_member + room, rows), np.float32)
        features = storage[:-room].reshape(-1, per_member, rows)
        for place, member in enumerate(self.members):
            present = place > 0 and member in response.present
            columns.features(member, lag_rows, present, out=features[place])
        self.levels = features[:, : min(NEAR_LAGS, len(lag_rows))].copy()
        self.owners = _sole_owners(np.arange(len(self.members)).repeat(per_member))

        change, fixed = response.baseline(columns)
        self.selection = ForwardSelection(change, fixed, storage, len(self.owners))
        if root is None:
            self.selection.weigh(root_weights(change))
            self.chosen = self.selection.select(np.ones(len(self.owners), bool), entry=_ROUGH_ENTRY)
            root = root_weights(self.residuals())
        self.selection.weigh(root)
        self.chosen = self.select(self._all_members, [])
        self.factors = self.leading_members(self._all_members)
        self._offer_splines()
        self._offer_products()

    def residuals(self) -> np.ndarray:
        """Return the fit's residuals, without their weights. Shape (rows,)."""
        return self.selection.residuals(self.chosen) / self.selection.root

    def used(self) -> list[int]:
        """Return the input columns that the fit reads, in the order in which it took them."""
        places = dict.fromkeys(self.owners[self.chosen].ravel().tolist())
        return [self.members[place] for place in places if place > 0]

    def first_readings(self) -> list[tuple[int, int]]:
        """Return the (column, lag) at which the fit first reads each input, in the order taken."""
        readings = []
        for place, lag in self._first_lags():
            column = self.members[place]
            shortest_lag = 0 if column in self.response.present else 1
            readings.append((column, max(lag, shortest_lag)))
        return readings

    def prune(self) -> None:
        """Drop the inputs that are not worth their terms, counting only independent residuals.

        Slow residuals go with any slow column by chance. They are often slow only because a shape
        is lacking, so more shapes are offered first.
        """
        self._offer_kinks()
        residuals = self.selection.residuals(self.chosen)
        floor = self.selection.floor
        samples = effective_samples(residuals)
        squared_error = residuals @ residuals + floor
        allowed = self._all_members.copy()
        for column in reversed(self.used()):
            place = self.members.index(column)
            allowed[place] = False
            without = self.select(allowed, self.chosen)
            residuals = self.selection.residuals(without)
            error_without = residuals @ residuals + floor

            likelihood_ratio = samples * np.log(error_without / squared_error)
            terms_saved = len(self.chosen) - len(without)
            penalty = ENTRY * (terms_saved + 2)  # choosing the column costs as much as two terms
            if likelihood_ratio > penalty:
                allowed[place] = True
            else:
                self.chosen, squared_error = without, error_without

    def select(self, allowed: np.ndarray, start: list[int]) -> list[int]:
        """Return the terms of a fit on the members in the mask `allowed`, from those in `start`."""
        owner_is_allowed = allowed[self.owners]
        return self.selection.select(owner_is_allowed[:, 0] & owner_is_allowed[:, 1], start)

    def leading_members(self, allowed: np.ndarray) -> np.ndarray:
        """Return the few places in the mask `allowed` that may enter products.

        The response comes first, then the inputs that the fit reads, and then any others.
        """
        ranked = dict.fromkeys([0, *self.owners[self.chosen].ravel(), *range(len(allowed))])
        return np.array([place for place in ranked if allowed[place]][:_MOST_FACTORS])

    def best_products(
        self, first: np.ndarray, second: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the few products of two readings that go best with the weighted `residuals`.

        One factor is a member at the places `first` and the other at `second`, each at any near
        lag. The result is their values (products, rows), and their places and lags (products, 2).
        """
        lags = self.levels.shape[1]
        a, b = (self.levels[places].reshape(-1, len(residuals)) for places in (first, second))
        scores = product_score_statistics(a, b, residuals * self.selection.root)
        best = np.argsort(-scores, None)[:_PRODUCTS_PER_ROUND]
        in_a, in_b = np.unravel_index(best, scores.shape)
        owners = np.stack([first[in_a // lags], second[in_b // lags]], 1)
        return a[in_a] * b[in_b], owners, np.stack([in_a, in_b], 1) % lags

    def _first_lags(self) -> list[tuple[int, int]]:
        """Return `first_readings` as (place, lag)."""
        first_lag = dict(reversed(self.taken))
        places = map(self.members.index, self.used())
        return [(place, first_lag[place]) for place in places if place in first_lag]

    def _offer_splines(self) -> None:
        """Let the fit bend the readings that it took first, with a hinge at each knot."""
        first_terms = np.array(self.chosen[:_CURVED_TERMS], int)
        places, features = np.divmod(first_terms, len(self.columns.lags))
        lags = self.columns.lags[features].clip(max=self.levels.shape[1] - 1)
        hinges = np.abs(self.levels[places, lags][:, None] - _KNOTS)
        owners = _sole_owners(places.repeat(len(_KNOTS)))
        self._offer(hinges.reshape(-1, self.levels.shape[2]), owners)
        self.taken = list(zip(places.tolist(), lags.tolist(), strict=True))

    def _offer_products(self) -> None:
        """Offer the products that go best with the residuals, for as long as the fit takes some."""
        for _ in range(_PRODUCT_ROUNDS):
            start = len(self.owners)
            residuals = self.selection.residuals(self.chosen)
            products, owners, lags = self.best_products(self.factors, self.factors, residuals)
            if not self._offer(products, owners):
                break
            for new in (term - start for term in self.chosen if term >= start):
                self.taken += zip(owners[new].tolist(), lags[new].tolist(), strict=True)

    def _offer_kinks(self) -> None:
        """Offer the shapes of a minimum, a maximum or a gate of each two of the first readings."""
        for one, other in combinations(self._first_lags()[:_KINKED_READINGS], 2):
            a, b = self.levels[one], self.levels[other]
            shapes = np.stack([np.abs(a + b), np.abs(a - b), a * np.abs(b), np.abs(a) * b])
            self.selection.add(shapes)
            self.owners = np.concatenate([self.owners, [(one[0], other[0])] * len(shapes)])
        self.chosen = self.select(self._all_members, self.chosen)

    def _offer(self, terms: np.ndarray, owners: np.ndarray) -> bool:
        """Add candidate terms, select again, and return whether the fit took any."""
        self.selection.add(terms)
        self.owners = np.concatenate([self.owners, owners])
        before = self.chosen
        self.chosen = self.select(self._all_members, before)
        return self.chosen != before


def _sole_owners(places: np.ndarray) -> np.ndarray:
    """Return `SplineFit.owners` for terms that each read one member."""
    return np.stack([places, places], 1)


def product_score_statistics(a: np.ndarray, b: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return how strongly each product of a row of `a` and a row of `b` goes with `residuals`.

    It is the score statistic with White's variance: χ² with one degree of freedom where there is
    no tie. No product is ever formed, so that thousands are cheap. Shape (len(a), len(b)).
    """
    a_residuals = a * residuals
    return (a_residuals @ b.T) ** 2 / (a_residuals**2 @ (b**2).T + 1e-20)
