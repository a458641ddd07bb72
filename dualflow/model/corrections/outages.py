"""What a forecast loses when an input is out, and how much of that can be won back.

A stale input leaves an error in its edge's contribution. The error lasts, so it shows in the
target's last one-step residuals, and in the change that is forecast. The best linear estimate of it
from those (a Wiener filter) is added to the forecast, and what it leaves widens the interval. The
second moments that the filter needs are measured per edge and age, by pairing contributions with
earlier ones, and are summed over the edges that are out.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dualflow.stats.least_squares import bounded_solution

AGES = (1, 2, 4, 8, 16, 64, 256, 1024)  # at which the moments are measured
KNOTS = 4  # horizons at which they are
RESIDUALS = 4  # one-step residuals that are fed back
ANCHORS = 512  # origins over which a moment is averaged
_LEAST_SPREAD = 0.3  # standard deviations; a cause that hardly moved of late shows no slope
# The filter reads the change forecast, the last residual and the mean of those before it.
CHANGE, LATEST, EARLIER, ERROR = range(4)


def knots(horizons: int) -> Tensor:
    """Return the places of the horizons at which moments are measured, more near than far."""
    return torch.from_numpy(np.unique(np.geomspace(1, horizons, KNOTS).round()).astype(int) - 1)


def between_knots(values: Tensor, horizons: int) -> Tensor:
    """Return `values` (count, knots) at every horizon, joined by straight lines."""
    at = knots(horizons).numpy()
    place = torch.from_numpy(np.interp(np.arange(horizons), at, np.arange(len(at))))
    below, above = values[:, place.floor().long()], values[:, place.ceil().long()]
    return below + (above - below) * place.frac().float()


@dataclass(frozen=True)
class History:
    """Forecasts from a long run of healthy origins, at the `knots`. All end in the origins.

    Attributes:
        place: the origins' rows, so numbered that no two stretches come within reach of each other.
        changes: (edges, knots, ·) contributions; a self-loop's without the last reading.
        levels: (edges, ·) the last reading of each edge's cause, an angle unwrapped.
        change, errors: (targets, knots, ·) the forecast less the last reading; its error, or NaN.
        residuals: (targets, ·) the last reading less the first forecast from the row before.
    """

    place: Tensor
    changes: Tensor
    levels: Tensor
    change: Tensor
    errors: Tensor
    residuals: Tensor


@dataclass(frozen=True)
class Outages:
    """Second moments of (`CHANGE`, `LATEST`, `EARLIER`, `ERROR`).

    Attributes:
        healthy: (targets, knots, 4, 4) with all inputs fresh.
        stale: (edges, ages, knots, 4, 4) what is added to that while one edge's cause is out.
        slope: (edges, knots) the change forecast per standard deviation of the cause.
    """

    healthy: Tensor
    stale: Tensor
    slope: Tensor

    @classmethod
    def fit(cls, history: History, effect: Tensor, loop: Tensor) -> "Outages":
        """Return the moments in a `history`.

        `effect` is each edge's target, and `loop` marks the self-loops.
        """
        clean = _regressors(
            history.change, history.residuals.nan_to_num(0.0).unfold(1, RESIDUALS, 1)
        )
        healthy = _moments(clean)
        healthy[..., ERROR, ERROR] = history.errors.square().nanmean(2).nan_to_num(1.0) + 1e-12
        stale = torch.zeros(len(effect), len(AGES), *healthy.shape[1:])
        for at, age in enumerate(AGES):
            back, place = max(age, RESIDUALS), history.place
            now = back + (place[back:] - place[:-back] == back).nonzero()[:, 0]
            if len(now) < 2 * age:  # too few to tell: the last age that could be measured stands
                stale[:, at] = stale[:, max(at - 1, 0)]
                continue
            now = now[:: len(now) // ANCHORS + 1]
            for edges in torch.arange(len(effect)).split(512):
                usual = clean[..., now - RESIDUALS + 1][effect[edges]]
                shift = _staleness(history, edges, loop[edges], now, age)
                stale[edges, at] = _moments(usual + shift) - _moments(usual)

        levels = history.levels - history.levels.mean(1, keepdim=True)
        sign = (history.changes * levels[:, None]).sum(2).sign()
        spread = levels.std(1)[:, None].clamp(min=_LEAST_SPREAD)
        return cls(healthy, stale, sign * history.changes.std(2) / spread)

    @property
    def noise(self) -> Tensor:
        """The mean squared error with healthy inputs. Shape (targets, knots)."""
        return self.healthy[..., ERROR, ERROR]

    def added(self, edges: Tensor, age: Tensor, offset: Tensor, starts: Tensor) -> Tensor:
        """Return the moments that each group of `edges` adds. Shape (groups, knots, 4, 4).

        The groups begin at `starts`.
        Each edge's cause is `age` rows old, or may be wrong by a lasting `offset`, or both.
        """
        place = torch.from_numpy(np.interp(age.numpy(), AGES, np.arange(len(AGES)))).float()
        rows = edges[:, None] * len(AGES) + torch.stack([place.floor(), place.ceil()], 1).long()
        weights = torch.stack([1 - place.frac(), place.frac()], 1) * (age > 0)[:, None]
        table = self.stale.flatten(0, 1).flatten(1)
        total = embedding_bag(
            rows.flatten(), table, 2 * starts, mode="sum", per_sample_weights=weights.flatten()
        ).view(len(starts), *self.stale.shape[2:]).double()  # fmt: skip

        # A lasting offset moves the change one way, and the residuals and the error the other.
        wrong = offset.nonzero()[:, 0]
        error = (self.slope[edges[wrong]] * offset[wrong, None]).double()
        first = error[:, :1].expand_as(error)
        shift = torch.stack([-error, first, first, error], 2)
        group = torch.searchsorted(starts, wrong, right=True) - 1
        return total.index_add_(0, group, shift[..., None] * shift[..., None, :])

    def filter(
        self, targets: Tensor, added: Tensor, usable: Tensor, boost: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gains (count, knots, 3), and the variance left as a multiple of the noise.

        Args:
            usable: (count, 3) which of the three can be read.
            boost: (count,) whether the change is to be enlarged rather than shrunk, as when the
                target itself is out while healthy causes have been pulling at it ever since.
        """
        healthy, usable = self.healthy[targets].double(), usable[:, None]
        gram = (healthy + added)[..., :ERROR, :ERROR] * usable[..., None] * usable[..., None, :]
        cross, noise = added[..., :ERROR, ERROR] * usable, healthy[..., ERROR, ERROR]

        # A floor and a ridge keep the gains small where a regressor hardly moves.
        diagonal = gram.diagonal(dim1=2, dim2=3)
        diagonal.clamp_(min=healthy.diagonal(dim1=2, dim2=3)[..., :ERROR] / 4)
        diagonal += 1e-9 * diagonal + 0.01 * noise[:, :1, None]
        low, high = torch.zeros_like(cross), torch.full_like(cross, torch.inf)
        low[~boost, :, CHANGE], high[~boost, :, CHANGE] = -1, 0
        gains = bounded_solution(gram, cross, low, high)
        won = ((2 * cross - (gram @ gains[..., None])[..., 0]) * gains).sum(2)
        gains *= (won > 0)[..., None]  # a filter that would win nothing is not used
        left = (added[..., ERROR, ERROR] - won.clamp(min=0)).clamp(min=0)
        return gains.float(), (left / noise).float()


