"""What the benchmarks in service share: reading a record, splitting it, and scoring forecasts."""

from pathlib import Path

import numpy as np
import pandas as pd


def read(data: Path, folder: str, **options: object) -> pd.DataFrame:
    """Return the readings in a folder of the public data. The options are those of `read_csv`."""
    return pd.read_csv(next((data / folder).glob("series.csv*")), **options)


def split_times(frame: pd.DataFrame) -> list[str]:
    """Return the times where validation and test begin, after 70% and 80% of the frame's rows.

    Times give DualFlow and its peers the same split, even where the record has gaps.
    """
    return [str(frame.index[round(share * len(frame))]) for share in (0.7, 0.8)]


def rmse(estimate: np.ndarray | pd.Series, truth: np.ndarray | pd.Series) -> float:
    """Return the root mean squared error. It is NaN if any estimate is missing."""
    errors = np.asarray(estimate) - np.asarray(truth)
    return float(np.sqrt(np.mean(errors**2)))


def coverage(forecasts: pd.DataFrame, truth: np.ndarray | pd.Series) -> float:
    """Return the share of the true values that lie within their forecast's interval."""
    inside = (forecasts["lower"] <= truth) & (truth <= forecasts["upper"])
    return float(inside.mean())
