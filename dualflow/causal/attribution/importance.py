"""How much does a target's error rise without one of its causes?

The cause's window is swapped for one from another time. Unlike its contribution, this also shows a
cause that acts only by steering attention between the others.
"""

from collections import defaultdict
from itertools import count

import numpy as np
import torch
from torch import Tensor

from dualflow.data.task import neighbours
from dualflow.data.windows.inputs import Inputs
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.model.model import Model

_MOST_FORECASTS = 16_384  # over all groups, to bound the time
_FEWEST_SAMPLES = 256


def importance(model: Model, samples: Samples) -> np.ndarray:
    """Return the share by which each link's effect's RMSE rises when its cause is swapped.

    The first column is over all horizons, and the others are at each. It is NaN without labels or
    without error. Shape (links, 1 + horizons).
    """
    task, series = model.task, samples.series
    group_of = _groups(model)
    groups = max(group_of.values()) + 1
    channel_groups = torch.tensor([group_of.get(channel.column, -1) for channel in task.channels])
    no_channels = torch.zeros(len(task.channels), dtype=torch.bool)
    swaps = [no_channels, *(channel_groups == group for group in range(groups))]

    # In a shuffled batch, the sample before each one is from an unrelated time.
    samples = samples.thinned(max(_FEWEST_SAMPLES, _MOST_FORECASTS // groups))
    order = torch.randperm(len(samples.origins), generator=torch.Generator().manual_seed(0))
    squares = torch.zeros(len(swaps), len(task.targets), len(task.steps), dtype=torch.float64)
    for batch, inputs in model.batches(lambda inputs: inputs, series, samples.origins[order]):
        labels = series.labels(batch, samples.rows)
        for at, channels in enumerate(swaps):
            with torch.no_grad():
                forecast = model.network(_swapped(inputs, channels, series)).model
            squares[at] += series.errors(labels, forecast).square_().nansum(2)

    squares = torch.cat([squares.sum(2, keepdim=True), squares], 2)
    effect = model.network.linear.effect
    swap_of_link = torch.tensor([1 + group_of[link.cause] for link in task.links])
    rise = (squares[swap_of_link, effect] / squares[0, effect]).sqrt() - 1
    return rise.nan_to_num(nan=torch.nan, posinf=torch.nan).numpy()


def _swapped(inputs: Inputs, channels: Tensor, series: Series) -> Inputs:
    """Return the inputs with those of the mask `channels` taken from the sample before."""
    own, known = channels[series.own], channels[series.known]
    masks = {"windows": channels, "seasons": own, "known": known, "roughness": own}
    swapped = {}
    for name, mask in masks.items():
        values = getattr(inputs, name)
        if values.numel():
            swapped[name] = torch.where(mask[:, None, None], values.roll(1, 2), values)
    return inputs._replace(**swapped)


def _groups(model: Model) -> dict[str, int]:
    """Return a group number for each cause, such that no target reads two of one group.

    A whole group can then be swapped in one pass of the network. This is greedy graph colouring.
    """
    readers = neighbours((link.cause, link.effect) for link in model.task.links)
    if model.config.model.kind == "gat":  # its first layer passes a reading one edge further
        direct = {name: set(targets) for name, targets in readers.items()}
        for cause, effect in model.task.graph.edges:
            readers[cause] |= direct.get(effect, set())
    group_of: dict[str, int] = {}
    groups_read_by: dict[str, set[int]] = defaultdict(set)
    for name, targets in sorted(readers.items()):
        taken = set().union(*(groups_read_by[target] for target in targets))
        group_of[name] = next(number for number in count() if number not in taken)
        for target in targets:
            groups_read_by[target].add(group_of[name])
    return group_of
