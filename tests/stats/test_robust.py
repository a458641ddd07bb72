import numpy as np
import pytest
import torch
from scipy import stats

from dualflow.stats.robust import (
    huber_weights,
    local_variance_weights,
    robust_correlation,
    robust_deviation,
    robust_scores,
)

NOISE, OTHER = np.random.default_rng(0).standard_normal((2, 4000))
IS_SPIKE = np.arange(4000) % 1000 == 0


def test_the_deviation_is_scipys_scaled_median():
    values = NOISE + 1e4 * IS_SPIKE
    expected = stats.median_abs_deviation(values, scale="normal")
    assert robust_deviation(values) == pytest.approx(expected, rel=0.02)


def test_spikes_that_two_series_share_hardly_correlate_them():
    first, second = NOISE + 1e3 * IS_SPIKE, OTHER + 1e3 * IS_SPIKE
    assert stats.pearsonr(first, second).statistic > 0.99
    expected = stats.spearmanr(first, second).statistic
    assert robust_correlation(first, second) == pytest.approx(expected, abs=0.02)


def test_scores_are_z_scores_that_a_spike_does_not_flatten():
    np.testing.assert_allclose(robust_scores(NOISE), stats.zscore(NOISE), atol=0.01)
    assert robust_scores(NOISE + 1e4 * IS_SPIKE)[~IS_SPIKE].std() > 0.85


def test_hubers_weights_clip_the_errors():
    cutoff = 2 * np.sqrt(np.mean(NOISE**2))
    np.testing.assert_allclose(huber_weights(NOISE, 2) * NOISE, NOISE.clip(-cutoff, cutoff))


def test_a_storm_counts_for_less_and_a_blank_for_nothing():
    errors = NOISE * np.repeat([1, 10], [3000, 1000])
    errors[:10] = np.nan
    weights = local_variance_weights(torch.from_numpy(errors)).numpy()
    assert not weights[:10].any()
    assert weights[10:].mean() == pytest.approx(1)
    assert weights[3100:].mean() < weights[10:2900].mean() / 50
