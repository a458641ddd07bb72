"""The report: one page on a run, to be sent to someone who was not there."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from dualflow.causal.attention import summarise_attention
from dualflow.config import dump_config
from dualflow.evaluation.metrics import TIE, Verdict, relative_errors, scores
from dualflow.io.writing import write_text
from dualflow.model.loop import best_epoch
from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.report.attention import heat_map
from dualflow.report.forecasts import forecasts
from dualflow.report.render import MOST_BYTES, records, render

MOST_EDGES = 12_000  # in the page; each effect keeps its most important ones
MOST_NOTES = 500


def write_report(
    model: Model, subset: Subset, history: pd.DataFrame, checked: pd.DataFrame, path: Path
) -> None:
    """Write the page for the held-out `subset`. `checked` is the table of `check-graph`."""
    metrics = scores(model, subset.samples)
    verdict = Verdict.of(metrics, subset.split)
    summary = summarise_attention(model, subset.samples)
    targets, edges = _targets(model, metrics), _edges(model, summary.edges, checked)
    shown = edges.iloc[edges.groupby("effect").cumcount().argsort(kind="stable")[:MOST_EDGES]]
    names = list(dict.fromkeys([*summary.nodes, *shown["cause"], *shown["effect"]]))
    position = {name: at for at, name in enumerate(names)}
    ends = {end: shown[end].map(position) for end in ("cause", "effect")}
    data = {
        "names": names,
        "baseline": verdict.baseline,
        "tie": TIE,
        "targets": records(targets.assign(target=targets["target"].map(position))),
        "edges": records(shown.assign(**ends)),
        "heat": [heat_map("All heads", summary.edges, position, MOST_EDGES)],
        "history": records(history),
        "best": best_epoch(history.to_dict("records")),  # type: ignore[arg-type]
    }
    text = _description(model, subset) | {
        "verdict": verdict,
        "tie": TIE,
        "winners": int((targets["naive"] < 1 - TIE).sum()),
        "attention": summary.sentences(),
        "checks": checked.attrs["notes"],
        "hidden_edges": len(edges) - len(shown),
    }
    room = MOST_BYTES - len(render("report.html", data, **text).encode())
    worst_first = targets.sort_values("naive", ascending=False)["target"].tolist()
    data |= forecasts(model, subset, summary.edges, worst_first, room)
    write_text(render("report.html", data, **text), path)


def _targets(model: Model, metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each target, with its errors over all horizons."""
    means = metrics.assign(rmse=metrics["rmse"] ** 2).groupby("target").mean()
    table = relative_errors(metrics).assign(
        rmse=means["rmse"] ** 0.5,
        mae=means["mae"],
        r2=means["r2"],
        coverage=means["coverage"],
        n=metrics.groupby("target")["n"].max(),
        unit=[model.provenance.units.get(name, "") for name in means.index],
    )
    return table.reset_index()


def _edges(model: Model, read: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """The edges that the graph has, the model reads or the check suggests, by importance."""
    ends = ["cause", "effect"]
    given = pd.DataFrame(list(model.task.graph.edges), columns=ends, dtype="str")
    edges = read[[*ends, "attention", "contribution", "importance"]]
    edges = edges.merge(given.assign(given=1.0), "outer")
    verdicts = checked[[*ends, "verdict", "lag"]].astype({"verdict": "str", "lag": float})
    edges = edges.merge(verdicts.astype(dict.fromkeys(ends, "str")), "outer")
    return edges.sort_values("importance", ascending=False, kind="stable")


def _description(model: Model, subset: Subset) -> dict[str, Any]:
    """The data summary, its notes and the config, with files named but not their folders."""
    known, data = model.provenance, model.config.data
    sources = f"{known.summary['Data'].rpartition(': ')[0]}, {subset.table.source}".split(", ")
    files = [Path(file) for file in (*data.series, data.graph, *sources) if file]
    folders = sorted({f"{f.parent}{os.sep}" for f in files if f.parent.name}, key=len, reverse=True)

    def public(text: str) -> str:
        for folder in folders:
            text = text.replace(folder, "")
        return text

    series = tuple(Path(file.name) for file in data.series)
    graph = data.graph and Path(data.graph.name)
    local = data.model_copy(update={"series": series, "graph": graph})
    notes = [public(note) for note in known.notes[-MOST_NOTES:]]
    if more := len(known.notes) - len(notes):
        notes.append(f"{more:,} more notes on single columns are left out.")
    return {
        "source": public(subset.table.source),
        "summary": {heading: public(line) for heading, line in known.summary.items()},
        "notes": notes,
        "config": dump_config(model.config.model_copy(update={"data": local})),
    }
