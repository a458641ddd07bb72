"""Which sheets of a file hold its data, and which are a cover, a summary or a list of tags."""

import numpy as np

from dualflow.data.names import Names
from dualflow.errors import DualFlowError, listing
from dualflow.io.numbers import number
from dualflow.io.options import Options
from dualflow.io.readings import Readings, read_sheet
from dualflow.io.sheets import Sheet

_FEWEST_ROWS = 10  # of a sheet of data that shares no column with the largest
_COARSER = 2  # a summary of a period has fewer rows than the data, by at least this factor


def read_data_sheets(
    sheets: list[Sheet], options: Options, wanted: Names, others: bool
) -> list[Readings]:
    """Return the readings of the sheets that hold `wanted` columns or, if none does, any data.

    A sheet with readings that is left out is named in a note.
    """
    read, errors = [], []
    for sheet in sheets:
        try:
            read.append(read_sheet(sheet, options, wanted, others))
        except DualFlowError as error:
            if _is_needed(sheet, wanted):
                raise
            errors.append(error)
    if not read:
        raise errors[0]
    if len(read) == 1:
        return read

    useful = [sheet for sheet in read if any(map(wanted.find, sheet.columns))]
    candidates = useful or [sheet for sheet in read if _numeric_columns(sheet)] or read
    main = max(candidates, key=lambda sheet: (_is_timed_data(sheet), sheet.count))
    kept = [sheet for sheet in candidates if sheet is main or _joins(sheet, main, bool(useful))]
    left_out = {sheet.source for sheet in candidates} - {sheet.source for sheet in kept}
    if left_out:
        main.notes.append(
            f"Left out, as a summary or for want of times: {listing(sorted(left_out))}."
        )
    return kept


def _is_needed(sheet: Sheet, wanted: Names) -> bool:
    """Return whether a sheet that could not be read looks like data, and not like a cover."""
    if wanted.exact:
        return any(wanted.find(cell) for row in sheet.head for cell in row)
    with_numbers = sum(any(number(cell) is not None for cell in row[1:]) for row in sheet.head)
    return with_numbers >= _FEWEST_ROWS


def _numeric_columns(sheet: Readings) -> set[str]:
    return {name for name, (values, _) in sheet.columns.items() if not np.isnan(values).all()}


def _is_timed_data(sheet: Readings) -> bool:
    return sheet.times is not None and sheet.count >= _FEWEST_ROWS


def _joins(sheet: Readings, main: Readings, is_wanted: bool) -> bool:
    """Return whether a sheet adds rows or columns to the `main` one."""
    own, main_columns = _numeric_columns(sheet), _numeric_columns(main)
    if main.times is None:  # then it can only be another recording of the same columns
        return sheet.times is None and (is_wanted or own == main_columns)
    if sheet.times is None:
        return False
    if not own <= main_columns:
        return is_wanted or sheet.count >= _FEWEST_ROWS or bool(own & main_columns)
    return not _summarises(sheet, main)


def _summarises(sheet: Readings, main: Readings) -> bool:
    """Return whether a sheet covers the main one's period in fewer rows, as daily means do."""
    assert sheet.times is not None and main.times is not None
    if sheet.times.dtype.kind != "M" or sheet.times.dtype != main.times.dtype:
        return False
    covered = (main.times >= sheet.times.min()) & (main.times <= sheet.times.max())
    return bool(covered.sum() > _COARSER * sheet.count)
