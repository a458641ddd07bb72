"""What the report says in words: where the model is weak, what it read, and its data."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dualflow.config import dump_config
from dualflow.errors import counted, listing
from dualflow.evaluation.metrics import TIE, Verdict
from dualflow.model.model import Model
from dualflow.report.render import SHORTFALL, Tile, without_folders

MOST_NOTES = 500  # more would crowd out the charts


def tiles(verdict: Verdict, targets: pd.DataFrame) -> list[Tile]:
    """Return the verdict in figures. `targets` is the report's table of them."""
    ratios = {verdict.simple: verdict.vs_simple, "the linear flow": verdict.vs_linear}
    found = [Tile.against(ratio, name) for name, ratio in ratios.items() if ratio is not None]
    if verdict.vs_baseline is not None and len(targets) > 1:
        winners = (targets["simple"] < 1 - TIE).sum()
        found.append(Tile(f"{winners:,} of {len(targets):,}", f"targets beat {verdict.simple}"))
    if verdict.coverage is not None:
        found.append(Tile.coverage(verdict.coverage, verdict.level))
    return found


def weaknesses(verdict: Verdict, targets: pd.DataFrame) -> list[str]:
    """Return where the model is no good, from the table of `targets`."""
    ties = (targets["simple"] - 1).abs() <= TIE
    alone = ~targets["caused"]
    floor = verdict.level - SHORTFALL
    narrow = targets[targets["coverage"] < floor].sort_values("coverage")
    why = "There is no cause to read, only their own past, so it"
    kinds: dict[str, Collection[str]] = {
        f"It loses to {verdict.simple}": verdict.loses_to_simple,
        f"It only ties with {verdict.simple}": targets["target"][ties & ~alone],
        f"{why} only ties with {verdict.simple}": targets["target"][ties & alone],
        "It loses to the linear flow": verdict.loses_to_linear,
        f"The {verdict.level:.0%} intervals hold under {floor:.0%} of readings": narrow["target"],
        "There are no readings or no movement to score": verdict.unscored,
    }
    found = [
        f"{what} on {len(names):,} of {len(targets):,} targets: {listing(names, 4)}."
        if len(targets) > 1
        else f"{what} on {listing(names)}."
        for what, names in kinds.items()
        if len(names)
    ]
    if not found:
        worst = targets.sort_values("simple", ascending=False).iloc[0]
        found.append(
            f"No target loses to a baseline. The smallest gain on {verdict.simple} is "
            f"{1 - worst['simple']:.0%}, for {worst['target']}."
        )
    if verdict.coverage is None:
        found.append("There were too few validation labels for intervals.")
    if verdict.split != "test":
        found.append("The run may have seen these rows, so it may do worse on new ones.")
    return found


def choices(model: Model) -> dict[str, str]:
    """Return what the model reads, and who decided that, by heading."""
    task, settings, summary = model.task, model.config.model, model.provenance.summary
    lags = task.lags

    def chosen(setting: object) -> str:
        return " (chosen on the validation rows)" * (setting == "auto" and settings.kind != "gat")

    means = "".join(f", and means back to {rows:,} rows" for rows in lags.blocks[-1:])
    origin = "discovered beforehand" if model.task.graph.discovered else "as given"
    origin = "discovered on the training rows" if model.provenance.discovered else origin
    lines = {
        "Graph": f"{counted(len(task.graph.edges), 'edge')}, {origin}",
        "Window": f"{counted(lags.window, 'reading')}{means}{chosen(settings.nfeat)}",
        "Seasons": ", ".join(map(str, lags.seasons)) + chosen(settings.seasons)
        if lags.seasons
        else "none",
        "Known ahead": summary.get("Known", ""),
        "Late": summary.get("Late", ""),
    }
    return {heading: line for heading, line in lines.items() if line}


def trained_on(model: Model) -> str:
    """Return the name of the training data."""
    return model.provenance.summary["Data"].rpartition(": ")[0]


def provenance(model: Model, source: str) -> dict[str, Any]:
    """Return the data summary, its notes and the config, with files named but not their folders."""
    known, data = model.provenance, model.config.data
    sources = f"{trained_on(model)}, {source}".split(", ")
    public = partial(without_folders, files=[*data.series, data.graph or "", *sources])
    series = tuple(Path(file.name) for file in data.series)
    graph = data.graph and Path(data.graph.name)
    local = data.model_copy(update={"series": series, "graph": graph})
    aside = model.conditioning.notes
    others = [note for note in known.notes if note not in aside]
    notes = [public(note) for note in others[-MOST_NOTES:]]
    if more := len(others) - len(notes):
        notes.append(f"{more:,} more notes on single columns are left out.")
    return {
        "source": public(source),
        "summary": {heading: public(line) for heading, line in known.summary.items()},
        "aside": aside,
        "notes": notes,
        "config": dump_config(model.config.model_copy(update={"data": local})),
    }
