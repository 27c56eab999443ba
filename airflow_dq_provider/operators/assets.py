"""Airflow asset events for the tables that passed their checks, on which other DAGs can be scheduled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from airflow.sdk import Asset, AssetAlias, Context

from airflow_dq_provider.results.gate import Gate
from airflow_dq_provider.results.merging import with_earlier_runs
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import FailOn, Report
from airflow_dq_provider.rules.rule import Rule, table_key

CHECKED_TABLES = AssetAlias("dq-checked-tables")


def checked_table(table_name: str) -> Asset:
    """The Airflow asset that gets an event when the table passes its checks. Use it in another DAG's `schedule`.

    The letter case of the table's name is ignored.
    """
    return Asset(f"dq.checked.{table_key(table_name.strip())}")


def publish_passed_tables(
    context: Context, rules: Iterable[Rule | Result], reports: Sequence[Report], fail_on: FailOn
) -> list[str]:
    """Emit an asset event for each table that passed, and return those tables.

    A table has passed once each of its rules has a result, and no result is a failure under `fail_on`. Nothing is
    emitted for a trial, which is a run with other data or rules than the configured ones.
    """
    if any(report.run.is_trial for report in reports):
        return []
    rule_ids = defaultdict(list)
    for rule in rules:
        rule_ids[table_key(rule.table_name)].append(rule.rule_id)
    # A task may also have checked earlier dates, as part of a range or to catch late data. Those results are merged in,
    # so that a table which failed on any date has not passed.
    gate = Gate((with_earlier_runs(report, "UTC") for report in reports), fail_on)
    passed = [table for table, ids in rule_ids.items() if not gate.failed(ids) and not gate.unchecked(ids)]
    for table in passed:
        extra = {"table": table, "reference_date": reports[0].run.reference_date.isoformat()}
        context["outlet_events"][CHECKED_TABLES].add(checked_table(table), extra={**extra})
    return passed
