"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunPath = Annotated[
    Path | None,
    Argument(
        metavar="[RUN]",
        help="A run folder or checkpoint. By default, the newest finished run under runs/.",
    ),
]
Series = Annotated[
    list[Path],
    Option("--series", metavar="FILE", help="The table to read; repeat for several files."),
]
OwnSeries = Annotated[
    list[Path] | None,
    Option("--series", metavar="FILE", help="A table to use in place of the run's own."),
]
Split = Annotated[
    str | None,
    Option(metavar="train|val|test|all", help="The rows to use. By default, the test rows."),
]
Level = Annotated[float, Option(help="The share of readings that an interval should hold.")]
Out = Annotated[
    Path | None, Option("--out", metavar="FILE", help="Also write a .csv or .parquet table.")
]
Answer = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Also write a .csv or .parquet table, or an .html page."),
]
AsJson = Annotated[bool, Option("--json", help="Print the whole answer, as JSON.")]
Reading = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a reading key, such as data.encoding=utf-8."),
]
Settings = Annotated[
    Path | None,
    Option(metavar="FILE", help="The settings. By default config.yaml, or none with --series."),
]
TrainingSeries = Annotated[
    list[Path] | None, Option(metavar="FILE", help="The table; repeat for several files.")
]
GraphFile = Annotated[
    Path | None, Option(metavar="FILE", help="What drives what. By default, it is discovered.")
]

_FLAGS = {"start": "from", "end": "to", "overrides": "set"}


def flag(name: str, value: object) -> str:
    """Return how the commands spell an argument of the Python API."""
    spelt = f"--{_FLAGS.get(name, name).replace('_', '-')}"
    return spelt if value is None or value is True else f"{spelt} {value}"


def settings_file(config: Path | None, series: list[Path] | None) -> Path | None:
    return config or (None if series else Path("config.yaml"))


TrainingOverrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as model.nfeat=24."),
]
