"""Deciding whether to check the rows whose partition column is null, or is text that is no date.

Such rows belong to no date's partition, so without an extra run no rule would ever see them.
"""

from collections import defaultdict
from dataclasses import replace

from airflow_dq_provider.checks.base import RowCheck
from airflow_dq_provider.checks.catalogue.outliers import SpreadCheck
from airflow_dq_provider.checks.catalogue.reconciliation import RowsMatch
from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.engine.checking.null_partition import may_have_null_rows
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, UNEXPECTED_ROWS
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.levels import in_sequence
from airflow_dq_provider.rules.null_partition import id_in_null_partition
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Rule, Scope, Severity, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.checked_partitions import CheckedPartition, runs_that_checked
from airflow_dq_provider.runner.fingerprints import Fingerprints
from airflow_dq_provider.runner.rechecks import due_tables
from airflow_dq_provider.runner.request import Request


def null_check(request: Request, rules: RuleBook, tables: Tables, run_id: str, report: Report) -> Request | None:
    """The request for an extra run, `run_id`, that checks the rows whose partition column is null.

    Returns None if no table has such rows that need checking. `report` and `tables` are those of the ordinary run. The
    tables are reused so that they need not be opened again.
    """
    book = _rules_for_null_rows(in_sequence(rules) if request.sequential else rules)
    request, date = replace(request, is_of_null_partition=True), tables.reference_date
    rules_of = defaultdict(list)
    for rule in book:
        rules_of[table_key(rule.table_name)].append(rule)
    partitions = {key: Partition.of(book.options_of(key), date, "UTC", is_null=True) for key in rules_of}
    places = [(key, partition) for key, partition in partitions.items() if partition]
    if not places:
        return None
    candidates = [
        CheckedPartition(request, book, key, rules_of[key], partition, date, checks)
        for (key, partition), checks in runs_that_checked(request, places).items()
    ]
    fingerprints = Fingerprints(request, book, tables.spark)
    failures = (each for each in report.results if each.success is False and not each.muted)
    empty = {table_key(each.table_name) for each in failures if each.expectation_type == TABLE_FAULTS["empty"]}

    def is_due(each: CheckedPartition) -> bool:
        if may_have_null_rows(tables, each.table, each.partition, has_failed_as_empty=each.table in empty):
            return each.is_due(fingerprints)
        # The table has no rows with a null partition now. If an earlier check of such rows failed, it is run once more,
        # so that passes replace those failures.
        ids = {rule.rule_id for rule in each.rules}
        return any(result.success is False and result.rule_id in ids for result in each.results)

    if not (due := due_tables(candidates, is_due, fingerprints, run_id)):
        return None
    book = book.only(lambda rule: table_key(rule.table_name) in due)
    return replace(request, chosen=book).with_run(fingerprints=fingerprints.of(book, date))


def _rules_for_null_rows(book: RuleBook) -> RuleBook:
    """The rules to run on rows whose partition is null: those that judge each row by itself.

    Each partitioned table also gets a warning rule, which reports that it has such rows at all.
    """
    of_partitions = [
        rule for rule in book if rule.scope is Scope.PARTITION and book.options_of(rule.table_name).partition_column
    ]
    rules = [
        rule.model_copy(update={"rule_id": id_in_null_partition(rule.rule_id)})
        for rule in of_partitions
        if _judges_single_rows(rule)
    ]
    left_out = [rule._replace(rule_id=id_in_null_partition(rule.rule_id)) for rule in book.left_out]
    lowest = sorted(of_partitions, key=lambda rule: rule.rule_level, reverse=True)
    warnings = {table_key(rule.table_name): rule for rule in lowest}
    return RuleBook([*rules, *(_warning(book, rule) for rule in warnings.values())], book.levels, book.tables, left_out)


def _judges_single_rows(rule: Rule) -> bool:
    """Whether the rule judges each row by itself, and not the partition as a whole, as a row count does."""
    if rule.expectation_type == UNEXPECTED_ROWS:
        return "{batch}" in str(rule.kwargs)
    check = registered_checks().get(rule.expectation_type)
    return bool(check and issubclass(check, RowCheck) and not issubclass(check, SpreadCheck | RowsMatch))


def _warning(book: RuleBook, of_lowest_level: Rule) -> Rule:
    """A warning rule that every row fails. Run on the rows whose partition is null, it reports how many there are."""
    name = of_lowest_level.table_name
    return Rule(
        rule_id=id_in_null_partition(name),
        rule_level=of_lowest_level.rule_level,
        table_name=name,
        expectation_type="expect_rows_to_satisfy",
        kwargs={"expression": "false"},
        severity=Severity.WARNING,
        description=f"Each row has a date in {book.options_of(name).partition_column}, and so is in a partition",
    )
