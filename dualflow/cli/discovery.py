"""The commands that ask about the graph."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Out, OwnSeries, Reading, RunPath, Series

app = typer.Typer()

Rate = Annotated[float, Option(help="The false-discovery rate to allow.")]
_SHOWN = 10


@app.command()
def discover(
    *,
    series: Series,
    out: Annotated[
        Path,
        Option(
            metavar="FILE", help="A .csv or .parquet edge list, .dot, .graphml or an .html page."
        ),
    ],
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
    if len(found := edges[~edges["given"]].head(_SHOWN)):
        show.table(found[["cause", "effect", "lag", "score", "directed"]], "The strongest edges")
    show.sentences(edges.attrs["notes"])
    for path in filter(None, (out, scores)):
        show.wrote(path)


@app.command()
def check_graph(
    run: RunPath = None,
    *,
    out: Out,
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
    if len(doubtful):
        show.table(doubtful.groupby("verdict").head(5), "Some edges to look at")
    show.sentences(checked.attrs["notes"])
    for path in filter(None, (out, write_graph)):
        show.wrote(path)
