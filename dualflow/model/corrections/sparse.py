"""Targets that are read only now and then, whose few labels are easily overfitted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.nn.forecaster import Forecast

# Labels × skill that fitting alone can feign. On 12 random walks read every 24 or 48 of 2,400 rows
# it was 5 to 81; on targets that their causes explain, 270 to 3,200.
CHANCE = 64.0


@dataclass(frozen=True)
class SparseTargets:
    """All are (targets, horizons or 1, 1).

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
        """From the model's `errors` and the last value's `steps`, of `count` labels in all."""
        naive, own = (part.square().nansum(2, keepdim=True) + 1e-12 for part in (steps, errors))
        skill = (naive / own - 1).clamp(min=1e-6)
        trust = torch.where(gap > 1, (1 - CHANCE / (count * skill)).clamp(min=0), 1)
        return cls(gap, delay, skill, trust)

    def shrunk(self, series: Series, origins: Tensor, raw: Forecast) -> Tensor:
        """The forecast, with as much of its change from the last reading as can be expected.

        The model has learned the change over a whole gap. Part of the way through, only as much of
        that has happened, but all of its error is there: the Wiener gain weighs the two.
        """
        age = 0 if series.age is None else series.age[origins][:, series.own].T[:, None]
        part = (age + self.delay + series.steps[:, None]) / self.gap
        signal = self.skill * part
        gain = self.trust * torch.where(part < 1, signal / (signal + 1 - part), 1)
        return torch.where(self.gap > 1, raw.last + gain * (raw.model - raw.last), raw.model)
