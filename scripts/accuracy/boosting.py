"""LightGBM (Ke and others, 2017), and how it forecasts many steps ahead."""

import os
import time
from typing import Any

import lightgbm as lgb
import numpy as np

from scripts.accuracy.features import Features
from scripts.accuracy.panel import Forecast, Panel, Part

SETTINGS = {"learning_rate": 0.08, "num_leaves": 31, "max_bin": 63, "min_data_in_leaf": 40}
TREES = 500
ROWS = 300_000  # sampled (origin, target, step) triples to train on, over all of a task's models
POOLED = 50  # with more targets than this, they share one model
CHUNK = 100_000


def boost(
    settings: dict[str, Any], trees: int, train: lgb.Dataset, val: lgb.Dataset, seed: int
) -> lgb.Booster:
    """Grow up to ``trees`` trees, and keep as many as give the least squared validation error."""
    shared = {
        "metric": "l2",
        "feature_fraction": 0.5,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "force_col_wise": True,
        "num_threads": int(os.environ.get("OMP_NUM_THREADS", 0)),
        "seed": seed,
        "verbose": -1,
    }
    stop = lgb.early_stopping(50, verbose=False)
    return lgb.train(shared | settings, train, trees, valid_sets=[val], callbacks=[stop])


def lightgbm(
    panel: Panel, seed: int = 0, trees: int = TREES, most_models: int = POOLED
) -> Forecast:
    """A model per target with the step as an input, under the better of an L2 and an L1 loss."""
    start, rng = time.process_time(), np.random.default_rng(seed)
    rows = _Rows(panel, pooled=len(panel.targets) > most_models)
    places = np.arange(len(panel.targets))
    groups = [places] if rows.pooled else list(places[:, None])
    labels = {part: panel.change(part) for part in ("train", "val")}

    def dataset(part: Part, group: np.ndarray, size: int) -> lgb.Dataset:
        y = labels[part][:, group]
        labelled = np.flatnonzero(~np.isnan(y))
        chosen = np.sort(rng.choice(labelled, min(size, len(labelled)), replace=False))
        at, k, step = np.unravel_index(chosen, y.shape)
        return lgb.Dataset(rows.of(panel.origins(part)[at], group[k], step + 1), y[at, k, step])

    models = []
    for group in groups:
        size = ROWS // len(groups)
        sets = dataset("train", group, size), dataset("val", group, size // 3)
        fits = [boost(SETTINGS | {"objective": loss}, trees, *sets, seed) for loss in ("l2", "l1")]
        models.append(min(fits, key=lambda fit: fit.best_score["valid_0"]["l2"]))
    seconds = time.process_time() - start

    change = np.empty((len(panel.held_out), len(places), len(panel.steps)), np.float32)
    for group, model in zip(groups, models, strict=True):
        cells = np.indices(change[:, group].shape).reshape(3, -1)
        for at, k, step in np.array_split(cells, cells.shape[1] // CHUNK + 1, axis=1):
            x = rows.of(panel.held_out[at], group[k], step + 1)
            change[at, group[k], step] = model.predict(x)
    return Forecast(panel.held_out, change, seconds)


class _Rows:
    """Builds one row of inputs for each (origin, place among the targets, step).

    A target's own model reads each of its causes. A shared one reads the two closest, the mean
    over all of them, and the target's mean and spread.
    """

    def __init__(self, panel: Panel, pooled: bool) -> None:
        self.panel, self.features = panel, Features(panel)
        self.pooled = pooled
        count = 2 if self.pooled else len(panel.adjacency)
        self.nodes = [np.r_[node, panel.closest_causes(node, count)] for node in panel.targets]
        if self.pooled:
            self.nodes = [np.resize(nodes, count + 1) for nodes in self.nodes]
            causes = panel.adjacency[:, panel.targets].T.astype(np.float32)
            self.around = causes / causes.sum(1, keepdims=True) @ self.features.memory

    def of(self, origins: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
        features, ahead = self.features, origins + steps
        nodes = np.array(self.nodes)[places] if self.pooled else self.nodes[places[0]][None]
        seasons = features.seasons(origins[:, None], steps[:, None], nodes)
        blocks = [
            steps,
            features.clock[ahead],
            features.clock[origins, -2:],
            features.memory[origins[:, None], nodes],
            seasons,
            seasons[:, 0, :, 1] - seasons[:, 0, :, 0],  # the way back to the target's profile
        ]
        if self.pooled:
            scales = np.column_stack([self.panel.mean, self.panel.std])
            blocks += [self.around[origins, places], scales[nodes[:, 0]]]
        if len(self.panel.known):
            then = features.known(ahead)
            path = features.known(origins[:, None] + self.panel.steps)
            others = [origins, *(ahead - back for back in (1, 3, self.panel.day))]
            blocks += [then, path.mean(1), path.max(1), then - path.mean(1)]
            blocks += [then - features.known(rows) for rows in others]
        return np.concatenate([b.reshape(len(origins), -1) for b in blocks], 1, dtype=np.float32)
