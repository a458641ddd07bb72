import numpy as np
from scipy import linalg

from dualflow.stats.lag_designs import delayed, lagged

VALUES = np.arange(10.0, 20.0)
ROWS = np.arange(10)
BROKEN_AT_SIX = np.repeat([0, 6], [6, 4])


def test_each_stretch_has_a_toeplitz_design_of_its_own():
    expected = [linalg.toeplitz([part[0]] * 3, part) for part in np.split(VALUES, [6])]
    np.testing.assert_array_equal(
        lagged(VALUES, ROWS, range(3), BROKEN_AT_SIX), np.hstack(expected)
    )


def test_a_delay_leaves_blanks_where_a_stretch_begins():
    blank = np.nan
    expected = [blank, blank, 10, 11, 12, 13, blank, blank, 16, 17]
    np.testing.assert_array_equal(delayed(VALUES, 2, BROKEN_AT_SIX), expected)
