"""The accuracy benchmark: its scores, and that its peers learn without looking ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dualflow
from scripts.accuracy import boosting, hours, hours_peers, peers
from scripts.accuracy.cache import cached, forecast_path
from scripts.accuracy.cases import Case
from scripts.accuracy.features import Features
from scripts.accuracy.panel import Forecast, Panel
from scripts.accuracy.scores import conformal, most_volatile, score
from scripts.accuracy.tasks import Task
from scripts.accuracy.zero_shot import sample


@pytest.fixture
def task() -> Task:
    """Hourly demand that follows the clock and a known price, and a meter that lags it."""
    rng, rows = np.random.default_rng(0), np.arange(1000)
    price = rng.standard_normal(len(rows))
    demand = 50 + 10 * np.sin(2 * np.pi * rows / 24) - 2 * price + rng.normal(0, 0.5, len(rows))
    meter = np.roll(demand, 3) + rng.normal(0, 0.5, len(rows))
    meter[rng.random(len(rows)) < 0.05] = np.nan
    times = pd.date_range("2024-01-01", periods=len(rows), freq="h", name="time")
    series = pd.DataFrame({"price": price, "demand": demand, "meter": meter}, times)
    graph = pd.DataFrame(np.eye(3, k=1, dtype=int), series.columns, series.columns)
    return Task("toy", series, graph, 4, known=("price",))


def truth(panel: Panel) -> Forecast:
    val, test = (np.nan_to_num(panel.change(part, panel.held_out)) for part in ("val", "test"))
    return Forecast(panel.held_out, val + test)


def test_each_reading_is_a_label_once_per_step_in_its_own_part(task):
    panel = Panel(task)
    for part, rows in [("val", slice(700, 800)), ("test", slice(800, None))]:
        counts = (~np.isnan(panel.change(part))).sum(0)
        assert (task.series[task.targets][rows].count().to_numpy() == counts.T).all()


def test_rmse_is_a_geometric_mean_of_shares(task):
    panel = Panel(task)
    exact = truth(panel)
    shrunk = replace(exact, change=exact.change * np.array([[0.2], [0.8]]))
    assert score(panel, shrunk).rmse == pytest.approx((0.8 * 0.2) ** 0.5)


def test_interval_score_is_width_and_twenty_times_the_miss(task):
    panel = Panel(task)
    exact = truth(panel)
    y, size = exact.change, np.abs(exact.change)
    above = score(panel, Forecast(exact.origins, 2 * y, lower=y + size, upper=y + 4 * size))
    around = score(panel, Forecast(exact.origins, 2 * y, lower=y - size, upper=y + size))
    assert (above.interval, above.coverage) == pytest.approx((23, 0))
    assert (around.interval, around.coverage, around.volatile_coverage) == pytest.approx((2, 1, 1))


def test_a_skipped_label_spoils_the_score_unless_it_is_outside_the_sample(task):
    panel = Panel(task)
    change = truth(panel).change / 2
    change[:, 1] = np.nan
    partial = Forecast(panel.held_out, change)
    assert np.isnan(score(panel, partial).rmse)
    assert score(panel, partial, sample=partial.at(sample(panel)[1])).rmse == pytest.approx(0.5)


def test_conformal_intervals_hold_nine_in_ten(task):
    panel = Panel(task)
    exact = truth(panel)
    noise = np.random.default_rng(1).standard_t(3, exact.change.shape) * panel.steps
    forecast = conformal(panel, replace(exact, change=exact.change + noise))
    assert 0.9 <= score(panel, forecast, "val").coverage < 0.92
    assert score(panel, forecast).coverage == pytest.approx(0.9, abs=0.04)


def test_volatile_origins_start_at_a_shock_and_not_before(task):
    task.series.iloc[900, 1] += 1000
    chosen = most_volatile(Panel(task), np.arange(890, 940))[:, 0]
    assert (890 + np.flatnonzero(chosen)).tolist() == [900, 901, 902, 903, 904]


def test_inputs_read_only_known_columns_beyond_the_origin(task):
    origin, steps = 850, np.arange(1, 201)

    def inputs(series: pd.DataFrame) -> np.ndarray:
        features = Features(Panel(replace(task, series=series)))
        seasons = features.seasons(np.array(origin), steps, np.arange(3)[:, None])
        return np.r_[
            features.memory[origin].flat, seasons.flat, features.known(origin + steps).flat
        ]

    later, now = task.series.copy(), task.series.copy()
    later.iloc[origin + 1 :, 1:] += 100
    now.iloc[origin, 1:] += 100
    np.testing.assert_array_equal(inputs(later), inputs(task.series))
    assert not np.allclose(inputs(now), inputs(task.series))


@pytest.mark.parametrize(
    ("peer", "limit"),
    [("seasonal naive", 0.6), ("LightGBM", 0.3), ("STID", 0.45), ("PyG GATv2", 0.3)],
)
def test_peers_learn_the_season_and_the_causes(task, peer, limit):
    panel = Panel(task)
    assert score(panel, hours_peers.PEERS[peer](panel)).rmse < limit


def test_one_lightgbm_can_serve_all_targets(task):
    panel = Panel(task)
    assert score(panel, boosting.lightgbm(panel, trees=60, most_models=1)).rmse < 0.3


def test_quick_lightgbm_learns_a_lagged_cause(task):
    case = Case(task.name, task.series[["demand", "meter"]], task.graph, nfeat=4, horizon=1)
    assert peers.score(case, peers.lightgbm(case, quick=True)) < 0.35


def test_cached_forecasts_are_not_made_again(task, tmp_path):
    panel = Panel(task)
    made = conformal(panel, replace(hours_peers.seasonal_naive(panel), seconds=2.5))
    path = forecast_path(tmp_path, task.name, "some peer")
    cached(path, lambda _: made, panel)
    again = cached(path, lambda _: pytest.fail("The peer ran again."), panel)
    assert score(panel, again) == score(panel, made)


def test_dualflow_is_scored_on_the_labels_that_it_evaluates(task):
    panel = Panel(task)
    run = dualflow.fit(task.series, task.graph, data={"horizon": 4}, train={"epochs": 1})
    scores = score(panel, hours.as_forecast(panel, run.predict(task.series)))
    metrics = run.evaluate()
    assert scores.rmse == pytest.approx(hours.rmse_share(metrics, "rmse"), rel=1e-3)
    covered = np.average(metrics["coverage"], weights=metrics["n"])
    assert scores.coverage == pytest.approx(covered, abs=0.01)


def test_tables_keep_simulated_tasks_out_of_the_mean(task, tmp_path):
    tasks = [replace(task, name=name, horizon=h) for name, h in [("tep", 1), ("a", 2), ("b", 8)]]
    lines = hours.tables(tasks, tmp_path, ["seasonal naive"]).splitlines()[4:8]
    names, shares = zip(*(line.split(" | ")[:2] for line in lines), strict=True)
    assert names[2:] == ("| geometric mean, real data", "| `tep` (1), simulated")
    assert float(shares[2]) == pytest.approx((float(shares[0]) * float(shares[1])) ** 0.5, abs=2e-3)
