"""Time this package against other data-quality tools and hand-written Spark, and print a Markdown table.

A missed speed target is only reported in the table. A wrong answer, or a tool that fails, gives exit status 1.
"""

import fnmatch
import sys
from argparse import ArgumentParser

from airflow_dq_provider.common.errors import suggest
from benchmarks import report
from benchmarks.cases import CASES
from benchmarks.measuring import Measurer
from benchmarks.work import BenchmarkError


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Names or globs. Default: all of {', '.join(CASES)}.")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="Multiplies every table's rows.")
    parser.add_argument("--repeats", type=int, metavar="N", help="Timed runs. Default: 3, or fewer of a slow tool.")
    parser.add_argument("--only-ours", action="store_true", help="Leave out what this package is compared with.")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if not fnmatch.filter(CASES, name)]:
        parser.error(f"no case is named {unknown[0]!r}{suggest(unknown[0], CASES)}")
    if options.scale <= 0 or (options.repeats is not None and options.repeats < 1):
        parser.error("--scale and --repeats must be above 0")

    measurer = Measurer(options.repeats)
    lines, failed = [], []
    for name in (name for glob in options.cases or ["*"] for name in fnmatch.filter(CASES, glob)):
        try:
            for comparison in CASES[name](options.scale):
                ours = measurer.figure(comparison.ours, comparison.figure)
                other = None if options.only_ours else measurer.figure(comparison.other, comparison.figure)
                lines.append(report.line(comparison, ours, other))
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            failed.append(name)
    print(report.HEADER, *dict.fromkeys(lines), "", report.conditions(options.scale, options.repeats), sep="\n")
    if failed:
        print(f"\n**Failed: {', '.join(failed)}.** The causes are on standard error.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
