"""Fitting the `Backcast`, which guesses the inputs that a short table lacks."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from dualflow.budgets import BUDGETS
from dualflow.data.windows.inputs import Backcast, backcast_regressors
from dualflow.data.windows.lags import Lags
from dualflow.data.windows.samples import Samples
from dualflow.data.windows.series import Series
from dualflow.stats.least_squares import NormalEquations

_FEWEST_SAMPLES, _MOST_SAMPLES = 256, 2048  # are plenty for a dozen regressors
_PENALTY = 10  # in samples' worth of a column's steps: enough to steady nearly equal readings


def with_lags(train: Samples, lags: Lags) -> Series:
    """Return the samples' series with these `lags`, and with a backcast fitted on the samples."""
    series = replace(train.series, lags=lags, backcast=None)
    affordable = 4 * BUDGETS.sample_cells // (series.values.shape[1] * lags.length)
    samples = train.thinned(int(np.clip(affordable, _FEWEST_SAMPLES, _MOST_SAMPLES)))
    inputs = series.inputs(samples.origins)
    older = inputs.windows[:, : -lags.least] - inputs.windows[:, -1:]
    if not (older.numel() or inputs.seasons.numel() or inputs.known.numel()):
        return series

    regressors = backcast_regressors(inputs, lags.least)
    backcast = Backcast(
        windows=_ridge(regressors, older, lags.least),
        seasons=_ridge(regressors[series.own], inputs.seasons, lags.least),
        known=_ridge(regressors[series.known], inputs.known, lags.least),
    )
    return series.with_backcast(backcast)


def _ridge(regressors: Tensor, inputs: Tensor, readings: int) -> Tensor:
    """Return each column's weights for guessing its `inputs`, from the samples that have them all.

    The first of the `regressors` are so many `readings`. Shape (columns, inputs, regressors).
    """
    is_complete = ~inputs.isnan().any(1, keepdim=True)
    y = inputs.nan_to_num(0.0).double()
    equations = NormalEquations.of(regressors.double(), y, is_complete)
    squared_step = regressors[:, :readings].diff(dim=1).square().mean((1, 2)).nan_to_num(1.0)
    return equations.solve(_PENALTY * squared_step[:, None] + 1e-6).float()
