"""The benchmark case that compares checking a table as a stream with copying it and checking it as a batch."""

from dataclasses import replace

from benchmarks import workloads
from benchmarks.comparison import Comparison, Side, Within
from benchmarks.runners import InSession


def stream(scale: float) -> list[Comparison]:
    work = replace(workloads.lineitem(scale), by_path=True)
    ours = Side("40 row rules on lineitem as a stream, in 7 windows", InSession("streams:by_window"), work)
    return [
        Comparison(ours, Side("a plain copy and a batch run", InSession("streams:copy_and_run"), work), Within(1.5))
    ]
