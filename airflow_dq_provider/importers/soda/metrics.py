"""Converting the Soda checks that compare a metric with a threshold, such as `missing_percent(email) < 5%`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.limits import count_limits, is_upper_limit, value_limits
from airflow_dq_provider.importers.plain_queries import PlainQuery
from airflow_dq_provider.importers.soda import trends, validity
from airflow_dq_provider.importers.soda.check import ALERTS, Draft, SodaCheck
from airflow_dq_provider.importers.soda.names import NAME, NAMES, Column, columns_in, is_column
from airflow_dq_provider.importers.soda.thresholds import before_rounding, thresholds_of
from airflow_dq_provider.importers.soda.validity import Validity
from airflow_dq_provider.importers.sql_text import bracketed

METRIC_LINE = re.compile(
    rf"(?:{trends.PREFIX})?(?P<metric>{NAME})(?:\s*\(\s*(?P<arguments>{NAMES})\s*\))?"
    r"\s*(?P<threshold>(?:[<>=!]|(?:not\s+)?between\b).*)?"
)

# For each of Soda's statistics: the Spark SQL that computes it, and the built-in check for it, if there is one.
_STATISTICS = {
    "min": ("min({})", "expect_column_min_to_be_between"),
    "max": ("max({})", "expect_column_max_to_be_between"),
    "sum": ("sum({})", "expect_column_sum_to_be_between"),
    "avg": ("avg({})", "expect_column_mean_to_be_between"),
    "stddev": ("stddev_samp({})", "expect_column_stdev_to_be_between"),
    "stddev_samp": ("stddev_samp({})", "expect_column_stdev_to_be_between"),
    "stddev_pop": ("stddev_pop({})", None),
    "variance": ("var_samp({})", None),
    "var_samp": ("var_samp({})", None),
    "var_pop": ("var_pop({})", None),
    "min_length": ("min(length({}))", None),
    "max_length": ("max(length({}))", None),
    "avg_length": ("avg(length({}))", None),
}
_COUNTS = [f"{kind}_{unit}" for kind in ("missing", "invalid", "duplicate") for unit in ("count", "percent")]
_PERCENTILES = ("percentile", "percentile_disc")
_METRICS = ["row_count", "valid_count", *_COUNTS, *_STATISTICS, *_PERCENTILES]


class Metric(NamedTuple):
    """The ways in which a rule can measure one Soda metric. The check's thresholds decide which is used."""

    draft: Draft  # The rule that measures the Soda metric, before the check's thresholds are added.
    # The kwargs with which a trend rule, which compares a metric with its history, measures this Soda metric. None if
    # no trend rule can measure it.
    for_trends: dict[str, str] | None = None
    counts_rows: bool = False  # Whether the metric is a count of bad rows or values, such as `missing_count`.
    is_percent: bool = False
    # Set only if the Soda metric is a query `SELECT count(*) ... WHERE ...`: a rule that reports the counted rows as
    # unexpected. That rule is used instead of `draft` if the threshold is only a maximum, because it can show the rows
    # as samples.
    counted_rows: Draft | None = None

    def in_place_of(self, query: PlainQuery) -> "Metric":
        return self._replace(draft=self.draft.in_place_of(query))


def metric_check(check: SodaCheck, line: re.Match[str]) -> Iterator[Draft]:
    name = line["metric"]
    own_keys = [f"{name} {way}" for way in ("expression", "query", "sql_file")]
    # Soda's `failed rows query` only chooses which rows Soda shows as samples, so it is accepted and ignored.
    for_samples = ["failed rows query", "failed rows sql_file"]
    if name == "distribution_difference":
        raise Unsupported("its reference file is not read; use expect_column_kl_divergence_to_be_less_than")
    if name.startswith("$"):
        raise Unsupported("check templates are not part of Soda Core; write out the template's query")
    check.allow_keys(*ALERTS, "filter", *validity.KEYS, *own_keys, *for_samples, *trends.keys_for(line))
    yield with_thresholds(check, line, _metric(check, name, check.filled(line["arguments"] or "")))


def with_thresholds(check: SodaCheck, line: re.Match[str], metric: Metric) -> Draft:
    """Return the rule that measures a Soda check's metric, with the check's thresholds and severity added.

    A `change` or `anomaly` check compares the metric with its history, and so becomes a trend rule instead.
    """
    if line["change"] or line["anomaly"]:
        return trends.trend_rule(check, line, metric.draft, metric.for_trends)
    thresholds = thresholds_of(check, line["threshold"])
    if metric.counts_rows and not metric.is_percent and "%" in f"{line['threshold']}{[*map(check.config.get, ALERTS)]}":
        check.note(f"as in Soda, the % is ignored, since {line['metric']} is a count")
    thresholds = thresholds.changed_by(before_rounding) if metric.is_percent else thresholds
    severity, allowance = count_limits(**thresholds._asdict())
    if metric.counted_rows and is_upper_limit(allowance):
        return replace(metric.counted_rows, kwargs=metric.counted_rows.kwargs | allowance, severity=severity)
    severity, limits = (count_limits if metric.counts_rows else value_limits)(**thresholds._asdict())
    return replace(metric.draft, kwargs=metric.draft.kwargs | limits, severity=severity)


