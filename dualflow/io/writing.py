"""Files that appear whole or not at all, and tables that are safe to open in a spreadsheet."""

import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dualflow.budgets import BUDGETS
from dualflow.data.names import guard
from dualflow.errors import DualFlowError

_REPLACE_ATTEMPTS = 9  # 5 s in all


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn the system's complaint into a message about the file."""
    try:
        yield
    except OSError as error:
        raise DualFlowError(
            f"Cannot write {path}: {error.strerror or error}. Check that the folder is writable "
            "and has room, and that no other program has the file open."
        ) from error


def replace_file(new: Path, old: Path) -> None:
    """Move `new` over `old`. Windows refuses while a reader holds `old`, so wait a few seconds."""
    for attempt in range(_REPLACE_ATTEMPTS):
        with suppress(PermissionError):
            new.replace(old)
            return
        time.sleep(0.01 * 2**attempt)
    new.replace(old)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has written it."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise DualFlowError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    temporary = target.with_name(f".{secrets.token_hex(6)}.tmp{target.suffix}")
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            replace_file(temporary, target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8 text, with the same line ends everywhere."""
    with atomic(path) as temporary:
        temporary.write_bytes(text.encode())


def csv_cell(value: object) -> str:
    """Return a value as a CSV cell that no spreadsheet runs as a formula."""
    text = guard(value) if isinstance(value, str) else str(value)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _times(column: pd.Series) -> pa.Array:
    """Return times like 2024-01-02 03:04:05, with a fraction and an offset only where needed."""
    clock = column.dt.tz_localize(None)
    text = pc.cast(pa.array(clock.to_numpy("datetime64[us]")), pa.string())
    whole = not (clock.dt.microsecond > 0).any()
    text = pc.utf8_slice_codeunits(text, 0, 19) if whole else text
    if column.dt.tz is None:
        return text
    codes, offsets = pd.factorize((clock - column.dt.tz_convert(None)).dt.total_seconds() // 60)
    names = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02.0f}:{abs(m) % 60:02.0f}" for m in offsets]
    return pc.binary_join_element_wise(text, pa.array([*names, ""]).take(codes.clip(0)), "")


def _texts(column: pd.Series) -> pa.Array:
    """Return a column as CSV cells, null where it is missing."""
    if column.dtype.kind in "iuf":
        text = pc.cast(pa.array(column, from_pandas=True), pa.string())
        if column.dtype.kind != "f":
            return text
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.binary_join_element_wise(text, pc.if_else(whole, ".0", ""), "")
    codes, values = pd.factorize(column)
    distinct = pd.Series(values)
    cells = _times(distinct) if distinct.dtype.kind == "M" else [csv_cell(v) for v in distinct]
    return pa.array(cells, pa.string()).take(pa.array(codes, mask=codes < 0))


def table_format(path: str | os.PathLike[str]) -> str:
    """Return the ending of `path`, which must be one that `write_table` can honour."""
    found = re.search(r"(\.(csv|tsv|txt)(\.gz)?|\.parquet|\.pq)$|^[^.]*$", Path(path).name.lower())
    if not found:
        raise DualFlowError(
            f"Cannot write a table as {path}. End the name in .csv (which Excel opens), .tsv, "
            ".csv.gz or .parquet."
        )
    return found[1] or ".csv"


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path, index: bool) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (pa.Table.from_pandas(frame, preserve_index=index) for frame in frames)
    table = next(tables)
    with ParquetWriter(path, table.schema) as file:
        file.write_table(table)
        for table in tables:
            file.write_table(table.cast(file.schema))


def _write_text_rows(frame: pd.DataFrame, file: pa.NativeFile, separator: str) -> None:
    rows = max(BUDGETS.chunk_cells // max(frame.shape[1], 1), 1024)
    for start in range(0, len(frame), rows):
        cells = [_texts(column) for _, column in frame.iloc[start : start + rows].items()]
        lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
        if isinstance(lines, pa.ChunkedArray):
            lines = lines.combine_chunks()
        block = pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines)
        file.writelines([pc.binary_join(block, "\n")[0].as_buffer(), b"\n"])


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str], index: bool = False
) -> None:
    """Write the format that `path` names: Parquet, or UTF-8 CSV or TSV, gzipped or not.

    Several frames, at least one and all with the same columns, are written in turn as one table.
    """
    suffix = table_format(path)
    separator = "\t" if suffix.startswith(".tsv") else ","
    frames = iter([table] if isinstance(table, pd.DataFrame) else table)
    with atomic(path) as temporary:
        if suffix in {".parquet", ".pq"}:
            _write_parquet(frames, temporary, index)
            return
        with pa.output_stream(str(temporary), "gzip" if suffix.endswith(".gz") else None) as file:
            for at, frame in enumerate(frames):
                if index:
                    corner = [name or "" for name in frame.index.names]
                    frame = frame.reset_index(names=corner, allow_duplicates=True)
                if not at:
                    file.write((separator.join(map(csv_cell, frame.columns)) + "\n").encode())
                _write_text_rows(frame, file, separator)
