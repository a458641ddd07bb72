"""Every accepted form of a table gives the clean file's result."""

import gzip
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import LineChart
from pandas.testing import assert_frame_equal

from dualflow.config import DataConfig
from dualflow.data import size_limits as limits
from dualflow.errors import DualFlowError
from dualflow.io.reading import match_name, read_inputs, read_series, read_table

GRAPH = pd.DataFrame({"cause": ["flow", "pump"], "effect": ["level", "flow"]})
RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "flow": RANDOM.normal(1500, 50, 60).round(2),
        "level": RANDOM.normal(0, 1, 60).round(3),
        "pump": RANDOM.integers(0, 2, 60).astype(float),
    },
    index=pd.date_range("2024-01-13 22:00", periods=60, freq="5min", name="time", unit="us"),
)
CSV = CLEAN.to_csv(lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
LONG = CLEAN.reset_index().melt("time", var_name="tag").sort_values("time", kind="stable")


@pytest.fixture
def save(tmp_path):
    def write(content, name="series.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(series, **options):
    return read_inputs(DataConfig(**options), series, GRAPH)[0]


def assert_clean(table, expected=CLEAN):
    assert_frame_equal(table.frame, expected, check_freq=False, check_names=False)
    assert list(table.starts) == [0]


def formatted(pattern, swap=""):
    cells = CLEAN.map(
        lambda value: pattern.format(value).translate(str.maketrans(swap[:2], swap[2:]))
    )
    return cells.to_csv(sep=";")


FORMS = {
    "tabs": CLEAN.to_csv(sep="\t"),
    "decimal commas": CLEAN.to_csv(sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(decimal=","),
    "thousands commas": formatted("{:,}"),
    "thousands points": formatted("{:,}", ",..,"),
    "units in cells": formatted("{} bar"),
    "byte order mark": "\ufeff" + CSV,
    "windows line ends": CSV.replace("\n", "\r\n"),
    "old mac line ends": CSV.replace("\n", "\r"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators on data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": CSV.replace(",", " , "),
    "empty rows": CSV.replace("\n", "\n\n,,,\n  \n", 9),
    "titles": "Plant 7; daily export\nExported,2024-02-01\nSorted by,flow\n\n" + CSV,
    "footer": CSV + "Total,1,2,3\nEnd of report\n",
    "two exports in one": CSV + HEADER + "\n",
    "other columns": CLEAN.assign(note='a, "b"\nc', empty=np.nan).to_csv(),
    "column order": CLEAN.reset_index().iloc[:, ::-1].to_csv(index=False),
    "on and off": CLEAN.assign(pump=np.where(CLEAN.pump, "On", "OFF")).to_csv(),
    "true and false": CLEAN.assign(pump=CLEAN.pump > 0).to_csv(),
    "newest first": CLEAN[::-1].to_csv(),
    "shuffled": CLEAN.sample(frac=1, random_state=0).to_csv(),
    "repeated rows": CSV + BODY,
    "long": LONG.to_csv(index=False, header=["DateTime", "TagName", "Value"]),
    "long by tag": LONG.sort_index().to_csv(index=False, header=["t_stamp", "path", "value"]),
    "long with decimal commas": LONG[::-1].to_csv(
        index=False, sep=";", decimal=",", header=["TimeString", "VarName", "VarValue"]
    ),
}


@pytest.mark.parametrize("block", [50, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_text_forms(save, budgets, form, block):
    budgets(text_block_bytes=block)
    assert_clean(read(save(FORMS[form])))


def test_other_containers(save, tmp_path):
    CLEAN.to_parquet(tmp_path / "a.parquet")
    LONG.to_parquet(tmp_path / "long.parquet")
    with pd.ExcelWriter(tmp_path / "a.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    zipped = save(gzip.compress(CSV.encode()), "a.csv.gz")
    files = [tmp_path / name for name in ("a.parquet", "long.parquet", "a.XLSX")]
    for source in (*files, zipped, CLEAN, CLEAN.reset_index(), CLEAN.astype("str"), LONG):
        assert_clean(read(source))


def test_lists_of_files_join_by_time(save):
    assert_clean(read([save(CLEAN[25:].to_csv(), "b.csv"), save(CLEAN[:30].to_csv(), "a.csv")]))
    assert_clean(read([save(CLEAN[[name]].to_csv(), f"{name}.csv") for name in CLEAN]))


def test_files_without_times_are_separate_stretches(save):
    table = read([save(CLEAN.to_csv(index=False), name) for name in ("a.csv", "b.csv")])
    assert list(table.starts) == [0, 60]
    assert table.step is None
    assert list(table.frame.index) == list(range(120))


@pytest.mark.parametrize("index", [True, False])
def test_a_units_row_is_kept(save, index):
    header, body = CLEAN.to_csv(index=index).split("\n", 1)
    table = read(save(f"{header}\n{'(UTC+1),' * index}m³/h,[m],-\n{body}"))
    assert table.units == {"flow": "m³/h", "level": "m"}
    np.testing.assert_array_equal(table.frame, CLEAN)


def test_names_are_spelled_as_in_the_table(save):
    path = save(CSV.replace(HEADER, "time, FLOW ,Level,pump"))
    table, graph, targets = read_inputs(DataConfig(targets=["LEVEL"]), path, GRAPH)
    assert tuple(table.frame) == graph.nodes == ("FLOW", "Level", "pump")
    assert graph.edges == (("FLOW", "Level"), ("pump", "FLOW"))
    assert targets == ("Level",)


@pytest.mark.parametrize("names", [("NO", "on", "010"), ("流量", "Уровень", "NA"), ("T", "a", "A")])
def test_awkward_names(save, names):
    graph = save("cause,effect\n{},{}\n{},{}".format(*names[:2], *names[1:]), "graph.csv")
    series = save(CSV.replace(HEADER, ",".join(("t", *names))))
    assert_clean(read_inputs(DataConfig(), series, graph)[0], CLEAN.set_axis(names, axis=1))


@pytest.mark.parametrize("long", [False, True])
def test_states_and_sentinels_are_missing_and_counted(save, long):
    dirty, expected = CLEAN.astype(object), CLEAN.copy()
    dirty.iloc[:6, 0] = ["Bad Input", "Bad Input", "I/O Timeout", "#N/A", "-inf", "-9999.0"]
    expected.iloc[:6, 0] = np.nan
    dirty = dirty.melt(var_name="tag", ignore_index=False) if long else dirty
    table = read(save(dirty.to_csv()), missing=[-9999])
    assert_clean(table, expected)
    assert table.notes[0].startswith("flow: read as missing: 2 × Bad Input")


def test_a_column_of_nothing_but_states_is_empty():
    assert read(CLEAN.assign(pump="Bad Input")).frame.pump.isna().all()


def test_quality_codes():
    suspect = LONG.index == 3
    expected = CLEAN.copy()
    expected.iloc[3, 0] = np.nan
    assert_clean(read(LONG.assign(Quality=np.where(suspect, "Bad", "Good"))), expected)
    coded = LONG.assign(Quality=np.where(suspect, 1, 0))
    assert_clean(read(coded, good_quality=0), expected)
    with pytest.raises(DualFlowError, match=r"data\.good_quality"):
        read(coded)


def test_an_ambiguous_comma_needs_the_key(save):
    path = save('flow,level,pump\n"1,234",2,1\n"2,345",3,0\n')
    with pytest.raises(DualFlowError, match=r"'1,234'.*data\.decimal"):
        read(path)
    assert [read(path, decimal=mark).frame.flow[0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_the_key(save, encoding):
    path = save(("Température\n" + CSV).encode(encoding))
    with pytest.raises(DualFlowError, match=r"data\.encoding"):
        read(path)
    assert_clean(read(path, encoding=encoding))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CSV.replace("level", "levle"), "no column 'level'.*Did you mean 'levle'"),
        (CSV.replace("pump", "flow"), "'flow' twice, in columns 2 and 4"),
        (CSV + "2024-01-14 03:00:00,1,5,2,1\n", "has 5 cells"),
        (CSV + CLEAN[["level", "flow", "pump"]].to_csv(), "later header has 'level'"),
        (CLEAN.assign(note="x").to_csv().replace(",x", ',"2 inch', 1), "quote before '2 inch'"),
        (CLEAN.assign(pump="Auto").to_csv(), "'pump' holds text such as 'Auto'"),
        (CSV.replace("2024-01-13 22:10", "2024-01-13 22:7O"), "is not a time"),
    ],
)
def test_mistakes_are_explained(save, content, message):
    with pytest.raises(DualFlowError, match=message):
        read(save(content))


def test_an_open_quote_in_a_large_file(save):
    with pytest.raises(DualFlowError, match="not closed"):
        read(save(CSV * 5 + '"' + BODY * 1000))


def test_absent_and_broken_files(save, tmp_path):
    save(CSV)
    with pytest.raises(DualFlowError, match=r"Did you mean 'series\.csv'"):
        read(tmp_path / "serie.csv")
    for name in ("a.parquet", "a.xlsx", "a.csv.gz"):
        with pytest.raises(DualFlowError, match="Cannot read"):
            read(save(gzip.compress(CSV.encode())[:200], name))
    with pytest.raises(DualFlowError, match=r"data\.series"):
        read(None)


@pytest.mark.parametrize(("what", "limit"), [("nodes", 2), ("edges", 1), ("cells", 100)])
def test_limits(save, monkeypatch, what, limit):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    with pytest.raises(DualFlowError, match=f"{what} or so; the limit is {limit}"):
        read(save(CSV))


def test_a_target_need_not_be_in_the_graph():
    table, graph, targets = read_inputs(DataConfig(targets="lab"), CLEAN.assign(Lab=1.0), GRAPH)
    assert (targets, "Lab" in graph.nodes, "Lab" in table.frame) == (("Lab",), False, True)
    with pytest.raises(DualFlowError, match=r"data\.targets.*Did you mean 'Lab'"):
        read(CLEAN.assign(Lab=1.0), targets="labs")


def test_a_new_file_is_read_on_its_own_terms(save):
    stored = DataConfig(time="Zeit", episode="run", decimal=",", time_format="%d.%m.%Y")
    path = save(CLEAN.assign(note="text").to_csv())
    assert_clean(read_table(path, stored, ["flow"], ["level", "absent"], others=True))
    assert list(read_table(path, stored, ["PUMP"]).frame) == ["PUMP"]
    with pytest.raises(DualFlowError, match="no column 'absent', which the model reads"):
        read_table(path, stored, ["flow", "absent"])


def test_match_name():
    assert match_name(" FLOW", ["flow", "level"], "--hold") == "flow"
    assert match_name("a", ["A", "a"], "--hold") == "a"
    with pytest.raises(DualFlowError, match=r"--hold.*Did you mean 'level'"):
        match_name("levl", ["flow", "level"], "--hold")


def test_a_decimal_comma_key_leaves_decimal_points_alone(save, tmp_path):
    exact = pd.DataFrame({"flow": [1.234, 2.345], "level": [573.992, 8.174], "pump": [1, 0]})
    exact.to_excel(tmp_path / "a.xlsx", index=False)
    text = save(exact.to_csv(index=False))
    for source in (text, tmp_path / "a.xlsx", exact.astype(object), exact.astype("category")):
        np.testing.assert_array_equal(read(source, decimal=",").frame, exact)
    german = save(CLEAN[:30].to_csv(sep=";", decimal=","), "a.csv")
    assert_clean(read([german, save(CLEAN[30:].to_csv(sep="\t"), "b.tsv")], decimal=","))
    grouped = save("flow;level;pump\n1.234;2;1\n2.345;3;0\n")
    assert list(read(grouped, decimal=",").frame.flow) == [1234, 2345]


def test_a_total_below_numbered_rows_is_no_reading(save):
    text = CLEAN.reset_index(drop=True).rename_axis("Sample").to_csv() + "Total,1,2,3\n"
    np.testing.assert_array_equal(read(save(text)).frame, CLEAN)


def test_a_remark_that_begins_like_a_total_keeps_its_row(save):
    rows = pd.concat([CLEAN] * 5, ignore_index=True)
    rows.insert(0, "Remark", [""] * 299 + ["Max flow reached"])
    assert len(read(save(rows.to_csv(index=False))).frame) == 300


def test_frames_of_any_dtype_are_read_and_left_alone():
    junk = CLEAN.assign(raw=b"\xff", lists=[[1]] * 60)
    for frame in (CLEAN.convert_dtypes(), CLEAN.astype(pd.SparseDtype(float)), junk, CLEAN[::-1]):
        before = frame.copy()
        assert_clean(read(frame))
        read(frame, missing=[0])
        assert_frame_equal(frame, before)


def test_frames_without_times_are_separate_stretches():
    assert list(read([CLEAN.reset_index(drop=True)] * 2).starts) == [0, 60]


def test_quality_codes_of_a_new_file():
    opc = LONG.assign(Quality=np.where(LONG.index == 3, 0, 192))
    assert read_table(opc, DataConfig(good_quality=0), ["flow"]).frame.flow.isna().sum() == 1
    inferred = read(opc).inferred
    assert read_table(opc, DataConfig(), ["flow"], inferred=inferred).frame.flow.isna().sum() == 1
    for code in (0, "Comm Failure"):
        with pytest.raises(DualFlowError, match="no good reading"):
            read_table(LONG.assign(Quality=code), DataConfig(), ["flow"], inferred=inferred)


def test_a_new_file_is_decoded_as_the_run_says(save):
    with pytest.raises(DualFlowError, match="is not utf-16 text"):
        read_table(save(CSV), DataConfig(encoding="utf-16"), ["flow"])
    with pytest.raises(DualFlowError, match=r"with data\.encoding cp1252"):
        read_table(save(CSV.replace("flow", "débit")), DataConfig(encoding="cp1252"), ["débit"])


def test_edge_lists_as_pandas_makes_them():
    matrix = pd.DataFrame([[0, 1, 0], [0, 0, 0], [1, 0, 0]], list(CLEAN), list(CLEAN))
    stacked = matrix.stack().rename_axis(["cause", "effect"]).reset_index()
    for graph in (pd.DataFrame(GRAPH.to_numpy()), stacked, GRAPH.add_suffix(" tag")):
        edges = read_inputs(DataConfig(), CLEAN, graph)[1].edges
        assert edges == (("flow", "level"), ("pump", "flow"))


def test_a_table_given_as_the_graph_is_refused():
    with pytest.raises(DualFlowError, match="swapped"):
        read_inputs(DataConfig(), GRAPH, pd.concat([CLEAN] * 5))


@pytest.mark.parametrize("before", ["", CSV * 5])
def test_an_endless_line_is_refused(save, budgets, before):
    budgets(text_block_bytes=1 << 20)
    with pytest.raises(DualFlowError, match="has a line of more than"):
        read(save(gzip.compress((before + "1," * 3_000_000).encode()), "a.csv.gz"))


def test_hidden_sheets_and_charts_are_skipped(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        CLEAN.to_excel(book, sheet_name="Data")
        (CLEAN + 1).to_excel(book, sheet_name="Old")
        book.sheets["Old"].sheet_state = "hidden"
        book.book.create_chartsheet("Chart").add_chart(LineChart())
    assert_clean(read(tmp_path / "a.xlsx"))


def test_a_partitioned_parquet_folder(tmp_path):
    CLEAN.assign(date=CLEAN.index.date).to_parquet(tmp_path / "days", partition_cols=["date"])
    LONG.to_parquet(tmp_path / "tags", partition_cols=["tag"], index=False)
    for folder in ("days", "tags"):
        (tmp_path / folder / "_SUCCESS").touch()
        assert_clean(read(tmp_path / folder))
    (tmp_path / "none").mkdir()
    with pytest.raises(DualFlowError, match="folder without Parquet files"):
        read(tmp_path / "none")


@pytest.mark.parametrize("wide", [True, False])
def test_no_kind_of_unused_column_is_a_problem(tmp_path, wide):
    table = pa.Table.from_pandas(CLEAN.reset_index() if wide else LONG, preserve_index=False)
    if not wide:
        table = table.set_column(1, "tag", table["tag"].cast(pa.string()).cast(pa.string_view()))
    odd = {
        "view": pa.scalar("a", pa.string_view()),
        "bytes": pa.scalar(b"\xff"),
        "list": pa.scalar([1, 2]),
        "struct": pa.scalar({"a": 1}),
        "map": pa.scalar([("a", 1)], pa.map_(pa.string(), pa.int8())),
        "null": pa.scalar(None),
        "far": pa.scalar(2**62, pa.timestamp("us")),
        "fine": pa.scalar(1, pa.time64("ns")),
        "mars": pa.scalar(1, pa.timestamp("s", "Mars/Olympus")),
    }
    for name, cell in odd.items():
        table = table.append_column(name, pa.repeat(cell, len(table)))
    pq.write_table(table, tmp_path / "a.parquet")
    assert_clean(read(tmp_path / "a.parquet"))


def test_odd_objects_in_a_frame_are_no_problem():
    cells = {"array": np.ones(2), "dict": {}, "complex": 1j, "na": pd.NA, "half": "\ud800"}
    junk = CLEAN.assign(
        **{name: pd.Series([cell] * 60, CLEAN.index, object) for name, cell in cells.items()}
    )
    junk = junk.assign(z=1j, bins=pd.cut(CLEAN.flow, 2), huge=2**70)
    assert_clean(read(junk))
    assert list(read_series(DataConfig(), junk).frame)[:3] == list(CLEAN)


def test_standard_input_and_open_files(monkeypatch):
    for content in (CSV.encode(), gzip.compress(CSV.encode()), CLEAN.to_parquet()):
        assert_clean(read(io.BytesIO(content)))
    source, sink = os.pipe()
    os.write(sink, CSV.encode())
    os.close(sink)
    with open(source) as pipe:  # noqa: PTH123
        monkeypatch.setattr("sys.stdin", pipe)
        assert_clean(read("-"))
        assert read(Path("-")).source == "standard input"
    with pytest.raises(DualFlowError, match="binary mode"):
        read(io.StringIO(CSV))


def test_a_row_of_widths_is_neither_data_nor_units(save):
    table = read(save(f"# Gauge\n{HEADER}\n20d,14n,14n,5s\n{BODY}".replace(",", "\t")))
    assert_clean(table)
    assert not table.units
