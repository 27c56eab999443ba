"""The command `dqctl rows`, which reads a rule's failing rows again from the source."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    SparkOption,
    StoreOption,
    VariablesOption,
    read_settings,
    required_store,
    terminal_width,
)
from airflow_dq_provider.cli.stored_runs import (
    MovedTablesOption,
    RuleIdArgument,
    RunIdArgument,
    named_result,
    note_a_trial,
    note_other_variables,
    settings_of_run,
    stored_table_options,
)
from airflow_dq_provider.common.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.results.result import Result
    from airflow_dq_provider.results.run import Report

_PRINTED_BY_DEFAULT = 100
_MOST_PRINTED = 100_000


def rows(
    run_id: RunIdArgument,
    rule_id: RuleIdArgument,
    limit: Annotated[
        int | None, typer.Option(min=1, max=_MOST_PRINTED, metavar="N", help="Default: 100, or all for --output.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a new .csv or .jsonl file.")] = None,
    output_format: FormatOption = OutputFormat.TABLE,
    tables: MovedTablesOption = None,
    where: SparkOption = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Read the rows that fail a rule again from the source, with the rule and partition as they were run."""
    from airflow_dq_provider.engine.rereading import Rereading
    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.reports import wording
    from airflow_dq_provider.reports.console import printable

    if output and (output.suffix.lower() not in (".csv", ".jsonl") or output.exists() or not output.parent.is_dir()):
        raise UsageError("--output takes a .csv or .jsonl file that does not exist yet, in a folder that does.")
    settings = read_settings(config, store, variables)
    opened = required_store(settings)
    report = opened.named_report(run_id)
    result = _row_result(report, rule_id)
    note_other_variables(settings, result)
    settings, trial = settings_of_run(settings, report, tables), note_a_trial(report)
    failed_groups = [group for group in result.groups or () if group["status"] == "failed"]
    if failed_groups:
        print(printable(f"In the run, {wording.message(result)}"), file=sys.stderr)
    book = stored_table_options(opened, variables)
    with spark_session(where, settings, [result.table_name]) as spark:
        reading = Rereading(spark, settings, report, result, book)
        if output:
            shown = _write(output, reading.rows(limit))
        else:
            found = list(reading.rows(limit or _PRINTED_BY_DEFAULT))
            shown = len(found)
            heading = {"run_id": run_id, "rule_id": rule_id, "unexpected_count": reading.unexpected_count}
            heading |= {"groups": failed_groups} if result.groups else {}
            _print(heading | trial, found, output_format)
    has_changed = result.unexpected_count not in (reading.unexpected_count, None)
    changed = f"; the run found {result.unexpected_count:,}" if has_changed else ""
    print(f"{shown:,} of the {reading.count:,} rows that fail now{changed}.", file=sys.stderr)


def _row_result(report: "Report", rule_id: str) -> "Result":
    from airflow_dq_provider.checks.monitoring.equivalent_rules import as_explainable_rule, as_row_rule
    from airflow_dq_provider.results.rule_results import counts_rows
    from airflow_dq_provider.rules.monitors import MONITOR_CHECK

    result = named_result(report, rule_id)
    if of_a_monitor := as_row_rule(result):
        return of_a_monitor
    if not counts_rows(result):
        reason = result.message if result.success is None or result.status == "error" else "it judges the table whole"
        if result.groups and result.status == "failed":
            reason = f"it judges each group whole. In the run, {result.message}"
        elif result.expectation_type == MONITOR_CHECK and result.status == "failed":
            remedy = ". To see what changed, use `dqctl explain`" if as_explainable_rule(result) else ""
            reason = f"{result.message}{remedy}"
        raise UsageError(f"The rule {rule_id!r} has no failing rows: {reason}.")
    return result


def _print(heading: dict[str, Any], found: list[dict[str, Any]], output_format: OutputFormat) -> None:
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.reports.console import printable, render_table

    if output_format is OutputFormat.JSON:
        print(exact_json.dumps({**heading, "rows": found}))
    elif found:
        cells = [
            [value if isinstance(value, str) else exact_json.dumps(value) for value in row.values()] for row in found
        ]
        width = max(terminal_width(), 14 * len(found[0]))
        print(render_table([*map(printable, found[0])], cells, width), end="")


def _write(path: Path, found: Iterable[dict[str, Any]]) -> int:
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.common.user_files import writing
    from airflow_dq_provider.reports.sheets import csv_line

    count, is_csv = 0, path.suffix.lower() == ".csv"
    with writing(path, replace=False) as file:
        for count, row in enumerate(found, 1):
            if is_csv and count == 1:
                file.write(csv_line(row))
            file.write(csv_line(row.values()) if is_csv else f"{exact_json.dumps(row)}\n".encode())
    return count
