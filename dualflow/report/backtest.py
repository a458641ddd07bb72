"""The page of `backtest`."""

from pathlib import Path

import numpy as np
import pandas as pd

from dualflow.evaluation.backtest import Backtest
from dualflow.evaluation.metrics import TIE
from dualflow.report.render import Tile
from dualflow.report.sections import Column, Line, Panel, Section, charts, table, write_page


def write_backtest(result: Backtest, path: Path) -> None:
    """Chart the error and the coverage from period to period, and list them by target."""
    verdicts = [period.verdict for period in result.periods]
    baseline, level = result.baseline, verdicts[0].level
    periods = pd.DataFrame(
        [
            (p.fold, p.start, p.end, v.vs_simple, v.vs_linear, v.coverage, p.decay)
            for p, v in zip(result.periods, verdicts, strict=True)
        ],
        columns=["fold", "start", "end", "naive", "linear", "coverage", "decay"],
    ).astype(dict.fromkeys(["naive", "linear", "coverage"], float))
    naive = periods["naive"].to_numpy()
    coverage = periods["coverage"].to_numpy()
    errors = [
        Line("Refitted", naive - 1),
        Line("Never refitted", naive * periods["decay"].to_numpy() - 1, "orange", "dash"),
    ]
    panels = [
        Panel(
            f"RMSE against {baseline}", "lower is better", errors, levels=[("", 0)], kind="change"
        )
    ]
    tiles = []
    if len(scored := naive[~np.isnan(naive)]):
        tiles.append(Tile.against(np.exp(np.log(scored).mean()), f"{baseline}, on average"))
        wins = f"{(scored < 1 - TIE).sum()} of {len(periods)}"
        tiles.append(Tile(wins, f"periods beat {baseline}"))
    if not np.isnan(coverage).all():
        held = [Line("Coverage", coverage)]
        aim = [("Intended", level)]
        panels.append(Panel("Readings inside the interval", "", held, levels=aim, kind="percent"))
        tiles.append(Tile.coverage(float(np.nanmean(coverage)), level))

    columns = [
        Column("fold", "Period", "whole"),
        Column("naive", f"vs {baseline}", "ratio"),
        Column("linear", "vs the linear flow", "ratio"),
        Column("coverage", "Cover", "coverage"),
        Column("start", "Start", "time"),
        Column("end", "End", "time"),
    ]
    caption = "Each period is scored by a model that was fitted on the rows before it."
    index = pd.Index(periods["fold"], name="period")
    sections = [
        charts("Over time", caption, index, panels, zoomable=False),
        table("Periods", "RMSE as a geometric mean over targets.", periods, columns, "Find a date"),
        _targets(result, baseline),
    ]
    title, *notes = result.sentences()
    write_page(path, "Backtest", result.source, title, notes, sections, tiles, level)


def _targets(result: Backtest, baseline: str) -> Section:
    ratios = pd.DataFrame({str(period.fold): period.ratios for period in result.periods})
    columns = [Column("target", "Target"), Column("worst", "Worst", "ratio")]
    columns += [Column(fold, fold, "ratio") for fold in ratios.columns]
    ratios = ratios.assign(worst=ratios.max(axis=1)).sort_values("worst", ascending=False)
    caption = f"The change in RMSE against {baseline} in each period. The worst come first."
    return table("Targets", caption, ratios.reset_index(names="target"), columns, "Find a target")
