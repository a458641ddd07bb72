"""Does a cause tell anything about an effect that its own past and its other causes do not?

The effect is refitted without the cause: a weighted regression whose terms are picked one by one
from the probes of the other columns, their splines and their products. What that leaves is then
held against each probe of the cause, with errors summed in blocks of time.
"""

from collections.abc import Collection, Sequence

import numpy as np

from dualflow.causal.discovery.evidence import Evidence, weigh_evidence
from dualflow.causal.discovery.probes import NEAR, Columns
from dualflow.stats.stepwise import Stock, clear, root_weights

ROUGH = 50.0  # the entry for a first fit, which only shows where the errors are large
CURVES = 8  # the first terms of a fit, whose readings get splines
FACTORS = 12  # columns that may enter products
PRODUCTS, PRODUCT_ROUNDS = 8, 3  # the likeliest are offered to the fit, or tested
PRODUCT_SHARE = 0.2  # of a test's prior weight
DISMISSED = 0.01  # the p-value above which a cause is left out of later refits
_KNOTS = np.array([-1.6, -1, -0.5, 0, 0.5, 1, 1.6], np.float32)[:, None]


class Refit:
    """One effect on its own past and on `causes`, over `rows`.

    The causes in `earlier` are not read in the effect's own row.

    Attributes:
        members: the effect and then the causes.
        owners: (terms, 2) the places in `members` that each term reads, often the same twice.
        levels: (members, near lags, rows) the factors of products.
        chosen: the terms of the fit on all causes.
        factors: the places in `members` whose products were offered to that fit.
    """

    def __init__(
        self,
        columns: Columns,
        effect: int,
        causes: Sequence[int],
        rows: np.ndarray,
        earlier: Collection[int],
    ) -> None:
        self.columns, self.members, self.earlier = columns, [effect, *causes], earlier
        back, count = columns.back(rows), len(columns.prior)
        spare = CURVES * len(_KNOTS) + PRODUCT_ROUNDS * PRODUCTS
        terms = np.empty((len(self.members) * count + spare, len(rows)), np.float32)
        probes = terms[:-spare].reshape(-1, count, len(rows))
        for at, member in enumerate(self.members):
            probes[at] = columns.probes(member, back, member == effect or member in earlier)
        self.levels = probes[:, : min(NEAR, len(back))].copy()
        self.owners = np.arange(len(probes)).repeat(count)[:, None].repeat(2, 1)
        self.everyone = np.ones(len(probes), bool)

        past, last = self.levels[0, 1:5], columns.last_reading(effect, rows)
        always = np.stack([np.ones_like(last), last, *np.diff(past, axis=0)])
        errors = columns.values[effect, rows] - last
        self.stock = Stock(errors, always, terms, len(self.owners))
        self.stock.weigh(root_weights(errors))
        self.chosen = self.stock.select(np.ones(len(self.owners), bool), entry=ROUGH)
        self.stock.weigh(root_weights(self._errors() / self.stock.root))
        self.chosen = self._select(self.everyone, [])
        self.factors = self._factors(self.everyone)
        self._add_curves()

    def errors(self) -> np.ndarray:
        """(rows,) what the fit leaves, times the weights."""
        return self._errors() * self.stock.root

    def used(self) -> list[int]:
        """The causes that the fit reads, the one that it took first in front."""
        owners = dict.fromkeys(self.owners[self.chosen].ravel().tolist())
        return [self.members[owner] for owner in owners if owner]

    def test(self, order: Sequence[int]) -> dict[int, Evidence]:
        """Test causes in turn. Of two that say the same, only the later one is credited."""
        found, stock, prior = {}, self.stock, self.columns.prior
        standing, chosen = np.isin(self.members, [self.members[0], *order]), self.chosen
        for cause in order:
            at = self.members.index(cause)
            standing[at] = False
            needed = at in self.owners[chosen]
            without = self._select(standing, chosen) if needed else chosen
            basis = stock.basis(without)
            errors, partners = clear(stock.y, basis), self._factors(standing)
            products, lags = stock.terms[:0], np.zeros(0, int)
            if needed or at not in self.factors:  # or else the fit has turned its products down
                products, _, lags = self._products(np.array([at]), partners, errors)
            share = PRODUCT_SHARE / len(partners) / self.levels.shape[1] ** 2
            probes = [stock.terms[at * len(prior) : (at + 1) * len(prior)], products * stock.root]
            found[cause] = weigh_evidence(
                np.concatenate(probes),
                np.concatenate([prior * (1 - PRODUCT_SHARE), np.full(len(lags), share)]),
                np.concatenate([self.columns.probe_lags, lags]).clip(int(cause in self.earlier)),
                np.concatenate([self.columns.vague, np.zeros(len(lags), bool)]),
                min(self.columns.window, self.columns.longest) + 1,
                basis,
                errors,
                stock.floor,
            )
            standing[at] = found[cause].p_value <= DISMISSED
            chosen = chosen if standing[at] else without
        return found

    def _select(self, standing: np.ndarray, start: list[int]) -> list[int]:
        return self.stock.select(standing[self.owners].min(1), start)

    def _errors(self) -> np.ndarray:
        return clear(self.stock.y, self.stock.basis(self.chosen))

    def _add_curves(self) -> None:
        """Offer splines of the readings that the fit uses, and the products that suit its error."""
        member, probe = np.divmod(np.array(self.chosen[:CURVES], int), len(self.columns.prior))
        lag = self.columns.probe_lags[probe].clip(max=self.levels.shape[1] - 1)
        hinges = np.abs(self.levels[member, lag][:, None] - _KNOTS).reshape(-1, len(self.stock.y))
        self._offer(hinges, member.repeat(len(_KNOTS))[:, None].repeat(2, 1))
        for _ in range(PRODUCT_ROUNDS):
            if not self._offer(*self._products(self.factors, self.factors, self._errors())[:2]):
                break

    def _offer(self, terms: np.ndarray, owners: np.ndarray) -> bool:
        """Add terms to the stock, and say whether the fit took any."""
        self.stock.add(terms)
        self.owners, before = np.concatenate([self.owners, owners]), self.chosen
        self.chosen = self._select(self.everyone, before)
        return self.chosen != before

    def _factors(self, standing: np.ndarray) -> np.ndarray:
        """Some of the `standing` members, first those that the fit reads."""
        ranked = dict.fromkeys([0, *self.owners[self.chosen].ravel(), *range(len(standing))])
        return np.array([at for at in ranked if standing[at]][:FACTORS])

    def _products(
        self, left: np.ndarray, right: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The products of readings that go best with `errors`, their owners, and the left lags."""
        near = self.levels.shape[1]
        a, b = (self.levels[side].reshape(-1, len(errors)) for side in (left, right))
        a_errors = a * (errors * self.stock.root)
        match = (a_errors @ b.T) ** 2 / (a_errors**2 @ (b**2).T + 1e-20)
        i, j = np.unravel_index(np.argsort(-match, None)[:PRODUCTS], match.shape)
        return a[i] * b[j], np.stack([left[i // near], right[j // near]], 1), i % near
