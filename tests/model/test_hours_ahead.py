"""Seasons, long memory and known inputs: found where they help, and not needed for a forecast."""

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.errors import DualFlowError
from tests.systems import tank, train

EDGES = [("temperature", "demand")]


def city(days=70, seed=0):
    """Demand has a daily shape, rests at weekends, and rises with heat and with cold."""
    rng, time = (
        np.random.default_rng(seed),
        pd.date_range("2024-01-01", periods=24 * days, freq="h"),
    )
    weather = pd.Series(rng.standard_normal(len(time))).ewm(span=8).mean().to_numpy() * 3
    shape = 2.0 * (abs(time.hour - 13) < 5) * (time.day_of_week < 5)
    demand = shape + abs(weather) + 0.1 * rng.standard_normal(len(time))
    return pd.DataFrame({"temperature": weather, "demand": demand}, time)


def error(run, **options):
    return float(np.sqrt((run.evaluate(**options)["rmse"] ** 2).mean()))


@pytest.fixture(scope="module")
def run():
    return dualflow.fit(city(), EDGES, data={"horizon": 6, "known": ["temperature"]})


@pytest.fixture(scope="module")
def short_sighted():
    return dualflow.fit(
        city(), EDGES, data={"horizon": 6}, model={"nfeat": 8, "seasons": []}, train={"epochs": 10}
    )


def test_seasons_and_a_known_input_are_found_and_used(run, short_sighted):
    assert "seasons: day" in run.model.provenance.summary["History"]
    assert "would like" in run.model.provenance.summary["History"]
    assert error(run) < 0.35 * error(short_sighted)
    linear = float(np.sqrt((run.evaluate()["rmse_linear"] ** 2).mean()))
    assert error(run) < 0.5 * linear
    parts = run.contributions().groupby("cause", observed=True)["contribution"].std()
    assert parts["temperature"] == pytest.approx(city()["temperature"].abs().std(), rel=0.4)


def test_nothing_more_is_read_where_it_does_not_help():
    lags = train(tank(1500), model={"nfeat": "auto"}).model.task.lags
    assert (lags.window, lags.blocks, lags.seasons) == (8, (), ())


def test_a_slow_cause_gets_a_longer_window():
    a, noise = np.random.default_rng(0).standard_normal((2, 1200))
    series = pd.DataFrame({"a": a, "y": np.roll(a, 15) + 0.1 * noise})
    found = train(series, [("a", "y")], model={"nfeat": "auto"})
    assert found.model.task.lags.window == 24 and error(found) < 0.15
    assert len(found.predict(series.tail(8), latest=True)) == 1


def test_without_dates_the_readings_show_the_season():
    rng = np.random.default_rng(0)
    series = pd.DataFrame({"y": np.resize(rng.standard_normal(37), 1500), "a": rng.random(1500)})
    series["y"] += 0.2 * rng.standard_normal(1500)
    found = train(series, [("a", "y")])
    assert [season.rows for season in found.model.task.lags.seasons] == [37]
    assert error(found) < 0.25


def test_future_rows_do_not_move_the_latest_forecast_and_missing_ones_get_a_status(run):
    series = city()
    past, origin = series.iloc[:-6], series.index[-7]
    ahead = run.predict(pd.concat([past, series.iloc[-6:, :1]]), latest=True)
    assert (ahead["origin"] == origin).all() and (ahead["status"] == "ok").all()
    full = run.predict(series).query("origin == @origin")
    np.testing.assert_allclose(ahead["prediction"], full["prediction"], atol=1e-4)
    blind = run.predict(past, latest=True)
    assert (blind["status"] == "no future values: temperature").all()
    assert blind["prediction"].between(-1, 6).all()


def test_eight_rows_do_as_well_as_a_model_that_reads_no_more(run, short_sighted):
    series, found = city(days=20, seed=1), []
    for origin in range(8, 470, 7):
        rows = series.iloc[origin - 8 : origin + 6].copy()
        truth, rows.iloc[8:, 1] = rows["demand"].to_numpy()[8:].copy(), np.nan
        found.append(run.predict(rows, latest=True).assign(actual=truth))
    short = pd.concat(found)
    assert (short["status"] != "ok").all()
    rmse = np.sqrt(((short["prediction"] - short["actual"]) ** 2).mean())
    assert rmse < 1.05 * error(short_sighted, series=series, split="all")
    assert short["actual"].between(short["lower"], short["upper"]).mean() > 0.8


def test_a_wild_future_value_and_a_table_without_dates_get_a_status(run):
    series = city()
    assert run.predict(series.reset_index(drop=True)[:-6], latest=True)["status"].ne("ok").all()
    series.iloc[-6:, 1], series.iloc[-3, 0] = np.nan, 9000
    status = run.predict(series, latest=True)["status"]
    assert (status == "outside the training range: temperature").all()


