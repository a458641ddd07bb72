import numpy as np

from dualflow.stats.ard import relevance_fit


def test_idle_groups_drop_out_and_the_rest_has_the_doubt_of_least_squares():
    rng = np.random.default_rng(0)
    x, groups = rng.standard_normal((21, 1000)), np.append(0, np.arange(20) // 4 + 1)
    weights = np.where(groups == 2, 0.5, 0)
    y = weights @ x + 0.3 * rng.standard_normal(1000)
    found = relevance_fit(x, y, 1000, groups, np.where(groups == 0, 4, 0.01), 1)
    assert {0, 2} <= set(groups[found.kept]) and len(found.kept) < len(groups)
    np.testing.assert_allclose(found.mean, weights[found.kept], atol=0.03)
    np.testing.assert_allclose(found.noise, 0.09, rtol=0.1)
    np.testing.assert_allclose(found.covariance.diagonal()[groups[found.kept] == 2], 9e-5, rtol=0.2)
