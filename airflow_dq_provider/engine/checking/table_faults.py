"""The built-in checks, which need no rule: that a table has rows, that its records parse, and that it can be read."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from airflow_dq_provider.checks.base import Allowance, Evaluation, Outcome
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Count, Elsewhere, Measure
from airflow_dq_provider.checks.sql.columns import Kind
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading
from airflow_dq_provider.engine.reading.text.text_files import ENCODING_REMEDY, UNDECODED, raw_record_has
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, result_of
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.monitors import MONITOR_CHECK
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Action, Rule


def built_in_rule(table_name: str, fault: str, level: int, action: Action = Action.REPORT) -> Rule:
    """The critical rule under whose id, such as `orders:empty`, a built-in check reports."""
    rule_id, check = f"{table_name[: MAX_NAME_LENGTH - max(len(fault) + 1, 10)]}:{fault}", TABLE_FAULTS[fault]
    return Rule(rule_id=rule_id, rule_level=level, table_name=table_name, expectation_type=check, action=action)


def with_unreadable_reported_once(
    run: Run, results: Sequence[Result], faults: Sequence[Result]
) -> tuple[list[Result], list[Result]]:
    """Skip the monitors that could not read their table, and report their common error once, as a critical fault.

    Monitors are usually warnings, so their own errors would let a run pass although it saw none of the table. Returns
    the table's `results`, and a list with the new fault `<table>:unreadable`. That list is empty if no monitor had an
    error, or if one of `faults`, the table's failed built-in checks, already reports the error.
    """
    broken = [each for each in results if each.expectation_type == MONITOR_CHECK and each.status is Status.ERROR]
    if not broken:
        return [*results], []
    first, added = broken[0], []
    if not (fault := next((each for each in faults if each.status is Status.ERROR), None)):
        cause = str(first.message).removeprefix(f"rule {first.rule_id!r}: ")
        cause += ". Or give the table its own row in dq_tables, with another partition_column or monitor: false"
        rule = built_in_rule(first.table_name, "unreadable", first.rule_level)
        added = [fault := result_of(run, rule, Status.ERROR, message=cause)]
    skipped = {"status": Status.SKIPPED, "success": None, "message": f"the table cannot be read; see {fault.rule_id}"}
    return [each.model_copy(update=skipped) if each in broken else each for each in results], added


def has_rows(partition: Partition | None, table: Table) -> Evaluation:
    (count,) = yield (ALL_ROWS,)
    subject = f"the partition {partition.column}={partition.value}" if partition else "the table"
    remedy = f"{subject} has no rows; load it, or allow that with allow_empty in dq_tables"
    parts = partition.parts if partition and not table.is_blank else ()
    if not count and any(table.plain_column(part.column).kind is Kind.TEXT for part in parts):
        remedy += (
            ". The column is text: if its values look different, correct partition_format, or give the source a schema "
            "in which it is a timestamp"
        )
    return Outcome(count > 0, remedy, count, element_count=count)


def records_parse(dataset: Dataset, checked: Table) -> Evaluation:
    """Check that the dataset has no malformed record. For a query, its CSV and JSON sources are checked too."""
    reading = dataset.reading
    for parent in reading.parents:
        if not (outcome := (yield from records_parse(parent, checked))).success:
            return replace(outcome, message=f"in {parent.table.name}, {outcome.message}", failing_rows=None)
    remedies = {ENCODING_REMEDY: raw_record_has(UNDECODED), **reading.remedies}
    searches = reading.searches
    measures: list[Measure] = [ALL_ROWS, Count(reading.malformed), *(Count(each.suspects) for each in searches)]
    measures += [Count(all_of(reading.malformed, applies)) for applies in remedies.values()]
    if dataset.table is not checked:
        if reading.file_format not in ("csv", "json"):
            return Outcome(True)
        measures = [Elsewhere(dataset.table, measure) for measure in measures]
    count, malformed, *rest = yield measures
    suspects, remedy_counts = rest[: len(searches)], rest[len(searches) :]
    for search, suspected in zip(searches, suspects, strict=True):
        # A CSV record with an unclosed quote swallows the records after it. The source's filter may have removed that
        # record, so the raw text of a filtered source is searched even if none of its rows looks suspect.
        is_hidden = search.hides_records and reading.is_filtered
        if not malformed and (suspected or is_hidden):
            faults = dataset.tables.register(f"the text of {dataset.table.name}", Reading(search.faults()))
            (found,) = yield (Elsewhere(faults.table, ALL_ROWS),)
            if found := found if is_hidden else min(found, suspected):
                return _parse_outcome(found, max(count, found), search.cause, search.suspects)
    cause = "have too few or too many cells, or a value of the wrong type"
    if remedy_counts[0] == malformed:
        cause = "have bytes that are not of the file's encoding"
    remedy = "; ".join(compress(remedies, remedy_counts)) or "repair the file"
    return _parse_outcome(malformed, count, f"{cause}; {remedy}", reading.malformed)


def _parse_outcome(malformed: int, count: int, cause: str, rows: Sql) -> Outcome:
    """The outcome of the built-in check that records parse, when `malformed` of `count` records do not.

    It is a success if `malformed` is 0. `cause` ends the message, and `rows` is the SQL that picks out those records.
    """
    outcome = Allowance().share_outcome(count, 0, malformed, Count(rows))
    return replace(outcome, message=f"{malformed:,} of {count:,} records {cause}")
