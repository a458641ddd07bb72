import numpy as np
import pandas as pd

from dualflow.model.online.simple_forecasts import recent_mean, seasonal_mean

READINGS = np.random.default_rng(0).standard_normal((80, 2)).astype(np.float32)
READINGS[::7, 0] = np.nan
FIRST = np.where(np.arange(80) < 50, 0, 50)
ORIGINS = np.arange(80)


def test_the_recent_mean_is_a_rolling_mean_within_the_stretch():
    expected = pd.DataFrame(READINGS).groupby(FIRST).rolling(5, min_periods=1).mean()
    found = recent_mean(READINGS, FIRST, ORIGINS, 5)[:, 0].T
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_seasonal_mean_reads_the_latest_known_cycles():
    steps = np.arange(1, 15)
    found = seasonal_mean(READINGS, FIRST, ORIGINS, steps, period=6, cycles=3)
    for origin in ORIGINS:
        for step in steps:
            rows = [
                row for row in range(FIRST[origin], origin + 1) if (origin + step - row) % 6 == 0
            ]
            expected = pd.DataFrame(READINGS[rows[-3:]]).mean()
            np.testing.assert_allclose(found[:, step - 1, origin], expected, atol=1e-6)
