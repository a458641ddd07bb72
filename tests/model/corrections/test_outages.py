from functools import cache

import numpy as np
import pandas as pd

import dualflow
from tests.troubles.harness import against_last, coverage

ROWS, OUT, EVERY = 2000, 20, 41


@cache
def duty_forecasts():
    """A heater's duty, whose flow has a daily cycle and is blank for 20 rows in every 41."""
    shocks, row = np.random.default_rng(0).standard_normal((3, ROWS)), np.arange(ROWS)
    truth = pd.DataFrame(index=pd.date_range("2024-05-06", periods=ROWS, freq="30min"))
    truth["inlet"] = 30 + 0.05 * shocks[0].cumsum()
    wander = pd.Series(20 * shocks[1]).ewm(alpha=0.15, adjust=False).mean().to_numpy()
    truth["flow"] = 120 + 15 * np.sin(row * 2 * np.pi / 48) + wander
    drive = (2 * truth["inlet"].shift(1) + 0.1 * truth["flow"].shift(2)).bfill()
    truth["duty"] = drive.ewm(alpha=0.5).mean() + 0.08 * shocks[2]
    run = dualflow.fit(truth, [("inlet", "duty"), ("flow", "duty")], train={"epochs": 2})
    found = run.predict(truth.assign(flow=truth["flow"].mask(row % EVERY < OUT)))
    at = truth.index.get_indexer(found["origin"])
    found = found.assign(truth=found["actual"], last=truth["duty"].to_numpy()[at], row=at % EVERY)
    return found[at > EVERY].dropna(subset="truth")


def test_an_effect_beats_the_last_value_late_in_the_outage_of_a_cycling_cause():
    assert against_last(duty_forecasts().query("12 <= row < @OUT")) < 0.95


def test_intervals_hold_in_the_rows_after_a_cause_returns():
    assert coverage(duty_forecasts().query("@OUT <= row < @OUT + 2")) >= 0.75
