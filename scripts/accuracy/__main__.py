"""The accuracy benchmark: `python -m scripts.accuracy [DATA] --cache DIR` prints Markdown."""

import argparse
from pathlib import Path

from scripts.accuracy import hours, one_step
from scripts.accuracy.cases import cases
from scripts.accuracy.tasks import USE, load_task

METHODS = list(dict.fromkeys([*hours.PEERS, *one_step.PEERS, hours.PRODUCT]))
TABLES = ["hours", "one-step", "further"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="the folder of the public data sets")
    add("--cache", type=Path, required=True, help="keep peers' results here, and reuse them")
    add("--tables", nargs="+", choices=TABLES, default=TABLES)
    add("--use", choices=["tune", "confirm", "all"], default="all", help="which hours-ahead tasks")
    add("--tasks", nargs="+", metavar="NAME", help="only these tasks or sets")
    add(
        "--run",
        nargs="*",
        choices=METHODS,
        default=METHODS,
        help="run only these methods; other peers are shown if they are in the cache",
    )
    add("--seeds", type=int, default=3, help="for the one-step and further tables")
    add("--jobs", type=int, default=1, help="one-step processes; set OMP_NUM_THREADS to suit")
    add("--device", default="cpu")
    args = parser.parse_args()

    found = cases(args.data)
    tasks = [name for name in USE if args.use in (USE[name], "all")] if args.data else ["plant"]
    if unknown := set(args.tasks or []) - {*tasks, *found}:
        parser.error(f"{min(unknown)} is not one of {', '.join(sorted({*tasks, *found}))}")
    wanted = args.tasks or [*tasks, *found]
    args.cache.mkdir(parents=True, exist_ok=True)
    if "hours" in args.tables and (names := [name for name in tasks if name in wanted]):
        loaded = [load_task(name, args.data or Path()) for name in names]
        print(hours.tables(loaded, args.cache, args.run, args.device), end="\n\n", flush=True)
    if "one-step" in args.tables and (sets := {n: c for n, c in found.items() if n in wanted}):
        table = one_step.main_table(sets, args.cache, args.run, args.seeds, args.jobs, args.device)
        print(table, end="\n\n", flush=True)
    if "further" in args.tables and hours.PRODUCT in args.run:
        print(one_step.further_table(found, args.seeds, args.device))


if __name__ == "__main__":
    main()
