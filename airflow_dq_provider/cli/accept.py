"""The command `dqctl accept`, for a rule that compares a value with its history and fails after a real change.

The command makes the value that the rule last found the new normal, with which later runs are compared.
"""

from typing import Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    StoreOption,
    VariablesOption,
    option,
    pairs,
    read_settings,
    required_store,
)
from airflow_dq_provider.cli.stored_runs import named_result
from airflow_dq_provider.common.errors import UsageError


def accept(
    rule_id: Annotated[str, typer.Argument(metavar="RULE_ID", help="A trend rule or monitor that is failing.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the new level is right.")],
    run_id: Annotated[str | None, option("--run", "RUN_ID", "For a monitor. Default: its latest result.")] = None,
    table: Annotated[str | None, option("--only-table", "NAME", "If the rule fails on several tables.")] = None,
    groups: Annotated[
        list[str] | None, option("--group", "COLUMN=VALUE", "With group_by. Default: every group that fails.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="For the history. Default: your login.")] = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Make what a trend rule or monitor last found its new normal. Among several sources, choose one with --var."""
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.reports.wording import number, part
    from airflow_dq_provider.results.groups import label_of
    from airflow_dq_provider.rules.changes import Author
    from airflow_dq_provider.rules.monitors import MONITOR_CHECK
    from airflow_dq_provider.store import acceptances

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the new level is right.")
    settings = read_settings(config, store, variables)
    opened, author = required_store(settings), Author.of_this_process(by)
    if run_id:
        failure = named_result(opened.named_report(run_id), rule_id)
        if failure.expectation_type != MONITOR_CHECK:
            raise UsageError("--run is only for monitors. Leave it out to accept a trend rule's latest value.")
        if failure.is_trial or not acceptances.can_be_accepted(failure):
            raise UsageError(f"There is nothing to accept: {rule_id!r} did not fail in that run, or it was a trial.")
    else:
        failure = opened.read(lambda db: acceptances.failure_to_accept(db, rule_id, table, pairs("--var", variables)))
    failures = opened.read(lambda db: acceptances.values_to_accept(db, failure, pairs("--group", groups)))
    accepted = opened.write(
        lambda db: [acceptances.accept(db, each, reason.strip(), author, settings.time_zone) for each in failures]
    )
    for each, level in zip(failures, accepted, strict=True):
        where = " · ".join(filter(None, [part(each), *(label_of(group["key"]) for group in each.groups or ())]))
        normal = f"as the new normal of {rule_id}" + f" ({where})" * bool(where)
        if level:
            print(printable(f"Accepted {number(level.new_level)} {normal}, in place of {number(level.old_level)}."))
        else:
            print(printable(f"Accepted {normal}: {each.message}."))
    print("Run the rule again, or clear its task, to replace the failure.")
