"""`dqctl results`."""

from shutil import get_terminal_size
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    StoreOption,
    read_settings,
    reporting_errors,
    required_store,
)
from airflow_dq_provider.model.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.model.run import Report
    from airflow_dq_provider.store import Store


@reporting_errors
def results(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="The run to show.")] = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the latest N runs.")] = None,
    output_format: FormatOption = OutputFormat.TABLE,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Show stored results: by default of the latest run, or of all runs of its DAG run."""
    from airflow_dq_provider.formats.console import render_report
    from airflow_dq_provider.model import exact_json

    if run_id is not None and last:
        raise UsageError("Give a RUN_ID or --last, not both.")
    reports = _chosen_reports(required_store(read_settings(config, store)), run_id, last)
    if output_format is OutputFormat.TABLE:
        width = get_terminal_size((120, 0)).columns
        print("\n\n".join(render_report(report, width=width) for report in reports) or "The store has no runs yet.")
    elif run_id is None:
        print(exact_json.dumps({"runs": [report.to_dict() for report in reports]}))
    else:
        print(exact_json.dumps(reports[0].to_dict()))


def _chosen_reports(store: "Store", run_id: str | None, last: int | None) -> list["Report"]:
    if run_id is not None:
        if report := store.read_report(run_id):
            return [report]
        raise UsageError(f"The store has no run {run_id!r}. See the latest with `dqctl results --last 10`.")
    runs = store.recent_runs(last or 1)
    if runs and not last and runs[0].dag_id and runs[0].dag_run_id:
        return sorted(store.reports_of_dag_run(runs[0].dag_id, runs[0].dag_run_id), key=lambda each: each.run.levels)
    return [report for run in reversed(runs) if (report := store.read_report(run.run_id))]
