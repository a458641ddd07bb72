"""Folders of Parquet files, and text that is no table."""

import gzip

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series


def test_parquet_parts_in_counting_order_with_columns_that_change(tmp_path):
    pd.DataFrame({"a": [1, 2]}).to_parquet(tmp_path / "part-2.parquet")
    pd.DataFrame({"a": [3.5], "b": [7.0]}).to_parquet(tmp_path / "part-10.parquet")
    frame = read_series(DataConfig(), tmp_path).frame
    np.testing.assert_array_equal(frame, [[1, np.nan], [2, np.nan], [3.5, 7]])


def test_millions_of_lines_without_a_separator_are_refused(tmp_path):
    text = b"a,b\n" + b"1.5,2\n" * 300 + b"1\n" * 1_100_000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text, 1))
    with pytest.raises(DualFlowError, match="without a separator"):
        read_series(DataConfig(), tmp_path / "a.csv.gz")
