"""The commands of the main job: options in, tables out."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import dualflow
from dualflow.cli import discovery, incidents, interventions, service, show
from dualflow.cli.options import (
    AsJson,
    GraphFile,
    Level,
    Out,
    OwnSeries,
    Reading,
    RunPath,
    Series,
    Settings,
    Split,
    TrainingOverrides,
    TrainingSeries,
    settings_file,
)

_MOST_FORECASTS = 60  # rows to print

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 100},
)


def _version(asked: bool) -> None:
    if asked:
        print(dualflow.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Forecast sensor data on a causal graph, and see which causes matter.

    To start: dualflow train --series export.csv && dualflow report

    To try it on an example: dualflow init && dualflow train && dualflow report
    """


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    series: Annotated[Path | None, Option(metavar="FILE", help="Your table of readings.")] = None,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="Your graph, if you have one.")
    ] = None,
) -> None:
    """Write a commented config.yaml; with no files, the example too."""
    written = dualflow.init(folder, series, graph)
    print(*(f"Wrote {path}" for path in written), sep="\n")
    print(f"Next: dualflow train --config {written[0]}")


@app.command()
def train(
    config: Settings = None,
    series: TrainingSeries = None,
    graph: GraphFile = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. By default, a new one in runs/.")
    ] = None,
    overrides: TrainingOverrides = None,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted run.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a model and write its run folder."""
    from dualflow.model.training.devices import is_leader
    from dualflow.runs.folders import METRICS

    try:
        run = dualflow.train(
            settings_file(config, series),
            series=series or None,
            graph=graph,
            out=out,
            overrides=overrides or (),
            resume=resume,
        )
    except KeyboardInterrupt as stop:
        print("\nInterrupted.", *getattr(stop, "__notes__", ()), file=sys.stderr)
        raise typer.Exit(130) from None
    if not is_leader():
        return
    assert run.folder
    metrics = json.loads((run.folder / METRICS).read_bytes())
    if as_json:
        print(json.dumps(metrics, indent=1))
    else:
        show.sentences(metrics["verdict"])
    show.wrote(run.folder, sys.stderr if as_json else sys.stdout)


@app.command("eval")
def evaluate(
    run: RunPath = None,
    series: OwnSeries = None,
    reading: Reading = None,
    split: Split = None,
    level: Level = 0.9,
    as_json: AsJson = False,
) -> None:
    """Compare the model's errors with two baselines."""
    from dualflow.evaluation import metrics as evaluation

    metrics = dualflow.load(run, reading or ()).evaluate(series or None, split, level)
    if as_json:
        print(json.dumps(evaluation.as_json(metrics), indent=1))
        return
    show.extremes(metrics)
    show.sentences(metrics.attrs["notes"])


@app.command()
def predict(
    run: RunPath = None,
    *,
    series: Series,
    reading: Reading = None,
    out: Out = None,
    as_json: AsJson = False,
    latest: Annotated[
        bool, Option("--latest", help="Only the forecast from the last row.")
    ] = False,
    level: Level = 0.9,
) -> None:
    """Forecast from a table, with intervals. --series - reads standard input."""
    loaded = dualflow.load(run, reading or ())
    if as_json:
        show.records(loaded.predict(series, latest=latest, level=level, out=out))
    elif out is None:
        forecasts = loaded.predict(series, latest=True, level=level)
        title = f"Forecasts made at {forecasts['origin'].iloc[0]}"
        if len(forecasts) > _MOST_FORECASTS:
            title += f": the first {_MOST_FORECASTS} of {len(forecasts):,}"
        shown = forecasts.drop(columns=["origin", "actual"]).head(_MOST_FORECASTS)
        show.table(shown, title, figures=5)
        if not latest or len(forecasts) > _MOST_FORECASTS:
            print("--out FILE or --json gives every forecast.")
    else:
        if latest:
            forecasts = loaded.predict(series, latest=True, level=level, out=out)
            count = len(forecasts)
            last = forecasts["origin"].iloc[-1]
        else:
            count, last = loaded.write_forecasts(series, out, level=level)
        print(f"{count:,} forecasts, the last made at {last}.")
        show.wrote(out)


@app.command()
def export_attention(
    run: RunPath = None,
    series: OwnSeries = None,
    reading: Reading = None,
    split: Split = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. By default, in the run folder.")
    ] = None,
    per_row: Annotated[
        bool, Option("--per-row", help="Also write attention and contributions over time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write each edge's attention, contribution and importance."""
    edges = dualflow.load(run, reading or ()).export_attention(
        series or None, split, out=out, per_row=per_row
    )
    strongest = edges[edges["hops"] > 0].nlargest(10, "importance")
    title = f"The most important causes ({edges.attrs['split']} rows)"
    brief = strongest[["cause", "effect", "attention", "contribution", "importance"]]
    show.answer(edges, brief, title, as_json, [Path(edges.attrs["folder"])])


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


for family in (discovery, interventions, incidents, service):
    app.add_typer(family.app)
