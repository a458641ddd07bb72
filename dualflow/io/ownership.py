"""Which files are a run's inputs, and which DualFlow wrote and so may replace."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dualflow.data.inferred import Fingerprint
from dualflow.errors import DualFlowError, listing, option
from dualflow.io.writing import replace_file, writing

_HEAD_BYTES = 2048  # a file that grows keeps them, and they hold no test row
_ENTRY = "<!-- DualFlow wrote {} {} -->\n"


def files_among(sources: object) -> set[Path]:
    """Return the existing files and folders among `sources`, with links followed."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    return {path.resolve() for path in paths if path.exists()}


def fingerprint(path: Path, length: int = _HEAD_BYTES) -> Fingerprint:
    with path.open("rb") as file:
        head = file.read(length)
    return Fingerprint(path.name, len(head), hashlib.sha256(head).hexdigest())


def fingerprints(*sources: object) -> tuple[Fingerprint, ...]:
    """Return those of the files among `sources`."""
    files = sorted(path for source in sources for path in files_among(source))
    return tuple(fingerprint(path) for path in files if path.is_file())


def is_input(path: Path, places: Iterable[Path], prints: Iterable[Fingerprint] = ()) -> bool:
    """Return whether `path` is an input that was last seen at one of `places`, or part of one.

    An input that has left its place is known by its name or by its first bytes, and one in a copy
    of the project by both.
    """
    places = list(places)
    path = path.expanduser().resolve()
    if any(place.is_dir() and path.is_relative_to(place.resolve()) for place in places):
        return True
    if not path.is_file():
        return False
    gone = {place.name for place in places if not place.exists()}
    if path.name in gone or any(place.exists() and path.samefile(place) for place in places):
        return True
    suspects = [known for known in prints if known.name in gone or known.name == path.name]
    with suppress(OSError):
        return any(fingerprint(path, known.length).digest == known.digest for known in suspects)
    return False


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _earlier_export(page: Path, names: Iterable[str]) -> tuple[set[str], dict[str, str]]:
    """Return the files that may be replaced, and the digests of those still as written.

    A page from before there were records vouches for the tables beside it that look like its own.
    """
    text = page.read_text("utf-8", "replace") if page.is_file() else ""
    record = set(re.findall(_ENTRY.format(r"([\w.]+)", r"(\w+)"), text))
    if not record and "Written by DualFlow" not in text:
        return set(), {}
    files = [page.with_name(name) for name in {name for name, _ in record} or names]
    files = [file for file in files if file.is_file()]
    if record:
        unchanged = dict(record.intersection((file.name, _digest(file)) for file in files))
        return {page.name, *unchanged}, unchanged
    return {page.name, *(file.name for file in files if _has_export_header(file))}, {}


def _has_export_header(file: Path) -> bool:
    with file.open("rb") as text:
        header = text.readline(1 << 20)
    return header.startswith(b",") if file.name.startswith("matrix") else b",attention" in header


@contextmanager
def replacing_export(page: Path, is_kept: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield an empty folder whose files then take the place of the last export beside `page`.

    That HTML page is one of them, and ends with a record of the others. Only files that an export
    wrote, and nobody changed, are replaced or removed, and none that `is_kept`.
    """
    folder, remedy = page.parent, f"{option('out')} another folder"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".export-", dir=folder))
        try:
            yield staging
            new = {f.name: _digest(f) for f in sorted(staging.iterdir()) if f.name != page.name}
            ours, old = _earlier_export(page, new)
            there = [name for name in (page.name, *new) if os.path.lexists(folder / name)]
            if inputs := [folder / name for name in there if is_kept(folder / name)]:
                raise DualFlowError(f"{inputs[0]} is an input or part of the run. Give {remedy}.")
            if others := [name for name in there if name not in ours]:
                raise DualFlowError(
                    f"{folder} holds {listing(others)}, which DualFlow did not write or which was "
                    f"changed since. Move it, or give {remedy}."
                )
            with (staging / page.name).open("a", encoding="utf-8", newline="") as record:
                record.writelines(_ENTRY.format(*e) for e in sorted({*old.items(), *new.items()}))
            for name in (page.name, *new):  # the record first, in case this is cut short
                replace_file(staging / name, folder / name)
            for name in old.keys() - new.keys():
                if not is_kept(folder / name):
                    (folder / name).unlink()
        finally:
            shutil.rmtree(staging, ignore_errors=True)
