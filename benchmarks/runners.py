"""How a side of a comparison is started and timed. Each runner gets an empty folder to work in."""

import json
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.work import Trial, Work, answer_of, repeated
from benchmarks.workloads import LINEITEM_RULES
from benchmarks.workspace import OUR_PROGRAMS, python_of, run

Runner = Callable[[Work, int | None, Path], list[Trial]]


@dataclass(frozen=True)
class InSession:
    """A function of `benchmarks.tools`, called again and again in one process."""

    tool: str
    environment: str | None = None

    def __call__(self, work: Work, repeats: int | None, folder: Path) -> list[Trial]:
        python = python_of(self.environment) if self.environment else OUR_PROGRAMS / "python"
        (folder / "work").write_bytes(pickle.dumps((work, repeats)))
        run(python, "-m", "benchmarks.tools", self.tool, "work", "trials", folder=folder)
        trials: list[Trial] = pickle.loads((folder / "trials").read_bytes())
        return trials


reference = InSession("reference", "duckdb")
soda = InSession("soda:contract", "soda")


def soda_script(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    def trial() -> Trial:
        start = time.perf_counter()
        (only,) = soda(work, 0, folder)
        return Trial(only.answers, {"seconds": time.perf_counter() - start})

    return repeated(trial, repeats)


def dqctl_on_lineitem(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    options = ["--rules", LINEITEM_RULES, "--table", f"lineitem={work.tables['lineitem'].path}", "--rule-level", 1]

    def trial() -> Trial:
        start = time.perf_counter()
        printed = run(OUR_PROGRAMS / "dqctl", "run", *options, "--fail-on", "never", "--format", "json", folder=folder)
        seconds = time.perf_counter() - start
        return Trial({row["rule_id"]: answer_of(row) for row in json.loads(printed)["results"]}, {"seconds": seconds})

    trial()  # An install's second run saves the class archive, so it takes two to warm up.
    return repeated(trial, repeats)
