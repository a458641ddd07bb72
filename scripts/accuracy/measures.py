"""The figures of the accuracy benchmark, each for one seed."""

import time
from typing import Any

import numpy as np

import dualflow
from scripts.accuracy.cases import Case, soft_sensors
from scripts.accuracy.peers import PEERS, score

BARE = {"kind": "gat", "linear": False, "nfeat": 1, "nhid": 64, "nheads": 4, "dropout": 0.3}
PRODUCT = {"bare GAT": BARE, "DualFlow": {}}


def product(case: Case, model: dict[str, Any], seed: int, device: str) -> dualflow.Run:
    return dualflow.fit(
        case.series,
        case.graph,
        data={"horizon": case.horizon},
        model={"nfeat": case.nfeat} | model,
        train={"seed": seed, "device": device},
    )


def relative_error(case: Case, method: str, seed: int, device: str) -> float:
    """One cell of the main table."""
    if method in PEERS:
        return score(case, PEERS[method](case, seed, device))
    return run_score(case, product(case, PRODUCT[method], seed, device))


def run_score(case: Case, run: dualflow.Run) -> float:
    """The product's forecasts, scored exactly as the peers' are."""
    forecasts = run.predict()
    wide = forecasts[forecasts["horizon"] == case.horizon].pivot(
        index="time", columns="target", values="prediction"
    )
    wide = wide.reindex(case.series.index).reset_index(drop=True)
    return score(case, wide.set_axis(wide.columns.astype(str), axis=1))


def further_figures(found: dict[str, Case], seed: int, device: str) -> dict[str, float]:
    """Interval coverage, two hops, the published losloop task, and soft sensors."""
    plant = product(found["plant"], {}, seed, device).evaluate()
    figures = {"plant: coverage of 90% intervals": plant.attrs["verdict"]["coverage"]}
    if rivers := found.get("rivers_flood"):
        far = product(rivers, {"hops": 2}, seed, device)
        figures["rivers_flood with two hops: relative RMSE"] = run_score(rivers, far)
    if roads := found.get("losloop"):
        three = Case(roads.name, roads.series, roads.graph, 12, 3)
        metrics = product(three, {}, seed, device).evaluate()
        pooled = np.average(metrics["rmse"] ** 2, weights=metrics["n"]) ** 0.5
        figures["losloop, 12 in and 3 out: pooled RMSE"] = pooled
        figures["losloop: coverage of 90% intervals"] = metrics.attrs["verdict"]["coverage"]
    series, graph, labs, _ = soft_sensors(seed=seed)
    data, start = {"targets": labs, "soft_sensor": True}, time.perf_counter()
    run = dualflow.fit(series, graph, data=data, train={"seed": seed, "device": device})
    figures["soft sensors: seconds to train"] = time.perf_counter() - start
    figures["soft sensors: mean R²"] = run.evaluate()["r2"].mean()
    return figures
