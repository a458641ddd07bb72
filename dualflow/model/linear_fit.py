"""The closed-form fit of the linear flow.

Each target is a weighted ridge regression of the change from the last reading, with one Gram matrix
for all horizons. It is solved for many priors and strengths, shrinking toward zero or toward the
weights that suit all targets alike, and these candidates are averaged by their validation error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dualflow.data.series import Samples
from dualflow.model.regression import Regression, Terms, regressions
from dualflow.nn.flow import Wiring
from dualflow.nn.linear import LinearFlow
from dualflow.stats.ridge import NormalEquations, RidgePath
from dualflow.stats.weights import FLOORS, steady_weights

MOST_SAMPLES = 32_768  # more would not change a few hundred weights
STRENGTHS = torch.tensor([1e-4, 3e-3, 0.05, 0.25, 1, 4, 16, 64, 512], dtype=torch.float64)
USUAL_STRENGTH = 4
CORRELATED_ROWS = 8  # neighbouring validation errors count as one effective sample
POOLED_TARGETS, PILOT_TARGETS = 64, 24  # that set the shared weights, and the shared evidence
PILOT_CELLS = 2**22  # of the pilots' Gram matrices, which are kept until all have been seen
PROBES = 5  # horizons at which candidates are compared
REFILLS = 6


def spaced(count: int, most: int) -> Tensor:
    """At most `most` of `count` places, evenly spaced."""
    return torch.linspace(0, count - 1, min(count, most)).round().long()


class _Problem:
    """Some horizons of one target that share their rows, with labels scaled to unit size.

    A first fit shows where the errors are large. It also stands in for the labels that a row lacks,
    which leaves least squares unchanged at convergence (Healy and Westmacott, 1956).
    """

    def __init__(self, whole: Regression, horizons: Tensor) -> None:
        self.horizons, self.data = horizons, whole.of_horizons(horizons)
        x, y = self.data.x, self.data.y
        weights = self.weights(y, FLOORS[0])
        self.size = _mean_square(y, weights).sqrt()
        y, missing = y / self.size.clamp(min=1e-30), y.isnan()
        self.first = NormalEquations.of(x, y.nan_to_num(0.0), weights)
        fit = self.first.solve(USUAL_STRENGTH) @ x
        for _ in range(REFILLS * bool(missing.any())):
            self.first = self.first._replace(moment=torch.where(missing, fit, y) * weights @ x.T)
            fit = self.first.solve(USUAL_STRENGTH) @ x
        self.errors, self.y = y - fit, torch.where(missing, fit, y)
        self.noise = _mean_square(self.errors, weights) + 1e-8

    def weights(self, errors: Tensor, floor: float) -> Tensor:
        """(1, samples) for `errors` (horizons, samples), of mean 1."""
        usual = errors.abs().nanmean(1, keepdim=True).clamp(min=1e-30)
        weights = steady_weights((errors.abs() / usual).nanmean(0), floor) * self.data.calm
        return (weights / weights.mean().clamp(min=1e-12))[None]


def _mean_square(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values.square()).nanmean(1, keepdim=True).nan_to_num(0.0)


def _problems(whole: Regression) -> list[_Problem]:
    """All horizons together, unless labels are so sparse that they hardly share a row."""
    known, every = ~whole.y.isnan(), torch.arange(len(whole.y))
    together = known.sum() > known.any(0).sum() * len(known) / 2
    groups = [every] if together else every[known.any(1)].split(1)
    return [_Problem(whole, horizons) for horizons in groups if len(horizons)]


@dataclass
class _Family:
    """The candidates of one row weighting and prior, by strength and centre."""

    path: RidgePath
    centres: Tensor
    moments: Tensor
    noise: Tensor

    def fits(self, horizons: Tensor) -> Tensor:
        """(horizons, candidates, terms)."""
        penalty = STRENGTHS[:, None, None] * self.noise[horizons, None, None]
        pull = self.path.solve(self.moments[horizons, None], penalty)
        return (self.centres[horizons, None] + pull).flatten(1, 2)

    def blend(self, shares: Tensor) -> Tensor:
        """(horizons, terms) the candidates' sum, weighted by `shares` (horizons, candidates)."""
        shares = shares.unflatten(1, (len(STRENGTHS), 2))
        gains = shares.mT @ (1 / (self.path.power + STRENGTHS[:, None] * self.noise[:, None]))
        pull = (self.moments @ self.path.axes * gains).sum(1) @ self.path.axes.T
        return pull + (shares.sum(1)[..., None] * self.centres).sum(1)


