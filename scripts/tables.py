"""Benchmark results as Markdown."""

import pandas as pd


def markdown(frame: pd.DataFrame) -> str:
    """The frame as a table, with floats to three figures and blanks for what was not measured."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        return str(value).replace("|", "\\|")

    rows = [frame.columns, ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)
