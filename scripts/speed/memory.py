"""The peak memory of `train`, as its own process, with every tag of the example plant a target."""

import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

from scripts.speed.commands import command, write_plant

ROWS = 3600  # as many as the example has
HORIZON = 288
CONFIG = "data: {series: series.csv, graph: graph.csv, targets: all}\n"


def run(quick: bool, device: str) -> pd.DataFrame:
    """Return the peak memory and the time of a whole run; `quick` trains for one epoch."""
    line = f"train --set data.horizon={HORIZON} --set train.device={device}"
    if quick:
        line += " --set train.epochs=1"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("config.yaml").write_text(CONFIG)
        case = write_plant(ROWS)
        seconds, peak = command(line, repeats=1)
    row = {
        "rows": ROWS,
        "targets": len(case.series.columns),
        "horizon": HORIZON,
        "seconds": seconds,
        "peak GB": peak,
    }
    return pd.DataFrame([row])
