from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dualflow
from dualflow.errors import DualFlowError
from tests.systems import edge_list, tank, train

EDGES = [("feed", "level"), ("level", "drain"), ("drain", "level"), ("wind", "dust")]
FIXTURES = Path(__file__).parents[2] / "fixtures"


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


def fitted(rows=400, **settings):
    return train(loop(rows), edge_list([*EDGES, ("switch", "dust")]), epochs=1, **settings)


@pytest.fixture(scope="module")
def run():
    return fitted(1500)


def ask(run, frame, hold=None, at="2024-03-02", steps=30, **more):
    return run.what_if(hold, at, steps, frame, **more)


def wide(answer, column="counterfactual"):
    return answer.pivot(index="time", columns="node", values=column)


def said(answer):
    return " ".join(answer.attrs["notes"])


@pytest.mark.parametrize("hold", [{"feed": 62.0}, {"drain": 45.0}, {"feed": 40.0, "level": 55.0}])
def test_matches_the_true_effect_through_a_feedback_loop(run, hold):
    actual = loop(80, seed=1)
    guess = wide(ask(run, actual, hold))
    truth = loop(80, 1, hold, at=24).loc[guess.index, guess.columns]
    assert list(guess.index) == list(actual.index[24:54])
    for name in guess.columns.difference(list(hold)):
        effect = truth[name] - actual[name][guess.index]
        assert np.linalg.norm(guess[name] - truth[name]) < 0.1 * np.linalg.norm(effect)


def test_only_descendants_change_and_only_afterwards(run):
    answer = ask(run, loop(80), {" FEED ": 60})
    columns = ["time", "node", "actual", "counterfactual", "baseline", "lower", "upper"]
    assert list(answer.columns) == columns and set(answer["node"]) == {"feed", "level", "drain"}
    assert answer["baseline"].equals(answer["actual"])
    assert answer.eval("lower <= counterfactual <= upper").all()
    change = wide(answer) - wide(answer, "actual")
    assert (wide(answer)["feed"] == 60).all() and (wide(answer, "lower")["feed"] == 60).all()
    assert change["level"].iloc[0] == 0 and (change["drain"].iloc[:2] == 0).all()
    assert "level +" in answer.attrs["notes"][0] and "common cause" in answer.attrs["notes"][-1]


def test_holding_nothing_reproduces_the_data_and_simulates_its_gaps(run):
    whole = loop(80)
    frame = whole.copy()
    frame.loc[frame.index[30:33], "level"] = np.nan
    answer = ask(run, frame)
    guess = wide(answer)
    assert list(guess.columns) == ["drain", "dust", "level"]
    known = frame.loc[guess.index, guess.columns]
    np.testing.assert_array_equal(guess.where(known.notna()), known)
    np.testing.assert_allclose(guess["level"], whole["level"][guess.index], atol=3)
    assert wide(answer, "actual")["level"].isna().sum() == 3 and "missing" in said(answer)


def test_a_hold_from_the_first_row_does_not_rewrite_the_past(run):
    answer = ask(run, loop(80), {"feed": 70}, at="2024-03-01")
    change = (wide(answer) - wide(answer, "actual"))["level"]
    assert change.iloc[0] == 0 and abs(change.iloc[1]) < 0.1 * abs(change.iloc[2])


def test_the_future_starts_after_the_last_row_and_its_bands_hold(run):
    hits = []
    for seed in range(1, 13):
        truth = loop(80, seed, {"feed": 62.0}, at=50)
        answer = run.what_if({"feed": 62}, series=truth[:50])
        low, high = (wide(answer, end)[["level", "drain"]] for end in ("lower", "upper"))
        hits.append((low <= truth[50:][low.columns]) & (truth[50:][low.columns] <= high))
    assert answer["actual"].isna().all() and list(low.index) == list(truth.index[50:])
    assert 0.85 < np.mean(hits) < 0.95
    settled = 12 * 0.8 / (1 - 0.5 + 0.4 * 0.7)
    assert wide(answer, "baseline")["level"].iloc[-1] == pytest.approx(50, abs=1)
    assert wide(answer)["level"].iloc[-1] == pytest.approx(50 + settled, abs=0.5)


def test_a_shift_adds_to_what_a_tag_did_or_is_expected_to_do(run):
    for at in ("2024-03-02", None):
        answer = ask(run, loop(80), at=at, shift={"feed": 5})
        change = wide(answer) - wide(answer, "baseline")
        np.testing.assert_allclose(change["feed"], 5)
        assert change["level"].iloc[-1] == pytest.approx(5 * 0.8 / 0.78, rel=0.05)


