"""What-if on real systems whose inputs were really changed."""

from pathlib import Path

import numpy as np
import pandas as pd

import dualflow
from dualflow.errors import DualFlowError
from tests.causal.what_if.trials import BRIEFLY

NO_TEST = [0.9, 0.1, 0]
COLOURS, SENSORS = ["red", "green", "blue"], [f"{k}_{n}" for k in ("ir", "vis") for n in "123"]

Row = tuple[str, str, str]


def run(folder: Path) -> list[Row]:
    return [
        row for part in (tanks, heater, light_tunnel, tep) for row in part(folder / part.__name__)
    ]


def _wide(answer: pd.DataFrame, column: str = "counterfactual") -> pd.DataFrame:
    return answer.pivot(index="time", columns="node", values=column)


def _scores(answer: pd.DataFrame, truth: pd.Series) -> tuple[float, float]:
    """The RMSE of a node, and the share of its readings within the band."""
    node, true = answer[answer["node"] == truth.name], truth.to_numpy()
    inside = (node["lower"] <= true) & (true <= node["upper"])
    return np.mean((node["counterfactual"] - true) ** 2) ** 0.5, inside.mean()


def tanks(folder: Path) -> list[Row]:
    """The published protocol: every input of the test record, and its first 50 levels."""
    records = pd.read_csv(folder / "series.csv").groupby("run")
    train, test = (
        records.get_group(k)[["pump", "level"]].reset_index(drop=True) for k in ("train", "test")
    )
    fitted = dualflow.fit(train, folder / "graph.csv", data={"split": NO_TEST}, train=BRIEFLY)
    error, cover = _scores(
        fitted.what_if(series=test[:50], schedule=test[50:][["pump"]]), test["level"][50:]
    )
    return [
        ("free-run RMSE; band covers", "tanks", f"{error:.3f} V; {cover:.0%}"),
        ("free-run RMSE, a GRU as published", "tanks", "0.396 V"),
    ]


def heater(folder: Path) -> list[Row]:
    """Trained and validated on 400 rows; the next 100 from their inputs."""
    series = pd.read_csv(folder / "series.csv")
    fitted = dualflow.fit(
        series[:400], folder / "graph.csv", data={"split": NO_TEST}, train=BRIEFLY
    )
    answer = fitted.what_if(schedule=series[400:500][["Q1", "Q2"]])
    scores = {name: _scores(answer, series[name][400:500]) for name in ("T1", "T2")}
    return [
        (f"RMSE of {name}; band covers", "heater", f"{error:.2f} °C; {cover:.0%}")
        for name, (error, cover) in scores.items()
    ]


def light_tunnel(folder: Path) -> list[Row]:
    """The reference run's last rows with an intervention's colours, against that intervention."""
    runs = {
        name: rows.drop(columns="run").reset_index(drop=True)
        for name, rows in pd.read_csv(folder / "series.csv.gz").groupby("run")
    }
    reference, errors = runs.pop("reference"), []
    fitted = dualflow.fit(reference, folder / "graph.csv", data={"horizon": 0}, train=BRIEFLY)
    for changed in runs.values():
        answer = fitted.what_if(at=len(reference) - len(changed), schedule=changed[COLOURS])
        guess = (_wide(answer) - _wide(answer, "baseline"))[SENSORS].mean()
        truth = changed[SENSORS].mean() - reference[SENSORS][-len(changed) :].mean()
        errors += list((guess / truth - 1).abs())
    sizes = f"{np.mean(errors):.1%}; {np.max(errors):.1%}"
    return [("error of the mean change: mean; worst of 36", "light_tunnel", sizes)]


def tep(folder: Path) -> list[Row]:
    """No set point moves in this simulated record, so its valves should be refused."""
    series, loops = pd.read_csv(folder / "series.csv.gz"), pd.read_csv(folder / "loops.csv")
    pairs = list(zip(loops["valve"], loops["measurement"], strict=True))
    fitted = dualflow.fit(series, [*pairs, *(pair[::-1] for pair in pairs)], train=BRIEFLY)
    answered = []
    for valve, measurement in pairs:
        try:
            answer = fitted.what_if(shift={valve: series[valve].std()})
        except DualFlowError:
            continue
        change = (_wide(answer) - _wide(answer, "baseline"))[measurement].mean()
        answered.append(f"{valve} {'raises' if change > 0 else 'lowers'} {measurement}")
    result = "; ".join([f"{len(pairs) - len(answered)} of {len(pairs)}", *answered])
    return [("valves refused", "tep, its inner loops", result)]
