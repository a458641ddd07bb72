"""The `dualflow` command. Nothing heavy is imported until a command needs it."""

import codecs
import gc
import io
import json
import logging
import sys

from dualflow.cli.commands import app
from dualflow.cli.options import flag
from dualflow.errors import SPELLING, DualFlowError

_IN_ASCII = {"→": "->", "←": "<-", "↔": "<->", "−": "-", "–": "-", "×": "x", "≥": ">=", "≤": "<="}


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """Return what a stream cannot encode as look-alikes, or as escapes that JSON reads back."""
    assert isinstance(error, UnicodeEncodeError)
    signs = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(sign) or json.dumps(sign)[1:-1] for sign in signs), error.end


def main() -> None:
    """Run a command. A user's mistake ends in a message and status 2."""
    logging.basicConfig(format="%(message)s")
    gc.set_threshold(200_000)  # importing torch makes objects by the million, and keeps them
    codecs.register_error("dualflow", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a notebook's or IDLE's takes any text
            stream.reconfigure(errors="dualflow")
    spelling = SPELLING.set(flag)
    try:
        app(prog_name="dualflow")
    except DualFlowError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        SPELLING.reset(spelling)
        gc.freeze()  # spares the interpreter a last collection
