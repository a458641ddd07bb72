"""Rewrite the simulated example in data/."""

from pathlib import Path

from dualflow.data.plant import write_example

if __name__ == "__main__":
    write_example(Path(__file__).resolve().parents[1] / "data")
