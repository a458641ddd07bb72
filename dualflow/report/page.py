"""The report: one page on a run, to be sent to someone who was not there."""

from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.budgets import BUDGETS
from dualflow.causal.attribution.attention import ByHorizon, summarise_attention
from dualflow.evaluation.metrics import Verdict, relative_errors, scores
from dualflow.io.writing import write_text
from dualflow.model.model import Model
from dualflow.model.subset import Subset
from dualflow.model.training.loop import best_epoch
from dualflow.report import description
from dualflow.report.forecasts import LEVEL, forecasts
from dualflow.report.layout import places
from dualflow.report.render import Json, first_rows, packed, records, render

ENDS = ["cause", "effect"]


def write_report(
    model: Model, subset: Subset, history: pd.DataFrame, checked: pd.DataFrame, path: Path
) -> None:
    """Write the page for the held-out `subset`. `checked` is the table of `check-graph`."""
    metrics = scores(model, subset.samples, LEVEL)
    verdict = Verdict.of(metrics, subset.split, LEVEL)
    summary = summarise_attention(model, subset.samples)
    targets = _targets(model, metrics)
    edges = _edges(model, summary.edges, checked)
    in_turns = edges.groupby("effect").cumcount().argsort(kind="stable")
    shown = first_rows(edges.iloc[in_turns]).sort_index()  # each effect keeps its first ones
    data = {
        "baseline": verdict.baseline,
        "level": LEVEL,
        "soft": bool(model.task.hidden),
        "targets": records(targets),
        "edges": records(shown),
        "places": places(_flow(model, checked)),
        "history": records(history),
        "best": best_epoch(history.to_dict("records")),  # type: ignore[arg-type]
    }
    text = description.provenance(model, subset.table.source) | {
        "title": verdict.sentences()[0],
        "baseline": verdict.baseline,
        "horizons": len(model.task.steps),
        "targets": len(targets),
        "tiles": description.tiles(verdict, targets),
        "weaknesses": description.weaknesses(verdict, targets),
        "choices": description.choices(model),
        "attention": summary.sentences(),
        "checks": checked.attrs["notes"],
        "hidden_edges": len(edges) - len(shown),
    }
    room = BUDGETS.page_bytes - len(render("report.html", data, **text).encode())
    figures = _figures(model, metrics, summary.by_horizon)
    worst_first = {name: figures[name] for name in targets["target"]}
    data |= forecasts(model, subset, summary.edges, worst_first, room)
    write_text(render("report.html", data, **text), path)


def _targets(model: Model, metrics: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each target, with its errors over all horizons; the worst come first."""
    means = metrics.assign(rmse=metrics["rmse"] ** 2).groupby("target").mean()
    table = relative_errors(metrics).assign(
        rmse=means["rmse"] ** 0.5,
        r2=means["r2"],
        coverage=means["coverage"],
        unit=[model.provenance.units.get(name, "") for name in means.index],
        caused=means.index.isin({link.effect for link in model.task.links if link.hops}),
    )
    return table.reset_index().sort_values("naive", ascending=False, kind="stable")


def _figures(model: Model, metrics: pd.DataFrame, links: ByHorizon) -> dict[str, Json]:
    """Return each target's `errors` by horizon, and the `sizes` of the `links` that it reads."""
    task = model.task
    naive = "rmse_mean" if task.hidden else "rmse_last"
    columns = metrics[["rmse", "rmse_linear", naive, "mae", "coverage", "n"]].to_numpy(float)
    errors = columns.reshape(len(task.targets), len(task.steps), -1).transpose(0, 2, 1)
    starts = task.link_ends[1].searchsorted(np.arange(len(task.targets) + 1))
    sizes = np.stack(links, 1)
    return {
        name: {
            "errors": packed(errors[k]),
            "links": [link.cause for link in task.links[starts[k] : starts[k + 1]]],
            "sizes": packed(sizes[starts[k] : starts[k + 1]]),
        }
        for k, name in enumerate(task.targets)
    }


def _edges(model: Model, read: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """Return the edges that the graph has, the model reads or the check suggests, by importance."""
    given = pd.DataFrame(list(model.task.graph.edges), columns=ENDS, dtype="str")
    verdicts = checked[[*ENDS, "verdict", "p_value", "lag"]]
    edges = read[[*ENDS, "attention", "contribution", "importance"]].merge(given, "outer")
    edges = edges.merge(verdicts.astype(dict.fromkeys([*ENDS, "verdict"], "str")), "outer")
    return edges.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _flow(model: Model, checked: pd.DataFrame) -> list[tuple[str, str]]:
    """Return the edges that place the nodes: the graph's, and the missing ones that add a node."""
    edges = model.task.graph.edges
    tied = {name for edge in edges for name in edge}
    suggested = zip(checked["cause"], checked["effect"], strict=True)
    return [*edges, *(edge for edge in suggested if not tied.issuperset(edge))]
