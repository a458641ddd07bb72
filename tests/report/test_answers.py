"""The pages of the other questions, from answers that are made by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dualflow.budgets import BUDGETS
from dualflow.causal.discovery.result import Discovery
from dualflow.causal.incidents.findings import Diagnosis, Timeline
from dualflow.causal.what_if.answer import Answer
from dualflow.data.graph import CausalGraph
from dualflow.evaluation.backtest import Backtest, Period
from dualflow.evaluation.metrics import Verdict
from dualflow.report.backtest import write_backtest
from dualflow.report.discovery import write_discovery
from dualflow.report.incidents import write_monitor, write_root_cause
from dualflow.report.what_if import write_what_if
from tests.report.pages import NAMES, ranges

A, B, C = NAMES["rain"], NAMES["valve"], NAMES["tank"]
SOURCE = "/home/ann/<b>march.csv"
TIMES = pd.date_range("2024-03-01", periods=200, freq="h", tz="Europe/Berlin", name="time")


@pytest.fixture
def path(tmp_path):
    yield (path := tmp_path / "page.html")
    assert path.stat().st_size < BUDGETS.page_bytes
    assert "&lt;b&gt;march.csv" in (text := path.read_text("utf-8"))
    assert "/home/ann" not in text


def what_if(times, names):
    level = pd.DataFrame(np.sin(np.arange(len(times)))[:, None] + [0] * len(names), times, names)
    before, baseline = level[:30], level[30:]
    moved = baseline - 2
    frames = before, baseline * np.nan, baseline, moved, moved - 0.5, moved + 0.5
    return Answer(f"Holding {A}", (A,), *frames, [f"From {SOURCE}."], (B, -2.5))


def test_what_if_shows_both_courses_their_band_and_the_goal(visit, path):
    write_what_if(what_if(TIMES, [A, B]), SOURCE, {B: "bar"}, path)
    page = visit(path, phone=True)
    expect(page.locator("h1")).to_have_text(f"Holding {A}")
    expect(page.locator("h3")).to_have_text([A, B])
    card, end = page.locator(".panels .card").last, np.sin(199)
    expect(card).to_contain_text("largest change −2 bar")
    values = [f"{end:.2f}", f"{end - 2:.2f}", f"{end - 2.5:.2f} to {end - 1.5:.2f}", "-2.50"]
    expect(card.locator(".legend b")).to_have_text(["none", *(v.replace("-", "−") for v in values)])


def test_a_long_and_wide_what_if_is_thinned_and_says_so(path, page_data):
    write_what_if(what_if(pd.RangeIndex(10_000), [A, *map(str, range(70))]), SOURCE, {}, path)
    charts, effects = page_data(path)["sections"]
    panel = charts["panels"][1]
    np.testing.assert_allclose(panel["lines"][2]["y"][-50:], np.sin(panel["x"][-50:]) - 2)
    assert len(panel["x"]) < 2000
    assert len(effects["rows"]) == 71
    assert "The first 40 of 71 are drawn. The 10,000 rows are thinned" in path.read_text("utf-8")


def timeline(times):
    score = pd.Series(1.0, times)
    score.iloc[100:104] = [5, 900, 40, 3]
    scores = pd.DataFrame({"time": times, "score": score.array, "alarm": (score > 2).array * 1})
    row = {"start": times[100], "end": times[103], "node": A, "score": 900.0, "others": B}
    incidents = pd.DataFrame([row | {"fault": "process"}])
    return Timeline(incidents, scores, score.to_frame(A), ["One incident.", "Mind it."], SOURCE)


def test_choosing_an_incident_zooms_every_chart_to_it(visit, path):
    write_monitor(timeline(TIMES), path)
    page = visit(path)
    expect(page.locator("h1")).to_have_text("One incident.")
    page.locator("tbody tr", has_text=A).click()
    expect(page.locator(".moment")).to_have_text(["2024-03-05 04:00 Europe/Berlin"] * 2)
    for card in (".whole", ".whole + .card"):
        assert ranges(page, card)[0] == ["2024-03-04T18:00:00.000", "2024-03-05T17:00:00.000"]


@pytest.mark.parametrize("incidents", [0, 1])
def test_a_scan_of_many_overlapping_episodes_keeps_its_peak(incidents, path, page_data):
    found = timeline(pd.Index(np.arange(200_000) % 1000))
    write_monitor(replace(found, incidents=found.incidents[:incidents]), path)
    *listed, charts = page_data(path)["sections"]
    assert len(listed) == incidents
    assert charts["panels"][0]["lines"][0]["y"].max() == 900
    assert charts["panels"][0]["spans"] == [[100, 103]]


def test_countless_wordy_incidents_fit_into_a_page_with_their_exact_times(path, page_data):
    times = pd.Index(1.7e9 + np.arange(20_000))
    found = timeline(times)
    others = [f"{'tag' * 100}{number}" for number in range(len(times))]
    many = found.incidents.iloc[[0] * len(times)].assign(start=times, end=times, others=others)
    write_monitor(replace(found, incidents=many), path)
    rows = page_data(path)["sections"][0]["rows"]
    assert rows["start"].astype(float).tolist() == times[: len(rows)].tolist()
    assert f"The first {len(rows):,} of 20,000 rows" in path.read_text("utf-8")


@pytest.mark.parametrize("suspect", [True, False])
def test_root_cause_marks_an_onset_and_speaks_of_it_only_then(suspect, path, page_data):
    onsets = TIMES[[100, 100]].where([suspect, False])
    ranking = pd.DataFrame({"rank": [1, 2], "node": [B, A], "score": [9.0, 1], "onset": onsets})
    evidence = pd.DataFrame({A: 1.0, B: 9.0}, TIMES)
    write_root_cause(Diagnosis(ranking.assign(fault=None), evidence, [], SOURCE), path)
    first, second = page_data(path)["sections"][1]["panels"]
    assert (first["name"], second["name"], second["marks"]) == (B, A, [])
    marks = pd.to_datetime(first["marks"], unit="ms").tolist()
    assert marks == [pd.Timestamp("2024-03-05 04:00")] * suspect
    text = path.read_text("utf-8").partition("<script")[0]
    assert ("onset" in text, "No suspect" in text) == (suspect, not suspect)


def test_backtest_gives_each_period_and_target(visit, path):
    def period(fold, rmse):
        metrics = pd.DataFrame({"target": [A, B], "horizon": 1, "n": 9, "rmse": [0.5, rmse]})
        metrics = metrics.assign(mae=1.0, rmse_last=1.0, rmse_linear=1.0, coverage=0.7)
        metrics = metrics.assign(rmse_simple=1.0)
        metrics.attrs["simple"] = {A: "the last value", B: "the last value"}
        stale = metrics.assign(rmse=metrics["rmse"] * fold)
        return Period(fold, *TIMES[[fold, fold + 1]], metrics, stale, Verdict.of(metrics, "test"))

    write_backtest(Backtest((period(1, 0.5), period(2, 1.28)), SOURCE, {}), path)
    page = visit(path, phone=True)
    expect(page.locator(".legend").first.locator("b")).to_have_text(["−20%", "+60%"])
    expect(page.locator("td.coverage.bad")).to_have_count(2)
    worst = page.locator("#part-2 tbody tr").first.locator("> *")
    expect(worst).to_have_text([B, "+28%", "−50%", "+28%"])


def discovery(count):
    edges = pd.DataFrame({"cause": [A, B, C], "effect": [B, C, B], "score": [9.0, 4, 4]})
    edges = edges.assign(lag=[2, 0, 0], p_value=1e-6, directed=[True, False, False], given=False)
    return Discovery(edges[:count], edges, ("So many.",), CausalGraph((A, B, C, "idle"), ()))


def test_discover_draws_an_undirected_edge_once(visit, path):
    write_discovery(discovery(3), SOURCE, path)
    page = visit(path)
    expect(page.locator(".edge title")).to_have_text([f"{A} → {B}: score 9", f"{B} – {C}: score 4"])
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.locator("#part-0")).to_contain_text("not drawn: idle")
    page.locator(".node", has_text=C).click()
    expect(page.locator(".node[aria-current=true]")).to_have_text(C)


def test_no_edge_runs_behind_a_node(visit, path):
    """There it would read as two edges, into that node and out of it."""
    pairs = ["ab", "bc", "cd", "de", "ae", "bd", "af", "fg", "ge", "eb"]
    edges = pd.DataFrame(map(list, pairs), columns=["cause", "effect"])
    edges = edges.assign(score=4.0, lag=1, p_value=1e-6, directed=True, given=False)
    found = Discovery(edges, edges, ("So many.",), CausalGraph(tuple("abcdefg"), ()))
    write_discovery(found, SOURCE, path)
    page = visit(path)
    expect(page.locator(".edge .line")).to_have_count(len(pairs))
    boxes = page.locator(".node").evaluate_all(
        "all => all.map(n => [n.offsetLeft, n.offsetTop, n.offsetWidth, n.offsetHeight])"
    )
    points = page.locator(".edge .line").evaluate_all(
        """all => all.flatMap(line => Array.from({length: 50}, (_, at) => {
            const {x, y} = line.getPointAtLength(line.getTotalLength() * (at + 1) / 51);
            return [[x, y]];
        }))"""
    )
    corner, size = np.hsplit(np.array(boxes), 2)
    within = np.array(points) - corner
    assert not ((within > 1) & (within < size - 1)).all(-1).any()


def test_discover_without_an_edge_says_only_that(path, page_data):
    write_discovery(discovery(0), SOURCE, path)
    assert page_data(path)["sections"] == []
    assert "0 of 4" in path.read_text("utf-8")
