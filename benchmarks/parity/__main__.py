"""Run another tool, and the rules imported from its files, on random tables. Exit with 1 if a verdict differs."""

import shutil
import sys
from argparse import ArgumentParser
from importlib import import_module
from typing import cast

from benchmarks import workspace
from benchmarks.parity.comparison import Tool, compare
from benchmarks.work import BenchmarkError


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.parity", description=__doc__)
    parser.add_argument("tool", choices=["dbt", "odcs", "soda"])
    parser.add_argument("--seeds", type=int, default=20, help="The number of cases. Default: 20.")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--spark", default="sail", help="As for dqctl run, such as local[2]. Default: sail.")
    given = parser.parse_args()
    folder = workspace.HOME / "parity" / given.tool
    shutil.rmtree(folder, ignore_errors=True)
    tool = cast(Tool, import_module(f"benchmarks.parity.{given.tool}"))
    try:
        comparison = compare(tool, range(given.first_seed, given.first_seed + given.seeds), folder, given.spark)
    except BenchmarkError as error:
        sys.exit(str(error))
    print(*comparison.differences, comparison.summary(), f"The cases are in {folder}.", sep="\n")
    sys.exit(bool(comparison.differences))


if __name__ == "__main__":
    main()
