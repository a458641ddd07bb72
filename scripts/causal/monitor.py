"""Does monitor alarm on faults and stay quiet otherwise, beside the usual methods?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import dualflow
from dualflow.data.plant import DAY, FAULT_KINDS, Fault
from scripts.causal.incident_peers import peers
from scripts.causal.root_cause import PLANTS, TEP_ONSET, Contest, Row, simulated, tennessee

MONTH, FAULT_ROWS, GRACE = 30 * DAY, 48, 36
SKAB_FITTED, SKAB_MOST_FALSE = 400, 0.14
SKAB_RATES = 10.0 ** -np.arange(2, 6)
SKAB_MULTIPLES = np.geomspace(1, 300, 60)  # of the largest training score, for the peers


def run(folder: Path | None) -> pd.DataFrame:
    """The simulated figures, and those on the public data in `folder` if it is given."""
    rows = list(months())
    if folder:
        rows += [*tep(folder / "tep"), *skab(folder / "skab")]
    return pd.DataFrame(rows).fillna("")


def scores(contest: Contest, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    ours = contest.run.alarms(frame)["score"].to_numpy()
    return {"DualFlow": ours} | {name: peer.scores(frame) for name, peer in contest.peers.items()}


def months() -> Iterator[Row]:
    """Ten faults of size 3 on tags drawn from all 145, the first and the last on the same one."""
    found = []
    for seed in PLANTS:
        (plant, contest), rng = simulated(seed), np.random.default_rng(seed)
        tags = rng.choice(plant.names, 9, replace=False).tolist()
        faults = [
            Fault(tag, FAULT_KINDS[n % 3], 3.0, 400 + 800 * n, FAULT_ROWS)
            for n, tag in enumerate([*tags, tags[0]])
        ]
        series = plant.simulate(MONTH, 100 + seed, fault=faults)
        incidents = contest.run.monitor(series)
        start, end = (series.index.searchsorted(incidents[edge]) for edge in ("start", "end"))
        met = np.array([(end >= f.start) & (start < f.start + f.rows + GRACE) for f in faults])
        named = [
            f.node in incidents["node"][at].tolist() for f, at in zip(faults, met, strict=True)
        ]
        late = [
            end[at].max() + 1 - f.start - f.rows
            for f, at in zip(faults, met, strict=True)
            if at.any()
        ]
        calm = contest.run.alarms(plant.simulate(MONTH, 200 + seed))["alarm"].mean()
        found.append(
            (met.any(1).sum(), sum(named), (~met.any(0)).sum(), np.median(late), 100 * calm)
        )
    measures = (
        "of ten faults, found",
        "and named",
        "false incidents",
        "median rows of alarm after a fault",
        "% of a normal month that alarms",
    )
    for measure, values in zip(measures, zip(*found, strict=True), strict=True):
        yield {
            "measure": f"simulated months: {measure}",
            "DualFlow": "; ".join(f"{v:.2g}" for v in values),
        }


def tep(folder: Path) -> Iterator[Row]:
    """Each method's threshold is the one that 1% of the rows before the faults exceed."""
    for graph in ("given", "discovered"):
        contest, faults = tennessee(folder, graph)
        runs = [scores(contest, frame) for frame in faults.values()]
        row = {"measure": f"tep, {graph} graph: faulty rows detected at 1% false alarms"}
        for name in runs[0]:
            normal, faulty = np.hsplit(np.array([each[name] for each in runs]), [TEP_ONSET])
            row[name] = f"{(faulty > np.quantile(normal, 0.99)).mean():.3f}"
            if name == "DualFlow":
                default = f"{(faulty > 2).mean():.3f}; {(normal > 2).mean():.2%}"
        yield row
        yield {"measure": "- at the default: detected; false alarms", "DualFlow": default}


def skab(folder: Path) -> Iterator[Row]:
    """Fitted on each run's first 400 rows. One setting is chosen on the valve1 runs, by F1."""
    series, labels = pd.read_csv(folder / "series.csv.gz"), pd.read_csv(folder / "labels.csv.gz")
    series, alarms = series[series["run"] != "anomaly-free"], {}
    for _, rows in series.groupby("run", sort=False):
        frame = rows.drop(columns=["run", "time"]).reset_index(drop=True)
        fitted = dualflow.fit(frame[:SKAB_FITTED], data={"split": [0.85, 0.15, 0]})
        found = {
            "DualFlow": [fitted.alarms(frame, false_alarms=r)["alarm"] > 0 for r in SKAB_RATES]
        }
        for name, peer in peers(frame[:SKAB_FITTED]).items():
            score = pd.Series(peer.scores(frame)).rolling(16, min_periods=1).median().to_numpy()
            found[name] = score > SKAB_MULTIPLES[:, None] * score[:SKAB_FITTED].max()
        for name, each in found.items():
            alarms.setdefault(name, []).append(np.array(each)[:, SKAB_FITTED:])
    scored = series.index[series.groupby("run").cumcount() >= SKAB_FITTED]
    truth, tuning = (
        labels["anomaly"][scored].to_numpy() > 0,
        series["run"][scored].str.startswith("valve1").to_numpy(),
    )
    table = [
        {"measure": f"skab, {runs}: F1; false alarms"} for runs in ("all runs", "all but valve1")
    ]
    for name, parts in alarms.items():
        raised = np.hstack(parts)
        f1, false = _quality(raised[:, tuning], truth[tuning])
        best = int((f1 - (false > SKAB_MOST_FALSE)).argmax())
        for row, chosen in zip(table, (slice(None), ~tuning), strict=True):
            f1, false = _quality(raised[best, chosen], truth[chosen])
            row[name] = f"{f1:.3f}; {false:.1%}"
        if name == "DualFlow":
            table_note = {"measure": "- false-alarm rate chosen", name: f"{SKAB_RATES[best]:g}"}
    yield from [*table, table_note]


def _quality(alarms: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 2 * (alarms & truth).sum(-1) / (alarms.sum(-1) + truth.sum()), alarms[..., ~truth].mean(
        -1
    )
