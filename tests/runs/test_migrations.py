"""Runs and programs of the first release keep working. That release wrote the fixtures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dualflow
from tests.signatures import can_be_called

FIXTURES = Path(__file__).parents[1] / "fixtures"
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


@pytest.mark.parametrize("kind", SERIES)
def test_format_1_checkpoints_still_give_their_forecasts(kind):
    run, series = dualflow.load(FIXTURES / f"format1_{kind}.safetensors"), FIXTURES / SERIES[kind]
    expected, numbers = (
        pd.read_csv(FIXTURES / f"format1_{kind}.csv"),
        ["prediction", "lower", "upper"],
    )
    found = run.predict(series)
    np.testing.assert_allclose(found[numbers], expected[numbers], rtol=1e-4, atol=1e-4)
    assert set(run.root_cause(series)["node"]) == set(run.model.task.nodes)


def test_the_calls_of_the_first_manual_are_still_accepted():
    assert not [call for call in FIRST_MANUAL if not can_be_called(call)]
    assert not can_be_called("evaluate(split, series)")
