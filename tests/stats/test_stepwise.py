import numpy as np
import pytest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from dualflow.stats.stepwise import ENTRY, ForwardSelection, penalised_subset


def regression():
    """y depends on terms 1 and 2. Term 0 is a noisy sum of them, and so is taken first."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((12, 800))
    x[0] = x[1] + x[2] + 0.5 * x[0]
    return x, x[1] + x[2] + 0.3 * rng.standard_normal(800)


def test_forward_selection_is_weighted_least_squares_on_the_allowed_terms():
    x, y = (part.astype(np.float32) for part in regression())
    root = np.linspace(0.5, 2, 800, dtype=np.float32)
    selection = ForwardSelection(y + 5, np.ones((1, 800), np.float32), x.copy(), len(x))
    selection.weigh(root)
    chosen = selection.select(np.arange(12) > 0)
    assert sorted(chosen) == [1, 2]
    design = np.vstack([root, x[1:3] * root]).T
    expected = y * root - design @ np.linalg.lstsq(design, y * root)[0]
    assert selection.residuals(chosen) == pytest.approx(expected, abs=1e-4)


def test_a_stand_in_leaves_the_subset_once_the_true_regressors_are_in():
    x, y = regression()
    lines = np.vstack([y, x])
    taken, cost = penalised_subset(lines @ lines.T, 800)
    error = np.linalg.lstsq(x[1:3].T, y)[1][0]
    assert taken == [2, 3] and cost == pytest.approx(800 * np.log(error) + 2 * ENTRY, abs=3)


def test_terms_enter_in_the_order_of_scikit_learns_forward_selection():
    x, y = (part.astype(np.float32) for part in regression())
    selection = ForwardSelection(y, np.ones((1, 800), np.float32), x.copy(), len(x))
    selection.weigh(np.ones(800, np.float32))
    chosen = selection.select(np.ones(12, bool))
    assert len(chosen) == 3
    every_row = [(np.arange(800), np.arange(800))]
    for count in (1, 2, 3):
        oracle = SequentialFeatureSelector(
            LinearRegression(), n_features_to_select=count, cv=every_row
        )
        assert sorted(chosen[:count]) == oracle.fit(x.T, y).get_support(indices=True).tolist()
