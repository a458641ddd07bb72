"""Targets that are read only now and then, whose few labels are easily overfitted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dualflow.data.windows.series import Series

# Labels × skill that fitting alone can feign. On 12 random walks read every 24 or 48 of 2,400 rows
# it was 5 to 81; on targets that their causes explain, 270 to 3,200.
CHANCE = 64.0


@dataclass(frozen=True)
class SparseTargets:
    """How far to believe their forecasts. Each tensor is (targets, horizons or 1, 1).

    Attributes:
        gap, delay: the usual rows between readings, and the rows by which each arrives late.
        skill: the last value's mean squared error over the model's, less 1, on rows it has seen.
        trust: the James-Stein factor that discounts that skill by what chance would give.
    """

    gap: Tensor
    delay: Tensor
    skill: Tensor
    trust: Tensor

    @classmethod
    def fit(
        cls, gap: Tensor, delay: Tensor, errors: Tensor, steps: Tensor, count: Tensor
    ) -> "SparseTargets":
        """Return the fit to the model's `errors` and the last value's `steps` on some labels."""
        naive, own = (part.square().nansum(2, keepdim=True) + 1e-12 for part in (steps, errors))
        skill = (naive / own - 1).clamp(min=1e-6)
        trust = torch.where(gap > 1, (1 - CHANCE / (count * skill)).clamp(min=0), 1)
        return cls(gap, delay, skill, trust)

    def gain(self, series: Series, origins: Tensor) -> Tensor:
        """Return the share of a forecast change that can be expected: (targets, horizons, batch).

        The model has learned the change over a whole gap. Part of the way through, only as much of
        that has happened, but all of its error is there: the Wiener gain weighs the two.
        """
        age = 0 if series.age is None else series.age[origins][:, series.own].T[:, None]
        progress = (age + self.delay + series.steps[:, None]) / self.gap
        signal = self.skill * progress
        gain = self.trust * torch.where(progress < 1, signal / (signal + 1 - progress), 1)
        return torch.where(self.gap > 1, gain, 1)
