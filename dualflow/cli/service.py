"""The commands for a model in service."""

from typing import Annotated

import typer
from typer import Option

import dualflow
from dualflow.cli import show
from dualflow.cli.options import (
    Answer,
    AsJson,
    GraphFile,
    Level,
    Out,
    OwnSeries,
    Reading,
    RunPath,
    Settings,
    TrainingOverrides,
    TrainingSeries,
    settings_file,
)

app = typer.Typer()


@app.command()
def backtest(
    *,
    config: Settings = None,
    series: TrainingSeries = None,
    graph: GraphFile = None,
    out: Answer = None,
    as_json: AsJson = False,
    overrides: TrainingOverrides = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="How many equal periods. By default, 5.")
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="The first time to score. By default, half way."),
    ] = None,
    refit: Annotated[
        str | None, Option(metavar="30d", help="The length of a period, in place of --folds.")
    ] = None,
    every: Annotated[
        str | None, Option(metavar="1d", help="Score only one forecast in so long a time.")
    ] = None,
    level: Level = 0.9,
) -> None:
    """Refit at several times, and score the period that follows each."""
    from dualflow.evaluation.backtest import by_period

    metrics = dualflow.backtest(
        settings_file(config, series),
        series=series or None,
        graph=graph,
        overrides=overrides or (),
        folds=folds,
        start=start,
        refit=refit,
        every=every,
        level=level,
        out=out,
        verbose=True,
    )
    title = "RMSE as a share of each baseline's, and coverage"
    show.answer(metrics, by_period(metrics), title, as_json, [out])


@app.command()
def explain(
    run: RunPath = None,
    *,
    target: Annotated[str, Option(metavar="TAG", help="The tag whose forecast to explain.")],
    at: Annotated[
        str | None, Option(metavar="TIME", help="The time it is for. By default, the last row's.")
    ] = None,
    series: OwnSeries = None,
    reading: Reading = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="Take the forecast made so many steps before.")
    ] = None,
    level: Level = 0.9,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Say what made one forecast, and whether its miss was unusual."""
    parts = dualflow.load(run, reading or ()).explain(
        target, at, series or None, horizon=horizon, level=level, out=out
    )
    title = "What each cause added, and what it added a row before"
    show.answer(parts, parts, title, as_json, [out])
