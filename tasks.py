"""Run the demo, the tests or the linters in a virtual environment, on any system.

python tasks.py demo | test | lint | setup
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each command is a module with its arguments.
TASKS = {
    "setup": [],
    "demo": [
        "dualflow train --config configs/default.yaml",
        "dualflow eval",
        "dualflow export-attention",
        "dualflow report",
    ],
    "test": ["pytest --numprocesses auto --maxprocesses 4 --dist loadfile"],
    "lint": ["ruff check .", "ruff format --check .", "mypy"],
}


def run(command: str) -> None:
    """Run a module in the environment, and stop if it fails."""
    print(f"python -m {command}", flush=True)
    status = subprocess.run([PYTHON, "-m", *command.split()], cwd=ROOT).returncode
    if status:
        sys.exit(status)


def set_up() -> None:
    """Install the pinned packages and DualFlow, unless that was done since they last changed."""
    installed = ENVIRONMENT / ".installed"
    changed = max((ROOT / name).stat().st_mtime for name in ("requirements.txt", "pyproject.toml"))
    if installed.exists() and installed.stat().st_mtime >= changed:
        return
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run("pip install --quiet --requirement requirements.txt")
    run("pip install --quiet --no-deps --editable .")
    installed.touch()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("DualFlow needs Python 3.11 or newer, as in: python3.11 tasks.py demo")
    if len(sys.argv) != 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    set_up()
    if sys.argv[1] == "test":
        os.environ["OMP_NUM_THREADS"] = "1"  # each of the tests' processes has a core to itself
    for command in TASKS[sys.argv[1]]:
        run(command)


if __name__ == "__main__":
    main()
