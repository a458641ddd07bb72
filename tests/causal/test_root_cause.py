from functools import cache

import numpy as np
import pandas as pd
import pytest

from dualflow.api.inputs import read_for
from dualflow.causal import abnormality
from dualflow.causal.root_cause import ABNORMAL, root_cause
from dualflow.errors import DualFlowError
from tests.systems import edge_list, train

NAMES = ["rain", "river", "tank", "outflow", "wind", "switch"]
EDGES = [("rain", "river"), ("river", "tank"), ("switch", "tank"), ("tank", "outflow")]
KINDS = {
    "default": {},
    "all": {"data": {"targets": "all", "horizon": 3}},
    "present": {"data": {"horizon": 0}},
    "soft": {"data": {"horizon": 0, "soft_sensor": True, "targets": ["outflow"]}},
    "gat": {"model": {"kind": "gat", "linear": False}},
}


def chain(rows=100, seed=1, fault=None, size=10.0, at=60, until=None):
    """rain → river → tank → outflow. A switch that is flat in normal times also fills the tank."""
    x = np.random.default_rng(seed).standard_normal((rows, 6)) * [1, 0.1, 0.1, 0.1, 1, 0]
    if fault:
        x[at:until, NAMES.index(fault)] += size
    for t in range(1, rows):
        x[t, 1:4] += x[t - 1, :3] * [0.9, 2, 1.5] + [0, 20 * x[t - 1, 5], 0]
    index = pd.date_range("2024-03-01", periods=rows, freq="h", name="time")
    return pd.DataFrame(x, index, NAMES)


@cache
def fitted(kind="default"):
    return train(chain(800, 0), edge_list([*EDGES, ("wind", "wind")]), **KINDS[kind]).model


def ask(frame, *args, model=None, **options):
    model = model or fitted()
    return root_cause(model, read_for(model, frame, required=[]), *args, **options)


def suspects(ranking):
    return ranking["node"][ranking["score"] > ABNORMAL].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_run_finds_each_fault_and_its_onset(kind):
    for fault, size in {"rain": 10, "river": 10, "tank": -20, "outflow": 30, "switch": 1}.items():
        frame = chain(fault=fault, size=size)
        top = ask(frame, model=fitted(kind)).iloc[0]
        assert (top["node"], top["onset"]) == (fault, frame.index[60])
    assert not suspects(ask(chain(), model=fitted(kind)))


def test_a_break_within_the_normal_range_is_seen_and_followers_are_not_blamed():
    ranking = ask(chain(fault="river", size=0.6))
    assert suspects(ranking) == ["river"]
    assert list(ranking.columns) == ["rank", "node", "score", "onset"]
    assert ranking["rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert ranking["score"].is_monotonic_decreasing and ranking["onset"][1:].isna().all()
    assert "river" in ranking.attrs["notes"][0] and "common cause" in ranking.attrs["notes"][-1]
    evidence = ranking.attrs["evidence"]
    assert list(evidence.columns) == ranking["node"][:5].tolist()
    assert evidence["river"][:60].max() < ABNORMAL < evidence["river"][70:].min()


def test_a_normal_period_is_ranked_and_called_normal():
    frame = chain(300, fault="river", at=100, until=120)
    assert suspects(ask(frame)) == ["river"]
    for period in [(None, frame.index[99]), (frame.index[160], None)]:
        ranking = ask(frame, *period)
        assert len(ranking) == 6 and ranking["onset"].isna().all()
        assert ranking.attrs["notes"][0].startswith("Nothing is abnormal")


def test_a_symptom_keeps_to_its_ancestors():
    frame = chain(fault="river", size=2).assign(wind=lambda f: f["wind"] + 99 * (f.index.day > 3))
    assert set(suspects(ask(frame))) == {"river", "wind"}
    assert ask(frame, symptom="RIVER")["node"].tolist() == ["river", "rain"]


@pytest.mark.parametrize("kind", ["default", "present"])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_incidents_shorter_than_the_window(kind, rows):
    frame = chain(fault="river")[62 - rows : 62]
    assert ask(frame, model=fitted(kind))["node"][0] == "river"
    assert not suspects(ask(chain()[:rows], model=fitted(kind)))


def test_absent_and_interrupted_tags_raise_no_alarm_and_pass_the_blame_on():
    interrupted = chain()
    interrupted.loc[interrupted.index[30:60], "river"] = np.nan
    assert not suspects(ask(interrupted))
    assert not suspects(ask(chain().drop(columns="river")))
    ranking = ask(chain(fault="rain").drop(columns="river"))
    assert suspects(ranking) == ["rain"]
    assert "not checked" in ranking.attrs["notes"][1] and "river" in ranking.attrs["notes"][1]


def test_what_was_unusual_beforehand_yields_to_what_is_new():
    frame = chain(fault="outflow", size=2).assign(wind=lambda f: f["wind"] + 30)
    assert ask(frame, frame.index[50])["node"][0] == "outflow"


def test_a_long_period_gives_the_same_in_chunks(monkeypatch):
    frame = chain(300, fault="rain", at=140)
    whole = ask(frame).attrs["evidence"]
    monkeypatch.setattr(abnormality, "CHUNK", 75)
    np.testing.assert_allclose(ask(frame).attrs["evidence"], whole, rtol=1e-4)


def test_row_numbers_and_a_graph_without_edges():
    graph = pd.DataFrame(0, NAMES, NAMES)
    model = train(chain(400, 0).reset_index(drop=True), graph, data={"targets": ["rain"]}).model
    ranking = ask(chain(fault="wind").reset_index(drop=True), model=model)
    assert ranking.to_csv(index=False).splitlines()[1].split(",")[1::2] == ["wind", "60"]


@pytest.mark.parametrize(
    ("question", "message"),
    [({"start": "2030-01-01"}, "no readings"), ({"symptom": "tenk"}, "Did you mean 'tank'")],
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

    model = train(circuit(2000, 0), edge_list([("level", "drain"), ("drain", "level")])).model
    incident = circuit(400, size)
    for ranking in (ask(incident, 340, model=model), ask(incident[340:], model=model)):
        # Hundreds of spreads out, the model no longer tells which member it is.
        assert suspects(ranking)[0] in (["level"] if size < 100 else ["level", "drain"])
