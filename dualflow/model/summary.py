"""What was understood of the data, for the user to check before training."""

import numpy as np

from dualflow.config import Config
from dualflow.data.splits import Part
from dualflow.data.table import Table, describe_step
from dualflow.data.task import Task
from dualflow.data.time.calendar import Calendar
from dualflow.data.time.opening_hours import OpeningHours
from dualflow.errors import listing


def summarise(
    table: Table, task: Task, parts: np.ndarray, config: Config, discovered: bool
) -> dict[str, str]:
    """Return a line of text for each heading that has something to say."""
    lines = {
        "Data": f"{table.source}: {len(table.frame):,} rows × {len(task.nodes)} columns",
        "Span": _span(table),
        "Open": _opening_hours(table),
        "Split": _split(table, parts),
        "Graph": _graph(task, discovered),
        "Targets": f"{len(task.targets)}: {listing(task.targets, 3)}",
        "Task": f"{_task(task)} ({config.model.kind} model)",
        "History": _history(task),
        "Known": listing(task.known),
        "Late": listing(f"{name} ({rows} rows)" for name, rows in task.delays.items()),
    }
    return {heading: line for heading, line in lines.items() if line}


def _span(table: Table) -> str:
    """Return the first and the last time, the step, and the number of stretches."""
    index = table.frame.index
    step = "no time column"
    if table.step is not None:
        calendar = table.calendar if isinstance(table.calendar, Calendar) else None
        step = f"a row every {calendar or describe_step(table.step)}"
    line = f"{index.min()} to {index.max()}, {step}"
    if len(table.starts) > 1:
        line += f", in {len(table.starts):,} unbroken stretches"
    return line


def _opening_hours(table: Table) -> str:
    """Return the hours that have rows, if the others are closed."""
    if not isinstance(table.calendar, OpeningHours):
        return ""
    return (
        f"{table.calendar} ({table.calendar.rows_per_week:,} rows a week; other hours are skipped)"
    )


def _split(table: Table, parts: np.ndarray) -> str:
    """Return the size and the first time of each part."""
    phrases = []
    for part in Part:
        rows = np.flatnonzero(parts == part)
        if len(rows):
            start = table.frame.index[rows[0]]
            phrases.append(f"{part.name.lower()} {len(rows):,} rows from {start}")
    return "; ".join(phrases)


def _graph(task: Task, discovered: bool) -> str:
    """Return the number of edges with three examples, from which a user sees their direction."""
    edges = [f"{cause} → {effect}" for cause, effect in task.graph.edges]
    line = "no edges"
    if edges:
        line = f"{len(edges):,} edges, such as {', '.join(edges[:: len(edges) // 3 + 1])}"
    return f"discovered on the training rows: {line}" if discovered else line


def _task(task: Task) -> str:
    """Return how far ahead the targets are forecast, and from what."""
    ahead = {0: "the present", 1: "1 step ahead"}.get(
        task.horizon, f"1 to {task.horizon} steps ahead"
    )
    line = f"{ahead}, from a window of {task.lags.window} on each of {len(task.inputs)} columns"
    return f"soft sensors: {line}" if task.hidden else line


def _history(task: Task) -> str:
    """Return what is read of the past beyond the window, and how many rows that takes."""
    lags, phrases = task.lags, []
    if lags.blocks:
        phrases.append(f"means back to {lags.blocks[-1]:,} rows")
    if lags.seasons:
        phrases.append(f"seasons: {', '.join(map(str, lags.seasons))}")
    if task.decoded:
        phrases.append("a step decoder")
    rows = f"a forecast needs {task.span} rows"
    if lags.reach > lags.least:
        rows += f", would like {lags.enough:,}"
    if lags.reach > lags.enough:
        rows += f" and uses up to {lags.reach:,}"
    return "; ".join([*phrases, rows])
