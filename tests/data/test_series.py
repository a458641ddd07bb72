import numpy as np
import pandas as pd
import torch

from dualflow.config import load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.layout import lay_out
from dualflow.data.series import Scaling, standardise
from dualflow.data.table import Table

nan = np.nan


def series(b, starts=(0,), kept=None, **data):
    """Columns a and b on a scale that leaves the numbers as they are."""
    config = load_config({"data": data, "model": {"nfeat": 2}})
    table = Table(pd.DataFrame({"a": np.arange(len(b), dtype=float), "b": b}), np.array(starts))
    layout, _ = lay_out(CausalGraph(("a", "b"), (("a", "b"),)), None, (), config)
    return standardise(table, layout, Scaling(*np.array([[0.0] * 2, [1] * 2] * 2)), config, kept)


def test_a_reading_is_carried_for_max_gap_steps_and_is_never_a_label():
    found = series([nan, 5, nan, nan, nan, 7], max_gap=2)
    assert found.inputs[:, 1].tolist() == [0, 5, 5, 5, 0, 7]
    assert found.origins().tolist() == [1, 2, 3, 4, 5]
    assert found.origins(np.ones(6, bool)).tolist() == [4]


def test_nothing_crosses_the_start_of_a_stretch():
    found = series([1, 2, 3, nan, 5, 6], starts=(0, 3))
    assert found.inputs[3, 1] == 0
    assert found.origins().tolist() == [1, 2, 4, 5]
    labels = found.labels(found.origins()).flatten().numpy()
    np.testing.assert_array_equal(labels, [3, nan, 6, nan])
    assert found.windows(torch.tensor([3]))[0].flatten().tolist() == [3, 3]


def test_excluded_rows_are_neither_inputs_nor_labels():
    found = series([1, 2, 3, 99, 5, 6, 7], kept=np.arange(7) != 3)
    assert found.origins(np.ones(7, bool)).tolist() == [1, 5]
    assert found.inputs.max() == 7


def test_each_label_belongs_to_the_split_of_its_own_row():
    found, training = series([1, 2, 3, 4, 5, 6], horizon=2), np.arange(6) < 4
    labels = found.labels(found.origins(training), training)[0].numpy()
    np.testing.assert_array_equal(labels, [[3, 4], [4, nan]])


def test_scaling_uses_the_given_rows_and_survives_flat_and_empty_columns():
    frame = pd.DataFrame({"a": [1.0, 3, 100], "flat": [0.1] * 3, "empty": [nan, nan, 1]})
    scaling = Scaling.fit(Table(frame), list(frame), np.array([True, True, False]))
    np.testing.assert_array_equal(scaling.mean, [2, 0.1, nan])
    np.testing.assert_array_equal(scaling.spread, [1, 0, nan])
    assert (scaling.scale > 0).all()
