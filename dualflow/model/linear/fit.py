"""The closed-form fit of the linear flow.

Each target is a weighted ridge regression of the change from the last reading, with one Gram matrix
for all horizons. It is solved for many priors and strengths, shrinking toward zero or toward the
weights that suit all targets alike, and these candidates are averaged by their validation error.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from dualflow.data.windows.samples import Samples
from dualflow.model.linear.candidates import USUAL_STRENGTH, Candidates, Target
from dualflow.model.linear.terms import regressions
from dualflow.nn.flow import Wiring
from dualflow.nn.linear import LinearFlow
from dualflow.stats.least_squares import NormalEquations
from dualflow.stats.robust import VARIANCE_FLOORS

MOST_SAMPLES = 32_768  # more would not change a few hundred weights
PILOTS = 32  # targets that set the shared weights and the shared evidence
PILOT_CELLS = 2**26  # of their terms, which are kept until all have been seen
IDLE = 0.02  # a family of candidates with less of the pilots' weight is not tried on other targets


def spaced(count: int, most: int) -> Tensor:
    """At most `most` of `count` places, evenly spaced."""
    return torch.linspace(0, count - 1, min(count, most)).round().long()


class LinearFit:
    """What the targets share, learned from some of them; then any target's weights.

    Args:
        change: (channels,) each channel's typical step, 0 if it is flat.
        floors: the row weightings to try.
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
        self.parts = train.thinned(MOST_SAMPLES), val.thinned(MOST_SAMPLES // 4)
        terms = int(wiring.effect.bincount().float().mean()) * train.series.lags.length + 100
        cells = terms * (len(self.parts[0].origins) + 16 * terms)
        chosen = spaced(len(wiring.targets), min(PILOTS, 1 + PILOT_CELLS // cells)).tolist()
        targets = [self._target(k) for k in chosen]
        self.pooled = _pooled(targets)
        self.families = list(product(floors, range(len(targets[0].terms.widths()))))
        self.pilots = {k: Candidates(targets.pop(0), self.pooled, self.families) for k in chosen}
        evidence = torch.stack([pilot.evidence for pilot in self.pilots.values()])
        self.common = evidence.mean(0) * min(4, len(evidence))
        shares = torch.stack([pilot.shares(self.common) for pilot in self.pilots.values()])
        self.favour = shares.sum(3).mean((0, 1))

    def floor(self) -> float:
        """The row weighting that validation rows prefer."""
        floors = torch.tensor([floor for floor, _ in self.families])
        return max(VARIANCE_FLOORS, key=lambda floor: float(self.favour[floors == floor].sum()))

    def log_errors(self) -> Tensor:
        """(pilots,) the log of the validation RMSE, as a mean over horizons and candidates."""
        logs = [p.shares(self.common) * p.log_errors for p in self.pilots.values()]
        return torch.stack(logs).sum((2, 3)).nanmean(1) / 2

    def write(self, flow: LinearFlow) -> None:
        """Set the weights of every target."""
        useful, found = (self.favour >= IDLE).nonzero()[:, 0], []
        for k in range(len(self.wiring.targets)):
            candidates, common = self.pilots.get(k), self.common
            if candidates is None:
                families, common = [self.families[at] for at in useful], common[:, useful]
                candidates = Candidates(self._target(k), self.pooled, families)
            found.append(candidates.weights(common))
        buffers = flow.weight, flow.season_weight, flow.clock_weight, flow.path_weight, flow.bias
        for buffer, parts in zip(buffers, zip(*found, strict=True), strict=True):
            if buffer.numel():
                buffer.copy_(torch.cat([part for part in parts if part.numel()]))

    def _target(self, target: int) -> Target:
        terms, (train, val) = regressions(self.wiring, self.change, target, *self.parts)
        return Target(terms, train, val, self.parts[0].series.steps)


def _pooled(targets: list[Target]) -> Tensor:
    """(horizons, pooled) the coefficients that suit these targets alike."""
    size = targets[0].terms.pooling().shape[1]
    gram = torch.zeros(size, size, dtype=torch.float64)
    moment = torch.zeros(len(targets[0].steps), size, dtype=torch.float64)
    for target in targets if len(targets) > 1 else ():
        pooling = target.terms.pooling()
        for group in target.groups:  # one Gram matrix stands for those of all horizons
            precision = 1 / group.noise.mean()
            gram += pooling.T @ group.first.gram @ pooling * (precision / len(target.groups))
            moment[group.horizons] += group.first.moment @ pooling * precision
    return NormalEquations(gram, moment).solve(USUAL_STRENGTH)
