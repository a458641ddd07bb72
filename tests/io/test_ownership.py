"""No result deletes a file that DualFlow did not write, or replaces an input."""

import shutil
from pathlib import Path

import pytest

import dualflow
from dualflow.errors import DualFlowError
from tests.systems import edge_list, tank


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owned") / "project"
    folder.mkdir()
    tank().to_csv(folder / "heads.csv")
    edge_list().to_csv(folder / "edges.csv", index=False)
    config = {"model": {"nfeat": 3}, "train": {"epochs": 1, "device": "cpu"}}
    files = {"series": folder / "heads.csv", "graph": folder / "edges.csv"}
    dualflow.train(config, **files, out=folder / "run", verbose=False)
    return folder


@pytest.fixture(params=["in place", "moved", "copied"])
def run(request, trained, tmp_path, monkeypatch):
    place = trained if request.param == "in place" else tmp_path / "renamed"
    shutil.copytree(trained, tmp_path / "spare")
    if place != trained:
        (shutil.move if request.param == "moved" else shutil.copytree)(trained, place)
    monkeypatch.chdir(place)
    yield dualflow.load("run")
    monkeypatch.undo()
    shutil.rmtree(trained, ignore_errors=True)
    shutil.move(tmp_path / "spare", trained)


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


def test_no_input_is_replaced_wherever_the_project_is(run):
    with Path("heads.csv").open("a") as series:
        series.write("\n")
    before = contents(".")
    with pytest.raises(DualFlowError, match=r"edges\.csv is an input"):
        run.export_attention(out=".")
    for name in before:
        with pytest.raises(DualFlowError, match="is an input"):
            run.predict(tank(), out=name)
    assert contents(".") == before


def test_an_export_removes_only_what_the_last_one_wrote(trained, tmp_path):
    run, mine = dualflow.load(trained / "run"), {"heads.csv": b"1", "matrix_my_head1.csv": b"2"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    run.export_attention(out=tmp_path, per_row=True)
    run.export_attention(out=tmp_path, split="val")
    assert not (tmp_path / "per_row.csv").exists()
    run.export_attention(out=tmp_path, per_row=True)
    (tmp_path / "per_row.csv").write_bytes(b"edited")
    run.export_attention(out=tmp_path)
    with pytest.raises(DualFlowError, match=r"per_row\.csv, which DualFlow did not write"):
        run.export_attention(out=tmp_path, per_row=True)
    assert contents(tmp_path).items() >= (mine | {"per_row.csv": b"edited"}).items()


@pytest.mark.parametrize("name", ["edges.csv", "matrix.csv", "heatmap.html"])
def test_an_export_replaces_no_file_of_the_user_s(trained, tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(DualFlowError, match="did not write"):
        dualflow.load(trained / "run").export_attention(out=tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"mine"]


def test_an_export_without_a_record_is_still_replaced(trained, tmp_path):
    run, page = dualflow.load(trained / "run"), tmp_path / "heatmap.html"
    run.export_attention(out=tmp_path, per_row=True)
    page.write_bytes(page.read_bytes().partition(b"<!-- DualFlow wrote")[0])
    before = contents(tmp_path)
    run.export_attention(out=tmp_path, split="train", per_row=True)
    assert all(contents(tmp_path)[name] != before[name] for name in ("edges.csv", "per_row.csv"))
