from functools import cache

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.data import plant
from dualflow.data.conditioning.recognised import Limit
from dualflow.data.conditioning.recognition import recognise
from dualflow.data.plant import Plant, record
from dualflow.data.readings import Readings
from dualflow.data.table import Table

ROWS = 2000
ROW = np.arange(ROWS)
TRAINING, VALIDATION = ROW < 1400, (ROW >= 1400) & (ROW < 1600)
TAGS = ["intake_flow", "north_pressure", "raw_ph", "raw_turbidity", "train_a_charge", "raw_toc"]
seeds = pytest.mark.parametrize("seed", range(3))


@cache
def whole(seed):
    return Plant(seed).simulate(ROWS, seed)


def recorded(seed, *troubles):
    return record(whole(seed)[TAGS], troubles)


def recognised(frame, **data):
    return recognise(Table(frame), TRAINING, VALIDATION, DataConfig(**data))


@seeds
@pytest.mark.parametrize("digits", [2, 12])
def test_nothing_is_set_aside_on_a_healthy_plant(seed, digits):
    table = Table(whole(seed).round(digits))
    found = recognised(table.frame)
    assert not found.notes
    assert Readings.of(table, found).table is table
    assert found.fences.find(table).mask.mean() < 1e-4


@seeds
@pytest.mark.parametrize(("ramp", "noise"), [(0, 0), (0, 0.05), (6, 0), (6, 0.05)])
def test_shutdowns_are_found_with_the_way_down_and_up(seed, ramp, noise):
    stops = [plant.Shutdown(at, 50, ramp=ramp, noise=noise) for at in (200, 600, 1000, 1500, 1800)]
    frame = recorded(seed, *stops)
    spoiled = (frame != recorded(seed)).any(axis=1).to_numpy()
    found = recognised(frame)
    seen = Readings.of(Table(frame), found).upsets_in_hindsight(TRAINING | VALIDATION).rows
    assert (seen != (spoiled & (ROW < 1600))).sum() <= 4 * 4
    assert found.fences.find(Table(frame)).rows[1800:1850].all()
    assert "Shutdowns" in found.notes[0] and "data.as_read" in found.notes[-1]


@seeds
@pytest.mark.parametrize("tag", TAGS[:3])
@pytest.mark.parametrize(("value", "rows"), [(0, 4), (0, 300), (99999, 1), (-99999, 12)])
def test_a_dead_or_wild_sensor_is_upset_alone(seed, tag, value, rows):
    frame = recorded(seed, plant.Stuck(tag, 1200, rows, value))
    upsets = recognised(frame).fences.find(Table(frame))
    assert upsets.cells[1200 : 1200 + rows, TAGS.index(tag)].all()
    assert upsets.mask.sum() <= rows + 5


def test_modes_floods_and_switches_are_no_upsets():
    frame = recorded(0)
    frame["pump"] = frame["raw_ph"] * (ROW % 200 < 120)
    frame["sun"] = frame["raw_toc"] * np.sin(ROW * 2 * np.pi / 96).clip(0)
    frame["healthy"] = 1.0 * (abs(ROW - 500) > 10)
    frame["flood"] = frame["raw_toc"] + 900 * np.exp(-(((ROW - 1500) / 30) ** 2))
    for columns in (list(frame), ["pump", "sun"]):
        assert not recognised(frame[columns]).fences.find(Table(frame)).mask.any()
    nightly = recorded(0, *(plant.Shutdown(at, 80) for at in range(0, ROWS, 288)))
    assert not recognised(nightly).fences.find(Table(nightly)).mask.any()


@pytest.mark.parametrize("rows", [305, 330, 355, 905, 1702])
def test_later_rows_change_no_earlier_upset(rows):
    troubles = plant.Shutdown(300, 50, ramp=5), plant.Stuck("raw_ph", 900, 9, 9999)
    frame = recorded(0, *troubles, plant.Stuck("intake_flow", 1700, 4))
    found = recognised(frame)
    assert (
        found.fences.find(Table(frame[:rows])).mask == found.fences.find(Table(frame)).mask[:rows]
    ).all()


def test_test_rows_decide_nothing():
    frame = recorded(0, plant.Shutdown(1570, 60), plant.Interpolated("raw_toc", 6))
    other = frame.copy()
    other[1600:] = np.random.default_rng(0).standard_normal((400, len(TAGS)))
    assert repr(recognised(frame)) == repr(recognised(other))


@seeds
@pytest.mark.parametrize(("every", "jitter"), [(2, 0), (12, 0), (10, 6), (48, 0)])
@pytest.mark.parametrize("digits", [4, 15])
def test_an_interpolated_tag_reads_as_it_did_live(seed, every, jitter, digits):
    habit = plant.Interpolated("raw_toc", every, jitter)
    frame = recorded(seed, habit).round(digits)
    found = recognised(frame)
    assert list(found.interpolated) == ["raw_toc"]
    points = Readings.of(Table(frame), found).table.frame["raw_toc"].to_numpy()
    assert set(np.flatnonzero(~np.isnan(points[:-1]))) <= set(habit.stored(ROWS))
    for rows in range(1700, 1730):
        for shown in frame[:rows], record(recorded(seed)[:rows], [habit]).round(digits):
            known = Readings.of(Table(shown), found).table.frame["raw_toc"].to_numpy()
            np.testing.assert_array_equal(known[1690:-1], points[1690 : rows - 1])


