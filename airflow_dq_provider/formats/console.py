"""A report as text, for a terminal or a task's log."""

from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.result import Result, Status
from airflow_dq_provider.model.run import Report

_MAX_OBSERVED_LENGTH = 200


def summary(report: Report) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in report.counts.items() if count)
    return printable(f"Run {report.run_id} {report.status}: {report.run.error or counts or 'no results yet'}")


def render_report(report: Report, *, problems_only: bool = False, width: int = 120) -> str:
    """A table of results by level, and the summary as its last line."""
    shown = [result for result in report.results if not (problems_only and result.status is Status.PASSED)]
    rows = [
        [str(result.rule_level), result.rule_id, result.table_name, _status(result), _finding(result)]
        for result in sorted(shown, key=lambda result: result.rule_level)
    ]
    table = render_table(["Level", "Rule", "Table", "Status", "Found"], rows, width) if rows else ""
    return table + summary(report)


def render_table(headings: list[str], rows: list[list[str]], width: int = 120) -> str:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = StringIO()
    Console(file=text, width=width, color_system=None).print(table)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def printable(text: str) -> str:
    """Users' text must not move the cursor or start a log line."""
    return "".join(character if character.isprintable() else " " for character in text)


def _status(result: Result) -> str:
    return result.status if result.success is not False else f"{result.status.upper()} ({result.severity})"


def _finding(result: Result) -> str:
    if result.message:
        return result.message.removeprefix(f"rule {result.rule_id!r}: ")
    if result.observed_value is not None:
        return exact_json.dumps(result.observed_value)[:_MAX_OBSERVED_LENGTH]
    if result.element_count is None:
        return ""
    return f"{result.unexpected_count:,} unexpected in {result.element_count:,} rows"
