"""The quick way for a clean DataFrame gives what the full reader gives."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dualflow.config import DataConfig
from dualflow.data.settled import Settled
from dualflow.io import reading
from dualflow.io.reading import read_table

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["c", "a", "b"])
TIMES = pd.date_range("2024-03-30", periods=30, freq="2h", name="time")
TIMED = ROWS.set_axis(TIMES)
SETTLED = Settled(sentinels={"a": (-200.0,)})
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


@pytest.mark.parametrize("others", [False, True])
@pytest.mark.parametrize("form", [*QUICK, *SLOW])
def test_both_ways_agree(monkeypatch, form, others):
    frame, opened, open_sheets = (QUICK | SLOW)[form].copy(), [], reading.open_sheets
    monkeypatch.setattr(reading, "open_sheets", lambda *a: opened.append(1) or open_sheets(*a))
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
