"""The metrics that a trend rule can follow, such as the row count or a column's mean.

Where an ordinary check computes the same metric, both ask for the same aggregates, which are then computed only once.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from airflow_dq_provider.checks.base import Conditional, Evaluation, Outcome
from airflow_dq_provider.checks.catalogue import distinct, statistics, text
from airflow_dq_provider.checks.measures.kinds import Aggregate, Count, group_size
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.comparisons import key_of
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, is_null, only, present, sql

# A function that computes a metric, given the rule, the column's name and the table. It returns the metric as the
# `observed_value` of an outcome.
Take = Callable[[Conditional, str, Table], Evaluation]


@dataclass(frozen=True)
class Metric:
    take: Take
    synonyms: str = ""
    reads_text: bool = False  # True if the metric is taken on the values as text, as a length is.


def _rows(rule: Conditional, _: str, table: Table) -> Evaluation:
    (count,) = yield (Count(rule.rows(table)),)
    return Outcome(True, observed_value=count)


def _of_nulls(formula: Callable[[int, int], float]) -> Take:
    def take(rule: Conditional, column: str, table: Table) -> Evaluation:
        rows = rule.rows(table)
        count, nulls = yield Count(rows), Count(all_of(rows, is_null(table.column(column))))
        return Outcome(True, observed_value=formula(nulls, count))

    return take


def _duplicates(rule: Conditional, column: str, table: Table) -> Evaluation:
    value, rows = table.column(column), rule.rows(table)
    count, different = yield Count(all_of(rows, present(value))), distinct.distinct_count(value, rows)
    return Outcome(True, observed_value=count - different)


def _repeated_values(rule: Conditional, column: str, table: Table) -> Evaluation:
    value, rows = table.column(column), rule.rows(table)
    is_repeated = sql("{} > 1", group_size(all_of(rows, present(value))))
    (count,) = yield (distinct.distinct_count(value, rows, is_repeated),)
    return Outcome(True, observed_value=count)


def _aggregate(template: str, of: Callable[[Table, str], Sql]) -> Take:
    def take(rule: Conditional, column: str, table: Table) -> Evaluation:
        (found,) = yield (Aggregate(sql(template, only(of(table, column), rule.rows(table)))),)
        return Outcome(True, observed_value=found)

    return take


def _key_to_estimate(table: Table, column: str) -> Sql:
    if dialect.on_sail():
        raise dialect.not_on_sail("an estimate", "use the metric distinct_count")
    return key_of(table.column(column))


def _length(table: Table, column: str) -> Sql:
    written = table.written(column)
    # Null values are filtered out first, because without ANSI mode Spark gives a null array the size -1.
    return only(text.length_of(written), present(written))


def _observed_by(check: Callable[..., Conditional]) -> Take:
    return lambda rule, column, table: check(column=column, row_condition=rule.row_condition).evaluate(table)


ROW_COUNT = "row_count"
METRICS = {
    ROW_COUNT: Metric(_rows, "rows volume size num_rows record_count table_row_count"),
    "null_count": Metric(_of_nulls(lambda nulls, _: nulls), "nulls null_values"),
    "null_share": Metric(_of_nulls(lambda nulls, rows: nulls / (rows or 1)), "emptiness"),
    "null_percent": Metric(_of_nulls(lambda nulls, rows: 100 * nulls / (rows or 1))),
    "non_null_count": Metric(_of_nulls(lambda nulls, rows: rows - nulls), "count value_count"),
    "non_null_share": Metric(_of_nulls(lambda nulls, rows: (rows - nulls) / (rows or 1)), "completeness"),
    "distinct_count": Metric(
        _observed_by(distinct.DistinctCount), "distinct distinct_values cardinality n_distinct nunique"
    ),
    "approx_distinct_count": Metric(
        _aggregate("approx_count_distinct({}, 0.02)", _key_to_estimate), "approximate_distinct_values"
    ),
    "distinct_share": Metric(_observed_by(distinct.DistinctShare), "distinctness uniqueness"),
    "duplicate_count": Metric(_duplicates, "duplicates duplicate_values"),
    "repeated_value_count": Metric(_repeated_values),
    "min": Metric(_observed_by(statistics.Min), "min_number"),
    "max": Metric(_observed_by(statistics.Max), "max_number"),
    "sum": Metric(_observed_by(statistics.Sum), "total sum_number"),
    "mean": Metric(_observed_by(statistics.Mean), "avg_number"),
    "median": Metric(_observed_by(statistics.Median), "median_value"),
    "stdev": Metric(_observed_by(statistics.Stdev), "std stddev std_dev standard_deviation"),
    "mean_length": Metric(_aggregate("avg({})", _length), "avg_string", reads_text=True),
}

# Synonyms that users write in the names of metrics.
_SAME_WORDS = {
    word: meaning
    for meaning, words in {
        "share": "rate ratio fraction proportion",
        "percent": "percentage pct",
        "null": "missing nulls",
        "non": "not",
        "distinct": "unique",
        "mean": "avg average",
        "min": "minimum",
        "max": "maximum",
        "approx": "approximate",
        "row": "rows",
    }.items()
    for word in words.split()
}


def _spellings(name: str) -> list[object]:
    """Two keys under which to look up a metric's name, so that `NullRate` finds `null_share`.

    The first is the name's words joined. The second is the set of its words, with synonyms replaced and fillers such as
    "of" removed.
    """
    words = re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    meant = frozenset(_SAME_WORDS.get(word, word) for word in words) - {"of", "column"}
    return ["".join(words), meant - {"value", "values"} if len(meant) > 2 else meant]


# Maps each accepted spelling of a metric to its name in METRICS. If two metrics share a spelling, the earlier one wins.
_NAMES = {
    spelling: name
    for name, metric in reversed(METRICS.items())
    for synonym in (name, *metric.synonyms.split())
    for spelling in _spellings(synonym)
}


def metric_named(given: str) -> str | None:
    return next(filter(None, map(_NAMES.get, _spellings(given))), None)