def _regressors(change: Tensor, residuals: Tensor) -> Tensor:
    """Return the filter's inputs and a blank error. Shape (count, knots, 4, origins).

    `residuals` (count, origins, RESIDUALS) are the last ones at each origin.
    """
    change = change[..., change.shape[2] - residuals.shape[1] :]
    fed = (residuals[:, None, :, -1], residuals[:, None, :, :-1].mean(3))
    return torch.stack([change, *(r.expand_as(change) for r in fed), torch.zeros_like(change)], 2)


def _staleness(history: History, edges: Tensor, loop: Tensor, now: Tensor, age: int) -> Tensor:
    """Return how the four differ if a cause is `age` rows old: (edges, knots, 4, origins)."""
    changes, levels = history.changes[edges], history.levels[edges]
    then = changes[..., now - age]
    error = changes[..., now] - then
    earlier = now[:, None] - torch.arange(RESIDUALS, 0, -1).clamp(max=age)
    missed = (changes[:, 0, earlier] - then[:, 0, :, None]) * ~loop[:, None, None]
    shift = _regressors(-error, missed)
    shift[:, :, ERROR] = error + ((levels[:, now] - levels[:, now - age]) * loop[:, None])[:, None]
    return shift


def _moments(values: Tensor) -> Tensor:
    return values @ values.mT / values.shape[-1]
