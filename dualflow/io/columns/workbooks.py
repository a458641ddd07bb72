"""Which sheets of a file hold its data, and which are a cover, a summary or a list of tags."""

import re

import numpy as np
import pandas as pd

from dualflow.data.names import Names
from dualflow.data.time.grid import ticks
from dualflow.errors import DualFlowError, listing
from dualflow.io.columns.sheet_columns import SheetColumns, read_sheet
from dualflow.io.columns.time_columns import is_dated
from dualflow.io.files.sheets import Sheet
from dualflow.io.options import Options

HIDE_IT = "If a sheet holds no data, hide it."
_FEWEST_ROWS = 10  # of a sheet of data, unless it only goes on from another
_COARSER = 1.5  # a step so many times as long is another step, and not jitter
_STATISTIC = r"(?i)(\b|_)(mean|avg|average|median|min(imum)?|max(imum)?|sum|total|std|count)(\b|_)"


def read_data_sheets(
    sheets: list[Sheet], options: Options, wanted: Names, others: bool
) -> list[SheetColumns]:
    """Return the readings of the sheets that hold `wanted` columns or, if none does, any data.

    A sheet with readings that is left out is named in a note.
    """
    read, failed = [], []
    for sheet in sheets:
        try:
            read.append(read_sheet(sheet, options, wanted, others))
        except DualFlowError as error:
            failed.append((sheet, error))
    known = wanted if wanted.exact else Names(name for sheet in read for name in sheet.columns)
    for sheet, failure in failed:
        if _looks_like_data(sheet, known, any_dated=not wanted.exact):
            failure.args = (f"{failure} {HIDE_IT}" if read else str(failure),)
            raise failure
    if not read:
        raise failed[0][1]
    if len(read) == 1:
        return read

    useful = [sheet for sheet in read if any(map(wanted.find, sheet.columns))]
    candidates = useful or [sheet for sheet in read if _numeric_columns(sheet)] or read
    main = max(candidates, key=lambda sheet: (_is_timed_data(sheet), sheet.count))
    kept = [sheet for sheet in candidates if sheet is main or _joins(sheet, main, bool(useful))]
    left_out = {sheet.source for sheet in candidates} - {sheet.source for sheet in kept}
    if left_out:
        main.notes.append(
            f"Left out, as a summary, a copy or a table with other times: "
            f"{listing(sorted(left_out))}."
        )
    return kept


def _looks_like_data(sheet: Sheet, known: Names, any_dated: bool) -> bool:
    """Return whether a sheet has a `known` name or, with `any_dated`, many rows with dates."""
    if any(known.find(cell) for row in sheet.head for cell in row):
        return True
    dated_rows = sum(any(is_dated([cell]) for cell in row[:3]) for row in sheet.head)
    return any_dated and dated_rows >= _FEWEST_ROWS


def _numeric_columns(sheet: SheetColumns) -> set[str]:
    return {name for name, (values, _) in sheet.columns.items() if not np.isnan(values).all()}


def _is_timed_data(sheet: SheetColumns) -> bool:
    return isinstance(sheet.times, pd.DatetimeIndex) and sheet.count >= _FEWEST_ROWS


def _joins(sheet: SheetColumns, main: SheetColumns, is_wanted: bool) -> bool:
    """Return whether a sheet adds rows or columns to the `main` one."""
    own = _numeric_columns(sheet)
    main_columns = _numeric_columns(main)
    if sheet.times is None or main.times is None:
        if sheet.times is not None or main.times is not None:
            return False
        is_recording = own == main_columns and sheet.count >= _FEWEST_ROWS
        return is_wanted or (is_recording and not _is_copy(sheet, main))
    if isinstance(sheet.times, pd.DatetimeIndex) != isinstance(main.times, pd.DatetimeIndex):
        return is_wanted  # and then it is refused

    times, main_times = (np.unique(ticks(index.dropna())) for index in (sheet.times, main.times))
    within = (times >= main_times[0]) & (times <= main_times[-1])
    is_coarser = len(times) < 2 or _step(times) > _COARSER * _step(main_times)
    new = own - main_columns
    measured = {name for name in new if is_wanted or not re.search(_STATISTIC, name)}
    if own & main_columns:
        return not (is_coarser and within.mean() > 0.5) or bool(is_wanted and new)
    if is_wanted or not is_coarser:
        return is_wanted or sheet.count >= _FEWEST_ROWS
    return bool(measured) and within.sum() >= _FEWEST_ROWS  # such as lab values


def _step(times: np.ndarray) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else np.inf


def _is_copy(sheet: SheetColumns, main: SheetColumns) -> bool:
    """Return whether a sheet without times holds the main one's rows again, in any units."""
    name = min(_numeric_columns(main))
    own, original = (pd.Series(part.columns[name][0]) for part in (sheet, main))
    return len(own) == len(original) and abs(own.corr(original)) > 0.999
