"""Results on the terminal. Users' names are always plain text, never markup."""

import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

_ROWS = 10


def sentences(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def wrote(path: Path, file: TextIO | None = None) -> None:
    inside = path.is_relative_to(Path.cwd())
    print(f"Wrote {path.relative_to(Path.cwd()) if inside else path}", file=file)


def answer(
    whole: "pd.DataFrame",
    brief: "pd.DataFrame",
    title: str,
    as_json: bool,
    written: Iterable[Path | None] = (),
    figures: int = 3,
) -> None:
    """Print a command's answer, its notes and the files that it wrote.

    People get the `brief` table under its `title`. With `as_json`, standard output holds the
    `whole` table and nothing else.
    """
    if as_json:
        records(whole)
    elif len(brief):
        table(brief, title, figures)
    stream = sys.stderr if as_json else sys.stdout
    for note in whole.attrs["notes"]:
        print(note, file=stream)
    for path in filter(None, written):
        wrote(path, stream)


def records(frame: "pd.DataFrame") -> None:
    """Print a table as a JSON list with an object per row. Times are ISO, and blanks are null."""
    is_defined = frame.notna() & ~frame.isin([math.inf, -math.inf])
    rows = frame.astype(object).where(is_defined, None).to_dict("records")
    print(json.dumps(rows, allow_nan=False, default=lambda time: time.isoformat()))


def table(frame: "pd.DataFrame", title: str, figures: int = 3) -> None:
    """Print a small table, with numbers to so many significant `figures`."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        numeric = column.dtype.kind in "iuf"
        grid.add_column(
            Text(str(name)),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=numeric,
        )
    for row in frame.itertuples(index=False):
        grid.add_row(*(Text(_cell(value, figures)) for value in row))
    print(title)
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(grid)
    print()


def _cell(value: object, figures: int) -> str:
    import pandas as pd

    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 10**figures <= abs(value) < 1e9 else f"{value:.{figures}g}"
    return str(value)


def extremes(metrics: "pd.DataFrame") -> None:
    """Print the targets that do best and worst against the baseline, at the furthest horizon."""
    naive = "mean" if "rmse_mean" in metrics else "last"
    furthest = metrics[metrics["horizon"] == metrics["horizon"].max()]
    ranked = furthest.iloc[(furthest["rmse"] / furthest[f"rmse_{naive}"]).fillna(1).argsort()]
    title = f"Errors at horizon {furthest['horizon'].iloc[0]}, in each target's units"
    if len(ranked) > _ROWS:
        title += f": best and worst {_ROWS // 2} of {len(ranked)} (--json has all)"
        ranked = ranked.iloc[[*range(_ROWS // 2), *range(-_ROWS // 2, 0)]]
    names = {"rmse": "RMSE", "rmse_linear": "linear RMSE", f"rmse_{naive}": f"{naive} RMSE"}
    names |= {"mae": "MAE", "r2": "R²", "coverage": "coverage", "interval_score": "interval score"}
    table(ranked[["target", *names]].rename(columns=names), title)
