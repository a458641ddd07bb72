"""Progress bars for long work."""

from typing import Any

from tqdm import tqdm


def progress_bar(title: str, show: bool, **options: Any) -> "tqdm[Any]":
    """Return a bar that is drawn only if asked for, and only on a terminal: never into a log."""
    return tqdm(desc=title, disable=None if show else True, **options)
