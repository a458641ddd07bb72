import numpy as np
import pandas as pd
import pytest

from dualflow.stats.extremes import effective_samples, fit_tail
from dualflow.stats.moving import Sums, recent_max, run_length

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("draw", ["standard_normal", "laplace"])
def test_surprise_is_about_minus_the_log_of_a_tail_probability(draw):
    fitted, new = getattr(RANDOM, draw)(size=(2, 40, 4000)).astype(np.float32)
    tail, held_out = fit_tail(fitted, 0.0)
    assert 0.004 < (tail.surprise(abs(new)) > np.log(100)).mean() < 0.03
    assert 0.5 < np.median(held_out) / np.median(tail.surprise(abs(new)).max(0)) < 1.2


def test_a_glitch_sets_no_scale_but_a_rare_habit_does():
    row, noise = np.arange(4000), RANDOM.standard_normal(4000)
    values = np.array([noise, noise + 30 * (row == 500), noise + 30 * (row % 400 == 0)])
    clean, glitch, habit = fit_tail(values, 0.0)[0].surprise(np.full((3, 1), 15.0))[:, 0]
    assert glitch > 0.5 * clean > 2 * habit


def test_a_drifting_series_is_worth_few_samples():
    noise = RANDOM.standard_normal(1600)
    white, drifting = effective_samples(np.array([noise, noise + np.linspace(0, 5, 1600)]))[:, 0]
    assert white > 500 and drifting < 5


def test_windows_are_rolling_ones():
    values = RANDOM.standard_normal((3, 21))
    for rows in (1, 4, 32):
        rolling = pd.DataFrame(values.T).rolling(rows, min_periods=1)
        sums = Sums(values).since((np.arange(1, 22) - rows).clip(0))
        np.testing.assert_allclose(sums, rolling.sum().T, atol=1e-5)
        np.testing.assert_allclose(recent_max(values, rows), rolling.max().T)
    assert run_length(np.array([1, 1, 0, 1], bool)).tolist() == [1, 2, 0, 1]
