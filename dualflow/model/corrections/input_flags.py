"""Each input's state at each origin: how old it is, whether it is upset, how far out it lies."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.model import Model
from dualflow.stats.lag_designs import lag_rows

PATIENCE = 1.5  # times its usual wait, after which a sparse tag's reading is overdue
# In training ranges beyond that range: where a tag is named, and where it is distrusted.
MARGIN, STRANGE = 0.1, 0.25


class InputFlags(NamedTuple):
    """Each is (batch, channels).

    Attributes:
        age: rows since the last reading that the model took, or 0 unless the next is overdue.
        upset: the standardised reading that was set aside in the origin's row, or else NaN.
        beyond: how far the latest readings went outside the training range, in ranges; 0 if
            by less than the `MARGIN`.
    """

    age: np.ndarray
    upset: np.ndarray
    beyond: np.ndarray


def input_flags(model: Model, series: Series, origins: Tensor) -> InputFlags:
    """At each of the sorted `origins`, from its own row and earlier ones."""
    rows, norms, values = origins.numpy(), model.training_ranges, series.values.numpy()
    ages, least = None if series.age is None else series.age.numpy(), series.lags.least
    beyond = np.zeros((len(rows), values.shape[1]), np.float32)
    upset = beyond + np.nan if series.upsets is None else series.upsets.numpy()[rows]
    read = values[max(0, rows[0] - least + 1) : rows[-1] + 1]
    ends = np.array([read.min(0), read.max(0)])
    if len(channels := np.flatnonzero((norms.beyond(ends) > MARGIN).any(0))):
        window = lag_rows(rows, np.arange(least), series.first.numpy())[..., None]
        away = norms.beyond(values[window, channels], channels)
        away *= (away > MARGIN) & (ages is None or ages[window, channels] == 0)
        beyond[:, channels] = away.max(0)
    if ages is None:
        return InputFlags(np.zeros(upset.shape, np.int32), upset, beyond)
    overdue = (ages[rows] > PATIENCE * (norms.gap - 1)) | ~np.isnan(upset)
    return InputFlags(ages[rows] * overdue, upset, beyond)
