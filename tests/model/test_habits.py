"""Counters, stops and restarts, as the forecaster takes them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import dualflow
from tests.systems import tank, train


def rmse(rows):
    return np.sqrt(np.mean((rows["prediction"] - rows["actual"]) ** 2))


def test_a_counter_is_forecast_and_read_as_its_rate_through_its_first_reset():
    frame = tank(900)
    counted = frame.assign(river=frame["river"].cumsum())
    run = train(counted[:700])
    counted.loc[counted.index[800] :, "river"] -= counted["river"].iloc[800]
    rows = run.predict(counted).query("time >= @frame.index[790]").dropna()
    river = rows.query("target == 'river'")
    assert river["actual"].to_numpy() == pytest.approx(frame["river"][river["time"]].to_numpy())
    assert rmse(river) < 2.5
    assert (rows["prediction"] - rows["actual"]).abs().max() < 8


def test_zeros_that_a_known_column_announces_are_learned():
    random = np.random.default_rng(0)
    holiday = random.random(900) < 0.03
    sales = (500 + random.normal(0, 8, 900)) * ~holiday
    days = pd.date_range("2021", periods=900, name="date")
    frame = pd.DataFrame({"holiday": holiday.astype(float), "sales": sales}, days)
    run = train(frame, [("holiday", "sales")], data={"horizon": 7, "known": ["holiday"]})
    rows = run.predict().query("origin >= @days[720]").dropna()
    assert rows.query("actual == 0")["prediction"].abs().quantile(0.9) < 40
    assert rmse(rows) < 25


def test_a_days_shutdown_does_not_spoil_the_week_after():
    hours = np.arange(3000)
    shocks, noise = np.random.default_rng(1).standard_normal((2, 3000))
    running = 100 + 20 * np.sin(2 * np.pi * hours / 24) + lfilter([1.4], [1, -0.7], shocks)

    def plant(pump):
        heat = lfilter([0, 0.3], [1, -0.7], 20 + 0.5 * pump) + lfilter([0.2], [1, -0.7], noise)
        times = pd.date_range("2024", periods=3000, freq="h")
        return pd.DataFrame({"pump": pump, "heat": heat}, times)[50:]

    usual, stopped = plant(running), plant(running * ((hours < 2500) | (hours >= 2524)))
    run = dualflow.fit(usual[:2300], [("pump", "heat")], data={"horizon": 24}, train={"epochs": 2})
    week = usual.index[2560 - 50 : 2730 - 50]
    errors = [rmse(rows[rows["origin"].isin(week)]) for rows in map(run.predict, (usual, stopped))]
    assert errors[1] < 1.3 * errors[0]


def test_a_soft_sensor_keeps_all_of_many_sensors_that_it_sums():
    random = np.random.default_rng(2)
    load = lfilter([0.3], [1, -0.95], random.standard_normal(900))
    sensors = pd.DataFrame(load[:, None] + 0.3 * random.standard_normal((900, 40))).add_prefix("s")
    frame = sensors.assign(total=sensors.mean(axis=1) + random.normal(0, 0.005, 900))
    data = {"targets": ["total"], "soft_sensor": True}
    run = dualflow.fit(frame, data=data, train={"epochs": 2})
    assert run.evaluate()["rmse"].item() < 0.01
