"""Long tables by their shape, and their quality codes."""

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_inputs, read_series, read_table

WIDE = pd.DataFrame(
    {"other": np.arange(250) / 4, "flow": np.arange(250) / 2 + 0.25, "pump": np.arange(250) % 2.0},
    pd.date_range("2024-03-13", periods=250, freq="min", name="time", unit="us"),
)
LONG = WIDE.reset_index().melt("time", var_name="tag")
SUSPECT = LONG.index == 253


def read(table, **options):
    return read_inputs(DataConfig(**options), table, [("pump", "flow")])[0].frame[["flow", "pump"]]


def assert_wide(frame, missing=False):
    expected = WIDE[list(frame)].copy()
    if missing:
        expected.loc[WIDE.index[3], "flow"] = np.nan
    pd.testing.assert_frame_equal(frame, expected, check_freq=False, check_names=False)


def named(time, tag, value, table=LONG):
    return table.rename(columns={"time": time, "tag": tag, "value": value})


INFLUX = named("_time", "_field", "_value").assign(table=0, _measurement="rig")
ANNOTATION = """#group,false,true,false,false,true
#datatype,dateTime:RFC3339,string,double,long,string
#default,,,,,
"""
FORMS = {
    "other words": named("ds", "unique_id", "y").to_csv(index=False),
    "by time": named("Zeit", "Messstelle", "Messwert", LONG.sort_values("time")).to_csv(),
    "name first": named("last_changed", "entity_id", "state")
    .iloc[:, [1, 2, 0]]
    .to_csv(index=False),
    "other text": named("t", "what", "reads")
    .assign(site="North", id=LONG.index)
    .to_csv(index=False),
    "annotated": "\n".join(
        ANNOTATION + part.set_axis([""] * len(part)).to_csv()
        for _, part in INFLUX.groupby("_field")
    ),
    "Ignition": named("t_stamp", "tagpath", "floatvalue")
    .assign(intvalue=LONG.value.where(LONG.tag == "pump"), dataintegrity=192)
    .assign(floatvalue=LONG.value.where(LONG.tag != "pump"))
    .to_csv(index=False),
    "WinCC": named("TimeString", "VarName", "VarValue")
    .iloc[:, [1, 0, 2]]
    .assign(Validity=1, Time_ms=45e9 + LONG.index)
    .to_csv(index=False, sep=";")
    + '"$RT_OFF$";"2024-03-13 09:13:07";0;2;45000000000\n"$RT_COUNT$";751;;;\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_with_and_without_a_graph(tmp_path, form):
    (tmp_path / "a.csv").write_text(FORMS[form])
    assert_wide(read(tmp_path / "a.csv"))
    alone = read_series(DataConfig(), tmp_path / "a.csv").frame
    assert sorted(alone) == sorted(WIDE)
    assert_wide(alone)


def test_a_first_tag_that_holds_words():
    table = LONG.assign(value=LONG.value.astype(object).where(LONG.tag != "other", "heating"))
    assert_wide(read(named("last_changed", "entity_id", "state", table)))


def test_tags_that_are_numbers(tmp_path):
    numbered = LONG.assign(tag=LONG.tag.map({"other": 71, "flow": 72, "pump": 73}))
    named("ds", "station", "y", numbered.sort_values("time")).to_csv(
        tmp_path / "a.csv", index=False
    )
    table = read_inputs(DataConfig(), tmp_path / "a.csv", [("73", "72")])[0]
    assert_wide(table.frame.set_axis(["pump", "flow"], axis=1))


def test_keys_settle_doubt():
    table = named("t", "what", "mean").assign(peak=LONG.value + 1)
    with pytest.raises(DualFlowError, match=r"data\.value"):
        read(table.sort_values("t"))
    assert_wide(read(table, value="mean"))
    table = named("t", "what", "mean").assign(
        shift=np.where(LONG.index % 250 < 99, "early", "late")
    )
    with pytest.raises(DualFlowError, match=r"what or shift\. Set data\.tag"):
        read_series(DataConfig(), table)
    assert_wide(read_series(DataConfig(tag="what"), table).frame)


def test_one_sensor_beside_remarks_is_wide():
    table = WIDE[["flow"]].assign(mode=np.where(WIDE.pump, "Auto", "Hand"))
    assert_wide(read_series(DataConfig(), table).frame)
    assert_wide(read_table(table, DataConfig(), ["flow"]).frame)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Quality", [192, 216, 219], 64),
        ("Quality", [128], 0),
        ("Quality", ["0xC0"], "0x18"),
        ("Quality", ["Good", "Good (192)", "GoodLocalOverride"], "Uncertain"),
        ("Quality", [0, 0x00A80000], 0x80000000),
        ("Quality", [0], -(2**31)),
        ("StatusCode", [0], 0x40900000),
        ("StatusCode", [0, 0x480], 0x80000480),
        ("Quality", [0, 0x480], 0x80000000),
        ("Quality", [0x4C0, 0x1D8], 0x418),
        ("Status", [262336], 0x40018),
        ("Quality", [0, 0, 133], 16),
        ("Quality", [192, 0], 516),
        ("dataintegrity", [192, 0], 24),
        ("OPCQuality", [192], 24),
        ("Validity", [1], 0),
        ("Good", [True], False),
    ],
)
def test_quality_codes(column, good, bad):
    table = LONG.assign(**{column: np.where(SUSPECT, bad, np.resize(good, len(LONG)))})
    assert_wide(read(table), missing=True)
    inferred = read_series(DataConfig(), table).inferred
    assert_wide(
        read_table(
            table.assign(**{column: good[0]}), DataConfig(), ["flow"], inferred=inferred
        ).frame
    )
    for reader in (read, lambda t: read_table(t, DataConfig(), ["flow"], inferred=inferred)):
        with pytest.raises(DualFlowError, match=r"data\.good_quality"):
            reader(table.assign(**{column: bad}))


