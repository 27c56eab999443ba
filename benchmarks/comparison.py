"""The model of one line of the benchmark's report: two things to time, what to measure, and the target ratio."""

from dataclasses import dataclass

from benchmarks.runners import Runner
from benchmarks.work import Work


@dataclass(frozen=True)
class Side:
    name: str
    runner: Runner
    work: Work


@dataclass(frozen=True)
class Faster:
    """A target: this package must be at least `times` times as fast as what it is compared with."""

    times: float

    def cells(self, ours: float, other: float) -> list[str]:
        return [f"{other / ours:.2f}x as fast", f"at least {self.times:g}x", _verdict(other >= ours * self.times)]


@dataclass(frozen=True)
class Within:
    """A target: this package may use at most `times` times the time, memory or reading of what it is compared with."""

    times: float

    def cells(self, ours: float, other: float) -> list[str]:
        return [f"{ours / other:.2f}x as much", f"at most {self.times:g}x", _verdict(ours <= other * self.times)]


@dataclass(frozen=True)
class Comparison:
    ours: Side
    other: Side
    target: Faster | Within | None = None
    figure: str = "seconds"


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
