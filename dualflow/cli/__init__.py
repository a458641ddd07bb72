"""The `dualflow` command. Nothing heavy is imported until a command needs it."""

import gc
import logging
import sys

from dualflow.cli.commands import app
from dualflow.cli.options import flag
from dualflow.errors import SPELLING, DualFlowError


def main() -> None:
    """Run a command. A user's mistake ends in a message and status 2."""
    logging.basicConfig(format="%(message)s")
    gc.set_threshold(200_000)  # importing torch makes objects by the million, and keeps them
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    spelling = SPELLING.set(flag)
    try:
        app(prog_name="dualflow")
    except DualFlowError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        SPELLING.reset(spelling)
        gc.freeze()  # spares the interpreter a last collection