@pytest.mark.parametrize(
    ("column", "good", "bad"), [("Data Quality", "Good", "Bad"), ("Flags", 192, 0), ("q", 192, 24)]
)
def test_a_quality_column_under_another_name(column, good, bad):
    assert_wide(read(LONG.assign(**{column: np.where(SUSPECT, bad, good)})), missing=True)


@pytest.mark.parametrize(
    ("column", "code"), [("Quality", 1), ("Quality", 100), ("Status", "Active")]
)
def test_one_unknown_code_throughout_is_good(column, code):
    table = LONG.assign(**{column: code})
    assert_wide(read(table))
    inferred = read_series(DataConfig(), table).inferred
    later = LONG.assign(**{column: np.where(SUSPECT, "2", str(code))})
    assert_wide(read_table(later, DataConfig(), ["flow"], inferred=inferred).frame, missing=True)


def test_an_alarm_s_flag_and_a_measured_quality_are_no_codes():
    assert_wide(read(LONG.assign(Flag=np.where(SUSPECT, "High", "OK"))))
    assert_wide(read(WIDE.assign(flow_quality=100 + np.arange(250) % 100)))


def test_aveva_s_opc_column_comes_before_its_own():
    table = LONG.assign(Quality=SUSPECT.astype(int), OPCQuality=np.where(SUSPECT, 0, 192))
    assert_wide(read(table), missing=True)
    assert_wide(read(table, quality="none"))
    assert_wide(
        read(table.rename(columns={"Quality": "q"}), quality="q", good_quality=0), missing=True
    )


def test_one_bad_file_among_good_ones_is_missing():
    early = LONG.time < WIDE.index[100]
    frame = read([LONG[early].assign(OPCQuality=192), LONG[~early].assign(OPCQuality=0)])
    assert list(frame.count()) == [100, 100]


def test_aveva_s_own_column_alone():
    codes = np.where(LONG.time == WIDE.index[0], 133, SUSPECT.astype(int))
    assert_wide(read(LONG.assign(Quality=codes)), missing=True)


@pytest.mark.parametrize("others", [{}, {"IsGood": True}])
def test_pi_s_questionable_readings_are_missing(others):
    assert_wide(read(LONG.assign(Questionable=SUSPECT, **others)), missing=True)


