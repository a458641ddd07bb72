import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dualflow.config import DataConfig
from dualflow.io.reading import read_series, read_table

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "flow": RANDOM.normal(120, 8, 400).round(1),
        "wave": RANDOM.gamma(4, 0.4, 400).round(2),
        "valve": RANDOM.uniform(40, 60, 400).round(1),
        "drift": RANDOM.normal(0, 100, 400).round(),
        "pump": RANDOM.integers(0, 2, 400).astype(float),
    },
    pd.date_range("2024", periods=400, freq="10min", unit="us"),
)
ROWS = [*range(40, 55), *range(350, 360)]


def holding(value, columns, rows=ROWS):
    table = CLEAN.copy()
    table.loc[table.index[rows], columns] = value
    return table


def read(table, **options):
    return read_series(DataConfig(**options), table)


def later(table, trained_on=CLEAN, **options):
    inferred = read(trained_on).inferred
    return read_table(table, DataConfig(**options), list(table), inferred=inferred)


def assert_values(table, expected):
    np.testing.assert_array_equal(table.frame, expected)


@pytest.mark.parametrize(
    ("code", "columns"),
    [
        (-200, ["flow"]),
        (99, ["wave"]),
        (99, ["wave", "valve"]),
        (-9999, list(CLEAN)[:4]),
        (-9999, ["pump"]),
        (999.9, ["flow"]),
        (float(np.float32(-999.9)), ["flow"]),
        (32767, ["drift"]),
        (-3276.8, ["flow"]),
        (9.96921e36, ["flow"]),
    ],
)
def test_a_recurring_code_is_missing(code, columns):
    table = read(holding(code, columns))
    assert_values(table, holding(np.nan, columns))
    assert "data.not_missing" in table.notes[0]
    assert_values(read(holding(code, columns), not_missing=[code]), holding(code, columns))


@pytest.mark.parametrize(
    ("value", "columns", "doubted"),
    [
        (0, ["flow", "valve"], False),
        (100, ["valve", "wave"], True),
        (99, ["valve"], True),
        (-350, ["flow"], True),
        (450, ["flow"], True),
        (-200, ["drift"], False),
        (99, ["flow", "drift"], False),
    ],
)
def test_a_real_state_is_kept(value, columns, doubted):
    table = read(holding(value, columns))
    assert_values(table, holding(value, columns))
    assert any("data.missing" in note for note in table.notes) == doubted


def test_a_code_is_missing_only_where_it_cannot_be_a_reading():
    dirty, expected = (holding(value, ["flow"]) for value in (-200, np.nan))
    dirty.loc[dirty.index[-5], ["wave", "drift"]] = -200
    expected.loc[dirty.index[-5], ["wave", "drift"]] = np.nan, -200
    assert_values(read(dirty), expected)


def test_several_codes_a_spike_and_a_dead_sensor():
    dirty, expected = (holding(value, ["wave"]).assign(dead=value) for value in (99, np.nan))
    dirty.iloc[:3, 1], expected.iloc[:3, 1] = [-9999, -9999, 1e6], [np.nan, np.nan, 1e6]
    assert_values(read(dirty), expected)


def test_test_rows_decide_nothing():
    only_late = holding(-9999, ["flow"], range(330, 400))
    assert read(only_late).inferred == read(CLEAN).inferred
    dirty = holding(-200, ["flow"])
    edited = dirty.copy()
    edited.iloc[320:, 0] = RANDOM.normal(-200, 5, 80)
    assert read(edited).inferred == read(dirty).inferred


def test_codes_are_blanked_before_resampling_and_in_later_files():
    dirty, expected = (holding(value, ["flow"], range(1, 400, 7)) for value in (-200, np.nan))
    assert_frame_equal(read(dirty, resample="1h").frame, read(expected, resample="1h").frame)
    for trained_on in (dirty, CLEAN):
        assert_values(later(dirty[:3], trained_on), expected[:3])


@pytest.mark.parametrize("code", [3.4028235e38, -3.4028234663852886e38, -999000, -888])
def test_a_code_is_blanked_however_many_digits_it_has(code):
    values = np.where(np.arange(200) % 20 == 5, code, 10 + np.arange(200) / 100)
    table = read_series(DataConfig(), pd.DataFrame({"a": values}))
    np.testing.assert_array_equal(table.frame.a.isna(), values == code)


@pytest.mark.parametrize("code", [-9999, 9999, -200, 999.9, 32767, 3.4028235e38])
def test_a_code_that_first_shows_after_training_is_missing(code):
    dirty, expected = (holding(value, ["flow"], [398, 399]) for value in (code, np.nan))
    assert_values(read(dirty), expected)
    assert_values(later(dirty), expected)
    assert "2 × " in later(dirty).notes[0]
    assert_values(later(dirty, not_missing=[code]), dirty)


def test_a_new_number_that_a_tag_can_read_or_climbs_to_is_kept():
    flood = CLEAN.copy()
    flood.iloc[-5:, 0] = [300, 600, 900, 999, 1040]
    flood.iloc[-1, 1:] = [99, 99, -200, 1]
    assert_values(later(flood), flood)


def opened_to(top, valve):
    """A valve that is opened wide twice in the training rows, and once after them."""
    valve = valve.copy()
    valve[40:60] = valve[200:220] = valve[350:370] = top
    return CLEAN.assign(valve=valve)


STEPPING = np.repeat(RANDOM.integers(2, 30, 40), RANDOM.integers(10, 30, 40))[:400].astype(float)


@pytest.mark.parametrize("top", [99, 99.9])
def test_a_valve_that_is_set_in_steps_may_be_opened_to_99(top):
    table = opened_to(top, STEPPING)
    table["twin"] = table.valve
    assert_values(read(table), table)
    assert_values(later(table, trained_on=table), table)


def test_a_valve_stays_a_reading_beside_a_tag_whose_code_is_99():
    table = opened_to(99, STEPPING)
    dirty, expected = (table.assign(wave=holding(v, ["wave"]).wave) for v in (99, np.nan))
    assert_values(read(dirty), expected)


def test_a_moving_valve_is_borne_out_by_its_effect():
    table = opened_to(99, RANDOM.uniform(15, 35, 400).round(1))
    assert read(table).frame.valve.isna().sum() == 60
    table["flow"] += 2 * table.valve
    assert_values(read(table), table)


def test_rain_rests_at_zero_but_is_no_setting():
    rain = np.where(RANDOM.random(400) < 0.1, RANDOM.gamma(1, 0.5, 400).round(2), 0)
    rain[ROWS] = 99.99
    assert read(CLEAN.assign(rain=rain)).frame.rain.isna().sum() == len(ROWS)


@pytest.mark.parametrize(
    "values",
    [(8 + 3 * np.sin(np.arange(400) / 40)).round(), RANDOM.normal(8, 1, 40).round(1).repeat(10)],
    ids=["coarse", "held"],
)
def test_a_sensor_that_only_seems_to_rest_is_no_setting(values):
    values = values.copy()
    values[50:60] = values[200:210] = 99
    assert read(CLEAN.assign(wind=values)).frame.wind.isna().sum() == 20
