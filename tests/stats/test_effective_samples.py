import numpy as np
import pytest
from scipy import signal

from dualflow.stats.effective_samples import batch_means_time, effective_samples


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_the_count_tells_how_much_the_mean_of_a_series_varies(memory):
    shocks = np.random.default_rng(0).standard_normal((1000, 2000))
    series = signal.lfilter([1], [1, -memory], shocks)
    true_count = series.var() / series.mean(1).var()
    by_batches = 2000 / batch_means_time(series.reshape(1000, 10, 200)).mean()
    assert effective_samples(series[0]) == pytest.approx(true_count, rel=0.25)
    assert by_batches == pytest.approx(true_count, rel=0.15)
