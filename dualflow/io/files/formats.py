"""Opening a file or a DataFrame as sheets."""

import io
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.errors import DualFlowError, listing
from dualflow.io.files.delimited import open_delimited
from dualflow.io.files.finding import JSON, PARQUET, WORKBOOKS, File, find_file
from dualflow.io.files.sheets import (
    HEAD_ROWS,
    Block,
    Row,
    Sheet,
    as_block,
    reading,
    text_of,
    text_rows,
)

Source = str | os.PathLike[str] | pd.DataFrame | BinaryIO

FRAME = "the DataFrame"
EPOCH_FROM = 10**9  # an unnamed range that starts so high holds seconds since 1970
_BLOCK_ROWS = 32_768


def _workbook(file: File) -> list[Sheet]:
    """Return the visible worksheets of an Excel or OpenDocument file."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def sheet(title: str) -> Sheet:
        """Return the worksheet of this title."""
        tab = book.get_sheet_by_name(title)
        cells = tab.to_python()
        name = f"{file.name} ({title})" if len(titles) > 1 else file.name

        def rows(first: int, count: int, decimal: str = ".") -> list[Row]:
            return [
                [text_of(cell, decimal) for cell in row] for row in cells[first : first + count]
            ]

        def blocks(first: int, width: int, _: object, decimal: str) -> Iterator[Block]:
            for start in range(first, len(cells), _BLOCK_ROWS):
                yield as_block(rows(start, _BLOCK_ROWS, decimal), width, name)

        return Sheet(name, rows(0, HEAD_ROWS), blocks, len(cells), merged=_merged_cells(tab))

    with reading(file.name), CalamineWorkbook.from_object(io.BytesIO(file.read())) as book:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        titles = [tab.name for tab in book.sheets_metadata if (tab.typ, tab.visible) == shown]
        return [sheet(title) for title in titles]


def _merged_cells(tab: Any) -> dict[int, set[int]]:
    """Return `Sheet.merged`, counted from the first cell in use, as the sheet's rows are."""
    merged: dict[int, set[int]] = {}
    top, left = tab.start or (0, 0)
    for (row, first), (_, last) in tab.merged_cell_ranges or ():
        if last > first:
            merged.setdefault(row - top, set()).update(range(first + 1 - left, last + 1 - left))
    return merged


def _typed(
    name: str, header: Row, rows: int, blocks: Callable[[int, str], Iterator[Block]], indexed: bool
) -> Sheet:
    """Return a sheet whose `blocks`, of a given size and decimal mark, are already typed."""

    def rest(_first: int, _width: int, _numeric: object, decimal: str) -> Iterator[Block]:
        return (block for block in blocks(_BLOCK_ROWS, decimal) if block and len(block[0]))

    head = islice((row for block in blocks(HEAD_ROWS, ".") for row in text_rows(block)), HEAD_ROWS)
    return Sheet(name, [header, *head], rest, rows, typed=True, indexed=indexed)


def _array(column: pd.Series, decimal: str = ".") -> pa.Array:
    """Return a column as numbers, dates or text. Durations become seconds."""
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy("float64", na_value=math.nan), from_pandas=True)
    if column.dtype in ("object", "category"):
        column = column.astype(object).map(
            lambda cell: text_of(cell, decimal).encode(errors="replace").decode(), "ignore"
        )
    plain = column.dtype.kind in "biuM"
    cells = pa.array(column if plain else column.astype("str"), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _plain(cells: pa.Array) -> pa.Array:
    """Return a Parquet column as numbers, dates or text. Whatever else it holds is of no use."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _plain(cells.dictionary).take(cells.indices)
    if pa.types.is_duration(kind) or getattr(kind, "extension_name", "") == "pandas.period":
        return _array(cells.to_pandas())
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.float64())
    with suppress(pa.ArrowException, OverflowError, LookupError):
        if pa.types.is_timestamp(kind):
            pc.min_max(cells).as_py()  # fails on a year or a zone that Python does not know
        return (
            cells
            if pa.types.is_integer(kind) or pa.types.is_timestamp(kind)
            else cells.cast(pa.string())
        )
    return pa.repeat("unreadable", len(cells))


def _counting_order(path: str) -> str:
    """Return a key by which part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _begins_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _parquet_files(path: Path) -> tuple[list[str], list[str]]:
    """Return the Parquet files at `path` in order, and the names of the other files in a folder.

    A file that is named as Parquet counts even if it is damaged, so that no rows go missing unsaid.
    """
    if not path.is_dir():
        return [path.as_posix()], []
    found, strays = [], []
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "_"))]
        for file in (Path(folder, name) for name in names if not name.startswith((".", "_"))):
            if file.suffix.lower() in PARQUET or _begins_as_parquet(file):
                found.append(file.as_posix())
            else:
                strays.append(file.name)
    if not found:
        raise DualFlowError(f"{path} is a folder without Parquet files. Name the files in it.")
    return sorted(found, key=_counting_order), sorted(strays)


