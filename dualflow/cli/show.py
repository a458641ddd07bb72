"""Results on the terminal. Users' names are always plain text, never markup."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_ROWS = 10


def sentences(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def wrote(path: Path) -> None:
    inside = path.is_relative_to(Path.cwd())
    print(f"Wrote {path.relative_to(Path.cwd()) if inside else path}")


def records(frame: "pd.DataFrame") -> None:
    """Print a table as a JSON list with an object per row. Times are ISO, and blanks are null."""
    times = frame.select_dtypes(["datetime", "datetimetz"])
    spelt = {
        name: column.map(lambda time: time.isoformat(), "ignore") for name, column in times.items()
    }
    plain = frame.assign(**spelt).astype(object)  # type: ignore[arg-type]
    print(json.dumps(plain.where(frame.notna(), None).to_dict("records"), allow_nan=False))


def table(frame: "pd.DataFrame", title: str) -> None:
    """Print a small table, with numbers to three figures."""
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
        grid.add_row(*(Text(_cell(value)) for value in row))
    print(title)
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(grid)
    print()


def _cell(value: object) -> str:
    import pandas as pd

    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)


def extremes(metrics: "pd.DataFrame") -> None:
    """The targets that do best and worst against the naive baseline, at the furthest horizon."""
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
