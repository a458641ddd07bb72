"""A run that is fitted in memory answers like one on disk, and can become one."""

import io
import json
import pickle
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import dualflow
from dualflow.errors import DualFlowError
from tests.systems import EDGES, same_weights, tank, train

QUICK = {"model": {"nfeat": 3}, "train": {"epochs": 2, "device": "cpu"}}
AT = "2024-03-03 12:00"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {
        str(file.relative_to(folder)): file.read_bytes() for file in Path(folder).rglob("*.[cjy]*")
    }


def test_a_fitted_run_answers_without_writing_and_as_it_does_once_saved(tmp_path):
    def answers(run, series):
        asked = [run.evaluate, run.predict, run.attention, run.contributions, run.check_graph]
        incident = run.root_cause(series, start=AT)
        return [*(ask(series) for ask in asked), run.what_if({"rain": 1}, AT, 5, series), incident]

    run = train(tank())
    in_memory = answers(run, None)
    for needs_a_place in (run.report, run.export_attention):
        with pytest.raises(DualFlowError, match=r"no folder\. Save it first, or give .?out"):
            needs_a_place()
    assert run.folder is None and not list(tmp_path.iterdir())
    assert run.report(out="page.html").is_file()

    folder = run.save()
    assert run.folder == folder.absolute() == dualflow.load().folder
    for found, expected in zip(answers(dualflow.load(), tank()), in_memory, strict=True):
        assert_frame_equal(found, expected)


def test_save_writes_what_train_does_and_never_over_anything():
    run, trained = train(tank()), train(tank(), out="trained")
    for folder in (run.save("first"), run.save("second"), trained.save("third")):
        assert contents(folder) == contents("trained")
        assert same_weights(dualflow.load(folder), dualflow.load("trained"))
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("mine")
    for used, problem in [("first", "finished run"), ("mine", "would overwrite")]:
        with pytest.raises(DualFlowError, match=f"{problem}. Give .?folder"):
            run.save(used)
    assert Path("mine/config.yaml").read_text() == "mine" and run.folder.name == "second"


def test_a_loaded_run_is_saved_with_its_discovered_graph():
    first = dualflow.fit(tank(), **QUICK).save("first")
    assert ("rain", "river") in pd.read_csv(first / "graph.csv").set_index(
        ["cause", "effect"]
    ).index
    with pytest.raises(DualFlowError, match=r"Give the data with .?series"):
        dualflow.load(first).save("second")
    assert not Path("second").exists()
    assert contents(dualflow.load(first).save("second", tank())) == contents(first)


@pytest.mark.parametrize("listed", [False, True])
def test_changing_the_frame_afterwards_changes_neither_answers_nor_records(listed):
    frame = tank()
    run = train([frame[["rain", "valve"]], frame] if listed else frame)
    expected, before = run.evaluate(), run.save("before")
    frame.iloc[-50:] = 0.0
    del frame["rain"]
    assert_frame_equal(run.evaluate(), expected)
    assert contents(run.save("after")) == contents(before)


def test_a_run_survives_pickling():
    run = train(tank())
    expected = run.predict()
    copy = pickle.loads(pickle.dumps(run))
    assert_frame_equal(copy.predict(), expected)
    assert_frame_equal(dualflow.load(copy.save("run")).predict(tank()), expected)


@pytest.mark.parametrize("graph", [None, "graph.csv"])
def test_the_config_that_a_run_wrote_trains_it_again(project, monkeypatch, graph):
    keys = {
        "horizon": 2,
        "delay": {"river": "20min"},
        "known": ["valve"],
        "bounds": {"tank": [-9, 9]},
    }
    run = dualflow.fit("series.csv", graph, data=keys, **QUICK)
    monkeypatch.chdir(run.save("first"))
    assert same_weights(dualflow.train("config.yaml", out="again", verbose=False), run)


def test_training_and_forecasting_from_a_pipe(project, monkeypatch, command):
    def piped(*arguments):
        stream = io.BufferedReader(io.BytesIO(Path("series.csv").read_bytes()))
        stream.seekable = lambda: False
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
        return command(*arguments, "--series", "-")

    settings = ["--set", "train.epochs=2", "--set", "train.device=cpu"]
    assert command("train", "--series", "series.csv", "--out", "file", *settings).returncode == 0
    assert piped("train", "--out", "pipe", *settings).returncode == 0
    assert same_weights(dualflow.load("pipe"), dualflow.load("file"))
    assert "Give the data with --series" in command("eval", "pipe").stderr
    printed = pd.DataFrame(json.loads(piped("predict", "pipe", "--latest", "--json").stdout))
    expected = dualflow.load("file").predict(latest=True)
    assert list(printed["prediction"]) == pytest.approx(list(expected["prediction"]), rel=1e-5)


def test_training_on_the_cpu_leaves_every_generator_alone(monkeypatch):
    seeded = []
    for name in ("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: seeded.append(name))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        assert seeded.pop() == "manual_seed_all"  # as any seeding of all devices would be seen
        before = torch.get_rng_state()
        dualflow.load(train(tank(), EDGES, model={"dropout": 0.2}).save("run")).attention(tank())
        assert not seeded and torch.equal(torch.get_rng_state(), before)
