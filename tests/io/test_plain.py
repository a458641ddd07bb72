"""The quick way for a clean DataFrame gives what the full reader gives."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dualflow.config import DataConfig
from dualflow.data.inferred import InferredOptions
from dualflow.io import reading
from dualflow.io.graphs import reading as graphs
from dualflow.io.reading import read_inputs, read_table

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["c", "a", "b"])
TIMES = pd.date_range("2024-03-30", periods=30, freq="2h", name="time")
TIMED = ROWS.set_axis(TIMES)
SETTLED = InferredOptions(sentinels={"a": (-200.0,)})
QUICK = {
    "row numbers": ROWS[5:],
    "index": TIMED,
    "unnamed index": TIMED.rename_axis(None).set_axis(TIMES.as_unit("ns").rename(None)),
    "column": TIMED.reset_index(),
    "zone": ROWS.set_axis(pd.date_range("2024-03-30", periods=30, freq="2h", tz="Europe/Berlin")),
    "months": ROWS.set_axis(pd.date_range("2024", periods=30, freq="ME")),
    "other types": TIMED.assign(a=1, b=True, c=ROWS.c.to_numpy("float32")),
    "gaps in a column": TIMED.assign(a=TIMED.a.where(TIMED.a > 0)),
    "nullable": TIMED.assign(a=TIMED.a.where(TIMED.a > 0)).convert_dtypes(),
}
SLOW = {
    "newest first": TIMED[::-1],
    "an absent row": TIMED.drop(TIMES[4]),
    "a sentinel": TIMED.assign(a=-200.0),
    "infinity": TIMED.assign(a=np.inf),
    "another spelling": TIMED.rename(columns={"b": "B"}),
    "numbers for times": ROWS.assign(time_s=np.arange(30)[::-1]),
    "compact dates": ROWS.assign(x=TIMES.strftime("%Y%m%d%H").astype(int)),
    "a blank last row": TIMED.shift(-1),
    "one row": TIMED[:1],
}


@pytest.fixture
def opened(monkeypatch):
    """The sources that have been opened as sheets of text."""
    sources, open_sheets = [], reading.open_sheets
    for module in (reading, graphs):
        monkeypatch.setattr(module, "open_sheets", lambda *a: sources.append(a) or open_sheets(*a))
    return sources


@pytest.mark.parametrize("others", [False, True])
@pytest.mark.parametrize("form", [*QUICK, *SLOW])
def test_both_ways_agree(opened, form, others):
    frame = (QUICK | SLOW)[form].copy()
    arguments = (DataConfig(), ["a"], ["b", "absent"], others, SETTLED)
    quick = read_table(frame, *arguments)
    assert bool(opened) == (form in SLOW)
    full = read_table([frame], *arguments)
    assert_frame_equal(quick.frame, full.frame, check_freq=False)
    for field in ("step", "calendar", "notes", "source", "episodes"):
        assert getattr(quick, field) == getattr(full, field)
    if form in QUICK:
        assert np.shares_memory(quick.frame.to_numpy(), quick.frame["a"].to_numpy())
    quick.frame.iloc[0] = 7.0
    assert_frame_equal(frame, (QUICK | SLOW)[form])


CODED = TIMED.assign(a=TIMED.a.abs().mask(np.arange(30) % 7 == 3, -9999.0))
FOR_TRAINING = {"a recurring code": CODED, "no readings": TIMED.assign(c=np.nan)}
AS_TEXT = {
    "a time twice": TIMED.iloc[[0, *range(30)]],
    "dates and hours": ROWS.assign(hour=TIMES.hour).set_axis(TIMES.normalize()),
    "long": pd.DataFrame({"sensor": [101, 102] * 30, "value": np.arange(60.0)}, TIMES.repeat(2)),
}


@pytest.mark.parametrize("graph", [None, [("b", "a"), ("c", "a")]], ids=["no graph", "graph"])
@pytest.mark.parametrize("keys", [{}, {"resample": "4h", "timezone": "UTC", "missing": ["1"]}])
def test_both_ways_agree_in_training(opened, graph, keys):
    for form, given in (QUICK | SLOW | FOR_TRAINING | AS_TEXT).items():
        dated = isinstance(given.index, pd.DatetimeIndex) and form not in ("months", "one row")
        if (keys and not dated) or (graph and form == "long"):
            continue
        frame, data = given.copy(), DataConfig(**keys)
        opened.clear()
        quick, *found = read_inputs(data, frame, graph)
        assert not (opened and form in QUICK | FOR_TRAINING), form
        full, *expected = read_inputs(data, [frame], graph)
        assert_frame_equal(quick.frame, full.frame, obj=form)
        assert found == expected and np.array_equal(quick.starts, full.starts), form
        for field in ("step", "calendar", "notes", "source", "episodes", "inferred", "units"):
            assert getattr(quick, field) == getattr(full, field), form
        quick.frame.iloc[0] = 7.0
        assert_frame_equal(frame, given)
    assert read_inputs(DataConfig(), CODED, graph)[0].inferred.sentinels["a"] == (-9999.0,)


@pytest.mark.parametrize("rows", ["cause", "effect"])
@pytest.mark.parametrize("labels", [list("dcbae"), [773, 717, 12, 5, 9], [0, 1, 2, 3, 4]])
def test_both_ways_agree_on_a_matrix(opened, tmp_path, labels, rows):
    draws, data = np.random.default_rng(0).normal(size=(5, 5)), DataConfig(graph_rows=rows)
    weights = pd.DataFrame(draws * (abs(draws) > 0.7), labels, labels)
    for frame in (weights, weights != 0, weights.replace(0, np.nan), weights.iloc[:, ::-1]):
        frame.to_csv(tmp_path / "graph.csv")
        full = graphs.read_graph(tmp_path / "graph.csv", data)
        opened.clear()
        quick = graphs.read_graph(frame, data)
        assert not opened and quick.graph.edges
        assert (quick.graph, quick.kind) == (full.graph, full.kind)
