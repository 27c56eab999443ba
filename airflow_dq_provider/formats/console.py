"""A report as text, for a terminal or a task's log."""

import shlex
from collections.abc import Iterable
from io import StringIO
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.outcomes import TABLE_FAULTS
from airflow_dq_provider.model.result import Result, Sample, Status, TableStats
from airflow_dq_provider.model.rule import Severity
from airflow_dq_provider.model.run import Report, Run
from airflow_dq_provider.model.settings import Settings

_MAX_OBSERVED_LENGTH = 200
_MOST_NEXT_STEPS = 20
_MOST_ROWS = 1000


def summary(report: Report) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in report.counts.items() if count)
    if muted := sum(result.muted and result.success is False for result in report.results):
        counts += f" ({muted} muted)"
    return printable(f"Run {report.run_id} {report.status}: {report.run.error or counts or 'no results yet'}")


def render_report(report: Report, *, problems_only: bool = False, width: int = 120) -> str:
    """A table of results by level, one of statistics, and the summary as its last line."""
    is_long = len(report.results) > _MOST_ROWS
    shown = [each for each in report.results if not ((problems_only or is_long) and each.status is Status.PASSED)]
    rows = [
        [str(result.rule_level), result.rule_id, result.table_name, _status(result), _finding(result)]
        for result in sorted(_worst(shown), key=lambda result: result.rule_level)
    ]
    table = render_table(["Level", "Rule", "Table", "Status", "Found"], rows, width) if rows else ""
    if len(rows) < len(shown if problems_only else report.results):
        table += f"{len(report.results) - len(rows):,} further results are not shown. `--format json` has them all.\n"
    stats = [_stats_row(each) for each in report.stats if each.dropped_percentage or not (problems_only or is_long)]
    headings = ["Table", "Partition", "Rows", "Failed a rule", "Kept"]
    return table + (f"\n{render_table(headings, stats, width)}\n" if stats else "") + summary(report)


def _worst(results: list[Result]) -> list[Result]:
    if len(results) <= _MOST_ROWS:
        return results
    ranked = sorted(results, key=lambda each: (each.success is not False, each.severity is not Severity.CRITICAL))
    return ranked[:_MOST_ROWS]


def dates(run: Run, settings: Settings) -> str:
    zone = ZoneInfo(settings.time_zone)
    reference = run.reference_date.astimezone(zone).strftime(settings.reference_date_format)
    started = run.started_at.astimezone(zone).strftime(settings.execution_date_format)
    return f"Reference date {reference}, started {started}"


def next_steps(results: Iterable[Result], *, is_stored: bool = True) -> list[str]:
    """For each failure, the command that fetches its rows, and its runbook."""
    steps = []
    for result in (result for result in results if result.success is False and not result.muted):
        lines, has_rows = [], result.unexpected_count and result.element_count
        if is_stored and has_rows and result.expectation_type not in TABLE_FAULTS.values():
            ids = [result.run_id, result.rule_id]
            lines.append(shlex.join(["dqctl", "rows", *["--"] * any(each.startswith("-") for each in ids), *ids]))
        if result.runbook_url:
            lines.append(f"Runbook of {result.rule_id}: {result.runbook_url}")
        steps += [lines] if lines else []
    return [printable(line) for lines in steps[:_MOST_NEXT_STEPS] for line in lines]


def render_samples(samples: Iterable[Sample]) -> str:
    return "\n".join(printable(f"{sample.rule_id}  {exact_json.dumps(sample.row_data)}") for sample in samples)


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
    if result.muted:
        return f"{result.status} (muted)"
    return result.status if result.success is not False else f"{result.status.upper()} ({result.severity})"


def _stats_row(stats: TableStats) -> list[str]:
    def share(count: int | None, percentage: float | None) -> str:
        return "" if count is None else f"{count:,} ({percentage or 0:.4g}%)"

    kept = share(stats.output_count, stats.output_percentage)
    kept += ", drop threshold reached" * stats.drop_threshold_reached
    failed = share(stats.error_count, stats.error_percentage)
    return [stats.table_name, stats.partition_value or "", f"{stats.input_count:,}", failed, kept]


def _finding(result: Result) -> str:
    if result.message:
        return result.message.removeprefix(f"rule {result.rule_id!r}: ")
    if result.observed_value is not None:
        return exact_json.dumps(result.observed_value)[:_MAX_OBSERVED_LENGTH]
    if result.element_count is None:
        return ""
    return f"{result.unexpected_count:,} unexpected in {result.element_count:,} rows"
