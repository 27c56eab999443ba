"""A report as text, for a terminal or a task's log."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from io import StringIO
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.monitoring.equivalent_rules import as_explainable_rule
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.reports import wording
from airflow_dq_provider.reports.characters import visible
from airflow_dq_provider.results.overall import Overall
from airflow_dq_provider.results.result import Result, Sample, Status, TableStats
from airflow_dq_provider.results.run import Report, Run, RunStatus
from airflow_dq_provider.rules.monitors import MONITOR_CHECK
from airflow_dq_provider.rules.partitions import NULL_PARTITION
from airflow_dq_provider.rules.rule import Severity
from airflow_dq_provider.settings.settings import Settings

_MOST_NEXT_STEPS = 20
_MOST_ROWS = 1000
_MOST_GROUPS = 10  # The most failing groups that the text lists for one rule with `group_by`.
_SPACES = str.maketrans("\t\n\r", "   ")


def summary(report: Report) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in report.counts.items() if count)
    if muted := sum(result.muted and result.success is False for result in report.results):
        counts += f" ({muted} muted)"
    if late := [value for each in report.rechecks if not each.success for value in each.partitions.values()]:
        counts += f"; other partitions did not pass: {wording.first_few([*dict.fromkeys(late)])}"
    kind = "Trial run" if report.run.is_trial else "Run"
    return printable(f"{kind} {report.run_id} {report.status}: {report.run.error or counts or 'no results yet'}")


def overall_summary(reports: Sequence[Report]) -> list[str]:
    """A list with one line of text that gives the joint verdict of several runs, such as those of one DAG run.

    The list is empty if that line would only repeat the summary of a single run.
    """
    runs = Overall.of([report.run for report in reports])
    verdict = wording.STATES.get(runs.verdict, runs.verdict)
    return [f"Overall: {verdict}. {wording.overall(runs)}"] if runs.is_news else []


def render_report(report: Report, *, problems_only: bool = False, width: int = 120) -> str:
    """A run's report as text: tables of results, failing groups and row counts, unpublished outputs, and a summary.

    With `problems_only`, or with more than 1,000 results, the text is shortened: it leaves out the results that passed,
    and gives row counts only for tables that dropped rows. At most 1,000 results are shown. If the run also checked
    other partitions (`report.rechecks`), their problems come first.
    """
    rechecks = [
        f"{_recheck_heading(each)}\n{render_report(each, problems_only=True, width=width)}\n\n"
        for each in report.rechecks
    ]
    is_brief = problems_only or len(report.results) > _MOST_ROWS
    shown = [each for each in report.results if not (is_brief and each.status is Status.PASSED)]
    rows = [
        [
            str(result.rule_level),
            result.rule_id,
            result.table_name,
            wording.console_status(result),
            wording.finding(result),
        ]
        for result in sorted(_worst_that_fit(shown), key=lambda result: result.rule_level)
    ]
    table = render_table(["Level", "Rule", "Table", "Status", "Found"], rows, width) if rows else ""
    if len(rows) < len(shown if problems_only else report.results):
        table += f"{len(report.results) - len(rows):,} further results are not shown. `--format json` has them all.\n"
    groups = [[each.rule_id, *line] for each in shown for line in wording.failing_groups(each, _MOST_GROUPS)]
    table += f"\n{render_table(['Rule', 'Failing group', 'Found'], groups[:_MOST_ROWS], width)}" if groups else ""
    stats = [_stats_row(each) for each in report.stats if each.dropped_percentage or not is_brief]
    headings = ["Table", "Partition", "Rows", "Failed a rule", "Kept"]
    table += f"\n{render_table(headings, stats, width)}\n" if stats else ""
    withheld = (report.run.withheld_outputs or {}).items()
    notes = "".join(printable(f"{name} was not published: {why}.") + "\n" for name, why in withheld)
    return "".join(rechecks) + table + notes + summary(report)


def _recheck_heading(recheck: Report) -> str:
    if NULL_PARTITION in recheck.partitions.values():
        return printable(f"Rows whose partition is null: {wording.first_few([*recheck.partitions])}")
    places = [f"{table} {value}" for table, value in recheck.partitions.items()]
    return printable(f"Checked again: {wording.first_few(places) or recheck.run_id}")


def render_range(report: Report, *, width: int = 120) -> str:
    """The text for a check of a range of dates: each run's problems and summary, and then how many runs passed."""
    texts = [render_report(each, problems_only=True, width=width) for each in report.runs_of_range]
    return "\n".join([*(f"\n{text}\n" if "\n" in text else text for text in texts), range_summary(report)])


