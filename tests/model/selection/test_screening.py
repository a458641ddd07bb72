import numpy as np
import pandas as pd
import pytest

from dualflow.api.training import read_problem
from dualflow.config import load_config


@pytest.mark.parametrize("horizon", [0, 1, 3])
def test_a_target_with_very_many_causes_keeps_those_that_help(horizon):
    names = [f"s{i:02}" for i in range(40)]
    series = pd.DataFrame(np.random.default_rng(0).standard_normal((900, 40)), columns=names)
    series["s00"] += (series["s07"].shift(3) + series["s21"].shift(4).abs() * 2).fillna(0)
    config = load_config({"data": {"horizon": horizon}, "model": {"nfeat": 8}})
    edges = [(cause, effect) for cause in names[2:] for effect in names[:2]]
    links = read_problem(config, series, edges)[0].model.task.links
    assert [k.cause for k in links if k.hops and k.effect == "s00"] == ["s07", "s21"]
    assert len([k for k in links if k.hops and k.effect == "s01"]) == 1