def test_a_schedule_sets_the_steps_and_a_blank_keeps_the_value_before(run, tmp_path):
    plan = pd.DataFrame({"Feed": [np.nan, 55, np.nan, 40], "wind": [1.0, 2, 3, 4]})
    plan.to_csv(tmp_path / "plan.csv", index_label="step")
    frame = loop(80)
    guess = wide(ask(run, frame, steps=None, schedule=tmp_path / "plan.csv"))
    assert list(guess["feed"]) == [frame["feed"].iloc[24], 55, 55, 40]
    assert list(wide(ask(run, frame, steps=6, schedule=plan))["wind"]) == [1, 2, 3, 4, 4, 4]
    with pytest.raises(DualFlowError, match="is an input"):
        ask(run, frame, schedule=tmp_path / "plan.csv", out=tmp_path / "plan.csv")


def test_known_columns_follow_their_future_rows():
    run, truth = fitted(data={"known": ["feed"]}), loop(80, 1)
    frame = truth.copy()
    frame.loc[frame.index[60:], frame.columns != "feed"] = np.nan
    answer = run.what_if({"drain": 50}, series=frame)
    baseline = wide(answer, "baseline")["level"]
    assert list(baseline.index) == list(truth.index[60:])
    assert (baseline - truth["level"][60:]).std() < 0.3 * truth["level"].std()
    assert "lacks their values: feed" in said(run.what_if({"drain": 50}, None, 25, frame))


@pytest.mark.parametrize("at", ["2024-03-02", None])
def test_reach_finds_the_setting_or_the_nearest(run, at):
    answer = ask(run, loop(80), at=at, reach={"drain": 58}, by="feed")
    assert wide(answer)["drain"].iloc[-1] == pytest.approx(58, abs=0.01)
    setting = wide(answer)["feed"].iloc[0]
    true = (
        loop(80, 0, {"feed": setting}, 24)["drain"].iloc[53]
        if at
        else 50 + (setting - 50) * 0.56 / 0.78
    )
    assert true == pytest.approx(58, abs=0.6) and said(answer).startswith("Hold feed at")
    far = ask(run, loop(80), at=at, reach={"drain": 500}, by="feed")
    assert wide(far)["feed"].iloc[0] == loop(1050)["feed"].max()
    assert said(far).startswith("No setting") and "nearest" in said(far)


def test_flags_values_outside_the_training_range(run):
    notes = [said(ask(run, loop(80), {"feed": value})) for value in (51, 150)]
    assert "training range" not in notes[0] and "feed (trained on" in notes[1]
    assert "feed (trained on" in said(ask(run, loop(80).assign(feed=150.0), {"feed": 51}))


def test_goes_on_past_the_end_but_stops_at_a_break(run):
    frame = loop(400)
    beyond = wide(ask(run, frame[:30], {"feed": 60}))
    assert list(beyond.index) == list(frame.index[24:54]) and beyond.notna().all(axis=None)
    assert wide(ask(run, frame[:20], {"feed": 60})).index[0] == frame.index[24]
    broken = ask(run, pd.concat([frame[:30], frame[300:]]), {"feed": 60})
    assert broken["time"].max() == frame.index[29] and "6 of 30" in said(broken)


def test_a_time_that_several_episodes_share_is_refused():
    frame = pd.concat([loop(100, seed).assign(batch=seed) for seed in range(3)])
    with pytest.raises(DualFlowError, match="3 episodes"):
        ask(train(frame, edge_list(EDGES), data={"episode": "batch"}), frame, {"feed": 60})


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"hold": {"fead": 1}}, "Did you mean 'feed'"),
        ({"hold": {"feed": np.inf}}, "finite number"),
        ({"hold": {"feed": "high"}}, "finite number"),
        ({"hold": {"feed": "+10"}}, "ambiguous"),
        ({"hold": {"feed": 1e300}}, "training range"),
        ({"hold": {"feed": 1, "Feed": 2}}, "twice"),
        ({"shift": {"feed": 1}}, "twice"),
        ({"hold": {"switch": 0}}, "never varied"),
        ({"schedule": pd.DataFrame({"wnd": [1.0, 5.0]})}, "Did you mean 'wind'"),
        ({"reach": {"level": 1}}, "one tag to set"),
        ({"reach": {"level": 1}, "by": "wind"}, "cannot move level"),
        ({"at": "2023-01-01"}, "lies outside"),
        ({"at": "2025-01-01"}, "lies outside"),
        ({"steps": 0}, "at least 1"),
    ],
)
def test_bad_questions(run, question, message):
    with pytest.raises(DualFlowError, match=message):
        ask(run, loop(80), **{"hold": {"feed": 60}} | question)


