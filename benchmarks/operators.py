"""Time the work that the Airflow tasks do outside Spark, on a small and a very large project.

The operators and hooks are real. The task's context is the tests' fake one, and the program `true`, which does nothing,
replaces spark-submit.
"""

import json
import os
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.commands import (
    SIZES,
    made_up_report,
)
from benchmarks.projects import FEW, MOST, NONE, project
from benchmarks.work import BenchmarkError, medians
from benchmarks.workspace import run

# This import must come before any of Airflow, because it points AIRFLOW_HOME at a temporary folder.
Task = import_module("tests.airflow_side.tasks").Task

from airflow.sdk import Context  # noqa: E402
from airflow.sdk.exceptions import AirflowFailException  # noqa: E402

from airflow_dq_provider import DQRuleLevelOperator, DQVerdictSensor  # noqa: E402
from airflow_dq_provider.hooks.settings import TaskSettings  # noqa: E402
from airflow_dq_provider.launchers.remote import stored_report  # noqa: E402
from airflow_dq_provider.operators.waves import DQPlanOperator, DQPublishOperator, DQVerdictOperator  # noqa: E402
from airflow_dq_provider.results.run import Report  # noqa: E402
from airflow_dq_provider.runner.request import Request  # noqa: E402

Figures = Iterator[tuple[str, float]]

XCOM = "XCom"
WAVES = ["wave_1", "wave_2", "wave_3"]
DAG_FILES = {
    "Parse a DAG with the operator": "dq.DQRuleLevelOperator(task_id='dq', dag=DAG('checks'))",
    "Parse a DAG with the task group": "dq.DQTaskGroup(dag=DAG('checks'))",
    "Parse the factory's file, with a DAG for each table": "dq.dags_from_yaml('schedules.yaml')",
}
_PARSING = """
import time
import airflow.dag_processing.dagbag
from airflow.sdk import DAG
DAG('first')
start = time.perf_counter()
import airflow_dq_provider as dq
{}
print(time.perf_counter() - start)
"""


class WithoutSpark(DQRuleLevelOperator):
    """The operator with Spark left out: it submits to a program that does nothing, then stores made-up results.

    It notes the times before and after storing, so that the benchmark can leave that step out.
    """

    def __init__(self, *, failing: int, **kwargs: Any) -> None:
        super().__init__(spark_binary=shutil.which("true"), **kwargs)
        self.failing = failing
        self.submitted_at = self.stored_at = 0.0

    def launcher(self, context: Context, settings: TaskSettings) -> Any:
        submitting: Any = super().launcher(context, settings)

        def launch(request: Request) -> Report:
            submitting.submit(request)
            self.submitted_at = time.perf_counter()
            settings.store.finish_run(made_up_report(request.run, request.chosen or [], self.failing))
            self.stored_at = time.perf_counter()
            return stored_report(settings.store, request.run)

        return SimpleNamespace(launch=launch)


def checked(task: Any) -> tuple[float, float, Any]:
    """Run a `WithoutSpark` task, and return the seconds that it took before and after Spark's part, and its XCom."""
    start = time.perf_counter()
    with suppress(AirflowFailException):
        task.xcom["return_value"] = task.run()
    brief, operator = task.xcom["return_value"], task.operator
    if brief["status"] != ("failed" if operator.failing else "passed"):
        raise BenchmarkError(f"The task gave the wrong verdict: {brief}")
    return operator.submitted_at - start, time.perf_counter() - operator.stored_at, brief


def timed(task: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    returned = task.run()
    return time.perf_counter() - start, returned


def parsing(folder: Path) -> Figures:
    """Yield the seconds to parse each kind of DAG file, in a new process that has already imported Airflow.

    Airflow's own DAG processor has it imported too, so that import is not counted.
    """
    for name, code in DAG_FILES.items():
        printed = run(
            Path(sys.executable), "-c", _PARSING.format(code), folder=folder, variables={"AIRFLOW_HOME": str(folder)}
        )
        yield name, float(printed.split()[-1])


def single_operator() -> Figures:
    before, after, _ = checked(Task(WithoutSpark, failing=NONE, tables="lake.t1"))
    yield "The operator on one table", before + after
    before, after, _ = checked(Task(WithoutSpark, failing=FEW))
    yield "The operator on all, before Spark", before
    yield "After Spark, 1% failed", after
    _, after, brief = checked(Task(WithoutSpark, failing=MOST))
    yield "After Spark, 90% failed", after
    yield f"The operator's {XCOM}", len(json.dumps(brief))


def task_group() -> Figures:
    """Yield the timings of the tasks of a `DQTaskGroup` whose three levels run in sequence and all pass."""
    xcoms: dict[str, Any] = {}

    def in_group(operator: type, **arguments: Any) -> Any:
        task = Task(operator, **arguments)
        ti = task.context["ti"]
        states = dict.fromkeys(["plan", *(f"{wave}_0" for wave in WAVES)], "success")
        ti.get_task_states = lambda **_: {ti.run_id: states}
        ti.xcom_pull = lambda task_ids, **_: xcoms[task_ids]
        return task

    taken, xcoms["plan"] = timed(in_group(DQPlanOperator, wave_task_ids=WAVES, run_prefix="level_", sequential=True))
    yield "A group's `plan`", taken
    for (level,) in xcoms["plan"]:
        before, after, xcoms[level["task_id"]] = checked(in_group(WithoutSpark, failing=NONE, planned=level))
    yield "The last of its three levels", before + after
    taken, xcoms["publish"] = timed(in_group(DQPublishOperator, plan_task_id="plan", fixed_tasks=()))
    yield "Its `publish`", taken
    yield (
        "Its `verdict`",
        timed(in_group(DQVerdictOperator, plan_task_id="plan", fixed_tasks=(), publish_task_id=None))[0],
    )
    yield f"Its largest {XCOM}", max(len(json.dumps(each)) for each in xcoms.values())


def sensor() -> Figures:
    """Yield the timings of `DQVerdictSensor`. Call this after `task_group`, whose passing runs the sensor looks for."""
    for name, tables in {"The sensor on one table": "lake.t1", "The sensor on all": None}.items():
        yield name, timed(Task(DQVerdictSensor, tables=tables, deferrable=False, timeout=0))[0]


def figures(folder: Path) -> Figures:
    yield from parsing(folder)
    with (folder / "tasks.log").open("w") as log, redirect_stdout(log):
        yield from single_operator()
        yield from task_group()
        yield from sensor()


def lay_out_schedules(folder: Path, table_count: int) -> None:
    dags = {f"t{number}": {"cron": "0 6 * * *", "tables": f"lake.t{number}"} for number in range(table_count)}
    (folder / "schedules.yaml").write_text(json.dumps({"dags": dags}))


def main() -> None:
    cells: dict[str, list[str]] = defaultdict(list)
    for rule_count, table_count in SIZES.values():
        with project(rule_count, table_count) as folder:
            lay_out_schedules(folder, table_count)
            os.environ["AIRFLOW_CONN_DQ_DEFAULT"] = json.dumps({"conn_type": "sqlite", "host": f"{folder}/dq.db"})
            for name, figure in medians(partial(figures, folder)).items():
                cells[name].append(f"{figure:,} bytes" if name.endswith(XCOM) else f"{figure:.2f} s")
    print(f"| Work | {' | '.join(SIZES)} |\n|---|--:|--:|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
