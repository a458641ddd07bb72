"""`dualflow.backtest`: how a model would have fared in service."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dualflow.api.base import is_page
from dualflow.api.inputs import spelled
from dualflow.api.training import problem_of, with_sources
from dualflow.config import Config, load_config
from dualflow.data.graph import CausalGraph
from dualflow.data.table import Table
from dualflow.errors import DualFlowError, option
from dualflow.evaluation.backtest import backtest as roll_forward
from dualflow.evaluation.periods import SCORED, head, period_starts, ticks, validation_share
from dualflow.io.graphs.reading import GraphSource
from dualflow.io.ownership import files_among, is_input
from dualflow.io.reading import Sources, read_inputs
from dualflow.io.writing import table_format, write_table
from dualflow.model.model import Model
from dualflow.model.problem import delays_of
from dualflow.model.training import loop
from dualflow.model.training.devices import plain_torch, training_device
from dualflow.runs.folders import Location

VALIDATION = 0.125  # of a fold's past, where `data.split` gives times and not shares
EFFORT = 0.5  # the attention flow's steps are four fifths of a fit, and the later ones gain least


@plain_torch()
def backtest(
    config: Location | Mapping[str, Any] | Config | None = None,
    *,
    series: Sources | None = None,
    graph: GraphSource | None = None,
    overrides: Sequence[str] = (),
    folds: int | None = None,
    start: object = None,
    refit: object = None,
    every: object = None,
    level: float = 0.9,
    out: Location | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Refit before each of several periods, and score that period. `attrs["notes"]` sums it up.

    Args:
        config, series, graph, overrides: as for `train`.
        folds: how many equal periods; by default five.
        start: the first time to score; by default, half way through the rows.
        refit: the length of a period, such as "30d" or a number of rows, in place of `folds`.
        every: score only one forecast in so long a time, beginning with that for `start`.
        out: where to write the result: a table, or an .html page.
        verbose: show progress on standard error.
    """
    settings = with_sources(load_config({} if config is None else config, overrides), series, graph)
    if not 0 < level < 1:
        raise DualFlowError(f"{option('level', level)}: give a share between 0 and 1, such as 0.9.")
    if out is not None:
        data = settings.data
        if is_input(
            Path(out), files_among([config, data.graph, *data.series]) | files_among(series)
        ):
            raise DualFlowError(f"{out} is an input. Write to another file.")
        if not is_page(out):
            table_format(out)
    unseen = (1 - SCORED, 0.0, SCORED) if start is None else (str(start),) * 2
    try:  # whatever is recognised in reading must not depend on the scored rows
        table, causal, _ = read_inputs(_with_split(settings, unseen).data, series, graph)
    except DualFlowError as error:
        raise DualFlowError(str(error).replace("data.split", option("start"))) from None
    starts = period_starts(table, folds, start, refit)
    origins = None
    if every is not None:
        origins = ticks(table, starts[0] - min(1, settings.data.horizon), every, option("every"))
    fit = _Refit(spelled(settings, list(table.frame.columns)), table, causal)
    result = roll_forward(table, fit, starts, origins, level, verbose)
    metrics = result.table()
    metrics.attrs["notes"] = result.sentences()
    if is_page(out):
        from dualflow.report.backtest import write_backtest

        write_backtest(result, Path(str(out)))
    elif out is not None:
        write_table(metrics, out)
    return metrics


def _with_split(config: Config, split: tuple[object, ...]) -> Config:
    return config.model_copy(update={"data": config.data.model_copy(update={"split": split})})


@dataclass
class _Refit:
    """Fits much as `train` would have. A graph that must be discovered is, in the first fold."""

    config: Config
    table: Table
    graph: CausalGraph | None

    def __call__(self, row: int) -> Model:
        train, val, *test = self.config.data.split
        share = float(val) / (float(train) + float(val)) if test else VALIDATION
        past = head(self.table, row, delays_of(self.table, self.config))
        share = validation_share(past, self.config.data, share)
        config = _with_split(self.config, (1 - share, share, 0.0))
        past.source = f"{past.source}, before {self.table.frame.index[row]},"
        with training_device(config.train) as device:
            problem, _ = problem_of(config, past, self.graph)
            loop.fit(replace(problem, effort=EFFORT), device, causal=False)
        if problem.model.provenance.discovered:
            self.config, self.graph = problem.model.config, problem.model.task.graph
        return problem.model
