import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.systems import EDGES, edge_list, tank


def test_the_main_job(project, command):
    trained = command("train", "--config", "config.yaml")
    assert trained.returncode == 0 and "beats the last value" in trained.stdout
    for understood in ("400 rows", "every 10min", "rain → river", "test 80 rows"):
        assert understood in trained.stderr
    (run,) = project.glob("runs/*")
    files = "attention best.safetensors config.yaml history.csv last.safetensors metrics.json"
    files += " readings.safetensors"
    assert "\r" not in trained.stderr and "%|" not in trained.stderr
    assert sorted(path.name for path in run.iterdir()) == files.split()
    assert json.loads(command("eval", "--json").stdout) == json.loads(
        (run / "metrics.json").read_text()
    )
    assert len(command("eval", run / "last.safetensors", "--split", "val").stdout.splitlines()) < 24

    assert command("export-attention", "--per-row", "--out", "att").returncode == 0
    assert {"edges.csv", "heatmap.html", "per_row.csv"} < {p.name for p in project.glob("att/*")}
    assert command("predict", "--series", "series.csv", "--out", "p.csv").returncode == 0
    forecasts = pd.read_csv("p.csv")
    assert " ".join(forecasts) == "origin time target horizon prediction lower upper actual status"
    assert len(forecasts) == 398 * 3
    assert command("train", "--config", run / "config.yaml", "--out", "again").returncode == 0


def test_the_causal_questions_and_the_report(project, command):
    assert command("train", "--set", "data.targets=all").returncode == 0
    checked = command("check-graph", "--out", "check.csv", "--write-graph", "revised.csv")
    assert "hidden common cause" in checked.stdout
    assert " ".join(pd.read_csv("check.csv")) == "cause effect verdict score p_value lag"
    for suffix in ("csv", "html"):
        hold = ["--hold", "rain=1", "--at", "2024-03-02 08:00", "--steps", 5]
        assert command("what-if", *hold, "--out", f"if.{suffix}").returncode == 0
        incident = ["--series", "series.csv", "--from", "2024-03-03", "--symptom", "tank"]
        assert command("root-cause", *incident, "--out", f"why.{suffix}").returncode == 0
    assert " ".join(pd.read_csv("if.csv")) == "time node actual counterfactual baseline lower upper"
    assert set(pd.read_csv("why.csv")["node"]) == {"rain", "river", "valve", "tank"}
    report = command("report").stdout.split()[-1]
    for page in ("if.html", "why.html", report):
        assert "<html" in (project / page).read_text(encoding="utf-8")
    assert command("train", "--set", "data.graph=revised.csv").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "column"),
    [
        ("predict RUN --series series.csv --latest", "prediction"),
        ("explain RUN --target tank --series series.csv", "contribution"),
        ("export-attention RUN --series unrelated.csv --out attention", "importance"),
        ("check-graph RUN --series unrelated.csv", "verdict"),
        ("what-if RUN --shift rain=1 --series series.csv", "counterfactual"),
        ("monitor RUN --series faulty.csv", "score"),
        ("root-cause RUN --series faulty.csv", "score"),
        ("discover --series series.csv", "score"),
        ("backtest --folds 2", "coverage"),
    ],
)
def test_an_answer_is_printed_for_people_or_as_json(project, command, tank_run, arguments, column):
    faulty = tank()
    faulty.iloc[-30:, 2] += 60
    faulty.to_csv("faulty.csv")
    tank(seed=1).assign(rain=tank(seed=2).rain).shift(99, freq="D").to_csv("unrelated.csv")
    words = [tank_run.folder if word == "RUN" else word for word in arguments.split()]
    printed, as_json = command(*words), command(*words, "--json")
    assert printed.returncode == as_json.returncode == 0
    assert column in printed.stdout
    assert column in json.loads(as_json.stdout)[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --config nowhere.yaml", "nowhere.yaml"),
        ("train --set data.series=gone.csv", "gone.csv"),
        ("train --set model.nfet=3", "Did you mean 'nfeat'"),
        ("train --set data.targets=[tnak]", "Did you mean 'tank'"),
        ("train --set data.graph=square.csv", "2 × 2"),
        ("train --set data.series=short.csv", "too few rows"),
        ("train --set train.lr=1e9", "diverged"),
        ("train --set train.device=cuda:99", "train.device: auto"),
        ("train --set model.kind=gat --set data.horizon=0", "the very value it predicts"),
        ("train --resume", "no unfinished run"),
        ("eval", "no finished run"),
        ("eval series.csv", "not a checkpoint"),
        ("what-if --hold rain --at 3 --steps 2 --out x.csv", "NAME=VALUE"),
        ("init --graph graph.csv", "Give --series as well"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(project, command, arguments, message):
    (project / "square.csv").write_text("0,1\n0,0\n")
    tank(9).to_csv("short.csv")
    failed = command(*arguments.split())
    assert failed.returncode == 2 and not failed.stdout
    assert failed.stderr.count("Error: ") == 1 and message in failed.stderr


def test_odd_names_stay_text_on_the_terminal_and_in_files(project, command):
    names = {"tank": "[bold]水位[/bold]", "river": "=SUM(A1)"}
    tank().rename(columns=names).to_csv("series.csv")
    edge_list(EDGES).replace(names).to_csv("graph.csv", index=False)
    assert command("train", "--out", "run").returncode == 0
    assert "[bold]水位[/bold]" in command("eval", "run").stdout
    assert "'=SUM(A1)" in set(pd.read_csv("run/attention/edges.csv")["cause"])
    assert "=SUM(A1) →" in command("train", "--set", "data.graph=run/attention/matrix.csv").stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dualflow", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "train" in done.stdout and not imported & {"torch", "pandas", "numpy", "pydantic"}


def test_a_new_file_is_read_on_its_own_terms_or_as_set_says(project, command):
    series = (tank() / 4 + 100).round(3).rename(columns={"tank": "Höhe"})
    series.to_csv("series.csv", sep=";", decimal=",", encoding="cp1252")
    edge_list().replace("tank", "Höhe").to_csv("graph.csv", index=False, encoding="cp1252")
    assert command("train", "--set", "data.encoding=cp1252").returncode == 0
    series.to_csv("new.tsv", sep="\t", float_format="%.3f")
    predict = ["predict", "--series", "new.tsv", "--out", "new.csv"]
    assert "--set data.encoding=" in command(*predict).stderr
    assert "needs a new run" in command(*predict, "--set", "data.horizon=2").stderr
    assert command(*predict, "--set", "data.encoding=utf-8").returncode == 0
    assert command("predict", "--series", "series.csv", "--out", "old.csv").returncode == 0
    assert pd.read_csv("new.csv").equals(pd.read_csv("old.csv"))
