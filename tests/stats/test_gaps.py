import numpy as np
import pandas as pd

from dualflow.stats.gaps import bridged, carried_forward, last_read, stretch_starts

BLANK = np.nan
VALUES = np.array([1, BLANK, 3, BLANK, BLANK, BLANK, 7, BLANK, BLANK, 20])
FIRST = np.repeat([0, 8], [8, 2])


def test_a_row_that_is_left_out_breaks_its_stretch():
    kept = np.arange(6) != 2
    assert stretch_starts(np.array([0, 5]), kept).tolist() == [0, 0, 2, 3, 3, 5]


def test_readings_are_carried_forward_as_pandas_does_within_each_stretch():
    filled = carried_forward(VALUES, last_read(~np.isnan(VALUES), FIRST))
    np.testing.assert_array_equal(filled, pd.Series(VALUES).groupby(FIRST).ffill())


def test_a_long_gap_becomes_a_line_and_a_short_one_is_held():
    filled = bridged(VALUES, last_read(~np.isnan(VALUES), FIRST), FIRST, held=1)
    assert filled.tolist() == [1, 1, 3, 4, 5, 6, 7, 7, 20, 20]
