"""The origins of a series that are fitted or scored."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dualflow.data.windows.series import Series


@dataclass(frozen=True)
class Samples:
    """The origins that have a label among the mask `rows`."""

    series: Series
    rows: np.ndarray
    origins: Tensor

    @classmethod
    def within(cls, series: Series, rows: np.ndarray) -> "Samples":
        return cls(series, rows, series.origins(rows))

    def labels(self) -> Tensor:
        """Return the labels, NaN where unknown or outside `rows`: (targets, horizons, samples)."""
        return self.series.labels(self.origins, self.rows)

    def thinned(self, most: int) -> "Samples":
        """Return at most `most` of the samples, spread over the period in no fixed rhythm."""
        if len(self.origins) <= most:
            return self
        chosen = torch.randperm(len(self.origins), generator=torch.Generator().manual_seed(0))
        return replace(self, origins=self.origins[chosen[:most].sort().values])
