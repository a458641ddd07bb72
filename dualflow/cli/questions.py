"""The causal questions, and the report."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Answer, Out, OwnSeries, Reading, RunPath
from dualflow.errors import DualFlowError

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


@app.command()
def what_if(
    run: RunPath = None,
    *,
    hold: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A tag to hold; repeat for several.")
    ] = None,
    at: Annotated[str, Option(metavar="TIME", help="The first time, or row number, held.")],
    steps: Annotated[int, Option(metavar="N", min=1, help="How many rows to follow it for.")],
    series: OwnSeries = None,
    reading: Reading = None,
    out: Answer,
) -> None:
    """Show what would have happened had some tags been held."""
    held: dict[str, float] = {}
    for pair in hold or ():
        name, _, value = pair.rpartition("=")
        try:
            number = float(value)
        except ValueError:
            name = ""
        if not name or name in held:
            raise DualFlowError(
                f"--hold {pair}: give each tag once as NAME=VALUE, like valve=42.5."
            )
        held[name] = number
    answer = dualflow.load(run, reading or ()).what_if(held, at, steps, series or None, out=out)
    show.sentences(answer.attrs["notes"])
    show.wrote(out)


@app.command()
def root_cause(
    run: RunPath = None,
    *,
    series: OwnSeries = None,
    reading: Reading = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="Where the incident begins.")
    ] = None,
    end: Annotated[str | None, Option("--to", metavar="TIME", help="Where it ends.")] = None,
    symptom: Annotated[
        str | None, Option(metavar="NAME", help="Keep to this tag and what lies upstream of it.")
    ] = None,
    out: Answer,
) -> None:
    """Rank the tags whose own mechanism broke in an incident."""
    ranking = dualflow.load(run, reading or ()).root_cause(
        series or None, start=start, end=end, symptom=symptom, out=out
    )
    show.table(ranking.head(5), "The likeliest root causes")
    show.sentences(ranking.attrs["notes"])
    show.wrote(out)


@app.command()
def report(
    run: RunPath = None,
    series: OwnSeries = None,
    reading: Reading = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page. By default, report.html in the run.")
    ] = None,
) -> None:
    """Write one HTML page on a run, to read offline or send on."""
    show.wrote(dualflow.load(run, reading or ()).report(series or None, out=out))
