import numpy as np
import pandas as pd
import pytest

from dualflow.api.inputs import read_for
from dualflow.causal.what_if import what_if
from dualflow.errors import DualFlowError
from tests.systems import edge_list, train

EDGES = [("feed", "level"), ("level", "drain"), ("drain", "level"), ("wind", "dust")]
RETRAIN = "dualflow train --config run.yaml"


def loop(rows, seed=0, hold=None, at=0):
    """feed → level ⇄ drain, and wind → dust apart from them. The noise depends on the seed."""
    names = ["feed", "level", "drain", "wind", "dust"]
    x = np.random.default_rng(seed).standard_normal((rows, 5)) * [1, 0.1, 0.3, 1, 0.1]
    for t in range(2, rows):
        x[t, 1] += 0.5 * x[t - 1, 1] + 0.8 * x[t - 2, 0] - 0.4 * x[t - 1, 2]
        x[t, 2] += 0.7 * x[t - 1, 1]
        x[t, 4] += x[t - 1, 3]
        for name, value in (hold or {}).items() if t >= at else ():
            x[t, names.index(name)] = (value - 50) / 10
    index = pd.date_range("2024-03-01", periods=rows, freq="h", name="time")
    return pd.DataFrame(50 + 10 * x, index, names).assign(switch=1.0)


def fitted(rows=200, **settings):
    return train(loop(rows), edge_list([*EDGES, ("switch", "dust")]), **settings).model


@pytest.fixture(scope="module")
def model():
    return fitted(1500)


def ask(model, frame, hold, at="2024-03-02", steps=30):
    return what_if(model, read_for(model, frame), hold, at, steps, RETRAIN)


def wide(answer, column="counterfactual"):
    return answer.pivot(index="time", columns="node", values=column)


@pytest.mark.parametrize("hold", [{"feed": 62.0}, {"drain": 45.0}, {"feed": 40.0, "level": 55.0}])
def test_matches_the_true_effect_through_a_feedback_loop(model, hold):
    actual = loop(80, seed=1)
    guess = wide(ask(model, actual, hold))
    truth = loop(80, 1, hold, at=24).loc[guess.index, guess.columns]
    assert list(guess.index) == list(actual.index[24:54])
    for name in guess.columns.difference(list(hold)):
        effect = truth[name] - actual[name][guess.index]
        assert np.linalg.norm(guess[name] - truth[name]) < 0.1 * np.linalg.norm(effect)


def test_only_descendants_change_and_only_afterwards(model):
    answer = ask(model, loop(80), {" FEED ": 60})
    assert list(answer.columns) == ["time", "node", "actual", "counterfactual"]
    assert set(answer["node"]) == {"feed", "level", "drain"}
    assert answer.attrs["held"] == {"feed": 60.0}
    change = wide(answer) - wide(answer, "actual")
    assert (wide(answer)["feed"] == 60).all()
    assert change["level"].iloc[0] == 0 and (change["drain"].iloc[:2] == 0).all()
    assert "level +" in answer.attrs["notes"][0] and "common cause" in answer.attrs["notes"][-1]


def test_holding_nothing_reproduces_the_data_gaps_included(model):
    frame = loop(80)
    frame.loc[frame.index[30:33], "level"] = np.nan
    guess = wide(ask(model, frame, {}))
    assert list(guess.columns) == ["drain", "dust", "level"]
    np.testing.assert_array_equal(guess, frame.loc[guess.index, guess.columns])


def test_the_effect_passes_through_missing_readings(model):
    frame = loop(80)
    whole = wide(ask(model, frame, {"feed": 60}))
    frame.loc[frame.index[30:33], "level"] = np.nan
    answer = ask(model, frame, {"feed": 60})
    assert wide(answer)["level"].isna().sum() == 3
    np.testing.assert_allclose(wide(answer)["drain"], whole["drain"], atol=0.5)
    assert any("level are missing" in note for note in answer.attrs["notes"])


def test_a_hold_from_the_first_row_does_not_rewrite_the_past(model):
    answer = ask(model, loop(80), {"feed": 70}, at="2024-03-01")
    change = (wide(answer) - wide(answer, "actual"))["level"]
    assert change.iloc[0] == 0 and abs(change.iloc[1]) < 0.1 * abs(change.iloc[2])


