"""A model in service: python -m scripts.service DATA TABLE [TABLE ...]. Prints Markdown."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dualflow
from scripts.service import changes, chiller, peers, soft_sensors
from scripts.service.records import read
from scripts.tables import markdown

EXAMPLE = Path(__file__).resolve().parents[2] / "configs" / "default.yaml"
# folder, target, columns that are no sensors, rows between lab values, and their delay
LABS = [
    ("debutanizer", "butane", [], 10, 10),
    ("gas_turbine", "NOX", ["year", "CO"], 8, 4),
    ("gas_turbine", "CO", ["year", "NOX"], 8, 4),
]
TEST_DAYS = 728
TABLES = ["labs", "prices", "speed", "chiller", "soft-sensors", "changes"]


def lab_case(frame: pd.DataFrame, target: str, every: int, delay: int) -> dict[str, float]:
    """RMSE in every test row, of models that are given only the lab values."""
    truth, test = frame[target].to_numpy(), np.arange(round(0.8 * len(frame)), len(frame))
    frame = frame.assign(**{target: frame[target].where(frame.index % every == 0)})
    case = peers.Case(frame.drop(columns=target).to_numpy(), frame[target].to_numpy(), delay)
    task = {"targets": [target], "soft_sensor": True}
    ours, plain = (
        dualflow.fit(frame, data=keys).predict(frame).set_index("time").loc[test]
        for keys in (task | {"delay": {target: delay}}, task)
    )
    estimates = {
        "PLS": peers.tuned(case, list(peers.pls(case)))[test],
        "LightGBM": peers.tuned(case, list(peers.lightgbm(case)))[test],
        "uncorrected": plain["prediction"].to_numpy(),
        "DualFlow": ours["prediction"].to_numpy(),
    }
    squares = pd.DataFrame(estimates).sub(truth[test], axis=0) ** 2
    errors, at_labs = (part.mean() ** 0.5 for part in (squares, squares[test % every == 0]))
    inside = (ours["lower"] <= truth[test]) & (truth[test] <= ours["upper"])
    return errors.to_dict() | {
        "÷ best peer": errors["DualFlow"] / errors[:2].min(),
        "coverage": inside.mean(),
        "÷ best peer, lab rows": at_labs["DualFlow"] / at_labs[:2].min(),
        "coverage, lab rows": inside[test % every == 0].mean(),
    }


def labs(data: Path) -> pd.DataFrame:
    rows = [
        {"set": f"{folder} {target}"}
        | lab_case(read(data, folder).drop(columns=others), target, every, delay)
        for folder, target, others, every, delay in LABS
    ]
    table = pd.DataFrame(rows)
    means = np.exp(np.log(table.filter(like="÷")).mean()).to_dict()
    return pd.DataFrame([*rows, {"set": "geometric mean"} | means])


def prices(data: Path, markets: list[str], refit: str) -> pd.DataFrame:
    """The protocol of Lago and others (2021): each day's 24 prices, over the last 728 days."""
    rows = []
    for market in markets:
        frame = read(data, market, index_col=0, parse_dates=True)
        known = [name for name in frame if name != "price"]
        began = time.process_time()
        found = dualflow.backtest(
            {"data": {"horizon": 24, "known": known}},
            series=frame,
            graph=[(name, "price") for name in known],
            start=frame.index[-24 * TEST_DAYS],
            refit=refit,
            every="1d",
            verbose=True,
        )
        means = found[["mae", "mae_linear", "coverage"]].mul(found["n"], axis=0).sum()
        rows.append(
            {"set": market, "refits": found["fold"].nunique(), "hours": found["n"].sum()}
            | (means / found["n"].sum()).to_dict()
            | {"CPU s": time.process_time() - began}
        )
    return pd.DataFrame(rows)


def speed() -> pd.DataFrame:
    """Seconds on the simulated example, in a process that has already trained once."""
    with tempfile.TemporaryDirectory() as folder:
        dualflow.train(EXAMPLE, out=f"{folder}/a", overrides=["train.epochs=1"], verbose=False)
        clock = [time.perf_counter()]
        dualflow.train(EXAMPLE, out=f"{folder}/b", verbose=False)
        clock.append(time.perf_counter())
        dualflow.backtest(EXAMPLE, out=f"{folder}/folds.csv")
        train, folds = np.diff([*clock, time.perf_counter()])
    return pd.DataFrame([{"train": train, "five folds": folds, "ratio": folds / train}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--markets", nargs="+", default=["prices_np", "prices_be"])
    parser.add_argument("--refit", default="182d")
    given = parser.parse_args()
    tables = {
        "labs": lambda: labs(given.data),
        "prices": lambda: prices(given.data, given.markets, given.refit),
        "speed": speed,
        "chiller": lambda: chiller.run(given.data),
        "soft-sensors": lambda: soft_sensors.run(given.data),
        "changes": changes.run,
    }
    for name in given.tables:
        print(markdown(tables[name]()), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
