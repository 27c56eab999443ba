"""What `dqctl rows` and `dqctl explain` share: finding a stored result, and the settings that read its data."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq_provider.cli.options import option, pairs
from airflow_dq_provider.common.errors import UsageError, suggest

if TYPE_CHECKING:
    from airflow_dq_provider.results.result import Result
    from airflow_dq_provider.results.run import Report
    from airflow_dq_provider.rules.rulebook import RuleBook
    from airflow_dq_provider.settings.settings import Settings
    from airflow_dq_provider.store import Store

RunIdArgument = Annotated[str, typer.Argument(metavar="RUN_ID")]
RuleIdArgument = Annotated[str, typer.Argument(metavar="RULE_ID")]
MovedTablesOption = Annotated[list[str] | None, option("--table", "NAME=PATH", "Where the table's files are now.")]


def named_result(report: "Report", rule_id: str) -> "Result":
    results = {result.rule_id: result for result in report.results}
    if not (result := results.get(rule_id)):
        raise UsageError(f"Run {report.run_id!r} has no result of {rule_id!r}{suggest(rule_id, results) or '.'}")
    return result


def settings_of_run(settings: "Settings", report: "Report", moved_tables: list[str] | None) -> "Settings":
    """The settings with which to read a stored run's data again.

    Each source points at the files or the stream window that the run read, unless `--table` (`moved_tables`) says where
    the files are now.
    """
    from airflow_dq_provider.streams.window_run import narrowed_to_window

    paths = (report.run.given_tables or {}) | pairs("--table", moved_tables)
    return narrowed_to_window(settings.with_tables(paths), report)


def stored_table_options(store: "Store", variables: list[str] | None) -> "RuleBook":
    from airflow_dq_provider.rules.rule_sets import table_with
    from airflow_dq_provider.rules.rulebook import RuleBook

    known = pairs("--var", variables)
    return RuleBook(tables=[table_with(known, row) for row in store.read_rules().tables])


def note_other_variables(settings: "Settings", result: "Result") -> None:
    """Print a note to standard error if `--var` points the table's source at other data than the run checked.

    This is no error, because a variable may only say where the same files are now.
    """
    from airflow_dq_provider.settings.source_labels import source_label

    given = source_label(settings.variables_of_source(result.table_name))
    if given and result.source_variables and given != result.source_variables:
        note = f"The run read {result.table_name!r} with {result.source_variables}, and this command reads {given}."
        print(f"{note} To see the run's data, give --var the run's values.", file=sys.stderr)


def note_a_trial(report: "Report") -> dict[str, bool]:
    """If the run was a trial, print a note to standard error and return `{"is_trial": True}` for the JSON output.

    A trial is a run with other data or rules than the configured ones. For any other run the result is empty.
    """
    from airflow_dq_provider.reports import wording

    if not report.run.is_trial:
        return {}
    print(wording.TRIAL, file=sys.stderr)
    return {"is_trial": True}
