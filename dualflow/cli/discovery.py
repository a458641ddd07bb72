"""The commands that ask about the graph."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import AsJson, Out, OwnSeries, Reading, RunPath, Series

app = typer.Typer()

Rate = Annotated[float, Option(help="The false-discovery rate to allow.")]
_SHOWN = 10


@app.command()
def discover(
    *,
    series: Series,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Also write the edges: .csv, .parquet, .dot, .graphml or .html."
        ),
    ] = None,
    as_json: AsJson = False,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="Edges that you are sure of, which are kept.")
    ] = None,
    forbid: Annotated[
        Path | None, Option(metavar="FILE", help="Edges that must not appear.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Also save a score for every pair of columns.")
    ] = None,
    fdr: Rate = 0.05,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, such as data.known=setpoint."),
    ] = None,
) -> None:
    """Find a graph in a table alone."""
    edges = dualflow.discover(
        series,
        graph,
        forbid=forbid,
        fdr=fdr,
        overrides=settings or (),
        out=out,
        scores=scores,
        verbose=True,
    )
    strongest = edges[~edges["given"]].head(_SHOWN)
    brief = strongest[["cause", "effect", "lag", "score", "directed"]]
    show.answer(edges, brief, "The strongest edges", as_json, [out, scores])


@app.command()
def check_graph(
    run: RunPath = None,
    *,
    out: Out = None,
    as_json: AsJson = False,
    series: OwnSeries = None,
    reading: Reading = None,
    fdr: Rate = 0.05,
    write_graph: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the revised graph, ready to train on.")
    ] = None,
) -> None:
    """Test each edge against the data, and look for missing ones."""
    checked = dualflow.load(run, reading or ()).check_graph(
        series or None, fdr=fdr, out=out, write_graph=write_graph
    )
    doubtful = checked[checked["verdict"].isin(["unsupported", "missing"])]
    brief = doubtful.groupby("verdict").head(5)
    show.answer(checked, brief, "Some edges to look at", as_json, [out, write_graph])
