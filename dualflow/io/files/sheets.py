"""CSV, Excel, Parquet and DataFrames as one thing: a few rows of text, then blocks of columns."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.config.reading import NeedsKey
from dualflow.errors import DualFlowError

Row = list[str]
Block = list[pa.Array]

HEAD_ROWS = 200
_ORDINARY = re.compile(r"-?\d{1,5}([.,]\d+)?([eE][-+]?\d+)?")


@dataclass
class Sheet:
    """`head` holds the first rows as text, and `rows` is an estimate of their number in all.

    `blocks(first, width, numeric, decimal)` yields the rows from `first` on, as text or, where
    that is quicker, with the columns `numeric` as floats. A typed sheet has its header in row 0,
    and its first column is a DataFrame's index if it is `indexed`. `merged` gives, for a row of
    a workbook, the columns whose cell is merged with the one to its left.
    """

    name: str
    head: list[Row]
    blocks: Callable[[int, int, Collection[int], str], Iterator[Block]]
    rows: int
    typed: bool = False
    indexed: bool = False
    separator: str = ""
    merged: dict[int, set[int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Head:
    """A sheet's column names, and its first rows below them."""

    source: str
    names: Row
    sample: list[Row]
    indexed: bool = False

    def cells(self, column: int, most: int | None = None) -> Row:
        """Return the filled cells of a column."""
        filled = filter(None, (row[column].strip() for row in self.sample))
        return list(islice(filled, most))

    def is_plain(self, column: int) -> bool:
        """Return whether a column begins with ordinary numbers, and so needs no closer look."""
        return all(map(_ORDINARY.fullmatch, self.cells(column, 6)))

    def distinct(self, columns: Collection[int]) -> int:
        """Return how many of the rows these columns tell apart."""
        return len({tuple(row[at] for at in columns) for row in self.sample})


def mostly(cells: Row, pattern: str) -> bool:
    """Return whether most of these cells, in lower case, begin with the pattern."""
    some = cells[:: len(cells) // 20 + 1]  # an export may have thousands of columns to look through
    return 2 * sum(bool(re.match(pattern, cell.lower())) for cell in some) > len(some)


def text_of(value: Any, decimal: str = ".") -> str:
    """Return a cell as a CSV file with this decimal mark would hold it."""
    if value is None or (np.isscalar(value) and value != value) or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else str(value).replace(".", decimal)
    return str(value)


def text_rows(block: Block) -> list[Row]:
    """Return a block of columns as rows of text."""
    cells = (column.to_pylist() for column in block)
    return [[text_of(cell) for cell in row] for row in zip(*cells, strict=True)]


def trimmed(cells: pa.Array) -> pa.Array:
    """Return a column as text without outer spaces, "" where it is empty."""
    return pc.utf8_trim(pc.cast(cells, pa.string()), ' \t\xa0"').fill_null("")


def distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct texts of a column, and which of them each row holds."""
    encoded = cells.dictionary_encode()
    text = trimmed(encoded.dictionary)
    rows = encoded.indices.cast(pa.int64())
    if rows.null_count:
        text, rows = pa.concat_arrays([text, pa.array([""])]), rows.fill_null(len(text))
    return text, rows.to_numpy()


def as_block(rows: list[Row], width: int, name: str) -> Block:
    """Return rows as `width` columns. Short rows are padded, and trailing separators dropped."""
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
def reading(
    path: object,
    encoding: str = "utf-8",
    key: str = "data.encoding",
    kind: str = "CSV, Excel or Parquet",
) -> Iterator[None]:
    """Turn a reader's complaint into a message about the file."""
    try:
        yield
    except DualFlowError:
        raise
    except UnicodeError:
        raise NeedsKey(
            f"{path} is not {encoding} text. Save it in that encoding, or train with {key} set: "
            "likely values are utf-8, cp1252, utf-16, cp1251, gb18030 and shift_jis.",
            "encoding",
        ) from None
    except csv.Error:
        raise DualFlowError(
            f'{path} has a cell that never ends. Look for a quote (") that is not closed.'
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # each format's library has exceptions of its own
        raise DualFlowError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check that it is a "
            f"complete {kind} file with the matching extension."
        ) from error
