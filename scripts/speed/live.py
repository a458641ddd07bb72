"""The forecast after one new row of the example plant: kept up live, or made from the history."""

import statistics
from functools import partial

import pandas as pd

import dualflow
from dualflow.data.plant import Plant
from scripts.speed.timing import median_ms, seconds

HORIZONS = (1, 144)
TRAINING_ROWS = 3600
UPDATES = 30


def measure(horizon: int, device: str) -> dict[str, object]:
    """Return one row of the table. One epoch will do, since the weights do not change the work."""
    plant = Plant()
    fitted = dualflow.fit(
        plant.simulate(TRAINING_ROWS),
        plant.graph,
        data={"horizon": horizon},
        train={"epochs": 1, "device": device},
    )

    # The history is longer than all that the model looks back on, as it is after long service.
    lookback = fitted.model.hindsight + fitted.model.task.lags.reach
    length = max(TRAINING_ROWS, lookback + 1)
    series = plant.simulate(length + 1 + UPDATES, seed=1)
    history = series.iloc[:length]
    first_row, *new_rows = (series.iloc[[row]] for row in range(length, len(series)))

    live = fitted.live(history)
    live.update(first_row)  # warms up
    updates = [seconds(partial(live.update, row), device) for row in new_rows]
    update_ms = 1000 * statistics.median(updates)

    predict = partial(fitted.predict, history, latest=True)
    predict()  # warms up
    predict_ms = median_ms({"predict": predict}, budget=5, device=device)["predict"]

    return {
        "horizon": horizon,
        "targets": len(fitted.targets),
        "rows of history": length,
        "`live.update` ms": update_ms,
        "`predict(latest=True)` ms": predict_ms,
        "speedup": predict_ms / update_ms,
    }


def run(quick: bool, device: str) -> pd.DataFrame:
    """Return the median times at each horizon; `quick` measures only the first."""
    horizons = HORIZONS[:1] if quick else HORIZONS
    return pd.DataFrame([measure(horizon, device) for horizon in horizons])
