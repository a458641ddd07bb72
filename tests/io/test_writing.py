import csv
import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_inputs
from dualflow.io.writing import atomic, write_table, write_text

NAMES = ["=SUM(A1)", "+1", "-x", "@a", "'=b", 'a,"b";=c', "流量 [m³]"]


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "new" / "file.txt"
    with atomic(path) as temporary:
        temporary.write_text("first")
        assert not path.exists()
    for error, raised in (
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), DualFlowError),
    ):
        with pytest.raises(raised), atomic(path) as temporary:
            temporary.write_text("half")
            raise error
        assert [file.read_text() for file in path.parent.iterdir()] == ["first"]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(DualFlowError, match="folder"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path)


def test_cells(tmp_path):
    frame = pd.DataFrame(
        {
            "time": pd.to_datetime(["2024-01-02 03:04:05", None]),
            "zoned": pd.to_datetime(["2024-01-02", "2024-07-02"]).tz_localize("America/St_Johns"),
            "name": pd.Categorical(["a", None]),
            "whole": [-1.0, np.nan],
            "single": np.array([0.1, 1e-9], np.float32),
            "count": [1, -2],
            "flag": [True, False],
        }
    )
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == [
        "2024-01-02 03:04:05,2024-01-02 00:00:00-03:30,a,-1.0,0.1,1,True",
        ",2024-07-02 00:00:00-02:30,,,1e-9,-2,False",
    ]
    write_table(frame, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").whole.equals(frame.whole)
    write_table(frame[:0], tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")) == list(frame)


def test_floats_read_back_exactly(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1100, 1000))).add_prefix("c")
    write_table(frame, tmp_path / "out.csv")
    assert np.array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1), frame)


@pytest.mark.parametrize("matrix", [True, False])
def test_formulas_stay_text_and_read_back_as_names(tmp_path, matrix):
    edges = pd.DataFrame({"cause": pd.Categorical(NAMES[:-1]), "effect": NAMES[1:]})
    square = pd.DataFrame(np.eye(len(NAMES), k=1), NAMES, NAMES)
    path = tmp_path / "graph.csv"
    write_table(square if matrix else edges, path, index=matrix)
    rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
    write_table(square, tmp_path / "series.csv")
    for series in (tmp_path / "series.csv", square.reset_index(drop=True).drop(columns="'=b")):
        if isinstance(series, pd.DataFrame):
            series["'=b"] = 0.0
        graph = read_inputs(DataConfig(), series, path)[1]
        assert graph.nodes == tuple(NAMES)
        assert set(graph.edges) == set(zip(edges.cause, edges.effect, strict=True))


@pytest.mark.parametrize("name", ["x.csv", "x.TSV", "x.csv.gz", "x.tsv.gz", "x"])
def test_a_file_holds_what_its_name_says(tmp_path, monkeypatch, name):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    frame = pd.DataFrame({"name": ["a,b", "c\td"], "value": [0.5, 2.0]})
    write_table(frame, f"~/{name}")
    assert pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name.lower() else ",").equals(frame)


@pytest.mark.parametrize("name", ["x.xlsx", "x.json", "x.csv.zip", "x.parquet.gz"])
def test_other_formats_are_refused(tmp_path, name):
    with pytest.raises(DualFlowError, match=r"End the name in \.csv"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_several_frames_become_one_table(tmp_path, name):
    frame = pd.DataFrame({"name": list("aabcd"), "value": [0.5, 1, 2, np.nan, 4]})
    write_table(
        (frame[at : at + 2].astype({"name": "category"}) for at in (0, 2, 4)), tmp_path / name
    )
    read = pd.read_csv if name.endswith("csv") else pd.read_parquet
    assert read(tmp_path / name).astype({"name": "str"}).equals(frame)


def test_a_file_that_a_reader_holds_is_replaced_once_it_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "Access is denied")] * 3, Path.replace

    def as_on_windows(new, old):
        if refusals:
            raise refusals.pop()
        replace(new, old)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr("time.sleep", lambda _: None)
    write_text("first", tmp_path / "file")
    refusals += [PermissionError(errno.EACCES, "Access is denied")] * 100
    with pytest.raises(DualFlowError, match="no other program has the file open"):
        write_text("second", tmp_path / "file")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]
