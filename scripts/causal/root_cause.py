"""Does root-cause find injected and labelled faults, and stay quiet when there is none?"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import dualflow
from dualflow.api.inputs import read_for
from dualflow.causal.root_cause import ABNORMAL, root_cause
from dualflow.data.plant import DAY, FAULT_KINDS, Fault, Plant
from dualflow.model.model import Model

Row = tuple[str, str, str, str]
PLANTS = {3: "all", 4: None, 5: "all"}  # seed: data.targets
SIZES, REPEATS = (3.0, 1.5), 8
START, ONSET, ROWS = 48, 60, 96  # the period asked about begins an hour before the fault
PUBLISHED = {"probe": 0.583, "coolant": 1.0, "hydraulics": 0.984}


def run(folder: Path | None) -> pd.DataFrame:
    """The simulated figures, and those on the public data in `folder` if it is given."""
    rows = list(plants())
    if folder:
        rows += [*petshop(folder / "petshop_low"), *lathe(folder / "causrca")]
    return pd.DataFrame(rows, columns=["measure", "data", "result", "target"])


def trained(series: pd.DataFrame | Path, graph: pd.DataFrame | Path, **data: object) -> Model:
    with TemporaryDirectory() as out:
        config = {"data": data}
        return dualflow.train(config, series=series, graph=graph, out=out, verbose=False).model


def plants() -> Iterator[Row]:
    faults, calm = [], []
    for seed, targets in PLANTS.items():
        plant, rng = Plant(seed), np.random.default_rng(seed)
        model = trained(plant.simulate(3600, seed), plant.graph, targets=targets)
        places = {"inner": plant.targets, "source": sorted({*plant.names} - {*plant.targets})}
        for case, (place, kind, size, _) in enumerate(
            product(places, FAULT_KINDS, SIZES, range(REPEATS))
        ):
            fault = Fault(str(rng.choice(places[place])), kind, size * rng.choice([-1, 1]))
            series = plant.simulate(ROWS, 1000 * seed + case, fault=fault, at=ONSET)
            top = root_cause(model, read_for(model, series), series.index[START]).iloc[0]
            delay = (top["onset"] - series.index[ONSET]) / pd.Timedelta("5min")
            faults.append((place, kind, size, top["node"] == fault.node, delay))
        for case in range(10):
            table = read_for(model, plant.simulate(11 * DAY, 1000 * seed + 500 + case))
            for rows in (ROWS - START, DAY, 10 * DAY):
                period = table.frame.index[[DAY, DAY + rows - 1]]
                calm.append((rows, root_cause(model, table, *period)["score"].max() <= ABNORMAL))

    found = pd.DataFrame(faults, columns=["place", "kind", "size", "first", "delay"])
    yield "root cause first", "simulated, all faults", _share(found["first"]), "95%"
    usual = found["first"][found["size"] == SIZES[0]]
    yield "root cause first", f"simulated, size {SIZES[0]:g}", _share(usual), "95%"
    for (size, place), group in found.groupby(["size", "place"]):
        yield "root cause first", f"simulated, size {size:g}, {place}", _share(group["first"]), ""
    for kind, group in found[found["first"]].groupby("kind"):
        delay = f"{group['delay'].abs().median():g} rows"
        yield "median onset error", f"simulated, {kind}", delay, ""
    for rows, quiet in pd.DataFrame(calm).groupby(0)[1]:
        yield "nothing abnormal", f"simulated, {rows:,} normal rows", _share(quiet), ""


def petshop(folder: Path, splits: tuple[str, ...] = ("train", "test")) -> Iterator[Row]:
    """Each incident's symptom and time are given, as they are to the authors' method."""
    model = trained(folder / "series.csv", folder / "graph.csv", horizon=0)
    labels, ranks = pd.read_csv(folder / "labels.csv").query("split in @splits"), []
    for incident in labels.itertuples():
        table = read_for(model, folder / incident.file, required=[])
        nodes = root_cause(model, table, incident.time, symptom=incident.symptom)["node"]
        services = nodes.str.split("|").str[0].unique().tolist()
        ranks.append([*services, incident.root_cause_service].index(incident.root_cause_service))
    for measure, most, authors in [("service first", 1, 18), ("service in top 3", 3, 20)]:
        hits = pd.Series(ranks, labels.index) < most
        yield measure, "petshop_low", _share(hits), f"more than {authors} of 26"
        for split, part in hits.groupby(labels["split"]):
            yield measure, f"petshop_low, {split} incidents", _share(part), ""


def lathe(folder: Path) -> Iterator[Row]:
    """Each run is read up to its diagnosis time: once with no hint, once with its alarms."""
    model = trained(folder / "series.csv.gz", folder / "graph.csv", episode="recording")
    found = []
    for incident in pd.read_csv(folder / "labels.csv").itertuples():
        table = read_for(
            model, pd.read_csv(folder / incident.file).drop(columns="time_s"), required=[]
        )
        for hint, symptoms in {"no hint": [None], "alarms": incident.alarms.split(";")}.items():
            rankings = [root_cause(model, table, None, incident.diagnosis_at, s) for s in symptoms]
            pairs = [pair for r in rankings for pair in zip(r["node"], r["score"], strict=True)]
            nodes = list(dict(sorted(pairs, key=lambda pair: -pair[1])))
            precision = average_precision(nodes, incident.root_causes.split(";"))
            found.append((incident.group, hint, precision))
    for (group, hint), values in pd.DataFrame(found).groupby([0, 1])[2]:
        published = f"published {PUBLISHED[group]:.3f}"
        yield "MAP@3", f"causrca {group}, {hint}", f"{values.mean():.3f}", published


def average_precision(ranked: list[str], truth: list[str], most: int = 3) -> float:
    hits = np.isin(ranked[:most], truth)
    return (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum() / min(most, len(truth))


def _share(hits: pd.Series) -> str:
    return f"{hits.sum()} of {len(hits)} ({hits.mean():.0%})"
