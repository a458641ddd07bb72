"""Each input's state at each origin: how old it is, whether it is upset, how far out it lies."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from dualflow.data.series import Series
from dualflow.model.model import Model

PATIENCE = 1.5  # times its usual wait, after which a sparse tag's reading is overdue
# In training ranges beyond that range: where a tag is named, distrusted, and taken for wild.
MARGIN, STRANGE, WILD = 0.1, 0.25, 2.0


class Doubts(NamedTuple):
    """Each is (batch, taps).

    Attributes:
        age: rows since the last reading that the model took, or 0 unless the next is overdue.
        upset: the standardised reading that was set aside in the origin's row, or else NaN.
        beyond: how far the latest readings went outside the training range, in ranges; 0 if
            by less than the `MARGIN`.
    """

    age: np.ndarray
    upset: np.ndarray
    beyond: np.ndarray


def usual_gaps(model: Model) -> np.ndarray:
    """(taps,) the rows from one reading to the next in training."""
    gaps = model.conditioning.gaps
    return np.array([gaps.get(tap.column, 1) for tap in model.task.taps])


def heeded(model: Model) -> np.ndarray:
    """(links,) False for a cause that was flat or empty in training, and so moves no forecast."""
    task, (cause, effect) = model.task, model.task.link_ends
    return (model.scaling.spread[task.tap_nodes[cause]] > 0) | (cause == task.own_taps[effect])


def training_ranges(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """(taps,) the standardised middle and width of each tap's training readings.

    The middle is NaN where no level is strange: for a counter, an angle, a soft sensor's target.
    """
    task, scaling = model.task, model.scaling.of(model.task.tap_nodes)
    middle = ((scaling.high + scaling.low) / 2 - scaling.mean) / scaling.scale
    if free := {*model.conditioning.counters, *task.angles, *task.hidden}:
        middle[[tap.column in free for tap in task.taps]] = np.nan
    return middle, (scaling.high - scaling.low) / scaling.scale


def doubts(model: Model, series: Series, origins: Tensor) -> Doubts:
    """At each of the sorted `origins`, from its own row and earlier ones."""
    rows, (middle, width) = origins.numpy(), training_ranges(model)
    values, first = series.values.numpy(), series.first.numpy()[rows]
    ages = None if series.age is None else series.age.numpy()
    upset = np.full((len(rows), len(middle)), np.nan, np.float32)
    if series.aside is not None:
        upset = series.aside.numpy()[rows]
    beyond, read = np.zeros_like(upset), values[max(0, rows[0] - series.lags.least) : rows[-1] + 1]
    reach = np.maximum(read.max(0) - middle, middle - read.min(0)) - width / 2
    if len(taps := np.flatnonzero(reach > MARGIN * width)):
        window = np.maximum(rows - np.arange(series.lags.least)[:, None], first)[..., None]
        away = abs(values[window, taps] - middle[taps]) - width[taps] / 2
        away *= True if ages is None else ages[window, taps] == 0
        away = away.max(0) / np.where(width > 0, width, 1)[taps]
        beyond[:, taps] = away * (away > MARGIN)
    if ages is None:
        return Doubts(np.zeros(upset.shape, np.int32), upset, beyond)
    age = ages[rows]
    return Doubts(
        age * ((age > PATIENCE * (usual_gaps(model) - 1)) | ~np.isnan(upset)), upset, beyond
    )
