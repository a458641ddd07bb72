"""A checkpoint holds any model, and is either read as it was written or refused."""

from dataclasses import replace

import pytest

import dualflow
from dualflow.data.graph import CausalGraph
from dualflow.data.limits import LIMITS
from dualflow.errors import DualFlowError
from dualflow.model.model import build_network
from dualflow.runs.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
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
