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
    assert read(only_late).settled == read(CLEAN).settled
    dirty = holding(-200, ["flow"])
    edited = dirty.copy()
    edited.iloc[320:, 0] = RANDOM.normal(-200, 5, 80)
    assert read(edited).settled == read(dirty).settled


def test_codes_are_blanked_before_resampling_and_in_later_files():
    dirty, expected = (holding(value, ["flow"], range(1, 400, 7)) for value in (-200, np.nan))
    assert_frame_equal(read(dirty, resample="1h").frame, read(expected, resample="1h").frame)
    for settled, wanted in ((read(dirty).settled, expected), (read(CLEAN).settled, dirty)):
        assert_values(read_table(dirty[:3], DataConfig(), list(CLEAN), settled=settled), wanted[:3])


@pytest.mark.parametrize("code", [3.4028235e38, -3.4028234663852886e38, -999000, -888])
def test_a_code_is_blanked_however_many_digits_it_has(code):
    values = np.where(np.arange(200) % 20 == 5, code, 10 + np.arange(200) / 100)
    table = read_series(DataConfig(), pd.DataFrame({"a": values}))
    np.testing.assert_array_equal(table.frame.a.isna(), values == code)
