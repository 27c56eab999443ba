"""Time the `dqctl` commands, and the steps of a run, that need no Spark, on a small and a very large project."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.reports.console import render_report
from airflow_dq_provider.results.result import Status, TableStats
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.store import Store
from benchmarks.work import medians
from benchmarks.workspace import OUR_PROGRAMS, run

SIZES = {"40 rules, 3 tables": (40, 3), "40,000 rules, 3,000 tables": (40_000, 3_000)}
_ROWS = 1000
DAYS = 7
TIMED_ONCE_FROM = 5  # A command that takes more than this many seconds is timed only once.
COMMANDS = (
    "--help",
    "checks",
    "doctor",
    "rules validate rules.yaml",
    "rules validate",
    "rules import rules.yaml",
    "rules export",
    "rules export --force rules.csv",
    "rules export --force rules.xlsx",
    "rules import rules.csv",
    "rules import rules.xlsx",
    "mute --rule-id r1 --until 2999-01-01 --reason timing",
    "results",
    "results --format json",
    "report --output report.html",
    "report --output junit.xml",
    "report --output results.csv",
    "report --since 30d --by owner",
    "results prune --older-than 3d --dry-run",
    "store upgrade",
)

Timings = dict[str, Callable[[], object]]


def lay_out(folder: Path, rule_count: int, table_count: int) -> Store:
    """Create a project in `folder` with this many rules and tables and a week of results, and return its store."""
    rules = [
        {
            "rule_id": f"r{number}",
            "rule_level": number % 3 + 1,
            "table_name": f"lake.t{number % table_count}",
            "column_name": f"c{number // table_count}",
            "expectation_type": "expect_column_values_to_be_between",
            "kwargs": {"min_value": 0, "max_value": number},
        }
        for number in range(rule_count)
    ]
    tables = [{"table_name": f"lake.t{number}", "owner": f"team{number % 12}"} for number in range(table_count)]
    (folder / "rules.yaml").write_text(yaml_text({"rules": rules, "tables": tables}))
    dqctl("rules import rules.yaml", folder)
    store = Store(f"sqlite:///{folder}/dq.db")
    book = store.read_rules()
    for day in range(DAYS):
        stored_run(store, book, day)
    return store


def made_up_report(run: Run, rules: Iterable[Rule], failing: int, starting_at: int = 0) -> Report:
    """Make up a run's report without Spark, in which `failing` of every hundred rules have failed."""
    results = [
        result_of(run, rule, Status.FAILED if bad else Status.PASSED, element_count=_ROWS, unexpected_count=bad)
        for number, rule in enumerate(rules)
        for bad in [int((number - starting_at) % 100 < failing)]
    ]
    dates: dict[str, Any] = {"reference_date": run.reference_date, "execution_date": run.started_at}
    tables = dict.fromkeys(result.table_name for result in results)
    stats = [TableStats(run_id=run.run_id, table_name=name, input_count=_ROWS, **dates) for name in tables]
    return Report.judged(run, results, stats)


def stored_run(store: Store, book: RuleBook, day: int) -> Report:
    """Store a made-up run for one day of the past week, in which one rule in a hundred fails, and return its report."""
    begun = store.begin_run(Run(reference_date=datetime.now(UTC) - timedelta(days=DAYS - day)))
    report = made_up_report(begun, book, 1, starting_at=day)
    store.finish_run(report)
    return report


def dqctl(command: str, folder: Path) -> None:
    run(OUR_PROGRAMS / "dqctl", *command.split(), folder=folder)


def timings(store: Store, folder: Path) -> Timings:
    book, [report] = store.read_rules(), store.latest_reports()
    return {
        **{f"`{command}`": partial(dqctl, command, folder) for command in COMMANDS},
        "In a run: reading the rules": store.read_rules,
        "In a run: choosing a level": partial(Selection(levels=(1,)).choose, book, (), {}),
        "In a run: choosing a table": partial(Selection(tables=("lake.t1",)).choose, book, (), {}),
        "In a run: making and storing the results": partial(stored_run, store, book, DAYS),
        "In a run: printing them": partial(render_report, report),
    }


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _cell(work: Callable[[], object]) -> str:
    return f"{medians(lambda: [('', seconds(work))], TIMED_ONCE_FROM)['']:.2f} s"


def main() -> None:
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        folders = zip(map(Path, (small, large)), SIZES.values(), strict=True)
        projects = [timings(lay_out(folder, *size), folder) for folder, size in folders]
        print(f"| `dqctl` | {' | '.join(SIZES)} |\n|---|--:|--:|")
        for name in projects[0]:
            print(f"| {name} | {' | '.join(_cell(each[name]) for each in projects)} |", flush=True)


if __name__ == "__main__":
    main()
