"""Opening a file or a DataFrame as sheets."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from dualflow.errors import DualFlowError, suggest
from dualflow.io.delimited import open_delimited
from dualflow.io.sheets import HEAD_ROWS, Block, Row, Sheet, as_block, reading, text_of, text_rows

Source = str | os.PathLike[str] | pd.DataFrame

_BLOCK_ROWS = 32_768


def _workbook(path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook

    def sheet(title: str) -> Sheet:
        cells = book.get_sheet_by_name(title).to_python()
        name = f"{path} ({title})" if len(book.sheet_names) > 1 else str(path)

        def rows(first: int, count: int, decimal: str = ".") -> list[Row]:
            return [
                [text_of(cell, decimal) for cell in row] for row in cells[first : first + count]
            ]

        def blocks(first: int, width: int, _: object, decimal: str) -> Iterator[Block]:
            for start in range(first, len(cells), _BLOCK_ROWS):
                yield as_block(rows(start, _BLOCK_ROWS, decimal), width, name)

        return Sheet(name, rows(0, HEAD_ROWS), blocks, len(cells))

    with reading(path), CalamineWorkbook.from_path(str(path)) as book:
        return [sheet(title) for title in book.sheet_names]


def _typed(
    name: str, header: Row, rows: int, blocks: Callable[[int, str], Iterator[Block]]
) -> Sheet:
    head = text_rows(next(blocks(HEAD_ROWS, "."), []))
    return Sheet(
        name, [header, *head], lambda _f, _w, _n, mark: blocks(_BLOCK_ROWS, mark), rows, True
    )


def _array(column: pd.Series, decimal: str = ".") -> pa.Array:
    """A column as numbers, dates or text. Durations become seconds."""
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy("float64", na_value=math.nan), from_pandas=True)
    if column.dtype in ("object", "category"):
        column = column.astype(object).map(lambda cell: text_of(cell, decimal), na_action="ignore")
    plain = column.dtype.kind in "biuM"
    cells = pa.array(column if plain else column.astype("str"), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    def plain(cells: pa.Array) -> pa.Array:
        special = pa.types.is_duration(cells.type) or isinstance(cells.type, pa.ExtensionType)
        return _array(cells.to_pandas()) if special else cells

    def blocks(size: int, _: str) -> Iterator[Block]:
        with reading(path), ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield [plain(batch.column(at)) for at in order]

    with reading(path), ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(names)), key=lambda at: names[at] not in index)
    header = ["" if names[at].startswith("__index_level_") else names[at] for at in order]
    return _typed(str(path), header, rows, blocks)


def _frame(frame: pd.DataFrame) -> Sheet:
    columns = [(text_of(name), column) for name, column in frame.items()]
    index = frame.index
    if any(index.names) or not isinstance(index, pd.RangeIndex):
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        columns[:0] = [
            (text_of(v.name) or "time" * (v.dtype.kind == "m"), pd.Series(v))
            for v in levels
            if v.name not in frame
        ]

    def blocks(size: int, decimal: str) -> Iterator[Block]:
        for start in range(0, len(frame), size):
            yield [_array(column.iloc[start : start + size], decimal) for _, column in columns]

    return _typed("the DataFrame", [name for name, _ in columns], len(frame), blocks)


def open_sheets(source: Source, encoding: str, key: str = "data.encoding") -> list[Sheet]:
    """The sheets of a workbook, or the one sheet of anything else. `key` sets the encoding."""
    if isinstance(source, pd.DataFrame):
        return [_frame(source)]
    if not isinstance(source, str | os.PathLike):
        raise DualFlowError(
            f"Expected a path or a DataFrame, got {type(source).__name__}. Wrap it in pd.DataFrame."
        )
    path = Path(source).expanduser()
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*") if file.is_file()]
        raise DualFlowError(
            f"There is no file {path}.{suggest(path.name, nearby) or ' Check the path.'}"
        )
    if path.suffix.lower() in {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}:
        sheets = _workbook(path)
    elif path.suffix.lower() in {".parquet", ".pq"}:
        sheets = [_parquet(path)]
    else:
        sheets = [open_delimited(path, encoding, key)]
    if filled := [sheet for sheet in sheets if any(any(row) for row in sheet.head)]:
        return filled
    raise DualFlowError(f"{path} is empty. Export it again.")
