"""Dates in parts and in unusual forms are read, or refused; they never become row numbers."""

import numpy as np
import pandas as pd
import pytest

from dualflow.config import DataConfig
from dualflow.errors import DualFlowError
from dualflow.io.reading import read_inputs, read_series, read_table

HOURS = pd.date_range("2023-12-28", periods=300, freq="h")
MINUTES = pd.date_range("2024-03-13 20:00", periods=300, freq="10min")
DAYS = pd.date_range("2023-12-20", periods=80)
WEEKS = pd.date_range("2019-12-02", periods=70, freq="7D")
MONTHS = pd.date_range("1998", periods=40, freq="MS")
QUARTERS = pd.date_range("1998", periods=40, freq="QS")
YEARS = pd.date_range("1980", periods=40, freq="YS")


def frame(columns):
    table = pd.DataFrame({name: np.asarray(cells) for name, cells in columns.items()})
    return table.assign(a=np.arange(len(table), dtype=float), b=0.5)


def read(table, **options):
    return read_inputs(DataConfig(**options), table, [("a", "b")])[0]


def assert_times(table, times):
    assert list(table.frame.index) == list(times)
    assert list(table.frame.a) == list(range(len(times)))


FORMS = [
    (HOURS, {"#YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}),
    (HOURS, {"day": "%d", "month": "%b", "yr": "%y", "hour": "%H"}),
    (HOURS, {"J": "%Y", "M": "%m", "D": "%d", "S": "%H"}),
    (HOURS, {"YEAR": "%Y", "DOY": "%j", "HR": "%H"}),
    (HOURS, {"Date": "%d/%m/%Y", "Hour": "%H"}),
    (HOURS, {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"}),
    (HOURS, {"YYYYMMDD": "%Y%m%d", "HH": "%H"}),
    (HOURS, {"MESS": "%Y%m%d%H"}),
    (HOURS, {"Fecha": "%Y%m%d", "Hora": "%H"}),
    (HOURS, {"when": "%d/%m/%y %H"}),
    (HOURS, {"when": "%Y%m%d:%H%M"}),
    (HOURS, {"when": "%d %m %Y %H:%M"}),
    (HOURS, {"when": "%d.%m.%Y %H.%M"}),
    (HOURS, {"when": "%Y-%m-%d_%H-%M-%S"}),
    (HOURS, {"when": "%Y-%m-%dT%H"}),
    (HOURS, {"when": "%d%b%Y:%H:%M:%S"}),
    (HOURS, {"MTU": "%d.%m.%Y %H:%M - %d.%m.%Y %H:59"}),
    (MINUTES, {"year": "%Y", "month": "%m", "day": "%d", "time": "%H:%M"}),
    (MINUTES, {"Date": "%Y-%m-%d", "Time": "%H%M"}),
    (MINUTES, {"Date": "%Y-%m-%d", "Time": "%H.%M"}),
    (MINUTES, {"Date": "%y%m%d", "Time": "%H%M%S"}),
    (MINUTES, {"Date": "%Y-%m-%d", "hh": "%H", "mm": "%M"}),
    (MINUTES, {"stamp": "%Y%m%d%H%M"}),
    (DAYS, {"Jahr": "%Y", "Monat": "%m", "Tag": "%d"}),
    (DAYS, {"id": "%Y%m%d"}),
    (DAYS, {"date": "%d%m%Y"}),
    (DAYS, {"date": "%y%m%d"}),
    (WEEKS, {"week": "%G-W%V"}),
    (WEEKS, {"year": "%G", "week": "%V"}),
    (WEEKS, {"period": "%Y-%m-%d/P7D"}),
    (MONTHS, {"year": "%Y", "month": "%B"}),
    *((MONTHS, {"x": form}) for form in ("%Y%m", "%Y-%m", "%YM%m", "%m/%Y", "%b %Y", "%b-%y")),
    *((MONTHS, {"x": form}) for form in ("%d/%m/%Y", "%m/%d/%Y")),
    (YEARS, {"Year": "%Y"}),
    *((HOURS, {"x": form}) for form in ("%Y_%m_%d_%H", "%a %b %d %H:%M:%S %Y", "%H:%M %d/%m/%Y")),
    (HOURS, {"date": "%y%m%d%H"}),
    (HOURS, {"Date": "%m/%d/%Y", "Time": "%I %p"}),
    (HOURS, {"Date": "%Y-%m-%d", "Time": "%H:00 - %H:59"}),
    (MINUTES, {"timestamp": "%y%m%d%H%M"}),
    (MINUTES, {"x": "%Y-%m-%d-%H-%M"}),
    *((DAYS, {"date": form}) for form in ("%Y%j", "%Y-%j", "%Y%m%d.0")),
    (DAYS, {"dag": "%d", "maand": "%m", "jaar": "%Y"}),
    (DAYS, {"obs_m": "%m", "obs_d": "%d", "obs_y": "%Y"}),
    (WEEKS, {"week": "%G%V"}),
    (MONTHS, {"x": "%Y:%m"}),
    (MONTHS, {"obs_year": "%Y", "obs_month": "%m"}),
    (MONTHS, {"Year": "%Y", "Period": "M%m"}),
]


@pytest.mark.parametrize(("times", "patterns"), FORMS, ids=[" ".join(p.values()) for _, p in FORMS])
def test_forms_newest_first(tmp_path, times, patterns):
    frame({name: times.strftime(p) for name, p in patterns.items()})[::-1].to_csv(
        tmp_path / "a.csv", index=False
    )
    table = read_series(DataConfig(), tmp_path / "a.csv")
    assert_times(table, times)
    assert list(table.frame) == ["a", "b"]


def test_quarters_and_periods():
    periods = QUARTERS.to_period()
    for columns in (
        {"x": periods.astype(str)},
        {"x": periods.strftime("Q%q %Y")},
        {"x": periods.strftime("%Y:Q%q")},
        {"x": periods.strftime("%qQ%Y")},
        {"year": QUARTERS.year, "quarter": QUARTERS.quarter},
        {"year": QUARTERS.year, "quarter": periods.strftime("Q%q")},
    ):
        assert_times(read(frame(columns)), QUARTERS)
    assert_times(read(frame({"x": WEEKS.to_period("W").astype(str)})), WEEKS)
    assert_times(read(frame({"x": MONTHS}).drop(columns="x").set_axis(MONTHS.to_period())), MONTHS)


def test_hours_from_1_to_24_and_times_as_whole_numbers():
    before = HOURS - pd.Timedelta("1h")
    assert_times(read(frame({"Date": before.normalize(), "Hour": before.hour + 1})), HOURS)
    clock = MINUTES.hour * 100 + MINUTES.minute
    assert_times(read(frame({"Date": MINUTES.normalize(), "Time": clock})), MINUTES)
    share = (MINUTES - MINUTES.normalize()) / pd.Timedelta("1D")
    assert_times(read(frame({"Date": MINUTES.normalize(), "Time": share})), MINUTES)


def test_hours_and_years_with_a_fraction():
    halves = pd.date_range("2023-12-28", periods=300, freq="30min")
    hours = halves.hour + halves.minute / 60
    table = frame({"Year": halves.year, "DoY": halves.day_of_year, "Hour": hours})
    assert_times(read(table[::-1]), halves)
    years = 1990 + np.arange(40) / 4
    assert_times(read(frame({"decimal_date": years})[::-1]), years)


def test_months_in_another_language_are_refused_and_not_left_out():
    names = MONTHS.strftime("%B").str.replace("May", "Mai").str.replace("October", "Oktober")
    with pytest.raises(DualFlowError, match="'Mai' is not understood"):
        read(frame({"Jahr": MONTHS.year, "Monat": names}))


ROWS, CHANCE = np.arange(300), np.random.default_rng(0).integers
LOOK_ALIKES = {
    "lots": {"lot": [f"2024-{row // 30 + 1:02}" for row in ROWS]},
    "batches": {"batch": 20240301 + ROWS // 100},
    "samples": {"sample": [f"{1 + row // 100}_{1 + row // 10 % 10}_{row % 10}" for row in ROWS]},
    "features": {"year": CHANCE(1990, 2020, 300), "month": CHANCE(1, 13, 300)},
    "speeds": {"rpm": CHANCE(1950, 2050, 300), "gear": CHANCE(1, 6, 300)}
    | {"load": CHANCE(1, 28, 300), "oil": CHANCE(0, 20, 300)},
}


@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_labels_and_readings_that_look_like_dates_are_not_the_time(kind):
    assert_times(read(frame(LOOK_ALIKES[kind])), ROWS)
    assert_times(read(frame({"time_s": 2 * ROWS} | LOOK_ALIKES[kind])), 2 * ROWS)


def test_a_count_of_seconds_comes_before_parts_without_a_year():
    table = frame({"time_s": 3600 * ROWS, "day": 1 + ROWS // 24, "hour": ROWS % 24})
    assert_times(read(table), 3600 * ROWS)


def test_readings_beside_a_year_are_no_months():
    levels = np.random.default_rng(0).permutation(12) + 1
    table = frame({"built": np.repeat([2001, 2002], 12), "level": np.tile(levels, 2)})
    assert read(table).step is None


@pytest.mark.parametrize(("times", "form"), [(MONTHS, "%Y%m"), (HOURS, "%Y%m%d%H")])
def test_a_run_that_took_compact_dates_for_numbers_still_reads_them(times, form):
    table = read(frame({"date": times.strftime(form)}))
    table.require_step(1.0)
    for other, step in ((table, 2.0), (read(frame({"date": times})), 1.0)):
        with pytest.raises(DualFlowError, match="was trained on one every"):
            other.require_step(step)


def test_a_part_of_the_date_may_be_a_node_too():
    table = frame({"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour})
    read_back = read_inputs(DataConfig(), table[::-1], [("hour", "a")])[0]
    assert_times(read_back, HOURS)
    assert list(read_back.frame.hour) == list(HOURS.hour)


def test_parts_in_an_unknown_order_can_be_named():
    table = frame({"t3": DAYS.day, "t2": DAYS.month, "t1": DAYS.year})
    assert_times(read(table, time=["t1", "t2", "t3"]), DAYS)


def test_parts_that_cannot_tell_rows_apart_stay_columns():
    table = read_series(DataConfig(), frame({"year": HOURS.year, "month": HOURS.month}))
    assert (list(table.frame), table.step) == (["year", "month", "a", "b"], None)
    with pytest.raises(DualFlowError, match="newest first"):
        read(frame({"year": HOURS.year, "month": HOURS.month, "day": HOURS.day})[::-1])


def test_a_total_below_the_parts_is_no_date(tmp_path):
    table = frame({"year": DAYS.year, "month": DAYS.month, "day": DAYS.day})
    (tmp_path / "a.csv").write_text(table.to_csv(index=False) + "Total,333,1234,5,6\n")
    assert_times(read(tmp_path / "a.csv"), DAYS)


def test_months_as_spreadsheet_days():
    assert_times(read(frame({"time": (MONTHS - pd.Timestamp("1899-12-30")).days})), MONTHS)


def test_none_asks_for_row_numbers():
    table = read(frame({"time": HOURS})[::-1], time="none")
    assert (table.step, table.frame.a[0]) == (None, 299)


def test_a_marker_may_equal_the_name_of_a_part(tmp_path):
    table = frame({"YY": DAYS.year, "MM": DAYS.month, "DD": DAYS.day}).astype({"b": object})
    table.loc[5, "b"] = "MM"
    assert list(np.flatnonzero(read(table).frame.b.isna())) == [5]


def test_dates_without_a_year_run_through_new_year_and_24_00():
    before = HOURS - pd.Timedelta("1h")
    stamps = [f" {t:%m/%d}  {t.hour + 1:02}:00:00" for t in before]
    table = read(frame({"Date/Time": stamps}), time_format="month-first")
    assert list(table.frame.index.strftime("%m %d %H")) == list(HOURS.strftime("%m %d %H"))
    assert list(table.starts) == [0] and "no year" in table.notes[0]


@pytest.mark.parametrize(
    "form", ["{h}:00:00", "{h:03}:00", "{d} days {r:02}:00:00", "{d}.{r:02}:00:00"]
)
def test_elapsed_hours_past_24(form):
    stamps = [form.format(h=h, d=h // 24, r=h % 24) for h in range(130)]
    assert_times(read(frame({"run": stamps})[::-1]), 3600 * np.arange(130))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Europe/London"])
def test_zone_abbreviations(zone):
    times = pd.date_range("2023-10-25", periods=300, freq="h", tz=zone)
    table = frame({"time": times.strftime("%d-%m-%Y %H:%M %Z")})
    assert_times(read(table), times)
    assert_times(read(table, timezone=zone), times)


def test_unknown_zones_are_refused_only_if_they_differ():
    stamps = HOURS.strftime("%Y-%m-%d %H:%M")
    assert_times(read(frame({"time": stamps + " XYT"})), HOURS)
    with pytest.raises(DualFlowError, match="zone 'XYST' is not known"):
        read(frame({"time": stamps + np.where(HOURS.year > 2023, " XYST", " XYT")}))


def test_a_later_file_is_put_on_the_training_clock():
    times = pd.date_range("2023-10-25", periods=300, freq="h", tz="Europe/Berlin")
    table = frame({"time": times.astype(str)})
    whole = read(table)
    later = read_table(table[-20:], DataConfig(), ["a"], inferred=whole.inferred)
    assert list(later.frame.index.hour) == list(whole.frame.index.hour[-20:])


@pytest.mark.parametrize(("name", "start"), [("step", 0), ("time", 5), (None, 1_700_000_040)])
def test_an_integer_index_is_the_time(tmp_path, name, start):
    table = frame({"x": HOURS}).drop(columns="x")
    table.index = pd.RangeIndex(start, start + 300 * 60, 60, name=name)
    table[::-1].to_parquet(tmp_path / "a.parquet")
    for source in (table[::-1], tmp_path / "a.parquet"):
        assert_times(read(source), table.index if name else pd.to_datetime(table.index, unit="s"))


@pytest.mark.parametrize(
    "columns",
    [
        {"date": DAYS.strftime("%d|%m|%Y")},
        {"x": DAYS.strftime("%d Mär %Y")},
        {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day + 1},
    ],
)
def test_dates_that_cannot_be_read_are_refused(columns):
    with pytest.raises(DualFlowError, match=r"data\.time_format"):
        read(frame(columns))


def test_rows_that_only_mark_an_event_are_no_steps():
    table = frame({"time": HOURS})
    for late in (["41min"], ["1h"], ["-299h30min", "-90min", "20min", "41min"]):
        events = pd.DataFrame({"time": HOURS[-1] + pd.to_timedelta(late), "event": "Logged"})
        assert_times(read(pd.concat([table, events], ignore_index=True)), HOURS)


def test_blank_rows_for_the_future_are_kept():
    table = frame({"time": HOURS})
    table.loc[297:, ["a", "b"]] = np.nan
    assert len(read(table).frame) == 300
    table.loc[:298, "a"], table.loc[299, "b"] = 1.0, 1.0
    assert len(read(table).frame) == 300
