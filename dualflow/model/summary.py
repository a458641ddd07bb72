"""What was understood of the data, for the user to check before training."""

import numpy as np

from dualflow.config import Config
from dualflow.data.splits import Part
from dualflow.data.table import Table, describe_step
from dualflow.data.task import Task
from dualflow.errors import listing


def summarise(
    table: Table, task: Task, parts: np.ndarray, config: Config, discovered: bool
) -> dict[str, str]:
    """A line for each heading."""
    index = table.frame.index
    step = "no time column"
    if table.step is not None:
        step = f"a row every {table.calendar or describe_step(table.step)}"
    if len(table.starts) > 1:
        step += f", in {len(table.starts):,} unbroken stretches"
    counts = np.bincount(parts, minlength=len(Part))
    shares = [
        f"{part.name.lower()} {counts[part]:,} rows from {index[(parts == part).argmax()]}"
        for part in Part
        if counts[part]
    ]
    edges = [f"{cause} → {effect}" for cause, effect in task.graph.edges]
    some = f", such as {', '.join(edges[:: len(edges) // 3 + 1])}" if edges else ""
    found = "discovered on the training rows: " * discovered
    ahead = {0: "the present", 1: "1 step ahead"}.get(
        task.horizon, f"1 to {task.horizon} steps ahead"
    )
    lines = {
        "Data": f"{table.source}: {len(index):,} rows × {len(task.nodes)} columns",
        "Span": f"{index.min()} to {index.max()}, {step}",
        "Split": "; ".join(shares),
        "Graph": f"{found}{len(edges) or 'no':{',' * bool(edges)}} edges{some}",
        "Targets": f"{len(task.targets)}: {listing(task.targets, 3)}",
        "Task": f"{'soft sensors: ' * bool(task.hidden)}{ahead}, from a window of "
        f"{task.lags.window} on each of {len(task.inputs)} columns ({config.model.kind} model)",
        "History": _history(task),
        "Known": listing(task.known),
        "Late": listing(f"{name} ({rows} rows)" for name, rows in task.delays.items()),
    }
    return {heading: line for heading, line in lines.items() if line}


def _history(task: Task) -> str:
    lags = task.lags
    parts = [f"means back to {rows:,} rows" for rows in lags.blocks[-1:]]
    parts += [f"seasons: {', '.join(map(str, lags.seasons))}"] if lags.seasons else []
    parts += ["a step decoder"] * task.decoded
    if lags.reach == lags.least:
        return "; ".join([*parts, f"a forecast needs {task.span} rows"])
    wish = f"a forecast needs {task.span} rows, would like {lags.enough:,}"
    return "; ".join(
        [*parts, wish + f" and uses up to {lags.reach:,}" * (lags.reach > lags.enough)]
    )
