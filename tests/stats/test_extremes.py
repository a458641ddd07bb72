import numpy as np
import pytest

from dualflow.stats.extremes import fit_tail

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


def test_a_level_that_only_drifts_gets_a_longer_tail_than_one_that_keeps_returning():
    drifting = np.linspace(-1, 1, 1600)
    values = np.array([drifting, RANDOM.permutation(drifting)])
    tail, _ = fit_tail(values, 0.0, window=1)
    assert tail.scale[0] > 3 * tail.scale[1]
