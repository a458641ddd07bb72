"""What a network is given for a batch of origins, and how to complete it from a short past."""

from typing import NamedTuple

import torch
from torch import Tensor


class Inputs(NamedTuple):
    """All are standardised, with the batch last.

    Attributes:
        windows: (channels, entries, batch) the means of old blocks and then the latest readings.
        seasons: (targets, features, batch) for each profile, how far the last reading lies above
            it, and how it changes over the steps ahead.
        known: (known columns, points, batch) how far each will lie above its last reading, and
            then above its reading a cycle before, for each season.
        clock: (features, batch) the time of the origin.
        phase: (seasons on the clock, batch) cycles since 1970, modulo 7; NaN without dates.
        roughness: (targets, spans, batch) as `Series.roughness`, for the decoder alone.
    """

    windows: Tensor
    seasons: Tensor
    known: Tensor
    clock: Tensor
    phase: Tensor = torch.zeros(0)
    roughness: Tensor = torch.zeros(0)


class Backcast(NamedTuple):
    """Least-squares guesses of what a table lacks, each from its own column's `recent` readings.

    For the linear flow, this equals a regression that never had the missing inputs.

    Attributes:
        windows: (channels, older entries, regressors), as a change from the last reading.
        seasons: (targets, features, regressors).
        known: (known columns, points, regressors).
    """

    windows: Tensor
    seasons: Tensor
    known: Tensor


def recent(inputs: Inputs, least: int) -> Tensor:
    """(channels, regressors, batch): the `least` latest readings, the clock, and a row of ones."""
    latest = inputs.windows[:, -least:]
    shared = torch.cat([inputs.clock, latest.new_ones(1, latest.shape[2])])
    return torch.cat([latest, shared.expand(len(latest), -1, -1)], 1)
