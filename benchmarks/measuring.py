"""Run and time each side of the benchmark's comparisons, and reject a time whose answers differ from DuckDB's.

A side that appears in several lines of the report is run only once.
"""

import math
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.comparison import Side
from benchmarks.runners import Runner, reference
from benchmarks.work import Answers, BenchmarkError, Trial, Work, is_aggregate, typical
from benchmarks.workspace import HOME


@dataclass
class Measurer:
    repeats: int | None
    _done: dict[str, list[Trial]] = field(default_factory=dict)

    def figure(self, side: Side, figure: str) -> float:
        (expected,) = self._trials(reference, Work(side.work.tables, side.work.rules))
        trials = self._trials(side.runner, side.work, announce=side.name)
        for trial in trials:
            if trial.answers is not None and (wrong := disagreements(side.work, trial.answers, expected.answers or {})):
                raise BenchmarkError(
                    "\n".join([f"{side.name}: {len(wrong)} answers differ from DuckDB's.", *wrong[:20]])
                )
        return typical(trials, figure)

    def _trials(self, runner: Runner, work: Work, announce: str | None = None) -> list[Trial]:
        key = repr((runner, work))
        if key not in self._done:
            with TemporaryDirectory(dir=HOME) as folder:
                self._done[key] = runner(work, self.repeats, Path(folder))
            if announce:
                first, *counted = (f"{trial.figures['seconds']:.2f}" for trial in self._done[key])
                print(f"{announce}: {first} s at first, then {', '.join(counted)}", file=sys.stderr)
        return self._done[key]


def disagreements(work: Work, given: Answers, expected: Answers) -> list[str]:
    """Return a line for each rule whose answer is not the expected one.

    Counts must be equal. An aggregate may differ by a billionth, because tools add up doubles in different orders.
    """
    wrong = []
    for rule in work.rules:
        answer, right = given.get(rule["rule_id"]), expected[rule["rule_id"]]
        tolerance = 1e-9 if is_aggregate(rule["expectation_type"]) else 0
        if answer is None or right is None or not math.isclose(answer, right, rel_tol=tolerance):
            wrong.append(f"{rule['rule_id']}: {answer}, not {right}")
    return wrong
