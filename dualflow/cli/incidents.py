"""The commands that ask what broke."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Answer, AsJson, OwnSeries, Reading, RunPath, Series

app = typer.Typer()

FalseAlarms = Annotated[
    float, Option(metavar="SHARE", help="The share of normal rows that may alarm.")
]
_SHOWN = 10


@app.command()
def monitor(
    run: RunPath = None,
    *,
    series: Series,
    reading: Reading = None,
    false_alarms: FalseAlarms = 0.01,
    scores: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each row's score to this table.")
    ] = None,
    out: Answer = None,
    as_json: AsJson = False,
) -> None:
    """Scan a file for incidents, and name the likeliest tag of each."""
    incidents = dualflow.load(run, reading or ()).monitor(
        series, false_alarms=false_alarms, out=out, scores=scores
    )
    title = f"The {_SHOWN} highest-scoring incidents" if len(incidents) > _SHOWN else "Incidents"
    brief = incidents.sort_values("score").tail(_SHOWN).sort_index()
    show.answer(incidents, brief, title, as_json, [out, scores])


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
    false_alarms: FalseAlarms = 0.01,
    out: Answer = None,
    as_json: AsJson = False,
) -> None:
    """Rank the tags whose own mechanism broke in an incident."""
    ranking = dualflow.load(run, reading or ()).root_cause(
        series or None, start=start, end=end, symptom=symptom, false_alarms=false_alarms, out=out
    )
    show.answer(ranking, ranking.head(5), "The likeliest root causes", as_json, [out])
