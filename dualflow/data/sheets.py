"""CSV, Excel, Parquet and DataFrames as one thing: a few rows of text, then blocks of columns."""

import csv
import gzip
import io
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflow.errors import DualFlowError, suggest

Source = str | os.PathLike[str] | pd.DataFrame
Row = list[str]
Block = list[pa.Array]

HEAD_ROWS = 200
_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 32_768


@dataclass
class Sheet:
    """`head` holds the first rows as text; `blocks(first, width)` yields the rows from `first` on.

    A typed sheet has its header in row 0 and columns that need not be text. `rows` is an estimate.
    """

    name: str
    head: list[Row]
    blocks: Callable[[int, int], Iterator[Block]]
    rows: int
    typed: bool = False


def text_of(value: Any) -> str:
    """A cell as a CSV file would hold it."""
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def text_rows(block: Block) -> list[Row]:
    """A block of columns as rows of text."""
    cells = (column.to_pylist() for column in block)
    return [[text_of(cell) for cell in row] for row in zip(*cells, strict=True)]


def trimmed(cells: pa.Array) -> pa.Array:
    """A column as text without outer spaces, "" where it is empty."""
    return pc.utf8_trim(pc.cast(cells, pa.string()), ' \t\xa0"').fill_null("")


def distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts of a column, and which of them each row holds."""
    encoded = cells.dictionary_encode()
    text, rows = trimmed(encoded.dictionary), encoded.indices.cast(pa.int64())
    if rows.null_count:
        text, rows = pa.concat_arrays([text, pa.array([""])]), rows.fill_null(len(text))
    return text, rows.to_numpy()


def _block(rows: list[Row], width: int, name: str) -> Block:
    """Rows as `width` columns: short rows are padded, and trailing separators dropped."""
    for row in rows:
        if any(cell.strip() for cell in row[width:]):
            raise DualFlowError(
                f"{name}: the row that begins '{', '.join(row[:3])[:60]}' has {len(row)} cells, "
                f"but the header has {width}. Name every column, and put quotes round cells that "
                "hold the separator."
            )
    columns = list(islice(zip_longest(*rows, [""] * width), width))
    return [pa.array([cell or None for cell in column[:-1]], pa.string()) for column in columns]


@contextmanager
def _reading(path: Path, key: str = "") -> Iterator[None]:
    """Turn a reader's complaint into a message about the file."""
    try:
        yield
    except DualFlowError:
        raise
    except UnicodeError:
        raise DualFlowError(
            f"{path} is not text in the expected encoding. Save it as UTF-8, or set {key}: "
            "likely values are cp1252, utf-16, cp1251, gb18030 and shift_jis."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # each format's library has exceptions of its own
        raise DualFlowError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check that it is a "
            "complete CSV, Excel or Parquet file with the matching extension."
        ) from error


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines alike. A comma may be a decimal mark."""
    if lines and lines[0].lower().startswith("sep="):
        return lines[0][4]

    def agreement(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values()) + widths.total() if widths.total() > len(lines) / 10 else 0

    best = max("\t;,|", key=agreement)
    return best if agreement(best) else " "


def _text(path: Path, encoding: str, key: str) -> Sheet:
    def opened() -> IO[str]:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        return opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding)

    def split(lines: Iterable[str]) -> Iterator[Row]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def blocks(first: int, width: int) -> Iterator[Block]:
        names = [str(at) for at in range(width)]
        options = (
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 28),
            pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        with _reading(path, key), opened() as file:
            list(islice(split(file), first))
            while text := file.read(_BLOCK_BYTES) + file.readline():
                if '"' in text:
                    for _ in range(100):  # finish a quoted cell that spans lines
                        text += file.readline() if text.count('"') % 2 else ""
                try:
                    table = pa.csv.read_csv(pa.py_buffer(text.encode()), *options)
                    yield [column.combine_chunks() for column in table.columns]
                except pa.ArrowInvalid:  # rows of several lengths
                    yield _block(list(split(io.StringIO(text))), width, str(path))

    with _reading(path, key), opened() as file:
        lines = list(islice(file, HEAD_ROWS))
        separator = _separator([line for line in lines if line.strip()][:60])
        head = list(split(lines))
    longest = max(map(len, lines), default=1)
    return Sheet(str(path), head, blocks, path.stat().st_size // longest)


def _workbook(path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook

    def sheet(title: str) -> Sheet:
        cells = book.get_sheet_by_name(title).to_python()
        name = f"{path} ({title})" if len(book.sheet_names) > 1 else str(path)

        def rows(first: int, count: int) -> list[Row]:
            return [[text_of(cell) for cell in row] for row in cells[first : first + count]]

        def blocks(first: int, width: int) -> Iterator[Block]:
            for start in range(first, len(cells), _BLOCK_ROWS):
                yield _block(rows(start, _BLOCK_ROWS), width, name)

        return Sheet(name, rows(0, HEAD_ROWS), blocks, len(cells))

    with _reading(path), CalamineWorkbook.from_path(str(path)) as book:
        return [sheet(title) for title in book.sheet_names]


def _typed(name: str, header: Row, rows: int, blocks: Callable[[int], Iterator[Block]]) -> Sheet:
    head = text_rows(next(blocks(HEAD_ROWS), []))
    return Sheet(name, [header, *head], lambda *_: blocks(_BLOCK_ROWS), rows, typed=True)


def _parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    def blocks(size: int) -> Iterator[Block]:
        with _reading(path), ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield [batch.column(at) for at in order]

    with _reading(path), ParquetFile(path) as file:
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
        columns[:0] = [(text_of(v.name), pd.Series(v)) for v in levels if v.name not in frame]

    def array(column: pd.Series) -> pa.Array:
        plain = column.dtype.kind in "biufM"
        cells = pa.array(column if plain else column.astype("str"), from_pandas=True)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    def blocks(size: int) -> Iterator[Block]:
        for start in range(0, len(frame), size):
            yield [array(column.iloc[start : start + size]) for _, column in columns]

    return _typed("the DataFrame", [name for name, _ in columns], len(frame), blocks)


def open_sheets(source: Source, encoding: str, key: str = "data.encoding") -> list[Sheet]:
    """The sheets of a workbook, or the one sheet of anything else. `key` sets the encoding."""
    if isinstance(source, pd.DataFrame):
        return [_frame(source)]
    if not isinstance(source, str | os.PathLike):
        raise DualFlowError(f"Expected a path or a DataFrame, got {type(source).__name__}.")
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
        sheets = [_text(path, encoding, key)]
    if filled := [sheet for sheet in sheets if any(any(row) for row in sheet.head)]:
        return filled
    raise DualFlowError(f"{path} is empty. Export it again.")
