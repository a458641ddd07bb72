"""Runs and programs of earlier releases keep working. Those releases wrote the fixtures."""

import io
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import dualflow
from dualflow.runs import migrations
from dualflow.runs.storage import read_record
from tests.runs.questions import CASES, FORMAT_2, answers, read_series
from tests.signatures import can_be_called
from tests.systems import train

FIXTURES = Path(__file__).parents[1] / "fixtures"
BOUNDS = ["prediction", "lower", "upper"]
SERIES = {
    "edge": "format1_series.csv",
    "gat": "format1_series.csv",
    "present": "format1_present_series.csv",  # horizon 0, with short gaps
    "soft": "format1_soft_series.csv",
}
FIRST_MANUAL = [
    "init(folder, series, graph)",
    "train(config, *, series, graph, out, overrides, resume, verbose)",
    "load(run, overrides)",
    "evaluate(series, split, level)",
    "predict(series, *, latest, level, out)",
    "attention(series, split)",
    "contributions(series, split)",
    "export_attention(series, split, *, out, per_row)",
    "check_graph(series, *, fdr, out, write_graph)",
    "what_if(hold, at, steps, series, *, out)",
    "root_cause(series, *, start, end, symptom, out)",
    "report(series, *, out)",
]


def assert_no_worse(found, released):
    """The online state moves a forecast a little. Its error may grow by 3% at most."""
    width = released["upper"] - released["lower"]
    moves = abs(found[BOUNDS] - released[BOUNDS])
    assert moves["lower"].isna().equals(width.isna())
    assert not moves.gt(width.abs() / 2, axis=0).any(axis=None)
    errors = [(table["prediction"] - found["actual"]).abs().sum() for table in (found, released)]
    assert errors[0] <= 1.03 * errors[1]


@pytest.mark.parametrize("kind", SERIES)
def test_format_1_checkpoints_still_give_their_forecasts(kind):
    run, series = dualflow.load(FIXTURES / f"format1_{kind}.safetensors"), FIXTURES / SERIES[kind]
    assert_no_worse(run.predict(series), pd.read_csv(FIXTURES / f"format1_{kind}.csv"))
    assert set(run.root_cause(series)["node"]) == set(run.model.task.nodes)


def without_the_online_state(table, target):
    """The table without the figures that take in the online correction."""
    if "contribution" in table:  # it counts under the target's own past
        is_own = (table["cause"] == table.get("effect", target)) | (
            table["cause"] == "(correction)"
        )
        table = table[~is_own].reset_index(drop=True)
    corrected = ["rmse", "mae", "r2", "coverage", "interval_score", "rmse_healthy", "importance"]
    return table.drop(columns=[*corrected, "attention_used"], errors="ignore")


def assert_answers_as_released(run, case):
    series = read_series(case)
    for question, table in answers(run, series).items():
        expected = pd.read_csv(FORMAT_2 / case / f"{question}.csv")
        found = pd.read_csv(io.StringIO(table.to_csv(index=False)))[expected.columns]
        tolerance = 1e-3
        if question in ("predict", "latest", "short_history"):
            assert_no_worse(found, expected)
            continue
        if question == "evaluate":
            assert (found["rmse"] / expected["rmse"]).mean() < 1.03
        found, expected = (without_the_online_state(t, run.targets[0]) for t in (found, expected))
        if question.startswith("what_if"):  # its equations are fitted afresh, and are not stored
            banded = found["lower"] < found["upper"]
            assert expected["counterfactual"].between(found["lower"], found["upper"])[banded].all()
            found, expected = (t.drop(columns=["lower", "upper"]) for t in (found, expected))
            numbers, tolerance = expected.columns[2:], 0.3
            spreads = series.mask(series == -9999).std()[expected["node"]].to_numpy()[:, None]
            found[numbers], expected[numbers] = (
                found[numbers] / spreads,
                expected[numbers] / spreads,
            )
        pd.testing.assert_frame_equal(
            found, expected, check_dtype=False, rtol=1e-3, atol=tolerance, obj=question
        )


@pytest.mark.parametrize("case", CASES)
def test_format_2_checkpoints_still_answer_every_question(case):
    assert_answers_as_released(dualflow.load(FORMAT_2 / case / "best.safetensors"), case)


def test_saving_a_format_2_run_again_moves_its_readings_out_of_the_checkpoint(tmp_path):
    old = dualflow.load(FORMAT_2 / "habits" / "best.safetensors")
    folder = old.save(tmp_path / "run", read_series("habits"))
    assert_answers_as_released(dualflow.load(folder), "habits")
    (folder / "readings.safetensors").unlink()
    assert dualflow.load(folder).model.readings is None


def test_an_unfinished_format_2_run_is_resumed(tmp_path):
    shutil.copy(FORMAT_2 / "gat" / "last.safetensors", tmp_path)
    finished = dualflow.load(FORMAT_2 / "gat" / "best.safetensors")
    model = {"kind": "gat", "nheads": 2, "nhid": 2, "nfeat": "auto"}
    options = {"data": {"horizon": 2}, "model": model, "epochs": 3}
    resumed = train(read_series("gat"), out=tmp_path, resume=True, **options)
    pd.testing.assert_frame_equal(resumed.history[:1], finished.history[:1])
    assert resumed.history["val_error"].min() <= 1.03 * finished.history["val_error"].min()
    assert len(resumed.history) == 3


def test_paths_from_windows_get_forward_slashes():
    _, record = read_record(FORMAT_2 / "gat" / "best.safetensors", "")
    record["model"]["config"]["data"]["series"] = [r"C:\plant\data\export.csv"]
    record["series_nearby"] = [r"..\..\data\export.csv"]
    upgraded = migrations.upgrade(record, 2)
    assert upgraded["series_nearby"] == ["../../data/export.csv"]
    assert upgraded["model"]["config"]["data"]["series"] == ["C:/plant/data/export.csv"]


def test_migrations_depend_on_none_of_the_current_classes():
    for file in Path(migrations.__file__).parent.glob("*.py"):
        imported = re.findall(r"(?:from|import) (dualflow[\w.]*)", file.read_text("utf-8"))
        assert set(imported) <= {"dualflow.runs.packing", "dualflow.runs.migrations"}


def test_the_calls_of_the_first_manual_are_still_accepted():
    assert not [call for call in FIRST_MANUAL if not can_be_called(call)]
    assert not can_be_called("evaluate(split, series)")
