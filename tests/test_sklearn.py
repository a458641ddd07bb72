import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dualflow import DualFlowError
from dualflow.sklearn import DualFlowRegressor

UNORDERED = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "An estimate reads the rows before its own.",
)


@pytest.fixture(scope="module")
def column():
    """The purity follows the reflux three rows later, and the feed at once."""
    reflux, feed, noise = np.random.default_rng(0).standard_normal((3, 400))
    sensors = pd.DataFrame({"reflux": reflux, "feed": 20 + feed})
    return sensors, pd.Series(90 + 2 * np.roll(reflux, 3) - feed + 0.1 * noise)


def quick(**settings):
    return DualFlowRegressor(**{"nfeat": 4, "epochs": 1} | settings)


def test_the_estimator_checks_that_hold_for_ordered_rows():
    check_estimator(quick(nfeat=2), expected_failed_checks=UNORDERED, on_skip=None)


def test_every_row_gets_an_estimate_from_its_past_alone(column):
    sensors, purity = column
    model = quick().fit(sensors[:300], purity[:300])
    whole = model.predict(sensors)
    assert whole.shape == (400,) and np.isfinite(whole).all()
    assert np.sqrt(np.mean((whole - purity)[300:] ** 2)) < 0.15
    for rows in (1, 2, 350):
        assert model.predict(sensors[:rows]) == pytest.approx(whole[:rows], abs=1e-4)


def test_arrays_and_dataframes_fit_alike(column):
    sensors, purity = column
    arrays = quick().fit(sensors.to_numpy(), purity.to_numpy()).predict(sensors.to_numpy())
    assert np.array_equal(quick().fit(sensors, purity).predict(sensors), arrays)


def test_sparse_labels_and_missing_readings(column):
    sensors, purity = column
    gappy = sensors.mask(np.random.default_rng(1).random(sensors.shape) < 0.01)
    labels = pd.concat([purity.where(purity.index % 4 == 0), -purity], axis=1)
    estimates = quick().fit(gappy, labels).predict(sensors)
    assert np.abs(estimates - np.c_[purity, -purity]).mean() < 0.2


def test_pipelines_cross_validation_and_grid_search(column):
    pipeline = make_pipeline(StandardScaler(), clone(quick()))
    assert cross_val_score(pipeline, *column, cv=TimeSeriesSplit(2)).min() > 0.95
    search = GridSearchCV(quick(), {"nfeat": np.array([1, 4])}, cv=TimeSeriesSplit(2))
    assert search.fit(*column).best_params_ == {"nfeat": 4}


def test_sparse_labels_can_be_cross_validated(column):
    sensors, purity = column
    labs, pipeline = purity.where(purity.index % 3 == 0), make_pipeline(StandardScaler(), quick())
    assert cross_val_score(pipeline, sensors, labs, cv=TimeSeriesSplit(2)).min() > 0.95


@pytest.mark.parametrize("key", ["nfeat", "validation_fraction"])
def test_a_bad_setting_is_named(column, key):
    with pytest.raises(DualFlowError, match=key):
        quick(**{key: 0}).fit(*column)


def test_a_failed_fit_leaves_the_estimator_unfitted():
    X = np.random.default_rng(0).standard_normal((200, 2))
    estimator = DualFlowRegressor(epochs=1).fit(X, X[:, 0])
    with pytest.raises(DualFlowError):
        estimator.fit(X[:, :1], np.full(200, np.nan))
    with pytest.raises(NotFittedError):
        estimator.predict(X[:, :1])


def test_a_target_without_labels_is_not_scored():
    X = np.random.default_rng(0).standard_normal((200, 2))
    y = X + 0.1 * X[::-1]
    estimator = DualFlowRegressor(epochs=1).fit(X, y)
    assert estimator.score(X, y * [1, np.nan]) > 0.9
    assert np.isnan(estimator.score(X, X * np.nan))
