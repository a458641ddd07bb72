"""What was usual for each input and target in training, in the form that every forecast needs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dualflow.data.conditioning.recognised import Conditioning, Limit
from dualflow.data.scaling import Scaling
from dualflow.data.task import Task


@dataclass(frozen=True)
class TrainingRanges:
    """Derived from a model's other parts, and never stored.

    Attributes:
        middle, width: (channels,) of the training range, standardised. The middle is NaN where no
            level is strange: for a counter, an angle, a soft sensor's target.
        gap: (channels,) the rows from one reading to the next.
        heeded: (links,) False for a cause that was flat or empty, and so moves no forecast.
        limited: the places of the targets that have a limit.
        limits: (2, 2, limited) in their units: those rested on and the firm ones, each as floor and
            ceiling, infinite for none. A firm limit replaces the other.
    """

    middle: np.ndarray
    width: np.ndarray
    gap: np.ndarray
    heeded: np.ndarray
    limited: list[int]
    limits: np.ndarray

    @classmethod
    def of(
        cls,
        task: Task,
        scaling: Scaling,
        found: Conditioning,
        bounds: Mapping[str, tuple[float | None, float | None]],
    ) -> "TrainingRanges":
        channels, (cause, effect) = scaling.of(task.channel_nodes), task.link_ends
        middle = ((channels.high + channels.low) / 2 - channels.mean) / channels.scale
        free = {*found.counters, *task.angles, *task.hidden}
        middle[[channel.column in free for channel in task.channels]] = np.nan
        limited = [
            at for at, name in enumerate(task.targets) if name in found.limits or name in bounds
        ]
        limits = np.empty((2, 2, len(limited)))
        for column, name in enumerate(task.targets[at] for at in limited):
            rested, firm = found.limits.get(name, Limit()), bounds.get(name, (None, None))
            limits[..., column] = np.array([(rested.low, rested.high), firm], float)
        limits[0, ~np.isnan(limits[1])] = np.nan
        return cls(
            middle,
            (channels.high - channels.low) / channels.scale,
            np.array([found.gaps.get(channel.column, 1) for channel in task.channels]),
            (channels.spread[cause] > 0) | (cause == task.own_channels[effect]),
            limited,
            np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits),
        )

    def beyond(
        self, values: np.ndarray, channels: np.ndarray | np.integer | slice = slice(None)
    ) -> np.ndarray:
        """How many training ranges the standardised `values` (..., channels) lie outside it."""
        width = self.width[channels]
        return (abs(values - self.middle[channels]) - width / 2) / (width + (width == 0))
