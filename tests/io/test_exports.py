"""Workbooks, stacked headers, archives and other exports give the table of a clean CSV."""

import gzip
import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_series, read_table

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {"flow": RANDOM.normal(8, 1, 300).round(2), "level": RANDOM.normal(620, 9, 300).round(1)},
    pd.date_range("2024-03-13", periods=300, freq="10min", name="time", unit="us"),
)


def read(source, **keys):
    return read_series(DataConfig(**keys), source)


def assert_table(table, expected=CLEAN):
    pd.testing.assert_frame_equal(table.frame, expected, check_freq=False, check_names=False)


def text_file(text):
    return io.BytesIO(text.encode())


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=frame.index.name is not None)
    return path


@pytest.mark.parametrize(
    "parts", [(CLEAN[:200], CLEAN[200:]), (CLEAN[:297], CLEAN[297:]), (CLEAN.flow, CLEAN.level)]
)
def test_every_data_sheet_is_read(tmp_path, parts):
    cover = pd.DataFrame({"Plant": ["Exported", "Rows"], "North": ["2024-04-01", 300]})
    book = workbook(tmp_path / "a.xlsx", cover=cover, first=parts[0], second=parts[1])
    assert_table(read(book))


def test_a_summary_and_a_list_of_tags_are_left_out_with_a_note(tmp_path):
    tags = pd.DataFrame({"about": ["inlet", "tank"], "low": [0, 5], "high": [20, 900]})
    book = workbook(tmp_path / "a.xlsx", hours=CLEAN.resample("h").mean(), data=CLEAN, tags=tags)
    assert_table(read(book))
    assert "(hours)" in read(book).notes[0] and "(tags)" in read(book).notes[0]


HOURS = CLEAN.resample("h").mean()
SIDE_SHEETS = {
    "means and a count": HOURS.assign(count=6),
    "named statistics": HOURS.add_suffix(" mean"),
    "limits": pd.DataFrame({"Calibrated": CLEAN.index[::20], "Min": 0, "Max": range(15)}),
    "a curve": pd.DataFrame({"time_s": range(20), "head": range(20)}),
    "a calculation": pd.DataFrame(np.ones((12, 2)), columns=["x", "x"]),
}


@pytest.mark.parametrize("side", SIDE_SHEETS)
def test_side_sheets_stay_out_of_the_data(tmp_path, side):
    assert_table(read(workbook(tmp_path / "a.xlsx", side=SIDE_SHEETS[side], data=CLEAN)))


def test_sheets_that_interleave_and_a_sheet_of_lab_values_are_data(tmp_path):
    is_night, lab = CLEAN.index.hour < 6, HOURS[["flow"]].add_prefix("lab_")
    book = workbook(tmp_path / "a.xlsx", day=CLEAN[~is_night], night=CLEAN[is_night], lab=lab)
    assert_table(read(book), CLEAN.join(lab))


def test_sheets_without_times_are_recordings_unless_they_are_copies(tmp_path):
    first, second = (part.reset_index(drop=True) for part in (CLEAN[:200], CLEAN[200:]))
    book = workbook(
        tmp_path / "a.xlsx", a=first, b=second, scaled=first / 2, stats=first.describe()
    )
    np.testing.assert_array_equal(read(book).frame, CLEAN)


def test_a_data_sheet_that_cannot_be_read_is_not_skipped(tmp_path):
    spoiled = CLEAN[200:].rename(index={CLEAN.index[250]: "2024-13-45 10:00"})
    with pytest.raises(DualFlowError, match=r"\(second\)"):
        read(workbook(tmp_path / "a.xlsx", first=CLEAN[:200], second=spoiled))


@pytest.mark.parametrize("keys", [{}, {"resample": "1h"}])
def test_a_sheet_for_each_machine_is_not_merged(tmp_path, keys):
    with pytest.raises(DualFlowError, match="different names"):
        read(workbook(tmp_path / "a.xlsx", north=CLEAN, south=CLEAN + 1), **keys)


PUMPS = pd.concat({"Pump 1": CLEAN, "Pump 2": CLEAN + 1}, axis=1)
JOINED = PUMPS.set_axis([" ".join(levels) for levels in PUMPS], axis=1)
ROWS = PUMPS.to_csv(header=False)
HEADERS = [
    ",Pump 1,,Pump 2,\ntime,flow,level,flow,level\n",
    "time,Pump 1,,Pump 2,\n,flow,level,flow,level\n",
    "time,Pump 1,Pump 1,Pump 2,Pump 2\ntime,flow,level,flow,level\n",
    "Pump log\n\n,Pump 1,,Pump 2,\ntime,flow,level,flow,level\n,m3/h,mm,m3/h,mm\n",
    ",Pump,,,\n,1,,2,\ntime,flow,level,flow,level\n",
    PUMPS[:0].to_csv(),
]


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_of_several_rows(header):
    assert_table(read(text_file(header + ROWS)), JOINED)
    assert_table(read_table(text_file(header + ROWS), DataConfig(), list(JOINED)), JOINED)


def test_merged_cells_say_where_a_group_ends(tmp_path):
    book = Workbook()
    book.active.append([None, "Pump 1", None, "Pump 2", None, None])
    book.active.append(["time", "flow", "level", "flow", "level", "ambient"])
    for time, *values in PUMPS.itertuples():
        book.active.append([time, *values, 20])
    book.active.merge_cells("B1:C1")
    book.active.merge_cells("D1:E1")
    book.save(tmp_path / "a.xlsx")
    assert_table(read(tmp_path / "a.xlsx"), JOINED.assign(ambient=20.0))


