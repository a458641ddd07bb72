"""Plant troubles through the command: python -m scripts.troubles [--data FOLDER] [CASE...]."""

import argparse
import logging
import tempfile
from pathlib import Path

import pandas as pd

from scripts.tables import markdown
from scripts.troubles.real import real_outages
from tests.troubles.cases import CASES, Measure
from tests.troubles.harness import Bench


def _row(seeds: tuple[Measure, ...]) -> dict[str, object]:
    name, _, least, most = seeds[0]
    ends = [f"{sign} {end:g}" for sign, end in {"≥": least, "≤": most}.items() if abs(end) < 1e9]
    values = {f"seed {seed}": float(measure.value) for seed, measure in enumerate(seeds)}
    holds = "yes" if all(measure.holds for measure in seeds) else "NO"
    return {"measure": name, **values, "must be": ", ".join(ends), "holds": holds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(case.__name__ for case in CASES))
    parser.add_argument("--data", type=Path, help="the folder that holds air_quality")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        rows = [
            _row(seeds)
            for case in CASES
            if not given.cases or case.__name__ in given.cases
            for seeds in zip(*(case(bench, seed) for seed in range(given.seeds)), strict=True)
        ]
        print(markdown(pd.DataFrame(rows)), flush=True)
        if given.data:
            print("\n" + markdown(real_outages(bench, given.data)))


if __name__ == "__main__":
    main()
