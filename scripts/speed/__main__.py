"""The speed benchmark: `python -m scripts.speed [PART]...` prints its tables as Markdown."""

import argparse

import torch

from scripts.speed import commands, forecaster, layers, live, memory
from scripts.tables import markdown

PARTS = {
    "layers": layers,
    "forecaster": forecaster,
    "commands": commands,
    "live": live,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="only the headline figures")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {args.device}")
    for name in args.parts or PARTS:
        print(f"\n## {name}\n\n{markdown(PARTS[name].run(args.quick, args.device))}", flush=True)
