"""No run is lost: not to an interruption, a move, a mistake or a later release."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import dualflow
from dualflow.data.windows.samples import Samples
from dualflow.errors import DualFlowError
from dualflow.model.linear.backcast import with_lags
from dualflow.model.training.optimiser import Optimiser
from dualflow.ops import runtime
from dualflow.runs import folders
from tests.systems import same_weights, tank, train


def failing_at(monkeypatch, write, error):
    """Make the given write fail just before it would take effect."""
    count, fsync = iter(range(10_000)), os.fsync

    def fail(descriptor):
        if next(count) == write:
            raise error
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail)


@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_resuming_after_a_failure_at_any_write_gives_the_unbroken_run(tmp_path, monkeypatch, kind):
    options = {"model": {"kind": kind, "dropout": 0.2, "nheads": 1}, "epochs": 3}
    whole = train(tank(), out=tmp_path / "whole", **options)
    errors = [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]
    for write in [0, 1, 2, 3, 4, 5, 6, 9, 12, 14]:
        folder = tmp_path / str(write)
        with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, DualFlowError)):
            failing_at(patch, write, errors[write % 2])
            train(tank(), out=folder, **options)
        for checkpoint in folder.glob("*st.safetensors"):
            assert dualflow.load(checkpoint).predict(tank(20))["prediction"].notna().all()
        resumed = train(tank(), out=folder, resume=True, **options)
        assert same_weights(resumed, whole) and resumed.history.equals(whole.history)
        assert not list(folder.rglob(".*"))


@pytest.mark.parametrize("write", [5, 10, 15])
def test_resuming_within_or_after_the_trial_epochs_gives_the_unbroken_run(
    tmp_path, monkeypatch, write
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing_at(patch, write, KeyboardInterrupt())
        train(tank(), out=tmp_path, epochs=30)
    assert same_weights(
        train(tank(), out=tmp_path, resume=True, epochs=30), train(tank(), epochs=30)
    )


def test_resuming_with_seasons_and_a_step_decoder_gives_the_unbroken_run(tmp_path, monkeypatch):
    series = tank(700).set_axis(pd.date_range("2024", periods=700, freq="h", name="time"))
    series = series.add(4 * np.sin(np.pi * series.index.hour.to_numpy() / 12) ** 3, axis=0)
    options = {"data": {"horizon": 6}, "model": {"nfeat": "auto"}, "epochs": 3}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing_at(patch, 5, KeyboardInterrupt())
        train(series, out=tmp_path, **options)
    assert dualflow.load(tmp_path).predict(series, latest=True)["prediction"].notna().all()
    resumed = train(series, out=tmp_path, resume=True, **options)
    assert resumed.model.task.lags.seasons and resumed.model.task.decoded
    assert same_weights(resumed, train(series, **options))


def test_resume_finds_the_unfinished_run_and_refuses_other_data_or_settings(
    project, monkeypatch, command
):
    with monkeypatch.context() as patch:
        failing_at(patch, 5, KeyboardInterrupt())
        stopped = command("train")
    assert stopped.returncode == 130 and "--resume" in stopped.stderr
    assert "no finished run" in command("eval").stderr
    assert "train.lr was 0.012" in command("train", "--resume", "--set", "train.lr=0.1").stderr
    tank(seed=1).to_csv("series.csv")
    assert "data has changed" in command("train", "--resume").stderr
    tank().to_csv("series.csv")
    assert command("train", "--resume").returncode == 0
    assert len(list(project.glob("runs/*"))) == 1


def test_training_overwrites_neither_a_finished_run_nor_the_users_files(project):
    run = dualflow.train("config.yaml", out="run")
    before = {file: file.read_bytes() for file in project.rglob("*.*")}
    with pytest.raises(DualFlowError, match="holds a finished run"):
        dualflow.train("config.yaml", out="run")
    with pytest.raises(DualFlowError, match="would overwrite"):
        dualflow.train("config.yaml", out=".")
    for kept in ("series.csv", "graph.csv", "run/history.csv"):
        with pytest.raises(DualFlowError, match="another file"):
            run.predict(out=kept)
    assert same_weights(dualflow.train("config.yaml", out="run", resume=True), run)
    assert before == {file: file.read_bytes() for file in project.rglob("*.*")}


def test_a_run_works_after_it_is_moved_with_or_without_its_data(project, tmp_path_factory):
    expected = dualflow.train("config.yaml", out="run").evaluate()
    away = tmp_path_factory.mktemp("away")
    shutil.copy("run/best.safetensors", away / "model.safetensors")
    assert dualflow.load(away / "model.safetensors").evaluate().equals(expected)
    for name in ("run", "series.csv"):
        shutil.move(name, away)
    assert dualflow.load(away / "run").evaluate().equals(expected)
    with pytest.raises(DualFlowError, match="no longer there"):
        dualflow.load(away / "model.safetensors").evaluate()


def test_bad_checkpoints_get_a_clear_message(tank_run, tmp_path):
    good, path = tank_run.checkpoint, tmp_path / "bad.safetensors"
    with safe_open(good, "pt") as file:
        header = file.metadata()
    newer = {"dualflow": json.dumps(json.loads(header["dualflow"]) | {"format": 99})}
    for write, message in [
        (lambda: path.write_bytes(good.read_bytes()[:-100]), "cut short"),
        (lambda: torch.save({"a": 1}, path), "not a checkpoint"),
        (lambda: save_file({"a": torch.ones(1)}, path), "not written by DualFlow"),
        (lambda: save_file(load_file(good), path, newer), "Upgrade DualFlow"),
        (lambda: save_file({"a": torch.ones(1)}, path, header), "is damaged"),
    ]:
        write()
        with pytest.raises(DualFlowError, match=message):
            dualflow.load(path)


def test_two_processes_match_one(project):
    series = tank()
    series.mask(np.random.default_rng(0).random(series.shape) < 0.2).to_csv("series.csv")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        launcher.append(f"--master-port={probe.getsockname()[1]}")
    settings = "train.batch_size=33"
    done = subprocess.run(
        [sys.executable, *launcher, "-m", "dualflow", "train", "--set", settings],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1 and len(list(project.glob("runs/*"))) == 1
    shared, alone = dualflow.load(), dualflow.train("config.yaml", overrides=[settings])
    pd.testing.assert_frame_equal(shared.history, alone.history, rtol=1e-4)
    weights = [dict(run.model.network.named_parameters()) for run in (shared, alone)]
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_cuda_trains_the_same_model_and_either_device_resumes_the_other(
    tmp_path, monkeypatch, kind
):
    options = {"model": {"kind": kind}, "epochs": 3}
    expected = train(tank(), **options)
    for first, second in [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")]:
        folder = tmp_path / f"{first}-{second}"
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            failing_at(patch, 5, KeyboardInterrupt())
            train(tank(), out=folder, device=first, **options)
        train(tank(), out=folder, device=second, resume=True, **options)
        found = dualflow.load(folder)
        pd.testing.assert_frame_equal(found.history, expected.history, rtol=1e-3)
        pd.testing.assert_frame_equal(found.predict(tank()), expected.predict(), atol=1e-2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_cuda_resumes_with_the_same_dropout(tmp_path, monkeypatch, kind):
    options = {"model": {"kind": kind, "dropout": 0.3}, "epochs": 3, "device": "cuda"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        failing_at(patch, 5, KeyboardInterrupt())
        train(tank(), out=tmp_path, **options)
    resumed = train(tank(), out=tmp_path, resume=True, **options)
    pd.testing.assert_frame_equal(resumed.history, train(tank(), **options).history, rtol=1e-4)


def test_a_second_training_is_kept_out_of_a_folder_in_use(tmp_path):
    with folders.claimed(tmp_path, False), pytest.raises(DualFlowError, match="another training"):
        train(tank(), out=tmp_path)


@pytest.mark.parametrize("kind", ["edge", "gat"])
def test_the_path_for_other_devices_trains_alike_and_keeps_to_its_device(monkeypatch, kind):
    expected = train(tank(), model={"kind": kind})
    monkeypatch.setattr(runtime, "_pool_owner", -1)  # as in a forked child: no kernels
    pd.testing.assert_frame_equal(
        train(tank(), model={"kind": kind}).history, expected.history, rtol=1e-3
    )

    model, meta = expected.model, torch.device("meta")
    series, goals = model.series(expected.inputs.table(tank())), torch.ones(9, 2, 3, 1)
    optimiser = Optimiser(model.network.to(meta), series, torch.arange(9), goals, lr=0.1, steps=1)
    optimiser._step(torch.arange(4, device=meta), torch.ones(4, device=meta))
    assert optimiser.state.is_meta


def test_long_inputs_are_taken_on_another_device_without_reading_a_value():
    series = tank(1500).mask(np.random.default_rng(0).random((1500, 5)) < 0.05)
    data = {"horizon": 2, "known": ["valve"], "angles": ["rain"]}
    run = train(series, data=data, model={"seasons": ["1d"]})
    read, meta = run.model.series(run.inputs.table(series)), torch.device("meta")
    read = with_lags(Samples.within(read, np.ones(1500, bool)), replace(read.lags, blocks=(6, 12)))
    inputs = read.to(meta).inputs(torch.arange(4, device=meta))
    assert all(part.is_meta for part in inputs[:4]) and inputs.windows.shape == (5, 5, 4)
