"""Whether a soft sensor does better with all its sensors than with the few that screening keeps.

Among many sensors that move together, a search stops after a few. But their average is steadier,
and a target may well be a sum of dozens of them.
"""

import torch
from torch import Tensor

from dualflow.data.windows.samples import Samples
from dualflow.stats.least_squares import NormalEquations

_MOST_SAMPLES = 2048  # of each part; plenty for a few hundred weights
_PENALTIES = torch.logspace(-2, 3, 6, dtype=torch.float64)
# The share of the few's error that all may leave. The few also have curves to gain by, and are
# quicker and lose less by an outage, so a tie goes to them.
_CLEARLY_LESS = 0.9


class SensorTrial:
    """Plain ridge regressions of each target, fitted on `train` and compared on `val`."""

    def __init__(self, train: Samples, val: Samples) -> None:
        parts = [part.thinned(_MOST_SAMPLES) for part in (train, val)]
        self.windows = [part.series.inputs(part.origins).windows for part in parts]
        self.labels = [part.labels()[:, -1] for part in parts]

    def prefers_all(self, target: int, sensors: list[int], few: list[int]) -> bool:
        """Return whether all `sensors`' last readings add clearly to the windows of the `few`."""
        of_few = [windows[few].flatten(0, 1) for windows in self.windows]
        of_all = [windows[sensors, -1] for windows in self.windows]
        of_both = [torch.cat(pair) for pair in zip(of_few, of_all, strict=True)]
        error = min(self._error(target, *of_all), self._error(target, *of_both))
        return error < _CLEARLY_LESS * self._error(target, *of_few)

    def _error(self, target: int, train_x: Tensor, val_x: Tensor) -> float:
        """Return the validation RMSE at the best penalty; NaN without labels."""
        train_y, val_y = (labels[target] for labels in self.labels)
        train_x, val_x = train_x[:, ~train_y.isnan()], val_x[:, ~val_y.isnan()]
        train_y, val_y = train_y[~train_y.isnan()], val_y[~val_y.isnan()]
        mean_x, mean_y = train_x.mean(1, keepdim=True), train_y.mean()
        equations = NormalEquations.of(train_x - mean_x, (train_y - mean_y)[None])
        path = equations.path(torch.ones(len(train_x), dtype=torch.float64))
        weights = path.solve(equations.moment, _PENALTIES[:, None])
        errors = val_y - mean_y - weights.float() @ (val_x - mean_x)
        return float(errors.square().mean(1).min().sqrt())