def range_summary(report: Report) -> str:
    counts = Counter(each.status for each in report.runs_of_range)
    words = {RunStatus.PASSED: "passed", RunStatus.FAILED: "failed", RunStatus.ERROR: "crashed"}
    found = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
    return f"Runs of the range: {found}."


def _worst_that_fit(results: list[Result]) -> list[Result]:
    if len(results) <= _MOST_ROWS:
        return results
    ranked = sorted(results, key=lambda each: (each.success is not False, each.severity is not Severity.CRITICAL))
    return ranked[:_MOST_ROWS]


def dates(run: Run, settings: Settings) -> str:
    """A line of text with the run's reference date and the time at which the run started.

    If the setting `reference_date_format` shows no time of day, the time is added to the reference date, unless that is
    at midnight or equals the run's start.
    """
    zone, pattern = ZoneInfo(settings.time_zone), settings.reference_date_format
    moment = run.reference_date.astimezone(zone)
    hides_time = moment.strftime(pattern) == datetime.combine(moment.date(), time(), zone).strftime(pattern)
    adds_time = hides_time and moment.time() != time() and run.reference_date != run.started_at
    reference = moment.strftime(f"{pattern} %H:%M:%S" if adds_time else pattern)
    started = run.started_at.astimezone(zone).strftime(settings.execution_date_format)
    return f"Reference date {reference}, started {started}"


def next_steps(results: Sequence[Result], *, is_stored: bool = True) -> list[str]:
    """The lines that tell a user what to do next, for at most 20 failures that are not muted.

    If the run is in the store (`is_stored`), a failure with failing rows gets the `dqctl rows` command that lists them,
    and a monitor's last failure gets `dqctl explain` and `dqctl accept`. A failure whose rule has a runbook gets the
    runbook's URL.
    """
    steps, last = [], {result.rule_id: result for result in results}
    for result in (result for result in results if result.success is False and not result.muted):
        of_monitor = _monitor_commands(result) if result is last[result.rule_id] else []
        commands = [wording.rows_command(result), *of_monitor] if is_stored else []
        runbook = result.runbook_url and f"Runbook of {result.rule_id}: {result.runbook_url}"
        if lines := [line for line in (*commands, runbook) if line]:
            steps.append(lines)
    return [printable(line) for lines in steps[:_MOST_NEXT_STEPS] for line in lines]


def _monitor_commands(result: Result) -> list[str]:
    if result.expectation_type != MONITOR_CHECK or result.status != "failed":
        return []
    run_id, rule_id = shlex.quote(result.run_id), shlex.quote(result.rule_id)
    explain = [f"To look for the cause: dqctl explain {run_id} {rule_id}"] if as_explainable_rule(result) else []
    accept = [f"If this change is meant: dqctl accept {rule_id} --run {run_id} --reason TEXT"]
    return explain if result.is_trial else explain + accept


def render_samples(samples: Iterable[Sample]) -> str:
    return "\n".join(printable(f"{sample.rule_id}  {exact_json.dumps(sample.row_data)}") for sample in samples)


def render_table(headings: list[str], rows: list[list[str]], width: int = 120) -> str:
    # `rich` is imported here because it is slow to import, and a run that prints JSON does not need it.
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = StringIO()
    Console(file=text, width=width, color_system=None).print(table)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def printable(text: str) -> str:
    """Make text safe to print: tabs and line breaks become spaces, and other invisible characters are escaped.

    Text from the checked data then cannot move the terminal's cursor or forge a log line.
    """
    return visible(text).translate(_SPACES)


def _stats_row(stats: TableStats) -> list[str]:
    def share(count: int | None, percentage: float | None) -> str:
        return "" if count is None else f"{count:,} ({percentage or 0:.4g}%)"

    kept = share(stats.output_count, stats.output_percentage)
    kept += ", drop threshold reached" * stats.drop_threshold_reached
    failed = share(stats.error_count, stats.error_percentage)
    return [stats.table_name, stats.partition_value or "", f"{stats.input_count:,}", failed, kept]
