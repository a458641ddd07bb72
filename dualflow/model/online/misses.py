"""Counting how often recent intervals missed, which steers the width of the next."""

import numpy as np

from dualflow.data.windows.series import Series
from dualflow.model.online.ledger import Ledger
from dualflow.model.online.simple_forecasts import take_last

_RECENT_SHARE, _RECENT_WEIGHT = 0.25, 5  # so the weights add up to twice the memory


def count_misses(
    ledger: Ledger,
    series: Series,
    probes: np.ndarray,
    newest: np.ndarray,
    memory: int,
) -> np.ndarray:
    """Return the weighted misses and labels that each origin knows of. Shape (2, targets, batch).

    Args:
        ledger: the forecast, the offsets of its two bounds, and 1 where a hit counts as well as a
            miss. Each is (targets, probes, origins).
        probes: the places of the horizons that are counted.
        newest: `Combination.newest_labelled` at the probes, for each origin.
        memory: the rows of origins that are counted. The latest quarter counts five times.
    """
    point, below, above, hit_counts = ledger.arrays
    errors = series.sound_errors(ledger.origins, probes, point)
    is_miss = (errors < below) | (errors > above)
    is_counted = is_miss | (~np.isnan(errors) & (hit_counts > 0))

    totals = np.zeros((2, *errors.shape[:2], errors.shape[2] + 1), np.int32)
    np.cumsum([is_miss, is_counted], 3, out=totals[..., 1:])
    now, recent, old = (
        take_last(totals, ledger.origins.searchsorted(newest - age, "right"))
        for age in (0, int(_RECENT_SHARE * memory), memory)
    )
    return (_RECENT_WEIGHT * (now - recent) + recent - old).sum(2)
