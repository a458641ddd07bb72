"""What was usual for each input and target in training, in the form that every forecast needs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dualflow.data.conditioning.recognised import Conditioning, Limit, Rest
from dualflow.data.scaling import Scaling
from dualflow.data.task import Task
from dualflow.data.windows.filling import NEVER

Bounds = Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class TrainingRanges:
    """Derived from a model's other parts, and never stored.

    Attributes:
        middle, width: (channels,) of the training range, standardised. The middle is NaN where no
            level is strange: for a count, an angle, a soft sensor's target.
        gap: (channels,) the rows from one reading to the next.
        heeded: (links,) False for a cause that was flat or empty, and so moves no forecast.
        limits: (2, 2, targets) those seen in training and the firm ones, each as floor and ceiling.
            They are standardised, and infinite for none. A firm limit replaces the other.
        limits_in_units: the same in the targets' own units.
        lab_delays: for each soft sensor, by its place, the rows until a label arrives, or `NEVER`.
        stands_still: (targets,) whether most readings repeat the one before.
        idle: (targets,) the standardised limit on which most readings sit; NaN for none.
        stays, returns: (targets, horizons) masks of the steps in `Rest.stays` and `Rest.returns`.
    """

    middle: np.ndarray
    width: np.ndarray
    gap: np.ndarray
    heeded: np.ndarray
    limits: np.ndarray
    limits_in_units: np.ndarray
    lab_delays: dict[int, int]
    stands_still: np.ndarray
    idle: np.ndarray
    stays: np.ndarray
    returns: np.ndarray

    @classmethod
    def of(
        cls, task: Task, scaling: Scaling, found: Conditioning, bounds: Bounds
    ) -> "TrainingRanges":
        channels, targets = scaling.of(task.channel_nodes), scaling.of(task.target_nodes)
        cause, effect = task.link_ends
        middle = ((channels.high + channels.low) / 2 - channels.mean) / channels.scale
        unbounded = {*found.counts, *task.angles, *task.hidden}
        middle[[channel.column in unbounded for channel in task.channels]] = np.nan

        limits = _limits(task, targets, found, bounds)
        rests = [found.rests.get(name, Rest((), None, ())) for name in task.targets]
        idle = np.array([rest.idle for rest in rests], float)
        is_read = ~np.isin(task.targets, task.hidden)
        return cls(
            middle=middle,
            width=(channels.high - channels.low) / channels.scale,
            gap=np.array([found.gaps.get(channel.column, 1) for channel in task.channels]),
            heeded=(channels.spread[cause] > 0) | (cause == task.own_channels[effect]),
            limits=((limits - targets.mean) / targets.scale).astype(np.float32),
            limits_in_units=limits,
            lab_delays={
                at: max(1, task.delays.get(name, NEVER)) for at, name in enumerate(task.hidden)
            },
            stands_still=np.isin(task.targets, list(found.rests)) & is_read,
            idle=((idle - targets.mean) / targets.scale).astype(np.float32),
            stays=np.array([np.isin(task.steps, rest.stays) for rest in rests]),
            returns=np.array([np.isin(task.steps, rest.returns) for rest in rests]),
        )

    def beyond(
        self, values: np.ndarray, channels: np.ndarray | np.integer | slice = slice(None)
    ) -> np.ndarray:
        """Return how many training ranges the standardised `values` (..., channels) lie outside."""
        width = self.width[channels]
        return (abs(values - self.middle[channels]) - width / 2) / (width + (width == 0))


def _limits(task: Task, targets: Scaling, found: Conditioning, bounds: Bounds) -> np.ndarray:
    """Return `limits_in_units`. A tag that was never negative has a floor of zero, at least."""
    limits = np.empty((2, 2, len(task.targets)))
    seen, firm = limits
    for at, name in enumerate(task.targets):
        rested = found.limits.get(name, Limit())
        seen[:, at] = rested.low, rested.high
        firm[:, at] = bounds.get(name, (None, None))
        if rested.low is None and targets.low[at] >= 0 and name not in task.angles:
            seen[0, at] = 0
    seen[~np.isnan(firm)] = np.nan
    return np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)
