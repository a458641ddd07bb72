"""The causal benchmark: `python -m scripts.causal [DATA]` prints its tables as Markdown."""

import argparse
from pathlib import Path

from scripts.causal import discovery, graph_check, monitor, root_cause, what_if
from scripts.tables import markdown

PARTS = {
    "discover": discovery,
    "check-graph": graph_check,
    "what-if": what_if,
    "monitor": monitor,
    "root-cause": root_cause,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the public data sets")
    parser.add_argument("--only", choices=PARTS)
    args = parser.parse_args()
    for name in [args.only] if args.only else PARTS:
        print(f"\n## {name}\n\n{markdown(PARTS[name].run(args.data))}", flush=True)
