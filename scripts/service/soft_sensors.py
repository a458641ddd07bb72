"""Soft sensors on a real coal-fired unit: six tags, each estimated from all the other columns.

Every method is fitted on the training rows, and none reads the tag that it estimates.
"""

import hashlib
import tempfile
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualflow
from scripts.service.records import coverage, read, rmse, split_times

TAGS = ["BG3506A", "DGS3", "S831", "BA2054", "S11", "FW463"]
CACHE = Path(tempfile.gettempdir()) / "dualflow_soft_sensor_peers"
PENALTIES = np.logspace(-3, 4, 29)

Labelled = tuple[pd.DataFrame, pd.Series]  # the sensors, and the tag in the same rows


def ridge(train: Labelled, test: pd.DataFrame) -> np.ndarray:
    """Return a ridge regression's estimates, with the penalty chosen by leaving one row out."""
    model = make_pipeline(StandardScaler(), RidgeCV(PENALTIES))
    return model.fit(*train).predict(test)


def boosting(train: Labelled, validation: Labelled, test: pd.DataFrame) -> np.ndarray:
    """Return LightGBM's estimates. The validation rows stop it, and choose its settings."""
    models = []
    for leaves, columns, linear in product((4, 15), (0.2, 0.7), (False, True)):
        settings = {
            "num_leaves": leaves,
            "feature_fraction": columns,
            "linear_tree": linear,  # linear leaves can leave the range of the training rows
            "learning_rate": 0.05,
            "max_bin": 63,
            "early_stopping_round": 50,
            "num_threads": 1,
            "verbose": -1,
        }
        rows = lightgbm.Dataset(*train)
        held_out = rows.create_valid(*validation)
        models.append(lightgbm.train(settings, rows, 2000, valid_sets=[held_out]))
    best = min(models, key=lambda model: model.best_score["valid_0"]["l2"])
    return best.predict(test)


def peers(frame: pd.DataFrame, tag: str, split: list[str]) -> dict[str, np.ndarray]:
    """Return each peer's estimates in the test rows where the tag has a reading."""
    validation_start, test_start = split
    is_train = frame.index < validation_start
    is_test = frame.index >= test_start
    is_validation = ~is_train & ~is_test

    # A gap takes the last reading, or the training mean if there has been none.
    sensors = frame.drop(columns=tag)
    sensors = sensors.ffill().fillna(sensors[is_train].mean())

    def labelled(rows: np.ndarray) -> Labelled:
        rows = rows & frame[tag].notna()
        return sensors[rows], frame[tag][rows]

    train = labelled(is_train)
    validation = labelled(is_validation)
    test, _ = labelled(is_test)
    return {"RidgeCV": ridge(train, test), "LightGBM": boosting(train, validation, test)}


def cached_peers(frame: pd.DataFrame, tag: str, split: list[str]) -> dict[str, np.ndarray]:
    """Return `peers` from disk. They run again if the readings, the split or this file change."""
    inputs = frame.to_csv() + str(split) + Path(__file__).read_text("utf-8")
    digest = hashlib.sha256(inputs.encode()).hexdigest()
    path = CACHE / f"{tag}_{digest[:16]}.npz"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".partial.npz")
        np.savez(unfinished, **peers(frame, tag, split))
        unfinished.replace(path)
    with np.load(path) as saved:
        return dict(saved)


def compare(frame: pd.DataFrame, tag: str) -> dict[str, object]:
    """Return one row of the table: each method's test RMSE for this tag."""
    split = split_times(frame)
    _, test_start = split
    truth = frame[tag].loc[test_start:].dropna()

    task = {"targets": [tag], "soft_sensor": True, "split": split}
    estimates = dualflow.fit(frame, data=task).predict(frame)
    estimates = estimates.set_index("time").reindex(truth.index)
    ours = rmse(estimates["prediction"], truth)

    theirs = {name: rmse(found, truth) for name, found in cached_peers(frame, tag, split).items()}
    return {
        "tag": tag,
        **theirs,
        "DualFlow": ours,
        "÷ best peer": ours / min(theirs.values()),
        "coverage": coverage(estimates, truth),
    }


def run(data: Path) -> pd.DataFrame:
    """Return a row for each tag, and the geometric mean of their ratios."""
    frame = read(data, "coal_plant", index_col=0, parse_dates=True)
    rows = [compare(frame, tag) for tag in TAGS]
    mean = gmean([row["÷ best peer"] for row in rows])
    return pd.DataFrame([*rows, {"tag": "geometric mean", "÷ best peer": mean}])
