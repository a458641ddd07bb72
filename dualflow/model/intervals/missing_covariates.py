"""How much less sure a forecast is when a known column's future is missing or wild."""

from typing import NamedTuple

from torch import Tensor

from dualflow.data.windows.running_sums import LARGEST_INPUT
from dualflow.data.windows.series import Series


class MissingCovariateVariance(NamedTuple):
    """What the future values are worth, measured on validation rows without any of them.

    Attributes:
        reads: (targets, known columns) 1 where a target's forecast reads the column.
        variance: (targets, horizons, 1) the variance that is then added, in usual squared errors.
    """

    reads: Tensor
    variance: Tensor

    def widened(self, size: Tensor, series: Series, origins: Tensor) -> Tensor:
        """Return the `size` (2, targets, horizons, batch) of each error, given the future at hand.

        A step that lacks a value adds the `variance`. A wild value may be false, and bears on every
        step: it adds the variance once for each squared standard deviation of its excess.
        """
        rows, inside = series.ahead(origins)
        excess = series.implausibility(series.future[rows], series.known)
        lacking = excess.isnan() | ~inside[..., None]
        wild = excess.masked_fill_(lacking, 0).amax(0).clamp_(max=LARGEST_INPUT)
        if not (lacking.any() or wild.any()):
            return size
        times = (lacking.float() @ self.reads.T).clamp_(max=1) + wild.square() @ self.reads.T
        return (size.square() + self.variance * times.permute(2, 0, 1)).sqrt()
