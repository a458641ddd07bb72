"""The command that asks about a change to the plant."""

from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import Answer, OwnSeries, Reading, RunPath
from dualflow.errors import DualFlowError

app = typer.Typer()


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
