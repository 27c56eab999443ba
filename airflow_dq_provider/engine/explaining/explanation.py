"""Explaining a failed result: what its failing rows have in common, or what has changed since the last good data."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from airflow_dq_provider.checks.base import RowCheck
from airflow_dq_provider.checks.catalogue.reconciliation import RowsMatch
from airflow_dq_provider.checks.catalogue.values import NotNull
from airflow_dq_provider.checks.measures.kinds import Count, Duplicates
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, any_of, literal, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking import failing_rows
from airflow_dq_provider.engine.checking.failing_rows import Failing
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.explaining import groups, questions, reconciling
from airflow_dq_provider.engine.explaining.attributes import texts_of
from airflow_dq_provider.engine.explaining.contrasts import Change, FailureRate, Metric, Side
from airflow_dq_provider.engine.explaining.earlier_data import Checked, is_same_data, previous_period
from airflow_dq_provider.engine.explaining.finder import Segment, find
from airflow_dq_provider.engine.explaining.groups import Counts, Focus
from airflow_dq_provider.engine.explaining.questions import Quantity, UnexpectedRows
from airflow_dq_provider.engine.explaining.scans import FIRST, MISSING, SECOND, Examined
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.row_files import with_file_column
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.reports import causes as words
from airflow_dq_provider.results.causes import Cause, Explanation
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.rules.rule import Scope


class _Opened(NamedTuple):
    check: Prepared | None  # The rule, ready to run. None for the built-in check of malformed records.
    dataset: Dataset  # The rows that the rule judged. For `stage: output`, the dropped rows are left out.


def explain(failed: Checked, last_good: Checked | None) -> Explanation:
    """Find the likely causes of a failed result.

    `last_good` is the rule's last result that passed before this failure, or None if the rule has never passed.
    """
    tables = failed.run.tables
    with run_settings(tables.spark, tables.settings), blaming():
        check, dataset = _open(failed)
        if check is None:
            # The cells of a malformed record are mostly read as nulls, so the only cause to look for is the file that
            # it is in.
            malformed = UnexpectedRows(TRUE, FALSE, Count(dataset.reading.malformed))
            return _explain_failing_rows(failed.result, dataset, malformed, dataset.table.column_names)
        if not (group := groups.group_to_explain(failed.result, check.config)):
            return _explain_rule(failed, check, dataset, last_good, None)
        focus, of_group = Focus(group, failed.result), failed._replace(result=groups.as_result(failed.result, group))
        found = _explain_rule(of_group, check, groups.rows_of_group(dataset, focus), last_good, focus)
        return replace(found, summary=words.in_group(group["key"], found.summary))


def _explain_rule(
    failed: Checked, check: Prepared, dataset: Dataset, last_good: Checked | None, focus: Focus | None
) -> Explanation:
    """Find the causes of a rule's failure.

    If one group of a rule with `group_by` is explained, `focus` is that group and `dataset` has only its rows.
    """
    if isinstance(check.config, RowsMatch) and reconciling.lacks_most(failed.result):
        other = with_file_column(dataset.tables.open(check.config.other_table, whole=check.rule.scope is Scope.TABLE))
        lacking = reconciling.rows_only_there(check.config, dataset.table, other.table)
        result = reconciling.as_result_of_other_table(failed.result)
        found = _explain_failing_rows(result, groups.rows_of_group(other, focus), lacking, [])
        return replace(found, summary=words.in_other_table(other.table.name, found.summary))
    rows: UnexpectedRows | None
    if isinstance(check.config, RowCheck):
        rows = questions.rows_judged_by(replace(check, group_by=None), dataset)
    elif not (rows := questions.rows_out_of_bounds(check.config, failed.result, dataset.table)):
        return _explain_change(failed, check, dataset, last_good or previous_period(failed), focus)
    # The columns that the rule checks are not tried as causes: "price is null" would only restate that a not-null rule
    # on price failed. The exception is a key of several columns, such as (shop, id), where `shop = 3` is a useful find.
    judged = [] if rows.is_about_a_compound_key else questions.columns_judged(check)
    return _explain_failing_rows(
        failed.result, dataset, rows, judged, focus, are_nulls=isinstance(check.config, NotNull)
    )


def _open(checked: Checked) -> _Opened:
    run, result = checked
    drop_results = run.drops_before(result)
    checks = run.prepared([*drop_results, result], result)
    dataset = with_file_column(run.open(result))
    check = checks.get(result.rule_id)
    if check and drop_results:
        drops = [checks[each.rule_id] for each in drop_results if each.rule_id in checks]
        flags = [dataset.reading.malformed, *(questions.rows_judged_by(each, dataset).flag for each in drops)]
        dataset = failing_rows.kept(dataset, [Failing(check.rule, Count(any_of(*flags)), 0)])
    return _Opened(check, dataset)


def _explain_failing_rows(
    result: Result,
    dataset: Dataset,
    rows: UnexpectedRows,
    left_out: list[str],
    focus: Focus | None = None,
    *,
    are_nulls: bool = False,
) -> Explanation:
    """Explain a failure by the column values that the failing rows have in common, ignoring the columns `left_out`."""
    side = sql("CASE WHEN {} THEN {} WHEN {} THEN {} ELSE {} END", rows.flag, FIRST, rows.missing, MISSING, SECOND)
    if result.element_count is None or result.unexpected_count is None:
        # The run did not count the failing rows, so guess that there is one for every 100 good rows. The sample then
        # takes failing rows at a much higher rate than good ones.
        sizes = (1, 100)
    else:
        sizes = result.unexpected_count, result.element_count - (result.missing_count or 0) - result.unexpected_count
    texts = texts_of(dataset, left_out, with_folders=True)
    examined = Examined(dataset, rows.covered, side, texts, sizes, are_sizes_known=result.element_count is not None)
    contrast = FailureRate(copies=2 if isinstance(rows.failing, Duplicates) else 1)
    whole, *segments = find([examined], contrast, nulls_are_symptoms=are_nulls)
    unexpected = int(whole.first.rows)
    found = [_cause(_values_of(each), each.rows, int(each.first.rows)) for each in segments]
    causes = [words.gathered(each, whole.rows, unexpected, are_nulls=are_nulls) for each in found]
    if focus and unexpected and not causes and (others := focus.counts_elsewhere()):
        inside = Counts(whole.rows, unexpected, whole.rows - unexpected - int(whole.second.rows))
        if focus.stands_out(inside, others, contrast):
            totals = whole.rows + others.element_count, unexpected + others.unexpected_count
            causes = [words.gathered(_cause(focus.group["key"], whole.rows, unexpected), *totals, are_nulls=are_nulls)]
    return Explanation(
        words.gathering_summary(result, whole.rows, unexpected, int(whole.second.rows), has_causes=bool(causes)),
        tuple(causes),
    )


def _explain_change(
    failed: Checked, check: Prepared, dataset: Dataset, earlier: Checked | None, focus: Focus | None
) -> Explanation:
    """Explain a failed count, aggregate or trend by the rows that differ most from those of an earlier partition."""
    if earlier is None or is_same_data(failed, earlier):
        return Explanation(words.NO_EARLIER_DATA)
    label = words.earlier_data(earlier.result, was_checked=earlier.result.run_id != failed.result.run_id)
    quantity = questions.quantity_of(check.config, dataset.table)
    parts = [_compared(failed, check, dataset, quantity, FIRST, focus)]
    try:
        earlier_check, earlier_dataset = _open(earlier)
        earlier_dataset = groups.rows_of_group(earlier_dataset, focus)
        earlier_quantity = questions.quantity_of(check.config, earlier_dataset.table)
        parts.append(_compared(earlier, earlier_check or check, earlier_dataset, earlier_quantity, SECOND, focus))
    except RuleError as error:
        return Explanation(words.unreadable(label, error))
    whole, *segments = find(parts, Change(quantity.metric))

    def changed(segment: Segment, terms: dict[str, Any]) -> Cause:
        now, usual = int(segment.first.rows), int(segment.second.rows)
        values = {"observed_value": _value(quantity, segment.first), "usual_value": _value(quantity, segment.second)}
        return _cause(terms, now, abs(now - usual), usual_count=usual, **values)

    overall = changed(whole, focus.group["key"] if focus else {})
    causes = [changed(each, _values_of(each)) for each in segments]
    if focus and not causes and focus.is_an_exception and _has_moved(overall, quantity):
        causes = [overall]
    return Explanation(
        words.change_summary(label, overall, quantity.label, has_causes=bool(causes)),
        tuple(words.changed(each, quantity.label) for each in causes),
    )


def _has_moved(change: Cause, quantity: Quantity) -> bool:
    """Whether the count, sum or mean of a cause's rows differs between the failed partition and the earlier one.

    A cause whose rows are in only one of the two partitions also counts as a difference.
    """
    if quantity.metric is Metric.ROWS or not (change.element_count and change.usual_count):
        return change.element_count != change.usual_count
    return not math.isclose(change.observed_value or 0, change.usual_value or 0)


def _compared(
    checked: Checked, check: Prepared, dataset: Dataset, quantity: Quantity, side: int, focus: Focus | None
) -> Examined:
    covered, stats = questions.covered_by(check.config, dataset.table), checked.run.stats_of(dataset.table.name)
    is_counted = stats and covered is TRUE and not focus and stats.partition_value == checked.result.partition_value
    size = stats.input_count if stats and is_counted else 0
    # Files are compared between the two partitions by name alone, as in `vendor_a.csv`. Their full paths include the
    # partition's folder, so those would always differ.
    texts = texts_of(dataset, [quantity.column] if quantity.column else [], with_folders=False)
    return Examined(dataset, covered, literal(side), texts, (size, size), size > 0, quantity.number)


def _value(quantity: Quantity, side: Side) -> float | None:
    if quantity.metric is Metric.MEAN and side.numbers:
        return float(side.mean)
    return float(side.total) if quantity.metric is Metric.SUM else None


def _values_of(segment: Segment) -> dict[str, Any]:
    return {term.attribute.name: term.attribute.value(term.text) for term in segment.terms}


def _cause(terms: dict[str, Any], rows: int, unexpected: int, **compared: Any) -> Cause:
    columns, values = [*terms], [*terms.values()]
    column, value = (columns[0], values[0]) if len(columns) == 1 else (columns, values)
    return Cause(column=column, value=value, element_count=rows, unexpected_count=unexpected, **compared)
