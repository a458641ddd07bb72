import numpy as np
import pandas as pd
import pytest

from dualflow.model.latest import first_needed_row
from tests.systems import tank, train


@pytest.fixture(scope="module")
def run():
    series = tank(1000)
    return train(series.assign(outflow=series["outflow"].clip(0)), data={"horizon": 2})


@pytest.mark.parametrize(
    ("column", "rows", "value", "cut"),
    [
        ("rain", slice(5, 9), np.nan, True),
        ("river", slice(100, None), np.nan, False),
        ("river", slice(100, None), 0.0, False),
        ("river", slice(100, None), 51.0, False),
        ("outflow", slice(5, 9), -3.0, True),
    ],
    ids=[
        "an old gap",
        "a long outage",
        "a long shutdown",
        "a long freeze",
        "a floor that was passed long ago",
    ],
)
def test_only_rows_without_a_bearing_are_cut(run, column, rows, value, cut):
    series = tank(1500, seed=1)
    series["outflow"] = series["outflow"].clip(0)
    series.iloc[rows, series.columns.get_loc(column)] = value
    assert (first_needed_row(run.model, run.inputs.table(series)) > 0) == cut
    every = run.predict(series).tail(6).reset_index(drop=True)
    pd.testing.assert_frame_equal(run.predict(series, latest=True), every, atol=1e-4)
