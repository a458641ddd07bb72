"""A soft sensor as a scikit-learn estimator. It needs the extra `dualflow[sklearn]`."""

from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dualflow.config import Config, load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.table import Table
from dualflow.errors import DualFlowError
from dualflow.model.forecast import forecast
from dualflow.model.problem import FEWEST_TRAIN, FEWEST_VAL, build_problem
from dualflow.model.training import loop
from dualflow.model.training.devices import plain_torch, training_device

_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class DualFlowRegressor(RegressorMixin, BaseEstimator):
    """Estimates `y` in each row from that row of `X` and the rows before it.

    Rows are in time order, at even steps. NaN is a missing reading, in `X` and in `y`. Before
    its first row, `X` is taken to have been steady.

    Args:
        nfeat, kind, linear, nhid, nheads, dropout: the keys of the config's `model` section.
        epochs, batch_size, lr, patience, device: those of its `train` section.
        validation_fraction: the share of the labels, at the end, that choose among fits.
        random_state: `train.seed`, or anything else that scikit-learn takes for it.
    """

    def __init__(
        self,
        *,
        nfeat: int | str = "auto",
        kind: str = "edge",
        linear: bool = True,
        nhid: int | None = None,
        nheads: int | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        patience: int | None = None,
        device: str = "auto",
        validation_fraction: float = 0.125,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.nfeat, self.kind, self.linear = nfeat, kind, linear
        self.nhid, self.nheads, self.dropout = nhid, nheads, dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.patience = patience
        self.device, self.random_state = device, random_state
        self.validation_fraction = validation_fraction

    @plain_torch()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on `y` of one column or several. If that fails, the estimator is left unfitted."""
        try:
            self._fit(X, y)
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            raise
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike) -> None:
        """Check the arrays, make a table of them, and train on it."""
        checks = _CHECKS, _CHECKS | {"ensure_2d": False}
        sensors, labels = validate_data(self, X, y, validate_separately=checks)
        check_consistent_length(sensors, labels)
        self.target_shape_ = labels.shape[1:]
        labels = labels.reshape(len(labels), -1)
        if np.isnan(labels).all(0).any():
            raise DualFlowError("A column of y is all NaN. Give some readings of it.")
        if not 0 < self.validation_fraction < 1:
            raise DualFlowError("validation_fraction must lie between 0 and 1.")
        config = self._config(_names("y", labels))
        table = _table(sensors, labels, config.model.least)
        labelled = np.flatnonzero(table.frame[_names("y", labels)].notna().any(axis=1))
        if len(labelled) < FEWEST_TRAIN + FEWEST_VAL:  # too few to hold any out
            copies = FEWEST_TRAIN + FEWEST_VAL
            count = len(table.frame)
            frame = pd.concat([table.frame] * copies, ignore_index=True)
            table = Table(frame, starts=np.arange(copies) * count, source="X")
            labelled = (labelled + table.starts[:, None]).ravel()
        held = max(FEWEST_VAL, round(self.validation_fraction * len(labelled)))
        split = str(labelled[max(FEWEST_TRAIN, len(labelled) - held)]), str(len(table.frame))
        config = config.model_copy(update={"data": config.data.model_copy(update={"split": split})})
        with training_device(config.train) as device:
            problem = build_problem(config, table, CausalGraph(tuple(table.frame.columns), ()))
            self.history_ = pd.DataFrame(loop.fit(problem, device, causal=False).history)
        self.model_ = problem.model

    @plain_torch()
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return one estimate for each row, shaped like `y`."""
        check_is_fitted(self)
        sensors = validate_data(self, X, reset=False, **_CHECKS)
        model = self.model_
        series = model.series(_table(sensors, np.empty((len(sensors), 0)), model.task.span))
        origins = torch.arange(len(sensors)) + model.task.span - 1
        estimates = model.in_units(forecast(model, series, origins).model)
        return estimates[:, 0].T.reshape(len(sensors), *self.target_shape_)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² in the rows where `y` has a reading, as a mean over its columns.

        A column needs two readings to be scored. If none has them, the score is NaN.
        """
        estimates = self.predict(X)
        labels = np.asarray(y, float)
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        check_consistent_length(estimates, labels, weights)
        scores = []
        for label, estimate in zip(np.c_[labels].T, np.c_[estimates].T, strict=True):
            read = ~np.isnan(label)
            if read.sum() > 1:
                scores.append(r2_score(label[read], estimate[read], sample_weight=weights[read]))
        return float(np.mean(scores)) if scores else np.nan

    def _config(self, targets: list[str]) -> Config:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        given["seed"] = seed
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
        sections = {
            name: {key: plain[key] for key in type(section).model_fields if key in plain}
            for name, section in Config()
        }
        return load_config(sections | {"data": {"targets": targets, "soft_sensor": True}})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags


def _names(letter: str, columns: np.ndarray) -> list[str]:
    """Return names that sort as the columns stand, so that an array and a DataFrame fit alike."""
    return [f"{letter}{at:05}" for at in range(columns.shape[1])]


def _table(sensors: np.ndarray, labels: np.ndarray, window: int) -> Table:
    """Return the rows, after as many unlabelled copies of the first as give it a full `window`."""
    before = (window - 1, 0), (0, 0)
    values = np.pad(sensors, before, "edge"), np.pad(labels, before, constant_values=np.nan)
    names = _names("x", sensors) + _names("y", labels)
    return Table(pd.DataFrame(np.hstack(values), columns=names), source="X")
