from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from dualflow.config import load_config
from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.graph import CausalGraph
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.data.task import build_task
from dualflow.data.time.clock import Season
from dualflow.data.time.durations import DAY
from dualflow.data.windows.build import build_series
from dualflow.data.windows.lags import Lags

nan = np.nan


def series(b, starts=(0,), kept=None, task=None, index=None, **data):
    """Columns a and b on a scale that leaves the numbers as they are."""
    config = load_config({"data": data, "model": {"nfeat": 2}})
    frame = pd.DataFrame({"a": np.arange(len(b), dtype=float), "b": b}, index, dtype=float)
    posed, _ = build_task(CausalGraph(("a", "b"), (("a", "b"),)), (), config)
    scaling = Scaling(*np.array([[0.0] * 2, [1] * 2, [0] * 2, [100] * 2]))
    readings = Readings.of(Table(frame, np.array(starts)), Conditioning())
    return build_series(readings, replace(posed, **task or {}), scaling, kept=kept)


def window(found, origin, channel=1):
    return found.inputs(torch.tensor([origin])).windows[channel, :, 0].tolist()


def test_an_open_gap_holds_the_last_reading_a_closed_one_is_bridged_and_neither_is_a_label():
    found = series([nan, 5, nan, nan, nan, 9], task={"lags": Lags(4, 4)})
    assert window(found, 0) == [0] * 4
    assert window(found, 4) == [5] * 4 and window(found, 5) == [6, 7, 8, 9]
    assert found.origins().tolist() == [3, 4, 5]
    assert found.origins(np.ones(6, bool)).tolist() == [4]


def test_blocks_are_means_of_what_was_known_at_the_origin():
    values = np.random.default_rng(0).standard_normal(60)
    values[[10, 11, 30, *range(44, 56)]] = nan
    found = series(values, task={"lags": Lags(2, 2, (5, 9, 20))})
    for origin in range(19, 60):
        past = pd.Series(values[: origin + 1]).interpolate().to_numpy()[::-1]
        expected = [past[a:b].mean() for a, b in [(9, 20), (5, 9), (2, 5), (1, 2), (0, 1)]]
        np.testing.assert_allclose(window(found, origin), expected, atol=3e-4)
    assert np.isnan(window(found, 18)).tolist() == [True] + [False] * 4


def test_a_profile_follows_the_wall_clock_across_a_clock_change():
    index = pd.date_range("2024-03-25", periods=240, freq="h", tz="Europe/Berlin")
    lags = Lags(2, 2, seasons=(Season(24, DAY, (1, 4)),))
    found = series(index.hour, task={"lags": lags}, index=index, horizon=2)
    origin = index.get_loc("2024-04-02 09:00")
    assert found.inputs(torch.tensor([origin])).seasons.flatten().tolist() == [0, 1, 2] * 2
    assert found.inputs(torch.tensor([23])).seasons.isnan().all()


def test_the_mean_profile_keeps_weekends_and_working_days_apart():
    index = pd.date_range("2024-01-01", periods=24 * 21, freq="h")
    lags = Lags(2, 2, seasons=(Season(24, DAY, (4,)),))
    found = series(5.0 * (index.day_of_week >= 5), task={"lags": lags}, index=index, horizon=3)
    origins = torch.tensor([index.get_loc(f"2024-01-{day} 22:00") for day in (12, 14, 16)])
    assert found.inputs(origins).seasons[0].T.tolist() == [[0, 0, 5, 5], [0, 0, -5, -5], [0] * 4]


def test_a_known_column_is_read_ahead_and_rows_that_hold_only_it_are_the_future():
    found = series([1, 2, 3, nan, nan], known=["a"], horizon=3)
    assert found.origins().tolist() == [1, 2]
    np.testing.assert_array_equal(found.inputs(torch.tensor([2])).known.flatten(), [1, 2, nan])


def test_a_late_column_is_read_only_once_it_has_arrived():
    assert window(series([1, 2, 3, 4, 5, 6], task={"delays": {"b": 3}}), 5) == [2, 3]


def test_an_angle_takes_the_short_way_round():
    found = series([340, 350, 10, 20, 200], task={"angles": ("b",)})
    assert window(found, 2) == [-10, 10]
    assert found.labels(torch.tensor([0, 1, 2])).flatten().tolist() == [-10, 10, 20]


def test_nothing_crosses_the_start_of_a_stretch():
    found = series([1, 2, 3, nan, 5, 6], starts=(0, 3))
    assert window(found, 3) == [0, 0]
    assert found.origins().tolist() == [1, 2, 4, 5]
    labels = found.labels(found.origins()).flatten().numpy()
    np.testing.assert_array_equal(labels, [3, nan, 6, nan])
    assert window(found, 3, channel=0) == [3, 3]


def test_excluded_rows_are_neither_inputs_nor_labels():
    found = series([1, 2, 3, 99, 5, 6, 7], kept=np.arange(7) != 3)
    assert found.origins(np.ones(7, bool)).tolist() == [1, 5]
    assert found.values.max() == 7


def test_each_label_belongs_to_the_split_of_its_own_row():
    found, training = series([1, 2, 3, 4, 5, 6], horizon=2), np.arange(6) < 4
    labels = found.labels(found.origins(training), training)[0].numpy()
    np.testing.assert_array_equal(labels, [[3, 4], [4, nan]])


def test_scaling_uses_the_given_rows_and_survives_flat_and_empty_columns():
    frame = pd.DataFrame({"a": [1.0, 3, 100], "flat": [0.1] * 3, "empty": [nan, nan, 1]})
    scaling = Scaling.fit(Table(frame), list(frame), np.array([True, True, False]))
    np.testing.assert_array_equal(scaling.mean, [2, 0.1, nan])
    np.testing.assert_array_equal(scaling.spread, [1, 0, nan])
    assert (scaling.scale > 0).all()
