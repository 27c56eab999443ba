"""Collecting samples: a few of the rows that failed each rule."""

from collections.abc import Sequence

from airflow_dq_provider.checks.registry import grouping_of
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, any_of, only, quoted
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.checking.failing_rows import RAW_RECORD_SHOWN, Failing, as_json, flags_of, key_fields
from airflow_dq_provider.engine.measuring.computed_columns import rows_of
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Dataset
from airflow_dq_provider.engine.runtime.slow_reader import with_either_reader
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.rules.rule import Rule

_RULES_A_QUERY = 40
_FEWEST_ROWS_A_QUERY = 2000


def sampled(run_id: str, dataset: Dataset, failing: Sequence[Failing]) -> list[Sample]:
    """Collect a few failing rows of each rule.

    One query serves many rules, and stops at a limit of rows. The rules that it leaves short of samples get another
    query, without the rules that have enough. A rule with `group_by` is sampled in its failed groups, if it has any.
    """
    failing = [each.in_failed_groups or each for each in failing]
    wanted = {each: min(each.count, dataset.tables.settings.samples.size) for each in failing}
    flags = dict(zip(failing, flags_of(dataset, failing), strict=True))
    keys = key_fields(dataset) if failing else []
    found: dict[Failing, list[str]] = {}
    while lacking := [each for each in failing if each not in found][:_RULES_A_QUERY]:
        limit = max(2 * sum(wanted[each] for each in lacking), _FEWEST_ROWS_A_QUERY)
        cells = (
            only(as_json(dataset.frame, _shown_columns(dataset.table, keys, each.rule)), flags[each])
            for each in lacking
        )
        frame = rows_of(dataset, any_of(*(flags[each] for each in lacking)))
        query = frame.selectExpr(*(f"{cell.text} AS c{place}" for place, cell in enumerate(cells)))
        rows = with_either_reader(dataset.tables.spark, query.take, limit)
        for place, each in enumerate(lacking):
            rule_rows = [row[place] for row in rows if row[place] is not None]
            if len(rule_rows) >= wanted[each] or len(rows) < limit:
                found[each] = rule_rows[: wanted[each]]
    return [
        Sample(
            run_id=run_id, rule_id=each.rule.rule_id, table_name=each.rule.table_name, row_data=exact_json.loads(row)
        )
        for each in failing
        for row in found[each]
    ]


def _shown_columns(table: Table, keys: Sequence[str], rule: Rule) -> list[tuple[str, Sql]]:
    """The columns of a sample: the source's key fields, and the rule's columns with those of its `group_by`.

    If the rule names no column that the table has, all columns are shown. A malformed record also gets its raw text.
    """
    rule_columns = [name for name in rule.columns if table.find(name)] or table.readable_names
    by = grouping_of(rule)
    columns = {as_one_value(table.written(name)): name for name in [*keys, *rule_columns, *(by.group_by if by else ())]}
    raw = [(RAW_RECORD_SHOWN, Sql(quoted(RAW_RECORD)))] if rule.expectation_type == TABLE_FAULTS["malformed"] else []
    return [*((name, column) for column, name in columns.items()), *raw]
