"""How much worse the linear flow's regression gets when it is refitted without a cause."""

from collections.abc import Sequence

import numpy as np

from dualflow.causal.discovery.probes import Columns
from dualflow.stats.stepwise import EXACT, root_weights

MOST_WEIGHTS, ROWS_PER_WEIGHT = 512, 4  # windows are shortened to keep within both
RIDGE = 1e-6  # per row: just enough to tell two copies of a column apart


def linear_rises(
    columns: Columns, effect: int, causes: Sequence[int], rows: np.ndarray, horizon: int
) -> tuple[np.ndarray, int]:
    """(causes,) the rise in squared error over the noise, and the weights that each cause has.

    The effect's change over `horizon` rows is fitted on windows of itself and of all `causes`.
    As in training, stormy periods weigh less. Dropping weights b costs bᵀ (G⁻¹)_bb⁻¹ b.
    """
    room = min(MOST_WEIGHTS, len(rows) // ROWS_PER_WEIGHT) // (len(causes) + 1)
    window, first, ahead = max(1, min(columns.window, room)), columns.first[rows], max(1, horizon)
    lags = np.arange(window)[:, None]
    own, other = (rows - lag - lags for lag in (ahead, horizon))
    last = columns.last_reading(effect, np.maximum(rows - ahead + 1, first))
    x = np.concatenate(
        [
            *(columns.values[cause, np.maximum(other, first)] for cause in causes),
            np.where(own >= first, columns.values[effect, np.maximum(own, first)], last),
            [last, np.ones_like(last)],
        ],
        dtype=float,
    )
    errors = y = columns.values[effect, rows].astype(float) - last
    for _ in range(2):  # the first fit shows where the errors are large
        root = root_weights(errors)
        weighted = x * root
        inverse = np.linalg.inv(weighted @ weighted.T + RIDGE * len(y) * np.eye(len(x)))
        weights = inverse @ (weighted @ (y * root))
        errors = y - weights @ x
    noise = np.sum((errors**2 + EXACT * y**2) * root**2) / max(1, len(y) - len(x)) + 1e-12
    places = np.arange(len(causes) * window).reshape(-1, window, 1)
    rise = weights[places] * np.linalg.solve(inverse[places, places.mT], weights[places])
    return rise.sum((1, 2)) / noise, window
