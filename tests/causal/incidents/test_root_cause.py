from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.api.inputs import read_for
from dualflow.causal.incidents.findings import THRESHOLD
from dualflow.causal.incidents.root_cause import root_cause
from dualflow.errors import DualFlowError
from tests.causal.incidents.faults import KINDS, NAMES, chain, changed, fitted
from tests.systems import edge_list, train

FIXTURES = Path(__file__).parents[2] / "fixtures"


def ask(frame, start=None, end=None, run=None, **options):
    return (run or fitted()).root_cause(frame, start=start, end=end, **options)


def suspects(ranking):
    return ranking["node"][ranking["score"] > THRESHOLD].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_run_finds_each_fault_and_its_onset(kind):
    for fault, size in {"rain": 10, "river": 10, "tank": -20, "outflow": 30, "switch": 1}.items():
        frame = chain(fault=fault, size=size)
        top = ask(frame, run=fitted(kind)).iloc[0]
        assert (top["node"], top["onset"]) == (fault, frame.index[60])
    assert not suspects(ask(chain(), run=fitted(kind)))


def test_a_break_within_the_normal_range_is_seen_and_followers_are_not_blamed():
    model = fitted().model
    found = root_cause(model, read_for(model, chain(fault="river", size=0.6)))
    ranking, chart = found.ranking, found.evidence
    assert suspects(ranking) == ["river"]
    assert list(ranking.columns) == ["rank", "node", "score", "onset", "fault"]
    assert ranking["rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert ranking["score"].is_monotonic_decreasing and ranking["onset"][1:].isna().all()
    assert "river" in found.notes[0] and "common cause" in found.notes[-1]
    assert chart.max().to_dict() == dict(zip(ranking["node"][:5], ranking["score"], strict=False))
    assert chart["river"][:60].max() < THRESHOLD < chart["river"][70:].min()


@pytest.mark.parametrize("tag", ["rain", "river", "tank"])
def test_a_false_reading_is_told_from_a_changed_process(tag):
    later = slice(60, None)
    cases = {
        "process": chain(fault=tag, size=6),
        "reading": changed(chain(), tag, later, lambda x: x + 6),
        "frozen reading": changed(chain(), tag, later, lambda x: x[0]),
        "no reading": changed(chain(), tag, later, lambda x: np.nan),
    }
    for fault, frame in cases.items():
        assert ask(frame).loc[0, ["node", "fault"]].tolist() == [tag, fault]


def test_a_bias_that_only_the_effect_shows_is_blamed_on_its_cause():
    def pipe(rows, seed):
        rng = np.random.default_rng(seed)
        valve = rng.uniform(-2, 2, rows // 20).repeat(20)
        return pd.DataFrame({"valve": valve, "flow": np.roll(valve, 1) + rng.normal(0, 0.05, rows)})

    run, frame = train(pipe(2000, 0), edge_list([("valve", "flow")])), pipe(100, 1)[1:]
    for tag, fault in {"valve": "reading", "flow": "unclear"}.items():
        ranking = ask(changed(frame, tag, slice(69, None), lambda x: x + 0.7), run=run)
        assert suspects(ranking) == [tag] and ranking["fault"][0] == fault


def test_the_first_break_outranks_a_later_and_larger_one_which_is_still_listed():
    frame = changed(chain(200, fault="river", size=2), "wind", slice(150, None), lambda x: x + 99)
    assert suspects(ask(frame)) == ["river", "wind"]
    assert ask(frame, symptom="RIVER")["node"].tolist() == ["river", "rain"]


def test_a_normal_period_is_ranked_and_called_normal():
    frame = chain(300, fault="river", at=100, until=120)
    assert suspects(ask(frame)) == ["river"]
    for period in [(None, frame.index[99]), (frame.index[160], None)]:
        ranking = ask(frame, *period)
        assert len(ranking) == 6 and ranking["onset"].isna().all()
        assert ranking.attrs["notes"][0].startswith("Nothing is abnormal")


@pytest.mark.parametrize("kind", ["default", "present"])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_incidents_of_a_few_rows(kind, rows):
    frame = chain(fault="river")[61 - rows : 61]
    assert ask(frame, run=fitted(kind))["node"][0] == "river"
    assert not suspects(ask(chain()[:rows], run=fitted(kind)))


def test_an_absent_tag_raises_no_alarm_and_passes_the_blame_on():
    assert not suspects(ask(chain().drop(columns="river")))
    ranking = ask(chain(fault="rain").drop(columns="river"))
    assert suspects(ranking) == ["rain"]
    assert "not checked" in ranking.attrs["notes"][1] and "river" in ranking.attrs["notes"][1]


def test_what_was_unusual_beforehand_yields_to_what_is_new():
    frame = chain(fault="outflow", size=2).assign(wind=lambda f: f["wind"] + 30)
    assert suspects(ask(frame, frame.index[50])) == ["outflow", "wind"]


def test_row_numbers_and_a_graph_without_edges():
    graph = pd.DataFrame(0, NAMES, NAMES)
    run = train(chain(400, 0).reset_index(drop=True), graph, data={"targets": ["rain"]})
    ranking = ask(chain(fault="wind").reset_index(drop=True), run=run)
    assert ranking.to_csv(index=False).splitlines()[1].split(",")[1::2] == ["wind", "60"]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"start": "2030-01-01"}, "no readings"),
        ({"symptom": "tenk"}, "Did you mean 'tank'"),
        ({"false_alarms": 5}, "share of normal rows"),
    ],
)
def test_bad_questions(question, message):
    with pytest.raises(DualFlowError, match=message):
        ask(chain(), **question)


@pytest.mark.parametrize("size", [3, 10, 300])
def test_the_members_of_a_loop_do_not_all_excuse_each_other(size):
    def circuit(rows, fault):
        x = 0.2 * np.random.default_rng(rows).standard_normal((rows, 2))
        x[300:, 1] += fault
        for t in range(1, rows):
            x[t] += x[t - 1] @ [[0.7, -0.4], [0.4, 0.7]]
        return pd.DataFrame(x, columns=["drain", "level"])

    run = train(circuit(2000, 0), edge_list([("level", "drain"), ("drain", "level")]))
    for start in (None, 340):
        assert suspects(ask(circuit(400, size), start, run=run))[0] == "level"


@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_a_format_1_run_still_answers(kind):
    run = dualflow.load(FIXTURES / f"format1_{kind}.safetensors")
    frame = pd.read_csv(FIXTURES / "format1_series.csv", index_col=0)
    assert not suspects(ask(frame, run=run)) and run.monitor(frame).empty
    broken = changed(frame, "river", slice(8, None), lambda x: x + 99)
    assert suspects(ask(broken, run=run))[0] == run.monitor(broken)["node"][0] == "river"