def _parquet(file: File) -> Sheet:
    """Return a Parquet file, or a folder of them whose subfolders may be named like `year=2024`."""
    from pyarrow import dataset

    def blocks(size: int, _: str) -> Iterator[Block]:
        with reading(file.name):
            for part in parts:
                ranges = _ranges(part.physical_schema, index)
                lean = {"batch_readahead": 0, "use_threads": False, "batch_size": size}
                for batch in part.to_batches(schema, **lean):
                    rows = batch.num_rows
                    counted = [pa.array(list(islice(numbers, rows))) for numbers in ranges]
                    yield counted + [_plain(batch.column(at)) for at in order]

    form = dataset.ParquetFileFormat(pre_buffer=False, use_buffered_stream=True)
    with reading(file.name):
        content = file.unpacked()
        strays = list[str]()
        if isinstance(content, str):
            paths, strays = _parquet_files(Path(content))
            folder = Path(content).as_posix() if Path(content).is_dir() else None
            whole = dataset.dataset(
                paths, None, form, partitioning="hive", partition_base_dir=folder
            )
            parts = list(whole.get_fragments())
            schemas = [whole.schema, *(part.physical_schema for part in parts)]
            alike = all({*own} <= {*whole.schema} for own in schemas)
            schema = (
                whole.schema if alike else pa.unify_schemas(schemas, promote_options="permissive")
            )
        else:
            parts = [form.make_fragment(content)]
            schema = parts[0].physical_schema
        rows = sum(part.count_rows() for part in parts)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = schema.names
    order = sorted(range(len(names)), key=lambda at: names[at] not in index)
    header = [entry["name"] or "" for entry in index if _is_counted(entry)]
    header += ["" if names[at].startswith("__index_level_") else names[at] for at in order]
    sheet = _typed(file.name, header, rows, blocks, indexed=any(map(_is_stored, index)))
    if strays:
        sheet.notes.append(
            f"Files in {file.name} that are not Parquet, left out: {listing(strays)}."
        )
    return sheet


def _is_counted(entry: Any) -> bool:
    """Return whether pandas kept this index as a range only, and it is more than row numbers."""
    return isinstance(entry, dict) and bool(entry["name"] or entry["start"] >= EPOCH_FROM)


def _is_stored(entry: Any) -> bool:
    return isinstance(entry, str) or _is_counted(entry)


def _ranges(schema: pa.Schema, index: list[Any]) -> list[Iterator[int]]:
    """Return the values of the index of one file, if it is a range."""
    own = (
        (schema.pandas_metadata or {}).get("index_columns", [])
        if any(map(_is_counted, index))
        else []
    )
    return [iter(range(r["start"], r["stop"], r["step"])) for r in own if isinstance(r, dict)]


def _column_name(label: object) -> str:
    """Return a column's label as text, with a space between the levels of a MultiIndex."""
    levels = label if isinstance(label, tuple) else (label,)
    return " ".join(filter(None, map(text_of, levels)))


def _frame(frame: pd.DataFrame, source: str = FRAME) -> Sheet:
    """Return a DataFrame as a sheet. An index that is more than row numbers comes first."""
    columns = [(_column_name(label), column) for label, column in frame.items()]
    index = frame.index
    if any(index.names) or not isinstance(index, pd.RangeIndex) or index.start >= EPOCH_FROM:
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        columns[:0] = [
            (text_of(v.name) or "time" * (v.dtype.kind == "m"), pd.Series(v))
            for v in levels
            if v.name not in frame
        ]

    def blocks(size: int, decimal: str) -> Iterator[Block]:
        for start in range(0, len(frame), size):
            yield [_array(column.iloc[start : start + size], decimal) for _, column in columns]

    names = [name for name, _ in columns]
    return _typed(source, names, len(frame), blocks, len(names) > frame.shape[1])


def _json(file: File, encoding: str, key: str) -> Sheet:
    """Return a list of flat records, or one such record to a line."""
    remedy = 'Export CSV, or a list of flat records such as [{"time": …, "flow": 8.2}, …].'
    with reading(file.name, encoding, key, kind="JSON"):
        text = file.read().decode(encoding).lstrip("\ufeff \t\r\n")
        if re.search(r'"metric"\s*:\s*\{', text[:4096]):
            raise DualFlowError(f"{file.name} is a Prometheus result, which is not read. {remedy}")
        frame = pd.read_json(
            io.StringIO(text),
            orient="records",
            lines=bool(re.match(r"\{.*\}\s*(\n|$)", text)),
            dtype=False,
            convert_axes=False,
            convert_dates=False,
            precise_float=True,
        )
    for name, column in frame.head(HEAD_ROWS).items():
        if any(isinstance(cell, dict | list) for cell in column):
            raise DualFlowError(
                f"{file.name} is nested JSON: '{name}' is no single value. {remedy}"
            )
    return _frame(frame, file.name)


def open_sheets(source: Source | File, encoding: str, key: str = "data.encoding") -> list[Sheet]:
    """Return the sheets of a workbook, or the one sheet of anything else.

    `key` sets the encoding.
    """
    if isinstance(source, pd.DataFrame):
        return [_frame(source)]
    file = source if isinstance(source, File) else find_file(source)
    if file.suffix in WORKBOOKS:
        sheets = _workbook(file)
    elif file.suffix in PARQUET:
        sheets = [_parquet(file)]
    elif file.suffix in JSON:
        sheets = [_json(file, encoding, key)]
    else:
        sheets = [open_delimited(file, encoding, key)]
    if filled := [sheet for sheet in sheets if any(any(row) for row in sheet.head)]:
        return filled
    raise DualFlowError(f"{file.name} is empty. Export it again.")
