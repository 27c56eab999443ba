"""A line of the report: two sides, a figure, and the ratio that ours should reach."""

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
    """Ours is at least this many times as fast."""

    times: float

    def cells(self, ours: float, other: float) -> list[str]:
        return [f"{other / ours:.2f}x as fast", f"at least {self.times:g}x", _verdict(other >= ours * self.times)]


@dataclass(frozen=True)
class Within:
    """Ours takes at most this many times as much."""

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
