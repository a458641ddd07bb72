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
    """The weights of least-squares guesses at the inputs that a short table lacks.

    Each is guessed from its own column's `backcast_regressors`. For the linear flow, that equals a
    regression that never had the missing inputs.

    Attributes:
        windows: (channels, older entries, regressors), as a change from the last reading.
        seasons: (targets, features, regressors).
        known: (known columns, points, regressors).
    """

    windows: Tensor
    seasons: Tensor
    known: Tensor

    def completed(self, inputs: Inputs, least: int, own: Tensor, known: Tensor) -> Inputs:
        """Return `inputs` with a guess in place of each NaN. Their windows change in place.

        `own` and `known` are the channels of the targets and of the known columns.
        """
        regressors = backcast_regressors(inputs, least)
        older, last = inputs.windows[:, :-least], inputs.windows[:, -1:]
        older.copy_(torch.where(older.isnan(), last + self.windows @ regressors, older))

        def filled(part: Tensor, weights: Tensor, channels: Tensor) -> Tensor:
            if not part.numel():
                return part
            return torch.where(part.isnan(), weights @ regressors[channels], part)

        return inputs._replace(
            seasons=filled(inputs.seasons, self.seasons, own),
            known=filled(inputs.known, self.known, known),
        )


def backcast_regressors(inputs: Inputs, least: int) -> Tensor:
    """Return what every table has: each channel's `least` latest readings, the clock, and a 1.

    Shape (channels, regressors, batch).
    """
    latest = inputs.windows[:, -least:]
    shared = torch.cat([inputs.clock, latest.new_ones(1, latest.shape[2])])
    return torch.cat([latest, shared.expand(len(latest), -1, -1)], 1)