def test_flags_values_outside_the_training_range(model):
    notes = [" ".join(ask(model, loop(80), {"feed": v}).attrs["notes"]) for v in (51, 150)]
    assert "training range" not in notes[0]
    assert "training range" in notes[1] and "feed (trained on" in notes[1]
    was_outside = ask(model, loop(80).assign(feed=150.0), {"feed": 51})
    assert any("feed (trained on" in note for note in was_outside.attrs["notes"])


def test_stops_at_the_end_and_at_a_gap(model):
    frame = loop(400)
    for rows, why in [(frame[:30], "ends"), (pd.concat([frame[:30], frame[300:]]), "breaks off")]:
        answer = ask(model, rows, {"feed": 60})
        assert answer["time"].max() == frame.index[29]
        assert any(why in note and "6 of 30" in note for note in answer.attrs["notes"])


def test_a_time_that_several_episodes_share_is_refused():
    frame = pd.concat([loop(100, seed).assign(batch=seed) for seed in range(3)])
    model = train(frame, edge_list(EDGES), data={"episode": "batch"}).model
    with pytest.raises(DualFlowError, match="3 episodes"):
        ask(model, frame, {"feed": 60})


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"hold": {"fead": 1}}, "Did you mean 'feed'"),
        ({"hold": {"feed": np.inf}}, "finite number"),
        ({"hold": {"feed": "high"}}, "finite number"),
        ({"hold": {"feed": 1e300}}, "training range"),
        ({"hold": {"feed": 1, "Feed": 2}}, "twice"),
        ({"hold": {"switch": 0}}, "never varied"),
        ({"at": "2023-01-01"}, "lies outside"),
        ({"at": "2025-01-01"}, "lies outside"),
        ({"steps": 0}, "at least 1"),
    ],
)
def test_bad_questions(model, question, message):
    with pytest.raises(DualFlowError, match=message):
        ask(model, loop(80), **{"hold": {"feed": 60}} | question)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"model": {"kind": "gat"}}, "model.kind=edge"),
        ({"model": {"hops": 2}}, "model.hops=1"),
        ({"data": {"horizon": 0}}, "data.horizon=1"),
        (
            {"data": {"soft_sensor": True, "horizon": 1, "targets": ["level"]}},
            "data.soft_sensor=false --set data.targets=all",
        ),
        ({"data": {"targets": ["drain"]}}, "data.targets=all"),
    ],
)
def test_other_runs_are_refused_with_the_command_to_retrain(settings, remedy):
    with pytest.raises(DualFlowError, match=f"{RETRAIN} --set {remedy}$"):
        ask(fitted(**settings), loop(80), {"feed": 60})


def test_an_unmodelled_dead_end_is_only_left_out():
    model = train(loop(200), edge_list(EDGES[:2]), data={"targets": ["level"]}).model
    answer = ask(model, loop(80), {"feed": 60})
    assert set(answer["node"]) == {"feed", "level"}
    assert any("left out: drain" in note for note in answer.attrs["notes"])


@pytest.mark.parametrize("memory", [0, 0.9])
def test_follows_a_chain_of_causes_that_act_within_one_row(memory):
    shocks = np.random.default_rng(0).standard_normal((3, 1500))
    valve = pd.Series(shocks[0]).ewm(alpha=1 - memory).mean()
    flow = 2 * valve + 0.05 * shocks[1]
    frame = pd.DataFrame({"self": valve, "flow": flow, "drop": 0.05 * shocks[2] - flow})
    model = train(frame, edge_list([("self", "flow"), ("flow", "drop")])).model
    answer = ask(model, frame, {"self": 0.4}, at=1300)
    change, truth = wide(answer) - wide(answer, "actual"), 2 * (0.4 - valve[1300:1330])
    np.testing.assert_allclose(change[["flow", "drop"]], np.outer(truth, [1, -1]), 0.05, 0.1)


def test_lagged_causes_get_no_term_in_the_same_row(model):
    assert model.same_row is None


def test_refuses_to_pass_an_effect_through_a_seldom_sampled_tag():
    frame = loop(1000)
    frame["level"] = frame["level"][::10]
    model = train(frame, edge_list(EDGES)).model
    with pytest.raises(DualFlowError, match=r"through level, missing in most.*data\.resample"):
        ask(model, frame, {"feed": 60})
    assert len(ask(model, frame, {"wind": 60})) == 60
