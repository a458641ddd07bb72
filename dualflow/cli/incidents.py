"""The commands that ask what broke."""

from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Answer, OwnSeries, Reading, RunPath

app = typer.Typer()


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
