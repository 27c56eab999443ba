"""Runners, each of which starts and times one side of a benchmark comparison, in an empty folder that it is given."""

import json
import pickle
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.connect_server import connect_server
from benchmarks.work import Place, Trial, Work, answer_of, repeated
from benchmarks.workloads import LINEITEM_RULES
from benchmarks.workspace import OUR_PROGRAMS, python_of, run

Runner = Callable[[Work, int | None, Path], list[Trial]]


@dataclass(frozen=True)
class InSession:
    """A runner that starts one process, and in it times a function of `benchmarks.tools` several times."""

    tool: str
    environment: str | None = None

    def __call__(self, work: Work, repeats: int | None, folder: Path) -> list[Trial]:
        python = python_of(self.environment) if self.environment else OUR_PROGRAMS / "python"
        (folder / "work").write_bytes(pickle.dumps((work, repeats)))
        with connect_server(folder) if work.place is Place.CONNECT else nullcontext() as url:
            variables = {"SPARK_REMOTE": url} if url else {}
            run(python, "-m", "benchmarks.tools", self.tool, "work", "trials", folder=folder, variables=variables)
        trials: list[Trial] = pickle.loads((folder / "trials").read_bytes())
        return trials


reference = InSession("reference", "duckdb")
soda = InSession("soda:on_spark", "soda")
soda_on_duckdb = InSession("soda:on_duckdb", "soda-duckdb")


def soda_script(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    def trial() -> Trial:
        start = time.perf_counter()
        (only,) = soda(replace(work, place=Place.LOCAL), 0, folder)
        return Trial(only.answers, {"seconds": time.perf_counter() - start})

    return repeated(trial, repeats)


def dqctl_on_lineitem(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    options = ["--rules", LINEITEM_RULES, "--table", f"lineitem={work.tables['lineitem'].path}", "--rule-level", 1]
    return _dqctl_runs(work, repeats, folder, options)


def dqctl_in_the_starter_project(work: Work, repeats: int | None, folder: Path) -> list[Trial]:
    """Time `dqctl run` in a project fresh from `dqctl init`.

    `work` only says where Spark runs. It has no rules, so the answers are not compared with DuckDB's.
    """
    run(OUR_PROGRAMS / "dqctl", "init", ".", folder=folder)
    return _dqctl_runs(work, repeats, folder, [])


def _dqctl_runs(work: Work, repeats: int | None, folder: Path, options: list[object]) -> list[Trial]:
    options = [*options, "--fail-on=never", "--format=json", *(["--spark=sail"] if work.place is Place.SAIL else [])]

    def trial() -> Trial:
        start = time.perf_counter()
        printed = run(OUR_PROGRAMS / "dqctl", "run", *options, folder=folder)
        seconds = time.perf_counter() - start
        answers = {row["rule_id"]: answer_of(row) for row in json.loads(printed)["results"]}
        return Trial(answers, {"seconds": seconds})

    # This is an extra run to warm up, because only an install's second run saves the archive of Java classes that
    # speeds up later starts.
    trial()
    return repeated(trial, repeats)
