"""Keeping upsets out of what a model is fitted and judged on."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.conditioning import Upsets
from dualflow.data.conditioning.upsets import LONE
from dualflow.data.splits import Part
from dualflow.data.task import Task
from dualflow.stats.runs import spans


def with_healthy_validation(parts: np.ndarray, upsets: Upsets) -> np.ndarray:
    """If upsets take over a quarter of the validation rows, the last training rows replace them.

    At most a quarter of the healthy training rows are given up.
    """
    upset, training = upsets.rows | upsets.cells.any(1), parts == Part.TRAIN
    lost, spare = upset[parts == Part.VAL], np.flatnonzero(training & ~upset)
    taken = min(lost.sum(), len(spare) // 4)
    if lost.mean() <= 0.25 or not taken:
        return parts
    moved = training & (np.arange(len(parts)) >= spare[-taken])
    return np.where(moved, Part.VAL, parts).astype(parts.dtype)


def healthy_labels(readings: Tensor, upsets: Upsets, columns: pd.Index, task: Task) -> Tensor:
    """`readings` (rows, targets) without those that are upset, or whose forecasts read an upset.

    A tag that is at zero may truly be, and move its effects. A glitch of a few rows spoils only its
    own label. So does a cause that is upset so often that its effect would lose most of its labels.
    """
    touched = columns[np.flatnonzero(upsets.cells.any(0))]
    if not (len(touched) or upsets.rows.any()):
        return readings
    wake, (cause, effect) = task.span + task.horizon, task.link_ends
    spoiled = np.zeros(readings.shape, bool)
    for name in touched:
        readers = effect[task.channel_nodes[cause] == task.position[name]]
        for first, end in spans(upsets.cells[:, columns.get_loc(name)]):
            if end - first > LONE:
                spoiled[first : end + wake + task.delays.get(name, 0), readers] = True
    spoiled &= spoiled[~upsets.rows].mean(0) < 0.4
    for first, end in spans(upsets.rows):
        spoiled[first : end + wake] = True
    spoiled |= upsets.cells[:, columns.get_indexer(pd.Index(task.targets))]
    return readings.masked_fill(torch.from_numpy(spoiled), torch.nan)
