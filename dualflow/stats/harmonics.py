"""Sines and cosines of a cycle, such as the day, as regressors."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


def harmonics(cycles: Array, count: int) -> tuple[Array, Array]:
    """Return the sines and the cosines of the first `count` harmonics.

    `cycles` is the time in whole cycles, of any shape. Each result has a new first axis of `count`.
    """
    if isinstance(cycles, Tensor):
        orders = torch.arange(1, count + 1, device=cycles.device)
        angles = 2 * torch.pi * orders.view(-1, *[1] * cycles.ndim) * cycles
        return angles.sin(), angles.cos()
    radians = (2 * np.pi * np.multiply.outer(np.arange(1, count + 1), cycles)).astype(np.float32)
    return np.sin(radians), np.cos(radians)
