"""Deciding which recent partitions a run checks again for late data, in tables that have the option `lookback`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from airflow_dq_provider.checks.catalogue.trends import TREND_CHECK
from airflow_dq_provider.rules.levels import in_sequence
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.ranges import partitions_in_lookback
from airflow_dq_provider.rules.rule import Rule, Scope, Severity, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.checked_partitions import CheckedPartition, runs_that_checked
from airflow_dq_provider.runner.fingerprints import Fingerprints
from airflow_dq_provider.runner.repairs_elsewhere import is_repaired_elsewhere
from airflow_dq_provider.runner.request import Request


def due_rechecks(request: Request, rules: RuleBook, fingerprints: Fingerprints) -> Iterator[tuple[datetime, RuleBook]]:
    """Yield the reference date and the rules for each recent partition that must be checked again, oldest first."""
    by_date = _recent_partitions(request, in_sequence(rules) if request.sequential else rules)
    for date, recent in sorted(by_date.items()):
        run_id = request.id_of_earlier_run(date)
        if due := due_tables(recent, lambda each: each.is_due(fingerprints), fingerprints, run_id):
            yield date, rules.only(partial(_is_rechecked, request, due))


def due_tables(
    candidates: list[CheckedPartition],
    is_due: Callable[[CheckedPartition], bool],
    fingerprints: Fingerprints,
    run_id: str,
) -> set[str]:
    """The lower-case names of the tables whose partitions among `candidates` the extra run `run_id` must check."""
    answers = zip(candidates, fingerprints.for_each(is_due, candidates), strict=True)
    due = {each.table for each, answer in answers if answer or is_repaired_elsewhere(each, fingerprints.spark)}
    return due and due | {
        each.table for each in candidates if each.table not in due and each.is_checked_along_with(run_id)
    }


def _is_rechecked(request: Request, tables: set[str], rule: Rule) -> bool:
    """Whether the rule is run when earlier partitions of these tables are checked again for late data.

    A rule that reads the whole table is about today, not about an earlier partition. It is repeated only if it must
    pass before the table's outputs are written, and never if it is a trend, whose history it would overwrite.
    """
    if table_key(rule.table_name) not in tables:
        return False
    source = request.settings.sources.get(request.settings.source_name(rule.table_name) or "")
    guards_outputs = bool(source and source.outputs) and rule.severity is Severity.CRITICAL
    return rule.scope is Scope.PARTITION or (guards_outputs and rule.expectation_type != TREND_CHECK)


def _recent_partitions(request: Request, rules: RuleBook) -> dict[datetime, list[CheckedPartition]]:
    """The recent partitions of tables with `lookback`, grouped by the reference date for checking them again."""
    zone, rules_of = request.settings.time_zone, defaultdict(list)
    for rule in rules:
        if rule.scope is Scope.PARTITION and table_key(rule.table_name) not in request.held_back:
            rules_of[table_key(rule.table_name)].append(rule)
    usual_dates = {
        (table, partition): date
        for table in rules_of
        if (options := rules.options_of(table)).lookback
        for partition, date in partitions_in_lookback(options, request.run.reference_date, zone).items()
    }
    found = defaultdict(list)
    for (table, partition), checks in runs_that_checked(request, usual_dates).items():
        # A partition is checked again with the reference date of its last check, because rules and paths may depend on
        # the exact date. That date is not used if it now selects another partition, as after a change of
        # `partition_offset`.
        dates = (run.reference_date for run in checks)
        picking = (date for date in dates if Partition.of(rules.options_of(table), date, zone) == partition)
        date = next(picking, usual_dates[table, partition])
        found[date].append(CheckedPartition(request, rules, table, rules_of[table], partition, date, checks))
    return found