def test_levels_of_a_frame_s_columns_are_joined():
    assert_table(read(PUMPS), JOINED)


def test_a_title_and_units_are_no_part_of_a_name():
    text = "Plant,North,2024\ntime,flow,level\n,m3/h,mm\n" + CLEAN.to_csv(header=False)
    assert_table(read_table(text_file(text), DataConfig(), list(CLEAN)))


@pytest.mark.parametrize(
    "first", ["1 1 610.5", "1 2 610.5", "1 1 610", "2024-03-01 7 610", "L1 On 5.0"]
)
def test_a_table_without_a_header_is_told_so(first):
    with pytest.raises(DualFlowError, match="has no header"):
        read(text_file(f"{first}\n" * 30))


@pytest.mark.parametrize(("mark", "damaged"), [(",", "6,130,007"), (".", "6.130.007")])
@pytest.mark.parametrize("given", [True, False])
def test_two_decimal_marks_make_no_number(mark, damaged, given):
    cells = CLEAN.assign(level=CLEAN.level.map("{:.3f}".format)).astype(str)
    cells = cells.replace(r"\.", mark, regex=True)
    cells.iloc[[2, 280], 1] = damaged
    table = read(text_file(cells.to_csv(sep=";")), decimal=mark if given else None)
    assert_table(table, CLEAN.assign(level=CLEAN.level.mask(cells.level == damaged)))
    assert f"2 × {damaged}" in table.notes[0]


def test_groups_of_thousands_are_still_read():
    table = read(text_file('a;b\n"1,200,300";1\n"999,100";2\n'))
    assert list(table.frame.a) == [1_200_300, 999_100]


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (["$1,234.50", "-$0.25", "($3.00)", " $ -   "], "$"),
        (["€ 1.234,50", "€ -0,25", "-€ 3,00", "€ 0,00"], "€"),
        (["1.234,50 €", "-0,25 €", "-3,00 €", "- €"], "€"),
        (["US$1234.5", "US$-0.25", "US$-3", "US$0"], "US$"),
    ],
)
def test_currency_signs(cells, unit):
    table = read(text_file(pd.DataFrame({"cost": cells, "use": 1}).to_csv(sep=";", index=False)))
    assert list(table.frame.cost) == [1234.5, -0.25, -3, 0]
    assert table.units == {"cost": unit}


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


RECORDS = CLEAN.reset_index().to_json(orient="records", date_format="iso")
LINES = CLEAN.reset_index().to_json(orient="records", date_format="iso", lines=True)
FILES = {
    "a.json": RECORDS.encode(),
    "a.jsonl": LINES.encode(),
    "lines.json": b"\xef\xbb\xbf" + LINES.encode(),
    "csv.zip": zipped({"out/a.csv": CLEAN.to_csv(), "__MACOSX/._a.csv": "x", "README.txt": "x"}),
    "parquet.zip": zipped({"a.parquet": CLEAN.to_parquet()}),
    "json.zip": zipped({"a.json": RECORDS}),
}


@pytest.mark.parametrize("name", FILES)
def test_json_and_zip_as_files_and_streams(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert_table(read(tmp_path / name))
    assert_table(read(io.BytesIO(FILES[name])))


def test_gzipped_json_lines(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(LINES.encode()))
    assert_table(read(tmp_path / "a.jsonl.gz"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", zipped({"a.csv": "a\n1\n", "b.csv": "a\n2\n"}), "a.csv, b.csv"),
        ("a.zip", FILES["csv.zip"][:200], "complete zip"),
        ("a.json", json.dumps([{"metric": {"job": "a"}, "values": []}]).encode(), "Prometheus"),
        ("a.json", CLEAN.to_json(date_format="iso").encode(), "nested"),
        ("a.json", RECORDS[:500].encode(), "complete JSON"),
    ],
    ids=range(5),
)
def test_other_archives_and_json_are_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DualFlowError, match=re.escape(cause)):
        read(tmp_path / name)


def test_a_parquet_folder_may_hold_stray_files_but_no_damaged_part(tmp_path):
    CLEAN[:100].to_parquet(tmp_path / "part-1.parquet")
    CLEAN[100:].to_parquet(tmp_path / "part-2")
    for stray in ("README.md", "desktop.ini", "_SUCCESS", ".DS_Store"):
        (tmp_path / stray).write_text("not a table")
    assert_table(read(tmp_path))
    assert "README.md, desktop.ini" in read(tmp_path).notes[0]
    (tmp_path / "part-3.parquet").write_bytes(b"")
    with pytest.raises(DualFlowError, match="part-3"):
        read(tmp_path)


@pytest.mark.parametrize("step", ["100ms", "250ms", "1500ms"])
def test_spreadsheet_times_finer_than_a_second(tmp_path, step):
    times = pd.date_range("2024-03-13 08:59:50", periods=300, freq=step, unit="us", name="time")
    fast = CLEAN.set_axis(times)
    assert_table(read(workbook(tmp_path / "a.xlsx", data=fast)), fast)
    days = (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert_table(read(text_file(fast.set_axis(days).to_csv())), fast)


def test_times_that_excel_saves_as_minutes_and_seconds():
    times = pd.date_range("2024-03-13 08:59:50", periods=300, freq="100ms", name="time")
    table = read(text_file(CLEAN.set_axis(times.strftime("%M:%S.%f").str[:7]).to_csv()))
    np.testing.assert_allclose(table.frame.index, 3590 + np.arange(300) / 10)
    np.testing.assert_array_equal(table.frame, CLEAN)