def test_every_kind_of_run_gives_the_same_answer(tmp_path):
    plain = ask(fitted(out=tmp_path / "run"), loop(80), {"feed": 60})
    others = [
        dualflow.load(tmp_path / "run"),
        fitted(model={"kind": "gat"}),
        fitted(data={"horizon": 0}),
        fitted(data={"horizon": 6, "targets": ["drain"]}),
        fitted(data={"soft_sensor": True, "targets": ["level"]}),
    ]
    for other in others:
        pd.testing.assert_frame_equal(ask(other, loop(80), {"feed": 60}), plain)


def test_a_format_1_run_learns_from_the_series():
    old = dualflow.load(FIXTURES / "format1_edge.safetensors")
    answer = old.what_if(shift={"tank": 0.5}, series=tank())
    change = wide(answer) - wide(answer, "baseline")
    assert change["outflow"].iloc[-1] == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_follows_a_chain_of_causes_that_act_within_one_row(memory):
    shocks = np.random.default_rng(0).standard_normal((3, 1500))
    valve = pd.Series(shocks[0]).ewm(alpha=1 - memory).mean()
    flow = 2 * valve + 0.05 * shocks[1]
    frame = pd.DataFrame({"self": valve, "flow": flow, "drop": 0.05 * shocks[2] - flow})
    run = train(frame, edge_list([("self", "flow"), ("flow", "drop")]), data={"horizon": 0})
    answer = ask(run, frame, {"self": 6.0}, at=1300)
    change, truth = wide(answer) - wide(answer, "actual"), 2 * (6 - valve[1300:1330])
    np.testing.assert_allclose(change[["flow", "drop"]], np.outer(truth, [1, -1]), 0.05)


def test_refuses_to_pass_an_effect_through_a_seldom_sampled_tag():
    frame = loop(1000)
    frame["level"] = frame["level"][::10]
    run = train(frame, edge_list(EDGES))
    with pytest.raises(DualFlowError, match=r"through level, missing in most.*data\.resample"):
        ask(run, frame, {"feed": 60})
    assert len(ask(run, frame, {"wind": 60})) == 60


def test_a_limit_holds_until_a_reading_passes_it():
    push = np.random.default_rng(0).standard_normal(800)
    frame = pd.DataFrame({"push": push, "flow": (np.roll(push, 1) + 0.5).clip(0)})
    run = train(frame, edge_list([("push", "flow")]))
    answer = run.what_if({"push": -2.0}, 100, 20)
    assert (wide(answer)["flow"][1:] == 0).all() and wide(answer, "lower")["flow"].min() == 0
    frame.loc[90, "flow"] = -1
    assert wide(run.what_if({"push": -2.0}, None, 5, frame))["flow"].iloc[-1] < 0


def test_the_command_reads_each_kind_of_change(command, project):
    assert command("train", "--config", "config.yaml").returncode == 0
    done = command("what-if", "--shift", "rain=+1", "--steps", 5, "--out", "if.csv")
    assert "Shifting rain by +1" in done.stdout and len(pd.read_csv("if.csv")) == 20
    done = command("what-if", "--reach", "river=54", "--by", "rain", "--out", "if.csv")
    assert "Hold rain at 0." in done.stdout
    done = command("what-if", "--hold", "rain=+1", "--out", "if.csv")
    assert done.returncode and "ambiguous" in done.stderr and "--shift rain=1" in done.stderr


def test_a_schedule_keeps_to_its_own_steps_and_future_dates(run):
    frame, plan = loop(80), pd.DataFrame({"Step": [1, 3, 6], "feed": [55.0, 60, 40]})
    assert list(wide(run.what_if(series=frame, schedule=plan))["feed"]) == [55, 55, 60, 60, 60, 40]
    for first, start in [(85, 85), (10, 80)]:
        dated = loop(90)[["feed"]][first : first + 3]
        assert run.what_if(series=frame, schedule=dated)["time"][0] == loop(90).index[start]


@pytest.mark.parametrize(
    ("text", "message"),
    [("feed\n50\n6o\n70\n", "6o"), ("step,feed\n1,50\n3,60\n2,70\n", "rising")],
)
def test_a_slip_in_a_schedule_is_refused(run, tmp_path, text, message):
    (tmp_path / "plan.csv").write_text(text)
    with pytest.raises(DualFlowError, match=message):
        ask(run, loop(80), schedule=tmp_path / "plan.csv")


def test_a_format_1_run_does_not_learn_from_a_few_rows():
    old = dualflow.load(FIXTURES / "format1_edge.safetensors")
    with pytest.raises(DualFlowError, match="12 rows of readings are too few"):
        old.what_if(shift={"tank": 0.5}, series=tank(12))
    answer = old.what_if(shift={"tank": 0.5}, series=tank(128))
    change = wide(answer) - wide(answer, "baseline")
    assert change["outflow"].iloc[-1] == pytest.approx(1, rel=0.15)
