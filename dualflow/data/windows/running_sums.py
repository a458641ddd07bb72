"""Means over long spans, as differences of one running sum.

The sums are kept in whole numbers. Those wrap round but lose nothing, so a mean does not depend on
where its table begins, as it would in floating point.
"""

import numpy as np
import torch
from torch import Tensor

LARGEST_INPUT = 50.0  # standard deviations up to which a block, a profile or a path is followed
_LEVEL_TICKS = 2**12  # per standard deviation: the largest block of the largest inputs fits int32
_STEP_TICKS = 2**17  # the same for steps, which are smaller and summed over fewer rows
_ROWS_AT_A_TIME = 4096  # so that the table is never copied whole


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, by torch's quicker way. A negative row is read as the first."""
    return table.index_select(0, rows.flatten().clamp(min=0)).unflatten(0, rows.shape)


def level_sums(values: Tensor, turn: Tensor) -> Tensor:
    """Return the sum of the (rows, channels) `values` before each row, and then of all of them."""
    sums = np.zeros((len(values) + 1, values.shape[1]), np.int32)
    for start in range(0, len(values), _ROWS_AT_A_TIME):
        ticks = _ticks(values[start : start + _ROWS_AT_A_TIME], turn).numpy()
        ticks[0] += sums[start]
        np.cumsum(ticks, 0, out=sums[start + 1 : start + 1 + _ROWS_AT_A_TIME])
    return torch.from_numpy(sums)


def block_means(
    sums: Tensor, origins: Tensor, edges: Tensor, last: Tensor, age: Tensor | None, turn: Tensor
) -> Tensor:
    """Return the mean of each block of older rows, oldest first. Shape (blocks, batch, channels).

    Args:
        sums: the `level_sums`.
        edges: (blocks + 1, 1) the falling lags between which the blocks lie.
        last, age: (batch, channels) the last reading and its age. It stands in for later rows.
    """
    last_ticks = _ticks(last, turn)
    edge_sums = take_rows(sums, (origins - edges + 1).clamp(min=0))
    if age is not None:
        rows_in_gap = age - edges[..., None].int()
        sum_to_last = sums.gather(0, (origins[:, None] - age + 1).clamp(min=0))
        edge_sums = torch.where(rows_in_gap > 0, sum_to_last + rows_in_gap * last_ticks, edge_sums)
    sizes = -edges.diff(dim=0)[..., None].int()
    above_last = edge_sums.diff(dim=0).sub_(sizes * last_ticks)
    return torch.addcdiv(last, above_last.float(), sizes * float(_LEVEL_TICKS))


def _ticks(values: Tensor, turn: Tensor) -> Tensor:
    """Return standardised `values` as whole numbers. An unwrapped angle may go any distance."""
    largest = torch.where(turn > 0, 2**31 / _LEVEL_TICKS - 1, LARGEST_INPUT)
    return values.clamp(-largest, largest).mul_(_LEVEL_TICKS).round_().int()


def distances(values: np.ndarray) -> np.ndarray:
    """Return the sum of the absolute steps up to each row of (targets, rows) `values`."""
    ticks = np.zeros(values.shape, np.int32)
    ticks[:, 1:] = np.rint(np.minimum(abs(np.diff(values)), LARGEST_INPUT) * _STEP_TICKS)
    return np.cumsum(ticks, 1, out=ticks)


def mean_steps(distance: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Tensor:
    """Return the mean absolute step between the rows `starts` and `ends`, from the `distances`.

    Those rows have the shape (targets or 1, spans or 1, batch).
    """
    if len(ends) == 1:  # the same rows for all targets are quicker to take
        travelled = distance[:, ends[0]] - distance[:, starts[0]]
    else:
        targets = np.arange(len(distance))[:, None, None]
        travelled = distance[targets, ends] - distance[targets, starts]
    return torch.from_numpy(travelled) / torch.from_numpy((ends - starts) * _STEP_TICKS).float()
