"""The closed-form fit of the linear flow.

Each target is a weighted ridge regression of the change from the last reading, with one Gram matrix
for all horizons. It is solved for many priors and strengths, shrinking toward zero or toward the
weights that suit all targets alike, and these candidates are averaged by their validation error.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.samples import Samples
from dualflow.model.linear.candidates import USUAL_STRENGTH, Candidates, FamilyKey, Target
from dualflow.model.linear.terms import regressions
from dualflow.nn.flow import Wiring
from dualflow.nn.linear import LinearFlow
from dualflow.stats.least_squares import NormalEquations
from dualflow.stats.robust import VARIANCE_FLOORS

MOST_SAMPLES = 32_768  # more would not change a few hundred weights
_MOST_PILOTS = 32  # more would hardly change their mean
_SHARED_EVIDENCE = 4  # the pilots' mean evidence counts as that of at most so many targets
_IDLE_SHARE = 0.02  # a family with less of the pilots' weight is not tried on other targets


def spaced(count: int, most: int) -> Tensor:
    """Return at most `most` of the numbers below `count`, evenly spaced."""
    return torch.linspace(0, count - 1, min(count, most)).round().long()


class LinearFit:
    """Learns what the targets have in common from a few of them, the *pilots*. `write` fits all.

    Args:
        change: (channels,) each channel's typical step, 0 if it is flat.
        floors: the row weightings to try.

    Attributes:
        common: (horizons, coefficients) those that suit all pilots alike.
        shared_evidence: (horizons, families, candidates) what the pilots say of each candidate.
        family_shares: (families,) the mean weight that the pilots give each family.
    """

    def __init__(
        self,
        wiring: Wiring,
        train: Samples,
        val: Samples,
        change: Tensor,
        floors: Sequence[float] = VARIANCE_FLOORS,
    ) -> None:
        self.wiring, self.change = wiring, change
        self.train = train.thinned(MOST_SAMPLES)
        self.val = val.thinned(MOST_SAMPLES // 4)

        numbers = spaced(len(wiring.targets), self._affordable_pilots()).tolist()
        targets = [self._target(number) for number in numbers]
        self.common = _common_coefficients(targets)
        priors = range(len(targets[0].terms.rival_priors()))
        self.families = [FamilyKey(floor, prior) for floor in floors for prior in priors]
        self.pilots = {}
        for number in numbers:  # each design is freed once its candidates are made
            self.pilots[number] = Candidates(targets.pop(0), self.common, self.families)

        evidence = torch.stack([pilot.evidence for pilot in self.pilots.values()])
        self.shared_evidence = evidence.mean(0) * min(_SHARED_EVIDENCE, len(evidence))
        shares = [pilot.shares(self.shared_evidence) for pilot in self.pilots.values()]
        self.family_shares = torch.stack(shares).sum(3).mean((0, 1))

    def best_floor(self) -> float:
        """Return the floor of the row weights that validation rows prefer."""
        floors = torch.tensor([family.floor for family in self.families])
        shares = {
            floor: float(self.family_shares[floors == floor].sum()) for floor in VARIANCE_FLOORS
        }
        return max(shares, key=shares.__getitem__)

    def log_errors(self) -> Tensor:
        """Return the log of each pilot's validation RMSE, over its horizons and candidates."""
        weighted = [p.shares(self.shared_evidence) * p.log_errors for p in self.pilots.values()]
        return torch.stack(weighted).sum((2, 3)).nanmean(1) / 2

    def write(self, flow: LinearFlow) -> None:
        """Fit every target, and set its weights in `flow`."""
        useful = (self.family_shares >= _IDLE_SHARE).nonzero()[:, 0]
        useful_families = [self.families[at] for at in useful]
        by_target = []
        for number in range(len(self.wiring.targets)):
            if number in self.pilots:
                by_target.append(self.pilots[number].weights(self.shared_evidence))
            else:
                candidates = Candidates(self._target(number), self.common, useful_families)
                by_target.append(candidates.weights(self.shared_evidence[:, useful]))

        buffers = flow.weight, flow.season_weight, flow.clock_weight, flow.path_weight, flow.bias
        for buffer, parts in zip(buffers, zip(*by_target, strict=True), strict=True):
            if buffer.numel():
                buffer.copy_(torch.cat([part for part in parts if part.numel()]))

    def _affordable_pilots(self) -> int:
        """Return how many targets' designs and decompositions fit in memory together."""
        edges_per_target = int(self.wiring.effect.bincount().float().mean())
        terms = edges_per_target * self.train.series.lags.length + 100  # with seasons and paths
        cells = terms * len(self.train.origins) + 16 * terms**2  # eight matrices of doubles
        return min(_MOST_PILOTS, 1 + BUDGETS.kept_cells // cells)

    def _target(self, number: int) -> Target:
        terms, (train, val) = regressions(self.wiring, self.change, number, self.train, self.val)
        return Target(terms, train, val, self.train.series.steps)


def _common_coefficients(targets: list[Target]) -> Tensor:
    """Return the coefficients of one regression on all `targets` together, each by its precision.

    A lone target has nothing to share, and gets zeros. Shape (horizons, common coefficients).
    """
    size = targets[0].terms.pooling().shape[1]
    gram = torch.zeros(size, size, dtype=torch.float64)
    moment = torch.zeros(len(targets[0].steps), size, dtype=torch.float64)
    if len(targets) == 1:
        return moment
    for target in targets:
        pooling = target.terms.pooling()
        for group in target.groups:  # the mean Gram matrix stands for those of all horizons
            equations = group.first_equations
            precision = 1 / group.noise.mean()
            gram += pooling.T @ equations.gram @ pooling * (precision / len(target.groups))
            moment[group.horizons] += equations.moment @ pooling * precision
    return NormalEquations(gram, moment).solve(USUAL_STRENGTH)