def aggregate_metric(expression: str, kwargs: dict[str, Any], column: str | None = None) -> Metric:
    measured = {"expression": expression}
    return Metric(Draft("expect_aggregate_to_be_between", measured | kwargs, column), measured)


def _metric(check: SodaCheck, name: str, arguments: str) -> Metric:
    query = check.query(name)
    if (query or f"{name} expression" in check.config) and "filter" in check.config:
        raise Unsupported("Soda applies no `filter` to a metric's own SQL; move the condition into that SQL")
    if query and (plain := check.as_plain_query(query)) and not plain.keys and (measured := plain.aggregate()):
        rows = Draft("expect_rows_to_satisfy", plain.row_test, query=plain)
        metric = aggregate_metric(measured, {}).in_place_of(plain)
        return metric._replace(counted_rows=rows) if plain.counts_rows and plain.condition else metric
    if query:
        return Metric(Draft("expect_query_result_to_be_between", {"query": query}))
    if check.table is None:
        raise Unsupported(f"outside `checks for DATASET`, a metric needs a query; add `{name} query`")
    if f"{name} expression" in check.config:
        return aggregate_metric(check.sql(check.config[f"{name} expression"], f"{name} expression"), check.row_filter())
    if name not in _METRICS:
        raise Unsupported(f"there is no metric {name!r}{suggest(name, _METRICS) or f'; add `{name} expression`'}")
    if name == "row_count":
        return Metric(Draft("expect_table_row_count_to_be_between", check.row_filter()), {"metric": "row_count"})
    if name in _PERCENTILES:
        return _percentile(check, arguments)
    is_percent = name.endswith("_percent")
    if name.startswith("duplicate") and (columns := columns_in(arguments)):
        for_trends = None if is_percent or columns[1:] else {"metric": "repeated_value_count"}
        return Metric(_repeated_values(check, columns), for_trends, True, is_percent)
    if not re.fullmatch(NAME, arguments):
        raise Unsupported(f"{name} takes one column, as in {name}(amount); write one check for each column")
    values = Validity.of(check, _column_or_expression(check, arguments))
    if name in _STATISTICS:
        return _statistic(check, name, values)
    if name == "valid_count":
        return aggregate_metric(f"count_if({values.is_valid})", check.row_filter(), values.column.name)
    if name.startswith("missing"):
        draft, count = values.missing_rows(), f"count_if({values.is_missing})"
    else:
        draft, count = values.invalid_rows(), f"count_if(({values.is_not_invalid}) IS NOT TRUE)"
    aggregate = f"round(100 * {count} / greatest(count(*), 1), 2)" if is_percent else count
    return Metric(replace(draft, kwargs=draft.kwargs | check.row_filter()), {"expression": aggregate}, True, is_percent)


def _column_or_expression(check: SodaCheck, argument: str) -> Column:
    """Parse the argument of a Soda metric, such as `total` in `avg(total)`, into a column or an SQL expression.

    Soda pastes the argument into SQL, so it may be an expression with no spaces, such as `total::float`.
    """
    return (
        columns_in(argument)[0] if is_column(argument) else Column("", bracketed(check.sql(argument, "its argument")))
    )


def _repeated_values(check: SodaCheck, columns: list[Column]) -> Draft:
    """The rule for Soda's `duplicate_count` or `duplicate_percent` on these columns.

    As in Soda, each repeated value counts once, and a row is skipped if any of the columns is null.
    """
    kwargs = {"count_distinct": True, **check.row_filter()}
    if len(columns) == 1:
        return Draft("expect_column_values_to_be_unique", kwargs, columns[0].name)
    key = {"column_list": [column.name for column in columns], "ignore_row_if": "any_value_is_missing"}
    return Draft("expect_compound_columns_to_be_unique", key | kwargs)


def _valid_rows(check: SodaCheck, values: Validity) -> dict[str, str]:
    return check.row_filter(values.is_valid if values.settings else None)


def _statistic(check: SodaCheck, name: str, values: Validity) -> Metric:
    template, built_in = _STATISTICS[name]
    # Soda's length metrics measure the stored text, even if a `valid format` makes other metrics read it as a number.
    value = values.column.sql if name.endswith("_length") else values.value
    aggregate, rows = template.format(value), _valid_rows(check, values)
    if built_in and values.column.name and value == values.column.sql:
        return Metric(Draft(built_in, rows, values.column.name), {"expression": aggregate})
    return aggregate_metric(aggregate, rows, values.column.name)


def _percentile(check: SodaCheck, arguments: str) -> Metric:
    if not (found := re.fullmatch(rf"({NAME})\s*,\s*(\d?\.?\d+)", arguments)):
        raise Unsupported("percentile takes a column and a share, as in percentile(amount, 0.95)")
    values = Validity.of(check, *columns_in(found[1]))
    if values.value != values.column.sql:
        raise Unsupported("a percentile of formatted text cannot be taken; store the column as a number")
    kwargs = {"quantile": float(found[2]), **_valid_rows(check, values)}
    for_trends = {"expression": f"percentile_disc({found[2]}) WITHIN GROUP (ORDER BY {values.value})"}
    return Metric(Draft("expect_column_quantile_to_be_between", kwargs, values.column.name), for_trends)
