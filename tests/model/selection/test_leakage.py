import numpy as np
import pandas as pd
import pytest

from dualflow.api.training import read_problem
from dualflow.config import load_config


def white(names):
    values = np.random.default_rng(0).standard_normal((600, len(names)))
    return pd.DataFrame(values, columns=list(names))


def reads(series, graph=None, model=None, **data):
    config = load_config({"data": {"horizon": 0} | data, "model": {"nfeat": 3} | (model or {})})
    model = read_problem(config, series, graph)[0].model
    return {link[:2] for link in model.task.links if link.hops}, " ".join(model.provenance.notes)


@pytest.mark.parametrize("model", [{}, {"hops": 2}])
def test_a_copy_in_other_units_does_not_estimate_its_original(model):
    series = white("ab")
    series["b"] += series["a"]
    series["twin"] = (1.8 * series["b"] + 32).round(2)
    series = series.mask(np.random.default_rng(1).random(series.shape) < 0.05)
    links, notes = reads(series, model=model)
    assert links and not {("b", "twin"), ("twin", "b")} & links and "b from twin" in notes


def test_a_sum_is_estimated_from_its_parts_but_no_part_from_the_sum():
    series = white("ab").assign(total=lambda frame: frame["a"] + frame["b"])
    parts = {("a", "total"), ("b", "total")}
    graph = [*parts, ("total", "a")]
    assert reads(series, graph)[0] == parts
    assert reads(series, graph, horizon=1)[0] == set(graph)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_controller_hands_back_its_reading_only_if_it_is_exact(noise):
    level, valve = white("ab").to_numpy().T * [[1], [noise]]
    for t in range(1, len(level)):
        level[t] += 0.9 * level[t - 1] + 0.5 * valve[t - 1]
        valve[t] += 0.9 * valve[t - 1] - 0.6 * level[t] + 0.3 * level[t - 1]
    graph = [("level", "valve"), ("valve", "level")]
    links = reads(pd.DataFrame({"level": level, "valve": valve}), graph)[0]
    assert (("valve", "level") in links) == bool(noise)


def test_a_soft_sensor_reads_a_copy_of_its_target_only_along_a_given_edge():
    series = white("abc").assign(lab=lambda frame: frame["a"] + frame["b"])
    series.loc[series.index % 5 > 0, "lab"] = np.nan
    series = series.assign(percent=100 * series["lab"], analyser=series["lab"] + series["c"] / 100)
    soft = {"soft_sensor": True, "targets": ["lab"]}
    links, notes = reads(series, **soft)
    assert {cause for cause, _ in links} == {"a", "b", "c", "analyser"} and "from percent" in notes
    assert reads(series, [("percent", "lab")], **soft)[0] == {("percent", "lab")}
