"""Keeping upsets out of what a model is fitted and judged on."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.data.conditioning.fence import GLITCH_ROWS
from dualflow.data.conditioning.upsets import Upsets
from dualflow.data.splits import Part
from dualflow.data.task import Task
from dualflow.stats.runs import spans

_MOST_LOST = 0.25  # of the validation rows to upsets, or of the training rows to replace them
_MOST_SPOILED = 0.4  # of a target's labels; any more, and upset inputs are its normal state


def with_healthy_validation(parts: np.ndarray, upsets: Upsets) -> np.ndarray:
    """Return the `parts`, with the last training rows in validation if upsets took much of that.

    Otherwise a shutdown could leave nothing on which to choose lags or to size the intervals.
    """
    is_upset = upsets.rows | upsets.cells.any(1)
    is_training = parts == Part.TRAIN
    lost = is_upset[parts == Part.VAL]
    spare = np.flatnonzero(is_training & ~is_upset)
    taken = min(lost.sum(), int(_MOST_LOST * len(spare)))
    if lost.mean() <= _MOST_LOST or not taken:
        return parts
    is_moved = is_training & (np.arange(len(parts)) >= spare[-taken])
    return np.where(is_moved, Part.VAL, parts).astype(parts.dtype)


def healthy_labels(labels: Tensor, upsets: Upsets, columns: pd.Index, task: Task) -> Tensor:
    """Return `labels` (rows, targets), blank where they are upset or their forecast reads an upset.

    A tag at zero may truly be so, and move its effects in a way that is not to be learned. A glitch
    of a few rows spoils only its own label. `columns` names the columns of `upsets.cells`.
    """
    upset_columns = columns[np.flatnonzero(upsets.cells.any(0))]
    if not (len(upset_columns) or upsets.rows.any()):
        return labels
    rows_in_view = task.span + task.horizon  # for so long, a reading bears on later labels
    cause, effect = task.link_ends

    is_spoiled = np.zeros(labels.shape, bool)
    for name in upset_columns:
        readers = effect[task.channel_nodes[cause] == task.position[name]]
        lingers = rows_in_view + task.delays.get(name, 0)
        for first, end in spans(upsets.cells[:, columns.get_loc(name)]):
            if end - first > GLITCH_ROWS:
                is_spoiled[first : end + lingers, readers] = True
    is_spoiled &= is_spoiled[~upsets.rows].mean(0) < _MOST_SPOILED

    for first, end in spans(upsets.rows):
        is_spoiled[first : end + rows_in_view] = True
    is_spoiled |= upsets.cells[:, columns.get_indexer(pd.Index(task.targets))]
    return labels.masked_fill(torch.from_numpy(is_spoiled), torch.nan)
