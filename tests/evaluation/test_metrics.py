import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from dualflow.errors import DualFlowError
from dualflow.evaluation.metrics import Verdict
from tests.systems import tank, train


def test_metrics_are_those_of_the_predictions(tank_run):
    series, metrics = tank(1500), tank_run.evaluate().set_index(["target", "horizon"])
    forecasts = tank_run.predict().dropna().query("time >= @series.index[1200]")
    for (target, horizon), rows in forecasts.groupby(["target", "horizon"]):
        actual, last = series.loc[rows["time"], target], series.loc[rows["origin"], target]
        assert rows["actual"].tolist() == actual.tolist()
        expected = {
            "n": 300,
            "rmse": root_mean_squared_error(actual, rows["prediction"]),
            "mae": mean_absolute_error(actual, rows["prediction"]),
            "r2": r2_score(actual, rows["prediction"]),
            "rmse_last": root_mean_squared_error(actual, last),
            "coverage": rows["actual"].between(rows["lower"], rows["upper"]).mean(),
        }
        found = metrics.loc[(target, horizon), list(expected)].to_dict()
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_share_of_new_readings(tank_run, level):
    later = tank(3000, seed=1).shift(100, freq="D")
    assert tank_run.evaluate(later, level=level)["coverage"].mean() == pytest.approx(
        level, abs=0.04
    )


def test_intervals_stay_empty_with_too_few_labels():
    run = train(tank(120))
    assert run.predict()[["lower", "upper"]].isna().all(axis=None)
    assert run.predict(level=0.5)["lower"].notna().all()
    assert "too few validation labels" in " ".join(run.evaluate().attrs["notes"])
    with pytest.raises(DualFlowError, match="between 0 and 1"):
        run.predict(level=90)


def test_the_verdict_says_plainly_when_the_model_loses():
    metrics = pd.DataFrame({"target": [*"abc"], "n": 9, "rmse": [2.0, 0.8, 0], "coverage": np.nan})
    metrics = metrics.assign(rmse_linear=metrics["rmse"], rmse_last=[1, 1, 0])
    metrics = metrics.assign(rmse_simple=metrics["rmse_last"])
    metrics.attrs["simple"] = dict.fromkeys("abc", "the last value")
    lines = Verdict.of(metrics, "test").sentences()
    assert "loses to the last value by 26%" in lines[0] and "adds nothing" in lines[0]
    assert lines[1].endswith("1 of 3 targets: a.") and lines[2].endswith("1 of 3 targets: c.")


def test_latest_is_the_last_full_forecast_and_names_doubtful_inputs(tank_run):
    series = tank(1500).iloc[:100].copy()
    series.iloc[-2:, 0], series.iloc[-20:, 1], series.iloc[-1, 2] = np.nan, np.nan, 500
    latest, every = tank_run.predict(series, latest=True), tank_run.predict(series)
    pd.testing.assert_frame_equal(latest, every.tail(6).reset_index(drop=True), rtol=1e-4)
    assert (latest["time"] - series.index[-1] == latest["horizon"] * pd.Timedelta("10min")).all()
    stale, outside = latest.attrs["notes"]
    assert (
        "rain (2 steps old)" in stale
        and "valve (20 steps old)" in stale
        and "river (500" in outside
    )


def test_predict_refuses_a_short_table_and_another_step(tank_run):
    with pytest.raises(DualFlowError, match="3 rows without a gap"):
        tank_run.predict(tank(2))
    with pytest.raises(DualFlowError, match="every 20min"):
        tank_run.predict(tank().iloc[::2])


def test_the_last_value_of_a_sparse_target_is_its_last_reading():
    series = tank(2400)
    series["outflow"] = series["outflow"].cumsum().where(np.arange(2400) % 24 == 0)
    metrics = train(series).evaluate().set_index("target")
    steps = series["outflow"].dropna().diff().iloc[80:]
    assert metrics.loc["outflow", "rmse_last"] == pytest.approx((steps**2).mean() ** 0.5, 1e-4)


def test_the_callers_torch_modes_change_nothing(tmp_path):
    expected = train(tank()).evaluate()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            metrics = train(tank()).evaluate()
    finally:
        torch.set_default_dtype(torch.float32)
    metrics.to_parquet(tmp_path / "metrics.parquet")
    assert pd.read_parquet(tmp_path / "metrics.parquet").equals(expected)
