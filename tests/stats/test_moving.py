import numpy as np
import pandas as pd
import pytest
from scipy import signal

from dualflow.stats.moving import Sums, exponential_means, recent_max

VALUES = np.random.default_rng(0).standard_normal((3, 100))


@pytest.mark.parametrize("rows", [1, 4, 128])
def test_windows_are_rolling_ones(rows):
    rolling = pd.DataFrame(VALUES.T).rolling(rows, min_periods=1)
    sums = Sums(VALUES).since((np.arange(1, 101) - rows).clip(0))
    np.testing.assert_allclose(sums, rolling.sum().T, atol=1e-5)
    np.testing.assert_allclose(recent_max(VALUES, rows), rolling.max().T)


def test_exponential_means_are_a_first_order_filter_that_starts_anew_after_a_break():
    half_lives = np.array([1.0, 7.0, 300.0])
    means = exponential_means(VALUES[0], half_lives, np.repeat([0, 60], [60, 40]))
    for found, decay in zip(means, 0.5 ** (1 / half_lives), strict=True):
        expected = [
            part[0] + signal.lfilter([1 - decay], [1, -decay], part - part[0])
            for part in np.split(VALUES[0], [60])
        ]
        np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)
