"""Does root-cause name the right tag first, beside the usual methods?"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import dualflow
from dualflow.api.run import Run
from dualflow.data.plant import FAULT_KINDS, Bias, Fault, Frozen, Plant
from scripts.causal.incident_peers import peers

Row = dict[str, str]
PLANTS = {3: "all", 4: None, 5: "all"}  # seed: data.targets
SIZES = (3.0, 1.5)
START, ONSET, ROWS = 48, 60, 96  # the period asked about begins an hour before the fault
TEP_ONSET = 160


def run(folder: Path | None) -> pd.DataFrame:
    """The simulated figures, and those on the public data in `folder` if it is given."""
    rows = list(plants())
    if folder:
        rows += [*tep(folder / "tep"), *petshop(folder / "petshop_low")]
        rows += [*tunnel(folder / "light_tunnel"), *lathe(folder / "causrca")]
    return pd.DataFrame(rows).fillna("")


class Contest:
    """A run and its peers, all fitted on the same normal rows."""

    def __init__(self, normal: pd.DataFrame, graph: object, **data: object) -> None:
        self.run: Run = dualflow.fit(normal, graph, data=data)
        self.peers = peers(normal[list(self.run.model.task.nodes)][: int(0.8 * len(normal))])

    def rankings(
        self, frame: pd.DataFrame, start: int = 0, symptom: str | None = None
    ) -> dict[str, list[str]]:
        """Every method's tags, likeliest first. The peers too keep to a symptom's ancestors."""
        self.answer = self.run.root_cause(frame, start=frame.index[start], symptom=symptom)
        found = {"DualFlow": list(self.answer["node"])}
        for name, peer in self.peers.items():
            found[name] = list(
                peer.blame(frame, start)[found["DualFlow"]].sort_index().nlargest(999).index
            )
        return found

    def first(self, truth: Sequence[str], *question: object) -> dict[str, bool]:
        return {name: tags[0] in truth for name, tags in self.rankings(*question).items()}


@cache
def simulated(seed: int) -> tuple[Plant, Contest]:
    plant = Plant(seed)
    return plant, Contest(plant.simulate(3600, seed), plant.graph, targets=PLANTS[seed])


@cache
def tennessee(folder: Path, graph: str) -> tuple[Contest, dict[int, pd.DataFrame]]:
    faults = {n: pd.read_csv(folder / "faults" / f"{n:02}.csv.gz") for n in range(1, 22)}
    given = folder / "graph.csv" if graph == "given" else None
    return Contest(pd.read_csv(folder / "series.csv.gz"), given), faults


def counted(measure: str, hits: pd.DataFrame | list[dict[str, bool]]) -> Row:
    table = pd.DataFrame(hits)
    return {"measure": measure} | {
        name: f"{hit.sum()} of {len(hit)}" for name, hit in table.items()
    }


def plants() -> Iterator[Row]:
    cases, hits = [], []
    for seed in PLANTS:
        (plant, contest), rng = simulated(seed), np.random.default_rng(seed)
        causes = {cause for cause, _ in plant.edges}
        places = {"inner": plant.targets, "source": sorted(causes - {*plant.targets})}
        kinds = (*FAULT_KINDS, "bias", "frozen")
        for case, (place, kind, size, _) in enumerate(product(places, kinds, SIZES, range(4))):
            tag, signed = str(rng.choice(places[place])), size * rng.choice([-1, 1])
            offset = signed * plant.spread[plant.names.index(tag)]
            trouble = {"bias": Bias(tag, ONSET, offset=offset), "frozen": Frozen(tag, ONSET)}.get(
                kind
            )
            broken = {"troubles": [trouble]} if trouble else {"fault": Fault(tag, kind, signed)}
            series = plant.simulate(ROWS, 1000 * seed + case, at=ONSET, **broken)
            if kind == "frozen" and series.equals(plant.simulate(ROWS, 1000 * seed + case)):
                continue  # a set point that would not have moved anyway
            hits.append(contest.first([tag], series, START))
            top = contest.answer.iloc[0]
            late = abs((top["onset"] - series.index[ONSET]) / pd.Timedelta("5min"))
            verdict = top["fault"].split()[-1] if top["score"] > 2 and tag in causes else None
            cases.append(("reading" if trouble else "process", place, kind, size, late, verdict))

    about = pd.DataFrame(cases, columns=["fault", "place", "kind", "size", "late", "verdict"])
    first = pd.DataFrame(hits)
    for fault, group in about.groupby("fault"):
        yield counted(f"simulated {fault} faults", first.loc[group.index])
        for (size, place), part in group.groupby(["size", "place"]):
            yield counted(f"- size {size:g}, {place}", first.loc[part.index])
        verdicts = group["verdict"][first["DualFlow"]].dropna()
        for verdict in ("process", "reading"):
            yield counted(f"- called {verdict}", (verdicts == verdict).to_frame("DualFlow"))
    for kind, late in about[first["DualFlow"]].groupby("kind")["late"]:
        yield {"measure": f"median onset error in rows, {kind}", "DualFlow": f"{late.median():g}"}


def tep(folder: Path) -> Iterator[Row]:
    labels = pd.read_csv(folder / "labels.csv", index_col="fault")["tags"].str.split()
    for graph, start in product(("given", "discovered"), (TEP_ONSET, 0)):
        contest, faults = tennessee(folder, graph)
        hits = [contest.first(tags, faults[n], start) for n, tags in labels.items()]
        yield counted(f"tep, {graph} graph, {'from the onset' if start else 'whole file'}", hits)


def petshop(folder: Path) -> Iterator[Row]:
    """Once with each incident's symptom and time, as the authors' method has them; once without."""
    dated = {"index_col": 0, "parse_dates": True}
    contest = Contest(pd.read_csv(folder / "series.csv", **dated), folder / "graph.csv", horizon=0)
    labels = pd.read_csv(folder / "labels.csv")
    for hinted in (True, False):
        hits = []
        for incident in labels.itertuples():
            frame = pd.read_csv(folder / incident.file, **dated)
            hint = (frame.index.searchsorted(incident.time), incident.symptom) if hinted else ()
            tags = frame.columns[frame.columns.str.startswith(f"{incident.root_cause_service}|")]
            hits.append(contest.first(list(tags), frame, *hint))
        table = pd.DataFrame(hits)
        yield counted(f"petshop_low, {'with symptom and time' if hinted else 'whole file'}", table)
        yield counted("- its test incidents", table[labels["split"] == "test"])


def tunnel(folder: Path) -> Iterator[Row]:
    series = pd.read_csv(folder / "series.csv.gz")
    runs = {
        name: rows.drop(columns="run").reset_index(drop=True)
        for name, rows in series.groupby("run")
    }
    contest = Contest(runs["reference"], folder / "graph.csv", horizon=0)
    labels = pd.read_csv(folder / "labels.csv").itertuples()
    yield counted("light_tunnel", [contest.first([case.target], runs[case.run]) for case in labels])


def lathe(folder: Path) -> Iterator[Row]:
    """Each run is read up to its diagnosis time: with no hint, and with its alarms as symptoms."""
    contest = Contest(
        pd.read_csv(folder / "series.csv.gz"), folder / "graph.csv", episode="recording"
    )
    graph, found = nx.DiGraph(contest.run.model.task.graph.edges), {}
    for incident in pd.read_csv(folder / "labels.csv").itertuples():
        frame = pd.read_csv(folder / incident.file).drop(columns="time_s")
        frame, alarms = frame.loc[: incident.diagnosis_at], incident.alarms.split(";")
        plain, upstream = (
            contest.rankings(frame),
            set(alarms).union(*(nx.ancestors(graph, a) for a in alarms)),
        )
        hinted = {name: [tag for tag in tags if tag in upstream] for name, tags in plain.items()}
        answers = pd.concat(contest.run.root_cause(frame, symptom=alarm) for alarm in alarms)
        hinted["DualFlow"] = list(answers.sort_values("score", ascending=False)["node"].unique())
        for hint, rankings in {"no hint": plain, "alarms": hinted}.items():
            truth = incident.root_causes.split(";")
            precisions = {name: average_precision(tags, truth) for name, tags in rankings.items()}
            found.setdefault(f"causrca {incident.group}, {hint}: MAP@3", []).append(precisions)
    for measure, values in found.items():
        yield {"measure": measure} | pd.DataFrame(values).mean().map("{:.3f}".format).to_dict()


def average_precision(ranked: list[str], truth: list[str], most: int = 3) -> float:
    hits = np.isin(ranked[:most], truth)
    return (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum() / min(most, len(truth))
