import numpy as np
import pandas as pd
import pytest

from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.readings import Readings
from dualflow.data.scaling import Scaling
from dualflow.data.table import Table
from dualflow.errors import DualFlowError

HOUR = pd.Timedelta(hours=1)
KINDS = Conditioning(
    interpolated={"stored": 1e-9}, held=("lab",), counters=("total",), angles=("wind",)
)


def plant(rows=60, seed=0):
    """A tag stored every fifth row, a held lab value, a counter that resets, and a north wind."""
    rng, row = np.random.default_rng(seed), np.arange(rows)
    columns = {
        "stored": np.interp(row, row[::5], rng.standard_normal(len(row[::5]))),
        "lab": rng.standard_normal(rows)[row // 8],
        "total": 2.0 * (row % 40),
        "wind": (20 * rng.standard_normal(rows)) % 360,
    }
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=rows, freq=HOUR))


def of_assets(**frames):
    starts = np.cumsum([0, *map(len, frames.values())])[:-1]
    return Table(pd.concat(frames.values()), starts, tuple(frames), HOUR)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.table.frame, expected.table.frame, check_freq=False)
    np.testing.assert_array_equal(found.first, expected.first)


def test_each_kind_of_column_is_prepared_and_the_table_stays_as_it_was():
    table = Table(plant(), step=HOUR)
    readings = Readings.of(table, KINDS)
    scaling = Scaling.fit(table, ["wind"], np.ones(60, bool), KINDS.angles)
    frame = readings.with_rates().centred(["wind"], scaling).table.frame
    assert frame["stored"][5:55].notna().tolist() == [row % 5 == 0 for row in range(5, 55)]
    assert frame["lab"].count() <= 8
    assert set(frame["total"].dropna()) == {2}
    assert frame["wind"].abs().max() < 90
    pd.testing.assert_frame_equal(table.frame, plant())


@pytest.mark.parametrize("cut", [3, 23, 25, 40, 59])
def test_more_rows_give_what_a_full_pass_gives(cut):
    frame = plant()
    earlier = Readings.of(Table(frame[:cut], step=HOUR), KINDS)
    extended = earlier.extended(Table(frame[cut:], step=HOUR))
    assert_same(extended.with_rates(), Readings.of(Table(frame, step=HOUR), KINDS).with_rates())


def test_rows_after_a_pause_begin_a_stretch_and_earlier_rows_are_refused():
    frame = plant()
    earlier = Readings.of(Table(frame[:20], step=HOUR), KINDS)
    assert earlier.extended(Table(frame[30:], step=HOUR)).table.starts.tolist() == [0, 20]
    with pytest.raises(DualFlowError, match="later rows"):
        earlier.extended(Table(frame[10:], step=HOUR))


def test_each_asset_is_prepared_and_extended_as_if_it_were_alone():
    frames = {"north": plant(seed=1), "south": plant(seed=2), "new": plant(seed=3)}
    earlier = of_assets(north=frames["north"][:30], south=frames["south"][:17])
    later = of_assets(south=frames["south"][17:], new=frames["new"], north=frames["north"][30:])
    assets = Readings.of(earlier, KINDS).extended(later).with_rates().by_asset()
    assert set(assets) == set(frames)
    for name, frame in frames.items():
        assert_same(assets[name], Readings.of(Table(frame, step=HOUR), KINDS).with_rates())
