import pytest

from dualflow.config import load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.task import build_task
from dualflow.errors import DualFlowError

GRAPH = CausalGraph(("d", "c", "b", "a", "x"), (("a", "b"), ("b", "c"), ("c", "b"), ("c", "d")))


def task(data=None, model=None, empty=()):
    config = load_config({"data": data or {}, "model": model or {}})
    return build_task(GRAPH, empty, config)


def reads(found, target):
    return {link.cause: link.hops for link in found.links if link.effect == target}


def test_default_targets_have_a_cause_and_all_adds_the_rest():
    assert task()[0].targets == ("b", "c", "d")
    assert task({"targets": "all"})[0].targets == ("a", "b", "c", "d", "x")


def test_a_second_hop_is_marked_and_a_cycle_adds_no_second_loop():
    assert reads(task(model={"hops": 2})[0], "c") == {"a": 2, "b": 1, "c": 0}


def test_soft_sensors_read_measured_ancestors_or_else_every_sensor():
    found, notes = task({"targets": ["b", "c", "d", "lab"], "soft_sensor": True})
    assert reads(found, "d") == {"a": 1}
    assert reads(found, "lab") == {"a": 1, "x": 1}
    assert "every sensor: lab" in notes[0] and "measured ancestors for: b, c, d" in notes[1]


def test_an_empty_column_is_dropped_unless_it_was_asked_for():
    found, notes = task(empty=["d"])
    assert found.targets == ("b", "c") and notes[0].endswith(": d.")
    with pytest.raises(DualFlowError, match="no readings of d"):
        task({"targets": ["c", "d"]}, empty=["d"])


def test_noutput_must_count_the_targets():
    with pytest.raises(DualFlowError, match="noutput is 47, but there are 3"):
        task(model={"noutput": 47})
