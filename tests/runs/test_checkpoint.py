"""A checkpoint holds any model, and is either read as it was written or refused."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import dualflow
from dualflow.data.graph import CausalGraph
from dualflow.data.size_limits import LIMITS
from dualflow.errors import DualFlowError
from dualflow.model.core import build_network
from dualflow.runs.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from dualflow.runs.storage import read_record, write_record
from tests.systems import tank, train


@pytest.fixture(scope="module")
def run():
    return train(tank())


def test_a_zeroed_block_is_refused_wherever_it_lies(run, tmp_path):
    save_checkpoint(run.saved, path := tmp_path / "model.safetensors")
    good = path.read_bytes()
    for start in range(0, len(good), 2048):
        block = good[start : start + 4096]
        if any(block):
            path.write_bytes(good[:start] + bytes(len(block)) + good[start + len(block) :])
            with pytest.raises(DualFlowError, match="damaged"):
                dualflow.load(path)


def test_a_graph_at_the_limit_with_long_names_is_saved(run, tmp_path):
    """Written out, its edges exceed the 100 MB that a safetensors header may hold."""
    task = run.model.task
    names = [f"{at:04}".ljust(210, "x") for at in range(LIMITS["nodes"] - len(task.nodes))]
    more = range(LIMITS["edges"] - len(task.graph.edges))
    edges = [(names[at % len(names)], names[at // len(names)]) for at in more]
    graph = CausalGraph((*task.graph.nodes, *names), (*task.graph.edges, *edges))
    task = replace(task, graph=graph)
    model = replace(run.model, task=task, network=build_network(task, run.config))
    save_checkpoint(Checkpoint(model), path := tmp_path / "model.safetensors")
    assert load_checkpoint(path).model.task.graph == graph


def renamed(model):
    model["task"]["latency"] = model["task"].pop("delays")


def dropped(model):
    del model["drift"]


def by_position(model):
    model["scaling"] = list(model["scaling"].values())


@pytest.mark.parametrize(
    ("edit", "named"), [(renamed, "latency"), (dropped, "drift"), (by_position, "Scaling")]
)
def test_no_field_is_dropped_or_defaulted_in_silence(run, tmp_path, edit, named):
    save_checkpoint(run.saved, path := tmp_path / "model.safetensors")
    _, record = read_record(path, "")
    edit(record["model"])
    write_record(record, path)
    with pytest.raises(DualFlowError, match=named):
        dualflow.load(path)


def test_a_checkpoint_does_not_grow_with_the_rows(tmp_path):
    short, long = (train(tank(rows), out=tmp_path / str(rows), epochs=1) for rows in (500, 20_000))
    for name in ("best.safetensors", "last.safetensors"):
        assert (long.folder / name).stat().st_size < 1.03 * (short.folder / name).stat().st_size


def test_only_the_readings_file_holds_readings(tank_run):
    kept = tank_run.model.readings
    for file in tank_run.folder.glob("*.safetensors"):
        stored = b"".join(array.tobytes() for array in load_file(file).values())
        for array in (kept.sample.values[0, :8], kept.landmarks[:8]):
            assert (array.tobytes() in stored) == (file.name == "readings.safetensors")


@pytest.fixture
def alone(tank_run, tmp_path):
    """A checkpoint that was sent on without its run folder."""
    return dualflow.load(shutil.copy(tank_run.checkpoint, tmp_path))


def test_a_checkpoint_alone_learns_effects_from_enough_rows(alone, tank_run):
    answer = alone.what_if(shift={"tank": 0.5}, series=tank(300)).query("node == 'outflow'")
    assert (answer.counterfactual - answer.baseline).iloc[-1] == pytest.approx(1, rel=0.15)
    pd.testing.assert_frame_equal(alone.predict(tank()), tank_run.predict(tank()))
    pd.testing.assert_frame_equal(alone.evaluate(tank(1500)), tank_run.evaluate())


@pytest.mark.parametrize(
    ("series", "cause"), [(tank(40), "too few"), (tank(300).assign(tank=1.0), "never moved")]
)
def test_a_checkpoint_alone_refuses_rows_that_cannot_show_the_effect(alone, series, cause):
    with pytest.raises(DualFlowError, match=cause):
        alone.what_if(shift={"tank": 0.5}, series=series)


def test_the_readings_of_another_run_are_not_used(run, tank_run, tmp_path):
    shutil.copy(tank_run.folder / "readings.safetensors", tmp_path)
    save_checkpoint(run.saved, path := tmp_path / "model.safetensors")
    assert dualflow.load(path).model.readings is None
    shutil.copy(tank_run.checkpoint, path)
    found = dualflow.load(path).model.readings.sample.values
    np.testing.assert_array_equal(found, tank_run.model.readings.sample.values)


def test_a_run_from_windows_finds_its_data_or_names_the_file(project):
    run = dualflow.train("config.yaml", out="run")
    _, record = read_record(run.checkpoint, "")
    record["model"]["config"]["data"]["series"] = ["Z:/plant/series.csv"]
    write_record(record, run.checkpoint)
    assert dualflow.load("run").evaluate().equals(run.evaluate())
    (project / "series.csv").unlink()
    with pytest.raises(DualFlowError, match="trained on Z:"):
        dualflow.load("run").evaluate()
