import json

import numpy as np
import pandas as pd
import pytest

from dualflow.api.inputs import read_for
from dualflow.model.subset import select
from dualflow.report.forecasts import forecasts
from dualflow.report.render import as_text
from tests.report.pages import revive
from tests.systems import edge_list, tank, train


def sparse(frame):
    return frame.assign(outflow=frame["outflow"].where(np.arange(len(frame)) % 5 == 0))


def hub(frame):
    extra = np.random.default_rng(1).standard_normal((len(frame), 6))
    return frame.join(pd.DataFrame(extra, frame.index, list("abcdef")))


RUNS = {
    "horizons": (tank().tz_localize("Asia/Tokyo"), {"data": {"horizon": 3}}),
    "gat": (tank(), {"model": {"kind": "gat"}}),
    "present": (tank(), {"data": {"horizon": 0}, "model": {"hops": 2}}),
    "soft sensor": (sparse(tank()), {"data": {"soft_sensor": True, "targets": ["outflow"]}}),
    "no time, no intervals": (tank(60, dated=False), {}),
    "flat": (tank().assign(outflow=3.0), {}),
    "many causes": (hub(tank()), {"graph": edge_list([(c, "tank") for c in hub(tank(9))])}),
}


@pytest.fixture(scope="module")
def run():
    return train(tank(), data={"horizon": 6})


def at(predicted, column, times, dates):
    """The rows of `predict` whose `column` holds these times of a page."""
    rows = predicted.set_index(column)
    if dates:
        return rows.tz_localize(None).loc[pd.to_datetime(times, unit="ms")]
    return rows.loc[times.astype(int)]


def assert_as_predicted(data, predicted):
    for chart in data["charts"]:
        own = predicted[predicted["target"] == chart["target"]]
        for slot, step in enumerate(data["shown"]):
            rows = at(own[own["horizon"] == step], "time", chart["x"], data["axis"]["dates"])
            forecast = chart["forecast"][slot]
            drawn = [chart["actual"], forecast, *(forecast + chart["offsets"][:, slot])]
            wanted = rows[["actual", "prediction", "lower", "upper"]]
            np.testing.assert_allclose(np.stack(drawn, 1), wanted, rtol=1e-3, atol=5e-3)
            total = chart["constant"][slot] + chart["parts"][:, slot].sum(0)
            np.testing.assert_allclose(total, forecast, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("kind", RUNS)
def test_charts_hold_the_predictions_and_contributions_that_add_up(kind, report, page_data):
    series, settings = RUNS[kind]
    run = train(series, **settings)
    data, predicted = page_data(report(run, series)), run.predict(series)
    assert {chart["target"] for chart in data["charts"]} == set(run.targets)
    assert data["shown"] == sorted(set(predicted["horizon"]))
    assert len(data["charts"][0]["x"]) == pytest.approx(len(series) / 5, abs=1)
    assert_as_predicted(data, predicted)


def test_fans_and_errors_by_horizon_are_those_of_predict_and_eval(run, report, page_data):
    data, predicted, metrics = page_data(report(run, tank())), run.predict(tank()), run.evaluate()
    assert len(data["origins"]) == 80
    for chart in data["charts"]:
        rows = at(
            predicted[predicted["target"] == chart["target"]], "origin", data["origins"], True
        )
        fans = chart["fans"]
        drawn = [fans["actual"][:, -6:], fans["forecast"], *(fans["forecast"] + fans["offsets"])]
        np.testing.assert_allclose(
            (np.stack(drawn, 2) + fans["level"][:, None, None]).reshape(-1, 4),
            rows[["actual", "prediction", "lower", "upper"]],
            atol=2e-2,
        )
        own = metrics[metrics["target"] == chart["target"]]
        wanted = own[["rmse", "rmse_linear", "rmse_last", "mae", "coverage", "n"]]
        np.testing.assert_allclose(chart["errors"].T, wanted, rtol=1e-5)


def test_overlapping_episodes_lie_end_to_end_with_breaks_between(report, page_data):
    series = pd.concat(tank(40, seed).reset_index().assign(lot=f"L{seed:02}") for seed in range(15))
    data = page_data(report(train(series, data={"episode": "lot"}), series))
    chart = data["charts"][0]
    assert not data["axis"]["dates"]
    assert (np.diff(chart["x"]) > 0).all()
    assert chart["x"][chart["joined"] == 0].tolist() == [483, 523, 563]


def test_lines_stop_at_rows_that_were_not_scored(run):
    series = tank()
    series.iloc[370:373, -1] = np.nan
    subset = select(run.model, read_for(run.model, series), None, True)
    subset.samples.rows[340:350] = False
    edges = pd.DataFrame(run.model.task.links).assign(importance=0, contribution=0)
    data = forecasts(run.model, subset, edges, {"outflow": {}}, 10**6)
    [chart] = json.loads(as_text(data), object_hook=revive)["charts"]
    times = pd.to_datetime(chart["x"], unit="ms")
    assert times[chart["joined"] == 0].tolist() == series.index[[320, 350]].tolist()
    assert times[chart["read"] == 0].tolist() == series.index[[320, 350, 370, 371, 372]].tolist()


def test_a_long_series_is_thinned_to_real_rows_and_keeps_its_spike(run, report, page_data, budgets):
    series = tank(2000)
    series.iloc[:400] = tank()
    series.loc[series.index[1333], "outflow"] = 15
    budgets(page_bytes=report(run, tank()).stat().st_size + 50_000)
    data = page_data(report(run, series))
    assert data["rows"] == 1680 > data["points"] and len(data["charts"]) == 3
    assert_as_predicted(data, run.predict(series))
    for chart in data["charts"]:
        assert len(chart["x"]) == data["points"]
        readings = series[chart["target"]][320:]
        ends = chart["actual"].min(), chart["actual"].max()
        assert ends == pytest.approx((readings.min(), readings.max()), abs=1e-4)


def test_a_page_gives_up_horizons_then_points_then_targets(run, report, page_data, budgets):
    series = pd.concat([tank(), tank(1100)[400:]])
    size, found = report(run, series).stat().st_size, []
    for less in (200_000, 450_000):
        budgets(page_bytes=size - less)
        path = report(run, series)
        assert path.stat().st_size <= size - less
        found.append(page_data(path))
    assert [(len(data["charts"]), data["points"] == data["rows"]) for data in found] == [
        (3, True),
        (3, False),
    ]
    assert 2 < len(found[0]["shown"]) < 6
    assert found[1]["shown"] == [1, 6]

    budgets(page_bytes=0)
    data = page_data(report(run, series))
    worst = data["targets"].set_index("target")["naive"].idxmax()
    assert [chart["target"] for chart in data["charts"]] == [worst]


def test_the_report_names_files_without_their_folders_and_checks_the_graph(project, page_data):
    path = train(project / "series.csv", project / "graph.csv").report(out="page.html")
    text = path.read_text("utf-8")
    assert "series: series.csv" in text
    assert "graph: graph.csv" in text
    assert project.name not in text
    edges = page_data(path)["edges"].set_index(["cause", "effect"])
    assert edges["verdict"]["rain", "river"] == "supported"
