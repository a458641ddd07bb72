"""How good are the forecasts some time after the plant has changed for good, without retraining?

The plant is simulated: five tags in a chain, each of which follows the one before with a lag.
The last tag is scored, and the sensor that changes is that of its cause.
"""

from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import dualflow
from scripts.service.records import coverage, rmse

LEVELS = {"feed": 40, "flow": 25, "pressure": 12, "temperature": 20, "purity": 80}
CHAIN = list(pairwise(LEVELS))
SENSOR, TARGET = CHAIN[-1]
SEEDS = (0, 1, 2)
HORIZONS = (1, 12)
TRAINING_ROWS = 3000
CHANGE_ROW = 3200
SCORED = slice(CHANGE_ROW + 300, CHANGE_ROW + 600)


def simulate(seed: int) -> pd.DataFrame:
    """Return the unchanged plant's readings. Each tag's standard deviation is about 2."""
    generator = np.random.default_rng(seed)
    warm_up = 200
    rows = warm_up + SCORED.stop

    def disturbance(size: float, memory: float) -> np.ndarray:
        return lfilter([size], [1, -memory], generator.standard_normal(rows))

    swings = {"feed": disturbance(0.5, memory=0.97)}
    for cause, effect in CHAIN:
        # A dead time of two rows, and then a first-order lag.
        response = lfilter([0, 0, 0.3], [1, -0.7], swings[cause])
        swings[effect] = response + disturbance(0.15, memory=0.7)

    frame = pd.DataFrame(swings).iloc[warm_up:] + pd.Series(LEVELS)
    frame.index = pd.date_range("2025-01-01", periods=len(frame), freq="10min", name="time")
    return frame


def changed(frame: pd.DataFrame, tag: str, gain: float = 1, offset: float = 0) -> pd.DataFrame:
    """Return the readings with one tag multiplied by `gain` and moved by `offset` after the change.

    The offset is in standard deviations of the tag's training rows.
    """
    deviation = frame[tag].iloc[:TRAINING_ROWS].std()
    after = frame.index[CHANGE_ROW:]
    frame = frame.copy()
    frame.loc[after, tag] = gain * frame.loc[after, tag] + offset * deviation
    return frame


def scores(fitted: dualflow.Run, frame: pd.DataFrame, horizon: int) -> tuple[float, float, float]:
    """Return the RMSE, the last value's RMSE and the coverage, exactly `horizon` steps ahead."""
    truth = frame[TARGET].iloc[SCORED]
    last_value = frame[TARGET].shift(horizon).iloc[SCORED]
    forecasts = fitted.predict(frame)
    wanted = (forecasts["target"] == TARGET) & (forecasts["horizon"] == horizon)
    forecasts = forecasts[wanted].set_index("time").reindex(truth.index)
    return rmse(forecasts["prediction"], truth), rmse(last_value, truth), coverage(forecasts, truth)


def trial(horizon: int, seed: int) -> list[dict[str, object]]:
    """Train one model, and return a row for each change."""
    frame = simulate(seed)
    fitted = dualflow.fit(frame.iloc[:TRAINING_ROWS], CHAIN, data={"horizon": horizon})
    plants = {
        "none": frame,
        "an input's offset, 1.5 sd": changed(frame, SENSOR, offset=1.5),
        "an input's gain, 20%": changed(frame, SENSOR, gain=1.2),
        "the target's level, 5 sd": changed(frame, TARGET, offset=5),
    }
    results = {name: scores(fitted, readings, horizon) for name, readings in plants.items()}
    unchanged, _, _ = results["none"]
    return [
        {
            "horizon": horizon,
            "change": name,
            "RMSE": ours,
            "last value's RMSE": last_value,
            "÷ unchanged": ours / unchanged,
            "last value ÷ unchanged": last_value / unchanged,
            "coverage": covered,
        }
        for name, (ours, last_value, covered) in results.items()
    ]


def run() -> pd.DataFrame:
    """Return the means over the seeds, from 300 to 600 rows after each change.

    Both ratios divide by DualFlow's RMSE on the same rows of the unchanged plant.
    """
    rows = [row for horizon, seed in product(HORIZONS, SEEDS) for row in trial(horizon, seed)]
    return pd.DataFrame(rows).groupby(["horizon", "change"], sort=False).mean().reset_index()
