"""The command `dqctl explain`, which looks in the checked data for the cause of a failure."""

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    SparkOption,
    StoreOption,
    VariablesOption,
    read_settings,
    required_store,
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


def explain(
    run_id: RunIdArgument,
    rule_id: RuleIdArgument,
    output_format: FormatOption = OutputFormat.TABLE,
    tables: MovedTablesOption = None,
    where: SparkOption = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Name the values, file or hour where a rule's bad rows gather, or what has changed since it last passed."""
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.engine.stored_run import StoredRun
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.results.run import Report
    from airflow_dq_provider.runner.explaining import explanation_of, why_not_explained

    configured = read_settings(config, store, variables)
    opened = required_store(configured)
    report = opened.named_report(run_id)
    result = named_result(report, rule_id)
    if reason := why_not_explained(result):
        raise UsageError(f"The rule {rule_id!r} has nothing to explain: {reason}.")
    settings, book = settings_of_run(configured, report, tables), stored_table_options(opened, variables)
    trial = note_a_trial(report)
    note_other_variables(configured, result)
    with spark_session(where, settings, [result.table_name]) as spark:

        def reopened(run: Report) -> StoredRun:
            # A failed run may be compared with an earlier run that passed. `--table` says where the failed run's data
            # is now, so the option applies to the earlier run only if both runs were given the same files.
            moved = tables if run.run.given_tables == report.run.given_tables else None
            return StoredRun(spark, settings_of_run(configured, run, moved), run, book)

        found = explanation_of(result, report, opened, reopened)
    if output_format is OutputFormat.JSON:
        causes = [cause.as_dict() for cause in found.causes]
        print(
            exact_json.dumps(
                {"run_id": run_id, "rule_id": rule_id, **trial, "summary": found.summary, "causes": causes}
            )
        )
    else:
        print(*map(printable, [found.summary, *(f"- {cause.text}" for cause in found.causes)]), sep="\n")