def test_a_later_file_of_zeros_is_read_in_the_scheme_of_training():
    inferred = read_series(DataConfig(), LONG.assign(StatusCode=192)).inferred
    with pytest.raises(DualFlowError, match="no good reading"):
        read_table(LONG.assign(StatusCode=0), DataConfig(), ["flow"], inferred=inferred)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("flow.Quality", 192, 0),
        ("flow.StatusCode", 0, 0x80000000),
        ("flow_Status", "Good", "Bad"),
        ("flow Questionable", False, True),
    ],
)
def test_a_wide_table_may_have_a_quality_for_each_tag(column, good, bad):
    table = WIDE.assign(**{column: np.where(np.arange(250) == 3, bad, good)})
    frame = read_series(DataConfig(), table).frame
    assert list(frame) == list(WIDE)
    assert_wide(frame, missing=True)


def test_a_status_code_that_is_always_good_is_no_sensor_but_a_pump_s_status_is():
    table = WIDE.assign(**{"flow.StatusCode": 0, "flow Status": WIDE.pump})
    assert list(read_series(DataConfig(), table).frame) == [*WIDE, "flow Status"]


def two_hosts(table, value, time, delay="0s"):
    other = table.assign(**{value: table[value] + 1, time: table[time] + pd.Timedelta(delay)})
    return pd.concat([table.assign(host="north"), other.assign(host="south")])


@pytest.mark.parametrize(("delay", "keys"), [("0s", {}), ("-7s", {"resample": "1min"})])
def test_influx_series_that_differ_by_a_tag_are_different_sensors(delay, keys):
    table = two_hosts(INFLUX, "_value", "_time", delay)
    table["firmware"] = np.where(table._time < WIDE.index[99], "old", "new")
    found = read_series(DataConfig(**keys), table)
    assert sorted(found.frame) == [f"{h} {n}" for h in ("north", "south") for n in sorted(WIDE)]
    np.testing.assert_array_equal(found.frame["south flow"], WIDE.flow + 1)
    one_host = table[table.host == "north"]
    later = read_table(one_host, DataConfig(**keys), ["north flow"], inferred=found.inferred)
    np.testing.assert_array_equal(later.frame["north flow"], WIDE.flow)
    with pytest.raises(DualFlowError, match="'host'"):
        read(table, **keys)


@pytest.mark.parametrize("keys", [{}, {"resample": "5min"}])
@pytest.mark.parametrize(("table", "value"), [(LONG, "value"), (WIDE.reset_index(), "flow")])
def test_other_parallel_series_are_never_merged(table, value, keys):
    with pytest.raises(DualFlowError, match=r"data\.episode to host"):
        read(two_hosts(table, value, "time"), **keys)
    assert len(read(two_hosts(table, value, "time"), episode="host")) == 500


def test_several_columns_may_make_up_a_name():
    frame = read_series(DataConfig(tag=["host", "tag"]), two_hosts(LONG, "value", "time")).frame
    np.testing.assert_array_equal(frame["south flow"], WIDE.flow + 1)


@pytest.mark.parametrize("state", ["Intf Shut", "Arc Off-line", "Scan Off", "unavailable"])
def test_a_tag_that_is_mostly_in_a_state_is_missing_there(state):
    table = LONG.assign(value=LONG.value.astype(object).where(LONG.time < WIDE.index[20], state))
    assert list(read(table).count()) == [20, 20]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("flow_status", [1, 1, 129]),
        ("flow Status", [1591, 1217, 1079]),
        ("flow StatusCode", [200, 404, 500]),
        ("flow StatusCode", [10, 20, 30]),
        ("flow_good", [195, 200, 185, 120]),
    ],
)
def test_a_sensor_that_is_named_like_a_quality_stays_a_sensor(column, values):
    frame = read_series(DataConfig(), WIDE.assign(**{column: np.resize(values, 250)})).frame
    assert column in frame and frame.notna().all(axis=None)


def test_zero_is_bad_in_an_opc_column_whatever_else_it_holds():
    codes = np.select([SUSPECT, LONG.tag == "other"], [0, 256], 192)
    assert_wide(read(LONG.assign(OPCQuality=codes)), missing=True)


def test_two_sites_are_told_apart_even_if_their_clocks_differ():
    north = WIDE.reset_index()
    south = north.assign(flow=north.flow + 500, time=north.time + pd.Timedelta("7s"))
    both = pd.concat([north.assign(host="north"), south.assign(host="south")])
    with pytest.raises(DualFlowError, match=r"data\.episode to host"):
        read(both, resample="1min")
