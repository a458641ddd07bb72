import subprocess
import sys
from contextlib import ExitStack

import pytest

from dualflow.budgets import BUDGETS
from tests.systems import edge_list, tank, train


@pytest.fixture(scope="session")
def tank_run(tmp_path_factory):
    """A well-trained two-step forecaster. Tests must not change it."""
    folder = tmp_path_factory.mktemp("tank") / "run"
    return train(tank(1500), out=folder, data={"horizon": 2}, epochs=20)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, holding a small series, its graph and a config."""
    monkeypatch.chdir(tmp_path)
    tank().to_csv("series.csv")
    edge_list().to_csv("graph.csv", index=False)
    (tmp_path / "config.yaml").write_text(
        "data: {series: series.csv, graph: graph.csv}\n"
        "model: {nfeat: 3}\n"
        "train: {epochs: 2, device: cpu}\n"
    )
    return tmp_path


@pytest.fixture
def budgets():
    """Call it with other memory budgets, which hold until the test ends."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(BUDGETS.changed(**changes))


@pytest.fixture
def command(monkeypatch, capsys, caplog):
    """Run `dualflow` in this process, and return its status and output."""
    from dualflow.cli import main

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["dualflow", *map(str, args)])
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return subprocess.CompletedProcess(args, stop.value.code, out, err + caplog.text)

    return run
