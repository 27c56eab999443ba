"""Time each command that starts no Spark, as a whole process, on a small project and on a very large one."""

import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_dq_provider.formats.exact_yaml import yaml_text
from airflow_dq_provider.model.outcomes import result_of
from airflow_dq_provider.model.result import Status
from airflow_dq_provider.model.run import Report, Run
from airflow_dq_provider.store import Store
from benchmarks.workspace import OUR_PROGRAMS, run

SIZES = {"40 rules, 3 tables": (40, 3), "40,000 rules, 3,000 tables": (40_000, 3_000)}
DAYS = 7
COMMANDS = (
    "--help",
    "doctor",
    "rules validate rules.yaml",
    "rules import rules.yaml",
    "rules export",
    "mute --rule-id r1 --until 2999-01-01 --reason timing",
    "results",
    "results --format json",
    "report --output report.html",
    "report --since 30d --by owner",
    "results prune --older-than 3d --dry-run",
)


def lay_out(folder: Path, rule_count: int, table_count: int) -> None:
    """The rules, and a week of their results in which one in a hundred fails."""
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
    run(OUR_PROGRAMS / "dqctl", "rules", "import", "rules.yaml", folder=folder)
    store = Store(f"sqlite:///{folder}/dq.db")
    book = store.read_rules()
    for day in range(DAYS):
        begun = store.begin_run(Run(reference_date=datetime.now(UTC) - timedelta(days=DAYS - day)))
        results = (
            result_of(begun, rule, Status.FAILED if bad else Status.PASSED, element_count=1000, unexpected_count=bad)
            for number, rule in enumerate(book)
            for bad in [int(number % 100 == day)]
        )
        store.finish_run(Report.judged(begun, results))


def seconds(command: str, folder: Path) -> float:
    start = time.perf_counter()
    run(OUR_PROGRAMS / "dqctl", *command.split(), folder=folder)
    return time.perf_counter() - start


def main() -> None:
    cells: dict[str, list[str]] = {command: [] for command in COMMANDS}
    for size in SIZES.values():
        with TemporaryDirectory() as name:
            lay_out(Path(name), *size)
            for command in COMMANDS:
                cells[command].append(f"{statistics.median(seconds(command, Path(name)) for _ in range(3)):.2f} s")
    print(f"| `dqctl` | {' | '.join(SIZES)} |\n|---|--:|--:|")
    for command, times in cells.items():
        print(f"| `{command}` | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
