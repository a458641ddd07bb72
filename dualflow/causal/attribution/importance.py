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

MOST_FORECASTS = 16_384  # over all groups; more samples than that are thinned


def importance(model: Model, samples: Samples) -> np.ndarray:
    """(links, 1 + horizons) the share by which a link's effect's RMSE rises: in all, and at each.

    NaN without labels or error.
    """
    task, group = model.task, _groups(model)
    groups = max(group.values()) + 1
    samples = samples.thinned(max(256, MOST_FORECASTS // groups))
    members = [
        torch.tensor([group.get(channel.column) == g for channel in task.channels])
        for g in range(groups)
    ]
    order = torch.randperm(len(samples.origins), generator=torch.Generator().manual_seed(0))
    series, origins = samples.series, samples.origins[order]
    squares = torch.zeros(1 + groups, len(task.targets), len(task.steps), dtype=torch.float64)
    for batch, inputs in model.batches(lambda inputs: inputs, series, origins):
        labels = series.labels(batch, samples.rows)
        for row, channels in zip(squares, [members[0] & False, *members], strict=True):
            with torch.no_grad():
                forecast = model.network(_swapped(inputs, channels, series)).model
            row += series.errors(labels, forecast).square_().nansum(2)
    squares = torch.cat([squares.sum(2, keepdim=True), squares], 2)
    effect = model.network.linear.effect
    without = squares[torch.tensor([1 + group[link.cause] for link in task.links]), effect]
    return ((without / squares[0, effect]).sqrt() - 1).nan_to_num(torch.nan, torch.nan).numpy()


def _swapped(inputs: Inputs, channels: Tensor, series: Series) -> Inputs:
    """With all that is read of the channels in this mask taken from the sample before."""
    own = channels[series.own]
    masks = {"windows": channels, "seasons": own, "known": channels[series.known], "roughness": own}
    parts = {name: part for name in masks if (part := getattr(inputs, name)).numel()}
    return inputs._replace(
        **{n: torch.where(masks[n][:, None, None], p.roll(1, 2), p) for n, p in parts.items()}
    )


def _groups(model: Model) -> dict[str, int]:
    """Number the nodes so that no target reads two of a group: a group is swapped in one pass."""
    readers = neighbours(link[:2] for link in model.task.links)
    if model.config.model.kind == "gat":
        direct = {name: set(targets) for name, targets in readers.items()}
        for cause, effect in model.task.graph.edges:
            readers[cause] |= direct.get(effect, set())
    group: dict[str, int] = {}
    taken: dict[str, set[int]] = defaultdict(set)
    for name, targets in sorted(readers.items()):
        used = set().union(*(taken[target] for target in targets))
        group[name] = next(number for number in count() if number not in used)
        for target in targets:
            taken[target].add(group[name])
    return group
