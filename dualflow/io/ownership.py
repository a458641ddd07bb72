"""Which files are a run's inputs, and which DualFlow wrote and so may replace."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dualflow.data.settled import Fingerprint
from dualflow.errors import DualFlowError, listing, option
from dualflow.io.writing import replace_file, write_text, writing

_HEAD_BYTES = 2048  # a file that grows keeps them, and they hold no test row
_RECORD = ".written.json"


def files_among(sources: object) -> set[Path]:
    """The existing files and folders among `sources`, with links followed."""
    items = sources if isinstance(sources, list | tuple) else [sources]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    return {path.resolve() for path in paths if path.exists()}


def fingerprint(path: Path, length: int = _HEAD_BYTES) -> Fingerprint:
    with path.open("rb") as file:
        head = file.read(length)
    return Fingerprint(path.name, len(head), hashlib.sha256(head).hexdigest())


def fingerprints(*sources: object) -> tuple[Fingerprint, ...]:
    """Those of the files among `sources`."""
    files = sorted(path for source in sources for path in files_among(source))
    return tuple(fingerprint(path) for path in files if path.is_file())


def is_input(path: Path, places: Iterable[Path], prints: Iterable[Fingerprint] = ()) -> bool:
    """Whether `path` is an input that was last seen at one of `places`, or part of one.

    An input that has left its place is known by its name or by its first bytes, and one in a copy
    of the project by both.
    """
    places, path = list(places), path.expanduser().resolve()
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


def _recorded(folder: Path) -> dict[str, str]:
    """The digests of the files in `folder` that are still as DualFlow wrote them."""
    with suppress(OSError, ValueError, TypeError):
        record = json.loads((folder / _RECORD).read_bytes())
        files = [file for file in folder.iterdir() if file.name in record and file.is_file()]
        return {f.name: digest for f in files if (digest := _digest(f)) in record[f.name]}
    return {}


@contextmanager
def replacing_export(
    folder: Path, is_kept: Callable[[Path], bool], is_export: Callable[[Path], bool]
) -> Iterator[Path]:
    """Yield an empty folder whose files then take the place of the last export in `folder`.

    Only files that an export wrote, and nobody changed, are replaced or removed, and none that
    `is_kept`. In a folder without a record of them, `is_export` says which may be replaced.
    """
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".export-", dir=folder))
        try:
            yield staging
            new = {file.name: _digest(file) for file in sorted(staging.iterdir())}
            old, unrecorded = _recorded(folder), not (folder / _RECORD).exists()
            there = [folder / name for name in new if os.path.lexists(folder / name)]
            if inputs := [file for file in there if is_kept(file)]:
                raise DualFlowError(
                    f"{inputs[0]} is an input or part of the run. Give {option('out')} another "
                    "folder."
                )
            ours = [f for f in there if f.name in old or (unrecorded and is_export(f))]
            if others := [file.name for file in there if file not in ours]:
                raise DualFlowError(
                    f"{folder} holds {listing(others)}, which DualFlow did not write or which was "
                    f"changed since. Move it, or give {option('out')} another folder."
                )
            old |= {file.name: _digest(file) for file in ours if file.name not in old}
            either = {name: [old.get(name), new.get(name)] for name in old | new}
            write_text(json.dumps(either), folder / _RECORD)  # first, in case this is cut short
            for name in new:
                replace_file(staging / name, folder / name)
            for name in old.keys() - new.keys():
                if not is_kept(folder / name):
                    (folder / name).unlink()
        finally:
            shutil.rmtree(staging, ignore_errors=True)
