"""Rewrite `data/` and `configs/`: `python -m scripts.make_example`."""

from pathlib import Path

from dualflow.api.project import write_examples

if __name__ == "__main__":
    write_examples(Path(__file__).resolve().parents[1])
