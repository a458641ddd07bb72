"""Each input's state at each origin: how old it is, whether it is upset, how far out it lies."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from dualflow.data.windows.series import Series
from dualflow.model.corrections.training_ranges import TrainingRanges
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


def input_flags(ranges: TrainingRanges, series: Series, origins: Tensor) -> InputFlags:
    """Return the flags at each of the sorted `origins`, from its own row and earlier ones."""
    rows = origins.numpy()
    beyond = _beyond(ranges, series, rows)
    upset = np.full_like(beyond, np.nan) if series.upsets is None else series.upsets.numpy()[rows]
    if series.age is None:
        return InputFlags(np.zeros(upset.shape, np.int32), upset, beyond)
    age = series.age.numpy()[rows]
    is_overdue = (age > PATIENCE * (ranges.gap - 1)) | ~np.isnan(upset)
    return InputFlags(age * is_overdue, upset, beyond)


def _beyond(ranges: TrainingRanges, series: Series, rows: np.ndarray) -> np.ndarray:
    """Return `InputFlags.beyond`. Only the few channels that leave their range are looked into."""
    values, latest = series.values.numpy(), series.lags.least
    beyond = np.zeros((len(rows), values.shape[1]), np.float32)
    period = values[max(0, rows[0] - latest + 1) : rows[-1] + 1]
    extremes = np.array([period.min(0), period.max(0)])
    channels = np.flatnonzero((ranges.beyond(extremes) > MARGIN).any(0))
    if not len(channels):
        return beyond

    window = lag_rows(rows, np.arange(latest), series.first.numpy())[..., None]
    distance = ranges.beyond(values[window, channels], channels)
    distance *= distance > MARGIN
    if series.age is not None:  # a value that bridges a gap is no reading
        distance *= series.age.numpy()[window, channels] == 0
    beyond[:, channels] = distance.max(0)
    return beyond
