"""CSV and its relatives, parsed a block at a time on a few threads."""

import csv
import io
import os
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice, starmap
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualflow.budgets import BUDGETS
from dualflow.errors import DualFlowError
from dualflow.io.files.finding import File
from dualflow.io.files.sheets import HEAD_ROWS, Block, Sheet, as_block, reading

_LINE_BYTES, _MOST_COLUMNS = 4 << 20, 50_000  # ten times the widest table that is accepted
_THREADS = min(os.cpu_count() or 1, 4)  # more would wait for the one that takes their results
_LONGEST_QUOTED = 10_000  # bytes; a quote that stays open for longer is a stray one


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines alike.

    In a tie, a comma is a decimal mark.
    """

    def agreement(separator: str) -> int:
        rows = (next(_split([line], separator)) for line in lines)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values()) + widths.total() if widths.total() > len(lines) / 10 else 0

    best = max("\t;,|", key=agreement)
    return best if agreement(best) else " "


def _too_long(name: str) -> DualFlowError:
    return DualFlowError(
        f"{name} has a line of more than {_LINE_BYTES >> 20} MB or {_MOST_COLUMNS:,} cells. A "
        "table has a row per time, each on its own line: check the file, and its line ends."
    )


def _first_lines(text: io.TextIOWrapper, name: str) -> list[str]:
    """Return the lines that make up a sheet's head, which is shorter if they are very long."""
    lines: list[str] = []
    size = 0
    while (
        len(lines) < HEAD_ROWS and size < 4 * _LINE_BYTES and (line := text.readline(_LINE_BYTES))
    ):
        if len(line) == _LINE_BYTES or max(map(line.count, "\t;,|")) > _MOST_COLUMNS:
            raise _too_long(name)
        lines.append(line)
        size += len(line)
    return lines or [""]


def _pieces(stream: pa.NativeFile, name: str) -> Iterator[bytearray]:
    """Yield the rest of a stream in pieces that end with a line, and not inside a quoted cell."""
    rest = bytearray()
    while True:
        text = bytearray(len(rest) + BUDGETS.text_block_bytes)
        text[: len(rest)] = rest
        if not (size := stream.readinto(memoryview(text)[len(rest) :])):
            break
        del text[len(rest) + size :]
        newline = b"\n" if b"\n" in text else b"\r"
        end = last = text.rfind(newline) + 1
        quotes = text.count(b'"', 0, end) if b'"' in text else 0
        while quotes % 2 and last - end < _LONGEST_QUOTED:
            end, later = text.rfind(newline, 0, end - 1) + 1, end
            quotes -= text.count(b'"', end, later)
        end = last if quotes % 2 else end  # a stray quote, which never closes
        rest = text[end:]
        del text[end:]
        if len(rest) > _LINE_BYTES:
            raise _too_long(name)
        yield text
    yield rest


def _parse(
    text: bytearray, separator: str, width: int, numeric: Collection[int], decimal: str
) -> Block | None:
    """Return a piece as columns: with floats if it is clean, and as text if not.

    None if it is ragged.
    """
    names = [str(at) for at in range(width)]
    content = pa.py_buffer(text)
    read = pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 20)
    parse = pa.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text)
    for floats in (numeric, ()) if numeric else ((),):
        convert = pa.csv.ConvertOptions(
            column_types={n: pa.float64() if int(n) in floats else pa.string() for n in names},
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=decimal,
        )
        with suppress(pa.ArrowInvalid):
            columns = pa.csv.read_csv(content, read, parse, convert).columns
            return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in columns]
    return None


def _padded(text: bytearray, separator: str, width: int, name: str) -> Block:
    """Return a ragged piece as columns of text.

    It is slow, so it runs only when its turn has come.
    """
    lines = max(text.count(b"\n"), text.count(b"\r"))
    if lines > max(BUDGETS.text_block_bytes // 8, 10 * text.count(separator.encode())):
        raise DualFlowError(
            f"{name} has over a million short lines without a separator, which are no rows of its "
            'table. Remove them, and look for a quote (") that is not closed.'
        )
    rows = filter(None, _split(io.StringIO(text.decode(), newline=""), separator))
    size = BUDGETS.chunk_cells // 8 // width + 1  # a Python string is far larger than a number
    batches = iter(lambda: list(islice(rows, size)), [])
    blocks = [as_block([], width, name), *(as_block(batch, width, name) for batch in batches)]
    return [pa.concat_arrays(parts) for parts in zip(*blocks, strict=True)]


def _no_rows_in_cells(block: Block, separator: str, name: str) -> Block:
    """Refuse a block in which a stray quote has drawn the following rows into one cell."""
    row = rf"[\r\n]([^\r\n]*?[{separator}]){{{min(max(len(block) - 1, 1), 20)}}}"
    for column in block:
        if column.type == pa.string() and (
            cells := column.filter(pc.match_substring_regex(column, row))
        ):
            raise DualFlowError(
                f"{name}: the quote before '{cells[0].as_py().splitlines()[0][:60]}' is not closed "
                "on its row. Close or remove it."
            )
    return block


def open_delimited(file: File, encoding: str, key: str) -> Sheet:
    """Return a text file as a sheet. `key` is the option that sets its encoding."""

    def opened() -> pa.NativeFile:
        return pa.transcoding_input_stream(file.open(), encoding, "utf-8")

    def blocks(first: int, width: int, numeric: Collection[int], decimal: str) -> Iterator[Block]:
        """Yield the rows from `first` on in order, while a few threads parse the next pieces."""
        with (
            reading(file.name, encoding, key),
            opened() as stream,
            ThreadPoolExecutor(_THREADS) as pool,
        ):
            above = _split(lines, separator)
            list(islice(above, first))
            stream.read(len((mark + "".join(lines[: above.line_num])).encode()))

            def finished(text: bytearray, parsed: Future[Block | None]) -> Block:
                block = parsed.result() or _padded(text, separator, width, file.name)
                return _no_rows_in_cells(block, separator, file.name) if b'"' in text else block

            pending: deque[tuple[bytearray, Future[Block | None]]] = deque()
            for text in filter(None, _pieces(stream, file.name)):
                pending.append(
                    (text, pool.submit(_parse, text, separator, width, numeric, decimal))
                )
                if len(pending) > _THREADS:
                    yield finished(*pending.popleft())
            yield from starmap(finished, pending)

    with reading(file.name, encoding, key), io.TextIOWrapper(opened(), "utf-8", newline="") as text:
        lines = _first_lines(text, file.name)
        mark = "\ufeff" * lines[0].startswith("\ufeff")
        lines[0] = lines[0].removeprefix(mark)
        if any("\0" in line for line in lines[:2]):
            raise UnicodeError
        separator = _separator([line for line in lines if line.strip()][:60])
        head = list(_split(lines, separator))
    if max(map(len, head)) > _MOST_COLUMNS:
        raise _too_long(file.name)
    rows = file.size // max(1, sorted(map(len, lines))[len(lines) // 2])
    return Sheet(file.name, head, blocks, rows, separator=separator)