def test_true_ramps_counters_and_smooth_tags_are_not_interpolated():
    rng = np.random.default_rng(0)
    knots = rng.integers(30, 80, 60).cumsum()
    frame = pd.DataFrame(
        {
            "triangle": abs(ROW % 30 - 15) * 0.37,
            "sawtooth": ROW % 41 * -0.37,
            "ramp and rest": np.interp(ROW, ROW[::10], rng.random(100).repeat(2)),
            "long ramps": np.interp(ROW, knots, rng.random(60)),
            "filling": np.repeat(rng.choice([-0.31, 0.17, 0.23], 200), 10).cumsum(),
            "tank": np.interp(ROW, knots // 4, 30 * (ROW[:60] % 2) + rng.random(60), period=800),
            "total": np.repeat(rng.random(200), 10).cumsum(),
            "sine": np.sin(ROW / 20),
            "rounded sine": np.sin(ROW / 20).round(2),
        }
    )
    assert not recognised(frame).interpolated


@seeds
def test_a_soft_sensors_held_values_are_blanked_but_a_coarse_sensors_are_not(seed):
    frame = recorded(seed, plant.Held("raw_toc", 24, 8), plant.Held("raw_turbidity", 24))
    frame["raw_ph"] = frame["raw_ph"].rolling(40, min_periods=1).mean().round(1)
    assert not recognised(frame).held
    found = recognised(frame, soft_sensor=True, targets=["raw_toc", "raw_ph"])
    assert found.held == ("raw_toc",)
    expected = recorded(seed, plant.Sparse("raw_toc", 24, 8))["raw_toc"]
    assert Readings.of(Table(frame), found).table.frame["raw_toc"].equals(expected)


def test_counters_give_their_rate_across_gaps_and_resets():
    counters = plant.Counter("hours"), plant.Counter("total", "intake_flow", resets=[500, 1900])
    frame = recorded(0, *counters, plant.Outage("hours", 100, 5))
    found = recognised(frame)
    assert found.counters == ("hours", "total")
    rates = Readings.of(Table(frame), found).with_rates().table.frame
    np.testing.assert_allclose(rates["hours"].dropna(), 1 / 12)
    expected = (frame["intake_flow"] / 12).mask(np.isin(ROW, [0, 500, 1900]))
    np.testing.assert_allclose(rates["total"], expected)
    assert not found.fences.find(Table(frame)).mask.any()


@seeds
def test_limits_and_angles(seed):
    troubles = [
        plant.Clipped("raw_turbidity", low=20),
        plant.Switch("north_pressure", 4),
        plant.Angle("train_a_charge", north=-5, degrees=15),
    ]
    frame = recorded(seed, *troubles)
    frame["signed"] = (frame["train_a_charge"] + 5) % 360 - 180
    frame["trips"] = (frame["raw_ph"] + 340) * (ROW % 200 < 120)
    found = recognised(frame)
    assert found.angles == ("signed", "train_a_charge")
    limits = {"raw_turbidity": Limit(20), "north_pressure": Limit(0, 1), "trips": Limit(0)}
    assert found.limits == limits


@seeds
def test_a_slow_interpolated_tag_is_found_though_rounding_leaves_it_few_slopes(seed):
    rng = np.random.default_rng(seed)
    stored, walk = rng.integers(3, 20, 160).cumsum(), 0.05 * rng.standard_normal(ROWS).cumsum()
    frame = pd.DataFrame({"slow": np.interp(ROW, stored, 30 + walk[stored]).round(3)})
    assert list(recognised(frame).interpolated) == ["slow"]


def test_a_counter_that_drops_out_has_no_leap_in_its_rate():
    frame = pd.DataFrame({"total": 1e6 + 3.0 * ROW})
    frame.iloc[500:504] = 0
    rates = Readings.of(Table(frame), recognised(frame)).with_rates().table.frame["total"]
    assert rates.max() == 3 and rates[505:].eq(3).all()


def test_a_direction_that_reads_zero_in_calms_is_an_angle():
    rng = np.random.default_rng(0)
    wind = (240 + 60 * np.sin(ROW / 30) + 30 * rng.standard_normal(ROWS)) % 360
    assert recognised(pd.DataFrame({"wind": wind * (rng.random(ROWS) > 0.1)})).angles == ("wind",)


@pytest.mark.parametrize(("every", "mode"), [(336, True), (300, False)])
def test_a_stop_every_sunday_is_a_mode_but_as_many_on_other_days_are_not(every, mode):
    frame = recorded(0, *(plant.Shutdown(at, 48) for at in range(100, 1600, every)))
    step = pd.Timedelta("30min")
    table = Table(frame.set_axis(pd.date_range("2024", periods=ROWS, freq=step)), step=step)
    found = recognise(table, TRAINING, VALIDATION, DataConfig())
    assert found.fences.find(table).mask.any() != mode
