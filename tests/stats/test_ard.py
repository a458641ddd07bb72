import numpy as np
from sklearn.linear_model import ARDRegression

from dualflow.stats.ard import fit_ard


def test_idle_groups_drop_out_and_the_rest_has_the_variance_of_least_squares():
    rng = np.random.default_rng(0)
    x, groups = rng.standard_normal((21, 1000)), np.append(0, np.arange(20) // 4 + 1)
    weights = np.where(groups == 2, 0.5, 0)
    y = weights @ x + 0.3 * rng.standard_normal(1000)
    found = fit_ard(x, y, 1000, groups, np.where(groups == 0, 4, 0.01), 1)
    assert {0, 2} <= set(groups[found.kept]) and len(found.kept) < len(groups)
    np.testing.assert_allclose(found.mean, weights[found.kept], atol=0.03)
    np.testing.assert_allclose(found.noise, 0.09, rtol=0.1)
    np.testing.assert_allclose(found.covariance.diagonal()[groups[found.kept] == 2], 9e-5, rtol=0.2)


def test_groups_of_one_term_agree_with_scikit_learn():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((8, 500))
    y = x[0] + 0.6 * x[2] - 0.3 * x[5] + 0.5 * rng.standard_normal(500)
    found = fit_ard(x, y, 500, np.arange(8), np.ones(8), complexity_penalty=0)
    oracle = ARDRegression(fit_intercept=False).fit(x.T, y)
    weights = np.zeros(8)
    weights[found.kept] = found.mean
    np.testing.assert_allclose(weights, oracle.coef_, atol=0.01)
    np.testing.assert_allclose(found.noise, 1 / oracle.alpha_, rtol=0.02)
