import numpy as np
import pandas as pd
import pytest

from dualflow.report import forecasts, page
from tests.systems import edge_list, tank, train


def sparse(frame):
    return frame.assign(outflow=frame["outflow"].where(np.arange(len(frame)) % 5 == 0))


def hub(frame):
    extra = np.random.default_rng(1).standard_normal((len(frame), 6))
    return frame.join(pd.DataFrame(extra, frame.index, list("abcdef")))


RUNS = {
    "horizons": (tank(), {"data": {"horizon": 3}}),
    "gat": (tank(), {"model": {"kind": "gat"}}),
    "present": (tank(), {"data": {"horizon": 0}, "model": {"hops": 2}}),
    "soft sensor": (sparse(tank()), {"data": {"soft_sensor": True, "targets": ["outflow"]}}),
    "no time, no intervals": (tank(60, dated=False), {}),
    "flat": (tank().assign(outflow=3.0), {}),
    "time zone": (tank().tz_localize("Asia/Tokyo"), {}),
    "many causes": (hub(tank()), {"graph": edge_list([(c, "tank") for c in hub(tank(9))])}),
}


@pytest.mark.parametrize("kind", RUNS)
def test_charts_hold_the_predictions_and_contributions_that_add_up(kind, report, page_data):
    series, settings = RUNS[kind]
    run = train(series, **settings)
    charts, predicted = page_data(report(run, series))["charts"], run.predict(series)
    assert {chart["target"] for chart in charts} == set(run.targets)
    assert {chart["step"] for chart in charts} == set(predicted["horizon"].agg(["min", "max"]))
    for chart in charts:
        rows = predicted[predicted["target"] == chart["target"]]
        rows = rows[rows["horizon"] == chart["step"]].set_index("time")
        if isinstance(rows.index, pd.DatetimeIndex):
            rows = rows.tz_localize(None).loc[pd.to_datetime(chart["x"], unit="ms")]
        else:
            rows = rows.loc[chart["x"].astype(int)]
        assert len(rows) == pytest.approx(len(series) / 5, abs=1)
        forecast = chart["forecast"]
        drawn = [chart["actual"], forecast, *(forecast + bound for bound in chart["bounds"])]
        np.testing.assert_allclose(
            chart["zero"] + chart["scale"] * np.stack(drawn, 1),
            rows[["actual", "prediction", "lower", "upper"]],
            atol=1e-4,
        )
        parts = chart["parts"].reshape(len(chart["causes"]), -1) * chart["units"][:, None]
        assert np.ptp(forecast - parts.sum(0)) < 1e-3


def test_overlapping_episodes_lie_end_to_end_with_breaks_between(report, page_data):
    series = pd.concat(tank(40, seed).reset_index().assign(lot=f"L{seed:02}") for seed in range(15))
    data = page_data(report(train(series, data={"episode": "lot"}), series))
    assert not data["axis"]["dates"]
    assert (np.diff(data["charts"][0]["x"]) > 0).all()
    assert data["breaks"] == [520, 560]


def test_a_long_series_is_thinned_to_real_rows_and_keeps_its_spike(report, page_data, monkeypatch):
    run, series = train(tank()), tank(4000)
    series.iloc[:400] = tank()
    series.loc[series.index[3333], "outflow"] = 500
    monkeypatch.setattr(forecasts, "MOST_POINTS", 4000)
    whole = page_data(report(run, series))
    monkeypatch.setattr(forecasts, "MOST_POINTS", 30)
    thin = page_data(report(run, series))
    assert whole["thinned"] is None
    assert thin["thinned"] == {"rows": 3680, "points": 30}
    for few, full in zip(thin["charts"], whole["charts"], strict=True):
        assert 20 <= len(few["x"]) <= 30
        assert few["actual"].max() == full["actual"].max()
        assert few["actual"].min() == full["actual"].min()
        same = np.isin(full["x"], few["x"])
        np.testing.assert_allclose(few["forecast"], full["forecast"][same], atol=1e-3)


def test_a_page_keeps_within_its_size(report, page_data, monkeypatch):
    run = train(tank(1500))
    size = report(run, tank(1500)).stat().st_size
    monkeypatch.setattr(page, "MOST_BYTES", size - 12_000)
    path = report(run, tank(1500))
    assert path.stat().st_size <= size - 12_000
    assert len(page_data(path)["charts"]) == 3

    monkeypatch.setattr(page, "MOST_BYTES", 0)
    data = page_data(report(run, tank(1500)))
    worst = data["names"][data["targets"]["target"][np.argmax(data["targets"]["naive"])]]
    assert [chart["target"] for chart in data["charts"]] == [worst]


def test_files_are_named_without_their_folders(project, report):
    files = project / "series.csv", project / "graph.csv"
    text = report(train(*files), files[0]).read_text("utf-8")
    assert "series: series.csv" in text
    assert "graph: graph.csv" in text
    assert project.name not in text
