"""Finding a file's bytes and its format: on disk or in a stream, plain, gzipped or zipped."""

import io
import os
import re
import sys
import zipfile
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa

from dualflow.budgets import BUDGETS
from dualflow.errors import DualFlowError, listing, suggest
from dualflow.io.files.sheets import reading

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
JSON = {".json", ".jsonl", ".ndjson"}
_TABLES = {".csv", ".tsv", ".txt", ".dat", *WORKBOOKS, *PARQUET, *JSON}
# A stream has no name, so its first bytes stand in for the ending.
_ENDINGS = {
    rb"PAR1": ".parquet",
    rb"PK\x03\x04": ".zip",
    rb"\xd0\xcf\x11\xe0": ".xls",
    rb"\x1f\x8b": ".gz",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': ".json",
}


@dataclass(frozen=True)
class File:
    """A file on disk, by its path, or the bytes of one.

    Attributes:
        suffix: the format, once it is unpacked.
        member: the file's name inside `content`, if that is a zip archive.
    """

    name: str
    suffix: str
    size: int
    content: str | pa.Buffer
    gzipped: bool = False
    member: str | None = None

    def open(self) -> pa.NativeFile:
        """Return a stream of the unpacked bytes."""
        if self.member is None:
            return pa.input_stream(self.content, "gzip" if self.gzipped else None)
        with _archive(self) as archive:
            return pa.input_stream(archive.open(self.member))

    def start(self, size: int) -> bytes:
        """Return the first unpacked bytes."""
        with self.open() as stream:
            return stream.read(size)

    def read(self) -> bytes:
        """Return all the unpacked bytes."""
        if not (self.gzipped or self.member):
            with self.open() as stream:
                return stream.read()
        most = BUDGETS.unpacked_bytes  # a small archive can unpack to more than a machine holds
        content = self.start(most + 1)
        if len(content) > most:
            raise DualFlowError(
                f"{self.name} unpacks to more than {most >> 20} MB. Unpack it first."
            )
        return content

    def unpacked(self) -> str | pa.Buffer:
        """Return a path or a buffer, for readers that jump about in a file."""
        return pa.py_buffer(self.read()) if self.gzipped or self.member else self.content


def find_file(source: object) -> File:
    """Return the file at a path, in a binary stream, or on standard input for "-"."""
    file = _located(source)
    if file.suffix == ".gz":
        return replace(file, suffix=Path(Path(file.name).stem).suffix.lower(), gzipped=True)
    return _inside_zip(file) if file.suffix == ".zip" else file


def _located(source: object) -> File:
    """Return the file as it lies, before any unpacking. A folder is taken for Parquet."""
    if hasattr(source, "read"):
        return _in_memory(source, str(getattr(source, "name", "the stream")))
    if not isinstance(source, str | os.PathLike):
        raise DualFlowError(
            f"Expected a path or a DataFrame, got {type(source).__name__}. Wrap it in pd.DataFrame."
        )
    if str(source) == "-":
        return _in_memory(sys.stdin.buffer, "standard input")
    path = Path(source).expanduser()
    if path.is_fifo():
        with path.open("rb") as pipe:
            return _in_memory(pipe, str(path))
    if path.is_dir():
        return File(str(path), ".parquet", 0, str(path))
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*") if file.is_file()]
        raise DualFlowError(
            f"There is no file {path}.{suggest(path.name, nearby) or ' Check the path.'}"
        )
    return File(str(path), path.suffix.lower(), path.stat().st_size, str(path))


@lru_cache(maxsize=1)
def _piped(stream: BinaryIO) -> bytes:
    """Return the rest of a stream that cannot be rewound, and keep it for the next call."""
    return stream.read()


def _in_memory(stream: Any, name: str) -> File:
    with reading(name):
        if stream.seekable():
            start = stream.tell()
            content = stream.read()
            stream.seek(start)
        else:
            content = _piped(stream)
    if not isinstance(content, bytes):
        raise DualFlowError(f"{name} was opened as text. Open it in binary mode, or give its path.")
    suffix = next((end for begins, end in _ENDINGS.items() if re.match(begins, content)), ".csv")
    return File(name, suffix, len(content), pa.py_buffer(content))


def _archive(file: File) -> zipfile.ZipFile:
    is_path = isinstance(file.content, str)
    return zipfile.ZipFile(file.content if is_path else io.BytesIO(file.content))  # type: ignore[arg-type]


def _inside_zip(file: File) -> File:
    """Return the one table in a zip archive."""
    with reading(file.name, kind="zip"), _archive(file) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist() if entry.file_size}
    if sizes.keys() & {"[Content_Types].xml", "mimetype"}:  # a workbook is a zip archive too
        return replace(file, suffix=".xlsx")

    # macOS adds a hidden file for each real one.
    names = [name for name in sizes if not PurePosixPath(name).name.startswith(".")]
    names = [name for name in names if not re.search("(?i)read.?me|licen[cs]e", name)] or names
    tables = [name for name in names if PurePosixPath(name).suffix.lower() in _TABLES] or names
    if len(tables) != 1:
        raise DualFlowError(
            f"{file.name} holds {listing(tables) or 'no file'}, and a zip is read only if it holds "
            "one table. Unpack it, and name the files that you want."
        )
    member = tables[0]
    suffix = PurePosixPath(member).suffix.lower()
    return File(f"{file.name} ({member})", suffix, sizes[member], file.content, member=member)
