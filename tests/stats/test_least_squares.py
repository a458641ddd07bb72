import numpy as np
import pytest
import torch
from scipy import linalg
from sklearn.linear_model import LinearRegression, Ridge

from dualflow.stats.least_squares import (
    NestedFits,
    NormalEquations,
    coefficients,
    orthonormal,
    partial_gram,
    partial_out,
    residuals,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((6, 300))
Y = RANDOM.standard_normal((2, 6)) @ X + RANDOM.standard_normal((2, 300))
WEIGHTS = RANDOM.uniform(0.2, 2, 300)


def squared_error(x, y):
    return linalg.lstsq(x.T, y)[1]


def test_weighted_ridge_is_scikit_learns():
    equations = NormalEquations.of(*map(torch.from_numpy, (X, Y, WEIGHTS[None])))
    oracle = Ridge(30, fit_intercept=False).fit(X.T, Y.T, WEIGHTS)
    np.testing.assert_allclose(equations.solve(30.0), oracle.coef_)


@pytest.mark.parametrize("penalty", [0.1, 300.0])
def test_a_path_is_ridge_on_terms_scaled_by_their_prior(penalty):
    widths = np.array([1, 0.5, 0, 2, 1, 0.1])
    equations = NormalEquations.of(torch.from_numpy(X), torch.from_numpy(Y))
    path = equations.path(torch.from_numpy(widths))
    oracle = Ridge(penalty, fit_intercept=False).fit(X.T * widths, Y.T)
    found = path.solve(equations.moment, torch.tensor([penalty], dtype=torch.float64))
    np.testing.assert_allclose(found, oracle.coef_ * widths, atol=1e-10)


def test_coefficients_and_residuals_are_those_of_weighted_least_squares():
    oracle = LinearRegression(fit_intercept=False).fit(X.T, Y.T, WEIGHTS)
    np.testing.assert_allclose(coefficients(X, Y, WEIGHTS), oracle.coef_, atol=1e-7)
    np.testing.assert_allclose(residuals(X, Y, WEIGHTS), Y - oracle.predict(X.T).T, atol=1e-7)


def test_two_copies_of_a_term_share_its_weight():
    np.testing.assert_allclose(coefficients(X[[0, 0]], 3 * X[:1]), [[1.5, 1.5]], atol=1e-5)


def test_partialling_out_gives_the_same_residuals_despite_a_collinear_term():
    expected = Y - linalg.lstsq(X.T, Y.T)[0].T @ X
    basis = orthonormal(np.vstack([X, X[0] + X[1]]))
    assert len(basis) == len(X)
    np.testing.assert_allclose(partial_out(Y, basis), expected, atol=1e-5)
    np.testing.assert_allclose(partial_gram(np.vstack([Y, X]), 2), expected @ expected.T, 1e-6)


def test_nested_fits_agree_with_fitting_again():
    y, small, group = Y[0], X[:4], X[4:]
    expected = squared_error(small, y) / squared_error(X, y) - 1
    dropped = NestedFits(X, y).rise_without(np.array([[4, 5]]))
    products = group @ group.T, group @ small.T, group @ y
    added = NestedFits(small, y).rise_without_new(*(part[None] for part in products))
    np.testing.assert_allclose([dropped[0], added[0]], expected, rtol=0.01)