def test_a_table_in_another_zone_is_read_on_the_training_clock():
    series = city(days=30).tz_localize("Europe/Berlin")
    found = train(series, EDGES, model={"seasons": ["1d"]})
    there, here = (found.predict(s)["prediction"] for s in (series.tz_convert("UTC"), series))
    np.testing.assert_allclose(there, here, atol=1e-5)


@pytest.mark.parametrize(
    ("data", "model", "message"),
    [
        ({}, {"seasons": ["daily"]}, "no length of time"),
        ({}, {"seasons": ["10min"]}, "under two rows"),
        ({"known": ["tank"], "targets": ["tank"]}, {}, "both name tank"),
        ({"known": ["rian"]}, {}, "Did you mean 'rain'"),
        ({"delay": {"rain": "30d"}}, {}, "would ever arrive"),
        ({}, {"nfeat": "long"}, "give auto"),
    ],
)
def test_bad_settings(data, model, message):
    with pytest.raises(DualFlowError, match=message):
        train(tank(), data=data, model=model)


def with_future(series, steps=6):
    """The last rows hold only what is known."""
    return series.assign(demand=series["demand"].iloc[:-steps])


def test_intervals_hold_without_the_future_values(run):
    series = city()
    blind = pd.concat(
        run.predict(series.iloc[:end], latest=True).assign(actual=series["demand"].values[end:][:6])
        for end in range(1400, 1670, 7)
    )
    assert 0.8 < blind["actual"].between(blind["lower"], blind["upper"]).mean() < 0.99


@pytest.mark.parametrize("value", [60, -1e30])
@pytest.mark.parametrize(
    ("row", "column"),
    [(-3, "temperature"), (-7, "temperature"), (-27, "temperature"), (-27, "demand")],
)
def test_after_a_wild_value_the_interval_still_holds_the_sound_forecast(run, value, row, column):
    series = with_future(city())
    sound = run.predict(series, latest=True)["prediction"]
    series.loc[series.index[row], column] = value
    wild = run.predict(series, latest=True)
    assert sound.between(wild["lower"], wild["upper"]).all()


def test_a_known_column_that_was_flat_moves_no_forecast():
    series = city(days=15).assign(strike=0.0)
    data = {"horizon": 3, "known": ["temperature", "strike"]}
    found = dualflow.fit(series, EDGES, data=data, train={"epochs": 2})
    assert found.model.network.blend.any()
    calm = with_future(series, 3)
    before, after = (
        found.predict(s, latest=True)[["prediction", "lower", "upper"]]
        for s in (calm, calm.assign(strike=30.0 * calm["demand"].isna()))
    )
    np.testing.assert_allclose(before, after, atol=1e-6)


@pytest.mark.parametrize("seasons", ["auto", ["7d"], [5, "1w"]])
def test_a_week_of_business_days_has_five_rows(seasons):
    rng, days = np.random.default_rng(0), pd.bdate_range("2024-01-01", periods=300)
    series = pd.DataFrame({"a": rng.random(300), "y": rng.standard_normal(300)}, days)
    series["y"] += np.array([0, 3, 1, -2, 4])[days.day_of_week]
    found = train(series, [("a", "y")], model={"seasons": seasons}, epochs=1)
    assert [(str(s), s.rows) for s in found.model.task.lags.seasons] == [("week", 5)]


def test_a_soft_sensor_has_no_seasons():
    series, data = city(days=15).assign(lone=lambda s: s["demand"]), {"soft_sensor": True}
    with pytest.raises(DualFlowError, match="a soft sensor never reads"):
        train(series, EDGES, data=data | {"targets": ["demand"]}, model={"seasons": ["1d"]})
    edges = [*EDGES, ("lone", "demand")]  # nothing lies upstream of lone, so it has a self-loop
    found = train(series, edges, data=data | {"targets": ["demand", "lone"]}, epochs=1)
    assert not found.model.task.lags.seasons


def test_a_gap_in_the_test_rows_changes_not_a_bit_of_the_forecasts():
    series = city(days=15).assign(load=lambda s: s["demand"].shift(fill_value=0) ** 2)
    gapped = series.copy()
    gapped.iloc[290:293] = np.nan
    edges, data = [*EDGES, ("temperature", "load")], {"horizon": 4, "known": ["temperature"]}
    first, second = (
        train(s, edges, data=data, model={"nfeat": "auto"}).predict(series)
        for s in (series, gapped)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_seasonal_target_follows_its_profile_through_an_outage():
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=2000, freq="10min")
    cycle = 2 * np.sin(2 * np.pi * np.arange(2000) / 144)
    series = pd.DataFrame(
        {"a": rng.random(2000), "y": cycle + 0.1 * rng.standard_normal(2000)}, time
    )
    found = train(series, [("a", "y")], data={"horizon": 12}, model={"nfeat": "auto"})
    series.iloc[1780:1820, 1] = np.nan
    rows = found.predict(series).query("origin == @time[1815]")
    assert abs(rows["prediction"] - cycle[1816:1828]).mean() < 0.6  # the last value: 3.3
