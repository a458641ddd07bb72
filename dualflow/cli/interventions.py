"""The command that asks about a change to the plant."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Answer, AsJson, OwnSeries, Reading, RunPath
from dualflow.errors import DualFlowError

app = typer.Typer()

_SHOWN = 10


@app.command()
def what_if(
    run: RunPath = None,
    *,
    hold: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A tag to hold; repeat for several.")
    ] = None,
    shift: Annotated[
        list[str] | None, Option(metavar="NAME=DELTA", help="A tag to add to; repeat for several.")
    ] = None,
    schedule: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table with a column per held tag and a row per step."),
    ] = None,
    reach: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="The value that a tag should have at the last step."),
    ] = None,
    by: Annotated[str | None, Option(metavar="NAME", help="The tag to set for --reach.")] = None,
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="The first time or row number. By default, after the last."),
    ] = None,
    steps: Annotated[
        int | None,
        Option(metavar="N", min=1, help="How many rows. By default, the schedule's, or 30."),
    ] = None,
    series: OwnSeries = None,
    reading: Reading = None,
    out: Answer = None,
    as_json: AsJson = False,
) -> None:
    """Show what will happen, or would have, if some tags are set; or find a setting."""
    held = _pairs("--hold", hold)
    added = _pairs("--shift", shift)
    goal = _pairs("--reach", reach)
    answer = dualflow.load(run, reading or ()).what_if(
        held, at, steps, series or None, shift=added, schedule=schedule, reach=goal, by=by, out=out
    )
    last = answer[answer["time"] == answer["time"].iloc[-1]]
    title = f"At the last step, {last['time'].iloc[0]}"
    if len(last) > _SHOWN:
        title += f": the first {_SHOWN} of {len(last)} tags"
    brief = last[["node", "baseline", "counterfactual", "lower", "upper"]].head(_SHOWN)
    show.answer(answer, brief, title, as_json, [out], figures=5)


def _pairs(flag: str, pairs: list[str] | None) -> dict[str, Any]:
    """Return the values stay text, in which a plus sign still shows."""
    found = {}
    for pair in pairs or ():
        name, _, value = pair.rpartition("=")
        if not name or name in found:
            raise DualFlowError(
                f"{flag} {pair}: give each tag once as NAME=VALUE, like valve=42.5."
            )
        found[name] = value
    return found
