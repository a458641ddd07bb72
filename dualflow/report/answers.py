"""Today's frame of `root-cause`, as the typed answer that its page takes."""

from pathlib import Path

import pandas as pd

from dualflow.causal.findings import Diagnosis
from dualflow.report import incidents


def write_root_cause(frame: pd.DataFrame, path: Path) -> None:
    found = Diagnosis(frame.assign(fault=None), frame.attrs["evidence"], frame.attrs["notes"], "")
    incidents.write_root_cause(found, path)
