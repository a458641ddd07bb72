"""The commands that ask about the graph."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Out, OwnSeries, Reading, RunPath

app = typer.Typer()


@app.command()
def check_graph(
    run: RunPath = None,
    *,
    out: Out,
    series: OwnSeries = None,
    reading: Reading = None,
    fdr: Annotated[float, Option(help="The false-discovery rate to allow.")] = 0.05,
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