class _Candidates:
    """One target's candidates, and the log-evidence (horizons, candidates) for each."""

    def __init__(
        self,
        terms: Terms,
        parts: Sequence[Regression],
        steps: Tensor,
        pooled: Tensor,
        floors: Sequence[float],
    ) -> None:
        (train, val), widths = parts, terms.widths()
        self.terms, self.groups = terms, []
        count = len(floors) * len(widths) * len(STRENGTHS) * 2
        self.log_errors = torch.full((len(train.y), count), torch.nan, dtype=torch.float64)
        for problem in _problems(train):
            centre = pooled[problem.horizons] @ terms.pooling().T
            families = []
            for floor in floors:
                weights = problem.weights(problem.errors, floor)
                equations = NormalEquations.of(problem.data.x, problem.y, weights)
                noise = _mean_square(problem.errors, weights) + 1e-8
                for width in widths:
                    centres = torch.stack([0 * centre, centre * (width > 0)], 1)
                    moments = equations.moment[:, None] - centres @ equations.gram
                    families.append(_Family(equations.path(width), centres, moments, noise))
            self.groups.append((problem.horizons, problem.size, families))
            self._compare(problem, families, val)
        labels = (~val.y.isnan()).sum(1, keepdim=True)
        effective_samples = labels / steps[:, None].clamp(min=CORRELATED_ROWS)
        overall = self.log_errors.nanmean(0)
        self.evidence = (-effective_samples * (self.log_errors + overall) / 2).nan_to_num(0.0)

    def _compare(self, problem: _Problem, families: list[_Family], val: Regression) -> None:
        """Validation errors at a few horizons, and lines between them for the rest."""
        count = len(problem.horizons)
        probes = torch.from_numpy(np.geomspace(1, count, PROBES).round() - 1).long().unique()
        fits = torch.cat([family.fits(probes) for family in families], 1)
        errors = (fits * problem.size[probes, None]) @ val.x - val.y[problem.horizons[probes], None]
        logs = (errors.square_().nanmean(2) + 1e-12).log()
        lines = [np.interp(range(count), probes, row) for row in np.eye(len(probes))]
        self.log_errors[problem.horizons] = torch.from_numpy(np.array(lines)).T @ logs

    def blend(self, shares: Tensor) -> Tensor:
        """(horizons, terms) coefficients, in the labels' own size."""
        found = torch.zeros(len(shares), sum(self.terms.sizes), dtype=torch.float64)
        for horizons, size, families in self.groups:
            for family, share in zip(
                families, shares[horizons].chunk(len(families), 1), strict=True
            ):
                found[horizons] += size * family.blend(share)
        return found


class LinearFit:
    """What the targets share, learned from some of them; then any target's weights.

    Args:
        change: (taps,) each tap's typical step, 0 if it is flat.
        floors: the row weightings to try.
    """

    def __init__(
        self,
        wiring: Wiring,
        train: Samples,
        val: Samples,
        change: Tensor,
        floors: Sequence[float] = FLOORS,
    ) -> None:
        self.wiring, self.change, self.floors = wiring, change, floors
        self.parts = train.thinned(MOST_SAMPLES), val.thinned(MOST_SAMPLES // 4)
        targets = len(wiring.targets)
        self.pooled = self._pool(spaced(targets, POOLED_TARGETS).tolist())
        terms = int(wiring.effect.bincount().max()) * train.series.lags.length
        pilots = spaced(targets, min(PILOT_TARGETS, 1 + PILOT_CELLS // terms**2))
        self.pilots = {k: self._candidates(k) for k in pilots.tolist()}
        evidence = torch.stack([pilot.evidence for pilot in self.pilots.values()])
        self.common = evidence.mean(0) * min(4, len(evidence))

    def floor(self) -> float:
        """The row weighting that validation rows prefer."""
        shares = torch.cat([self._shares(pilot) for pilot in self.pilots.values()])
        return self.floors[int(torch.stack(shares.chunk(len(self.floors), 1)).sum((1, 2)).argmax())]

    def log_errors(self) -> Tensor:
        """(pilots,) the log of the validation RMSE, as a mean over horizons and candidates."""
        logs = [(self._shares(p) * p.log_errors).sum(1).nanmean() for p in self.pilots.values()]
        return torch.stack(logs) / 2

    def write(self, flow: LinearFlow) -> None:
        """Set the weights of every target."""
        found = []
        for k in range(len(self.wiring.targets)):
            candidates = self.pilots.get(k) or self._candidates(k)
            weights = candidates.terms.weights(candidates.blend(self._shares(candidates)))
            found.append([part.float() for part in weights])
        buffers = flow.weight, flow.season_weight, flow.clock_weight, flow.path_weight, flow.bias
        for buffer, parts in zip(buffers, zip(*found, strict=True), strict=True):
            if buffer.numel():
                buffer.copy_(torch.cat([part for part in parts if part.numel()]))

    def _shares(self, candidates: _Candidates) -> Tensor:
        return (candidates.evidence + self.common).softmax(1)

    def _candidates(self, target: int) -> _Candidates:
        terms, parts = regressions(self.wiring, self.change, target, *self.parts)
        return _Candidates(terms, parts, self.parts[0].series.steps, self.pooled, self.floors)

    def _pool(self, targets: list[int]) -> Tensor:
        """(horizons, pooled) the coefficients that suit these targets alike."""
        few = self.parts[0].thinned(MOST_SAMPLES // min(8, len(targets)))
        for k in targets:
            terms, (whole,) = regressions(self.wiring, self.change, k, few)
            pooling = terms.pooling()
            if k == targets[0]:
                gram = pooling.new_zeros(len(whole.y), pooling.shape[1], pooling.shape[1])
                moment = torch.zeros_like(gram[:, :1])
            for problem in _problems(whole) if len(targets) > 1 else ():
                precision = 1 / problem.noise[:, None]
                gram[problem.horizons] += pooling.T @ problem.first.gram @ pooling * precision
                moment[problem.horizons] += (problem.first.moment @ pooling)[:, None] * precision
        return NormalEquations(gram, moment).solve(USUAL_STRENGTH)[:, 0]
