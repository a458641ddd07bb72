from functools import cache

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.causal.incidents.findings import THRESHOLD
from dualflow.data.plant import FAULT_KINDS, Bias, Counter, Fault, Frozen, Plant, Shutdown, record
from dualflow.errors import DualFlowError
from tests.causal.incidents.faults import chain, changed, fit, fitted
from tests.systems import edge_list, train

SPELL = slice(200, 260)
NOISE = np.random.default_rng(5).standard_normal(60)
TROUBLES = {
    "step": ("wind", lambda x: x + 4),
    "drift": ("wind", lambda x: x + np.linspace(0, 9, 60)),
    "noise": ("wind", lambda x: x + 4 * NOISE),
    "frozen": ("wind", lambda x: x[0]),
    "silent": ("wind", lambda x: np.nan),
    "relation": ("outflow", lambda x: x[::-1]),
    "huge": ("outflow", lambda x: x + 1e9),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_each_trouble_is_one_incident_that_ends_soon_and_root_cause_agrees(trouble):
    tag, change = TROUBLES[trouble]
    frame = changed(chain(500), tag, SPELL, change)
    (incident,) = fitted().monitor(frame).itertuples()
    start, end = frame.index.searchsorted([incident.start, incident.end])
    assert incident.node == tag and 200 <= start < 225 and 255 <= end < 260 + 40
    assert fitted().alarms(frame)["alarm"][start:end].all()
    for period in ({"start": incident.start, "end": incident.end}, {}):
        top = fitted().root_cause(frame, **period).iloc[0]
        assert (top["node"], top["fault"]) == (tag, incident.fault)


def test_adding_rows_changes_no_earlier_score_and_nor_does_working_in_chunks(budgets):
    frame = chain(2500, fault="river", size=1, at=1000, until=2100)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.02)
    whole = fitted().alarms(frame)
    assert list(whole.columns) == ["time", "score", "alarm", "node"]
    assert whole["alarm"].eq(whole["score"] > THRESHOLD).all()
    assert set(whole["node"][1005:2100]) == {"river"}
    for rows in (3, 1003, 2110):
        pd.testing.assert_frame_equal(fitted().alarms(frame[:rows]), whole[:rows], rtol=1e-4)
    budgets(chunk_cells=4)
    pd.testing.assert_frame_equal(fitted().alarms(frame), whole, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.01, 0.2])
def test_no_more_normal_rows_alarm_than_may(rate):
    alarms = fitted().alarms(chain(20_000, 2), false_alarms=rate)["alarm"]
    assert rate / 20 * (rate > 0.1) <= alarms.mean() <= rate


def test_a_cause_in_the_same_row_and_a_later_file_with_fewer_digits():
    def meters(rows, seed):
        flow = np.random.default_rng(seed).standard_normal(rows)
        return pd.DataFrame({"flow": flow, "copy": 0.73 * flow})

    run = train(meters(800, 0), edge_list([("flow", "copy")]))
    assert run.alarms(meters(2000, 1).round(1))["alarm"].mean() < 0.02
    off = changed(meters(300, 1), "copy", SPELL, lambda x: x + 0.1)
    assert run.monitor(off)["node"].tolist() == ["copy"]


def test_a_shutdown_in_training_hides_no_later_fault():
    def running(frame):
        return frame + 50 * (frame.columns != "switch")

    clean, broken = running(chain(800, 0)), running(chain(fault="river", size=1))
    stopped = record(clean, [Shutdown(300, 24)])
    first, second = (fit(series).root_cause(broken).iloc[0] for series in (clean, stopped))
    assert second["node"] == "river" and second["score"] > max(THRESHOLD, 0.8 * first["score"])


def test_a_counter_is_judged_by_its_rate_and_a_reset_is_no_fault():
    counters = [Counter("hours"), Counter("total", of="wind", resets=(1100,))]
    series = record(chain(1400, 0).assign(wind=lambda f: f["wind"] + 20), counters)
    run, later = fit(series[:800], "hours", "total"), series[800:]
    assert run.monitor(later).empty
    stalled = changed(later, "total", slice(500, None), lambda x: x[0])
    assert run.monitor(stalled)["node"].tolist() == ["total"]


def test_counters_with_fewer_digits_or_a_gap_are_no_fault():
    series = chain(1400, 0).assign(wind=lambda f: 20 + f["wind"].ewm(alpha=0.1).mean())
    series = series.assign(hours=900 + np.arange(1400) / 12, total=series["wind"].cumsum())
    edges = edge_list([("wind", "total"), ("hours", "hours"), ("rain", "river")])
    run, later = train(series[:800].round(4), edges), series[800:].round(4)
    for digits in (2, 1, 0):
        assert run.monitor(later.round({"hours": digits, "total": digits})).empty
    assert run.monitor(later[np.arange(600) % 100 < 92]).empty
    stalled = changed(later.round(2), "hours", slice(500, None), lambda x: x[0])
    assert run.monitor(stalled)["node"].tolist() == ["hours"]


def test_a_drift_is_not_blamed_on_a_source_that_wanders_but_its_bias_is():
    def pumping(rows, seed):
        frame = chain(rows + 100, seed)
        pump = frame["rain"].ewm(alpha=0.05, adjust=False).mean() * 6
        return pd.DataFrame({"pump": pump, "head": pump + 0.1 * frame["wind"]})[100:]

    run = train(pumping(1500, 0), edge_list([("pump", "head")]))
    for seed in range(1, 9):
        drifting = changed(pumping(300, seed), "head", SPELL, lambda x: x + np.linspace(0, 2, 60))
        assert run.monitor(drifting).nlargest(1, "score")["node"].item() == "head"
    biased = changed(pumping(300, 1), "pump", SPELL, lambda x: x + 1.5)
    assert run.monitor(biased).nlargest(1, "score")["node"].item() == "pump"


def test_files_are_written_and_inputs_are_safe(tmp_path):
    source, out, scores = (tmp_path / name for name in ("in.csv", "out.csv", "scores.parquet"))
    chain().to_csv(source)
    assert fitted().monitor(source, out=out, scores=scores).attrs["notes"][0].startswith("No inc")
    assert " ".join(pd.read_csv(out)) == "start end node score others fault"
    assert len(pd.read_parquet(scores)) == 100
    with pytest.raises(DualFlowError, match="is an input"):
        fitted().monitor(source, out=out, scores=source)


@cache
def water_works():
    plant = Plant(7)
    return plant, dualflow.fit(plant.simulate(3600, 7), plant.graph)


def test_accuracy_on_the_simulated_plant():
    """A small version of the benchmark: found, named, no false incident."""
    (plant, run), rng = water_works(), np.random.default_rng(0)
    tags, starts = rng.choice(plant.targets, 10, replace=False).tolist(), range(150, 2100, 200)
    faults = [Fault(tags[n], FAULT_KINDS[n % 3], 3.0, starts[n], 48) for n in range(6)]
    spreads = dict(zip(plant.names, plant.spread, strict=True))
    troubles = [Bias(tags[n], starts[n], 48, 3 * spreads[tags[n]]) for n in (6, 7)]
    troubles += [Frozen(tags[n], starts[n], 48) for n in (8, 9)]
    series = plant.simulate(2200, 1, fault=faults, troubles=troubles)
    incidents = run.monitor(series)
    case, since = np.divmod(series.index.searchsorted(incidents["start"]) - 150, 200)
    named = {n for n, node in zip(case, incidents["node"], strict=True) if tags[n] == node}
    assert len(named) >= 9 and (since > 90).sum() <= 1
    assert run.alarms(plant.simulate(2000, 2))["alarm"].mean() <= 0.02
