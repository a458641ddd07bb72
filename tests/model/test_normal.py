import numpy as np
import pandas as pd
import torch

from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.model.normal import describe_nodes, trailing
from dualflow.runs.checkpoint import load_checkpoint
from tests.systems import tank, train


def jump_edges(frame):
    """The largest normal jump of each column, in its own units."""
    table, rows = Table(frame), np.ones(len(frame), bool)
    scaling = Scaling.fit(table, sorted(frame), rows)
    edges = describe_nodes(table, scaling, rows).change[0, :, 0].numpy()
    return pd.Series(edges * scaling.scale, sorted(frame))


def test_a_glitch_sets_no_edge_but_a_rare_habit_does():
    row, noise = np.arange(40_000), np.random.default_rng(0).standard_normal(40_000)
    columns = {"clean": noise, "glitch": noise + 99 * (row == 500), "switch": row // 9000 % 2.0}
    edges = jump_edges(pd.DataFrame(columns | {"sparse": np.where(row < 4, noise, np.nan)}))
    assert 3.5 < edges["clean"] < 5 and edges["glitch"] < 10
    assert 0.99 < edges["switch"] < 1.01
    assert edges["sparse"] > 2 * np.ptp(noise[:4])


def test_both_checkpoints_keep_it_and_test_rows_play_no_part(tmp_path):
    edited = tank()
    edited.iloc[330:] *= 9
    train(edited, out=tmp_path / "run")
    expected = vars(train(tank()).model.normal)
    assert len(expected) == 5
    for name in ("best", "last"):
        stored = load_checkpoint(tmp_path / "run" / f"{name}.safetensors").model.normal
        assert all(torch.equal(getattr(stored, key), values) for key, values in expected.items())


def test_trailing_is_a_rolling_window():
    values = np.random.default_rng(0).standard_normal((3, 21))
    for rows in (1, 4, 32):
        rolling = pd.DataFrame(values.T).rolling(rows, min_periods=1)
        np.testing.assert_allclose(trailing(values, rows), rolling.sum().T)
        np.testing.assert_allclose(trailing(values, rows, np.maximum), rolling.max().T)
