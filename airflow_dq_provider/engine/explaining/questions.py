"""What to look for in the data of a failed rule: its unexpected rows, or else the metric that has changed."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple, cast

from airflow_dq_provider.checks.base import CheckConfig, Conditional, Outcome
from airflow_dq_provider.checks.catalogue import distinct, statistics, volume
from airflow_dq_provider.checks.catalogue.trends import FollowsTrend
from airflow_dq_provider.checks.measures.kinds import Count, Duplicates, LaterCopies, Orphans, RowMeasure
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import DOUBLE, NUMBERS, TIMESTAMP, Kind
from airflow_dq_provider.checks.sql.elements import on_any_element
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, is_null, only, present, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import among
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.common.sql_tokens import tokens_of, with_whole_names
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.checking.rounds import advance, started
from airflow_dq_provider.engine.explaining.contrasts import Metric
from airflow_dq_provider.engine.explaining.scans import NO_NUMBER
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.results.result import Result

# For each aggregate check, the metric that `dqctl explain` examines when the check fails. A median, a quantile or a
# standard deviation cannot be added up from parts of the table, so the column's mean is examined in its place.
_MEASURED: dict[type[CheckConfig], str] = {
    volume.RowCountBetween: "row_count",
    volume.RowCountEqual: "row_count",
    volume.RowCountEqualOther: "row_count",
    volume.NonNullShare: "non_null_share",
    statistics.Min: "min",
    statistics.Max: "max",
    statistics.Sum: "sum",
    **dict.fromkeys((statistics.Mean, statistics.Median, statistics.Stdev, statistics.Quantiles), "mean"),
}
_AVERAGES = ("mean", "median", "stdev")
_AGGREGATES = {"SUM": "sum", "AVG": "mean", "MEAN": "mean", "COUNT": "non_null_count"}


@dataclass(frozen=True)
class UnexpectedRows:
    """SQL conditions that select the rows to which a rule applies, the rows that it skips, and those that fail it."""

    covered: Sql
    # True for a row that the rule covers but does not judge, as a range check does not judge a null.
    missing: Sql
    failing: RowMeasure

    @property
    def flag(self) -> Sql:
        return on_any_element(self.failing.flag)

    @property
    def is_about_a_compound_key(self) -> bool:
        if isinstance(self.failing, Orphans):
            return len(self.failing.lookup.args) > 1
        return isinstance(self.failing, Duplicates | LaterCopies) and len(self.failing.keys) > 1


class Quantity(NamedTuple):
    """The metric, such as the sum of `amount`, by which a failed partition is compared with an earlier one."""

    metric: Metric
    label: str = ""  # The quantity's name in a message, such as "sum of amount".
    number: Sql = NO_NUMBER
    column: str | None = None


def rows_judged_by(check: Prepared, dataset: Dataset) -> UnexpectedRows:
    """Get the SQL conditions for the rows that a row check applies to, skips and fails, without counting those rows.

    A query is run only for what the conditions themselves need, such as the mean for a z-score.
    """
    measurer, evaluation, values = Measurer(dataset), started(check.evaluate, dataset.table), None
    while not isinstance(step := advance(evaluation, values), Outcome | RuleError):
        # The last thing that a row check asks Spark for is three counts: of all rows, skipped rows and failing rows.
        # Only the SQL conditions of those counts are needed here, so the check is stopped before they are computed.
        match step:
            case [Count(rows), Count(missing), Count(are_unexpected=True) | Duplicates() | LaterCopies() | Orphans()]:
                return UnexpectedRows(rows, missing, cast(RowMeasure, step[2]))
        measurer.take(step)
        values = [measurer.values[measure] for measure in step]
    if isinstance(step, RuleError):
        raise step
    return UnexpectedRows(covered_by(check.config, dataset.table), FALSE, step.failing_rows or Count(FALSE))


def rows_out_of_bounds(config: CheckConfig, result: Result, table: Table) -> UnexpectedRows | None:
    """The rows that would each be enough to fail a rule about the whole table, such as those above a maximum.

    None if the rule did not fail because of single rows.
    """
    if not (name := getattr(config, "column", None)) or table.is_in_array(name):
        return None
    value, measured = table.column(name), _measured(config)
    if isinstance(config, distinct.DistinctAgainstSet) and result.unexpected_count:
        passes = among(value, config.value_set, table.zone)
    elif measured in ("min", "max") and (bounds := _broken_bound(config, result, measured)):
        value = value.cast(TIMESTAMP if bounds.are_dates else DOUBLE) if value.kind is Kind.TEXT else value
        passes = bounds.test(value, table.zone)
    else:
        return None
    covered = covered_by(config, table)
    return UnexpectedRows(covered, is_null(value), Count(all_of(covered, present(value), untrue(passes))))


def _broken_bound(config: CheckConfig, result: Result, measured: str) -> Bounds | None:
    """The limit that single rows can break: the upper limit of a rule on a maximum, or the lower one of a minimum.

    None if the rule has no such limit, or if the stored result shows that the rule failed on its other limit.
    """
    limits = (None if each is None else Decimal(repr(each)) for each in (result.expected_min, result.expected_max))
    given = config.bounds if isinstance(config, statistics.Extreme) else Bounds(next(limits), next(limits))
    observed = result.metric_value
    if measured == "max" and given.high is not None:
        is_within = observed is not None and isinstance(given.high, Decimal) and observed < float(given.high)
        return None if is_within else replace(given, low=None)
    if measured == "min" and given.low is not None:
        is_within = observed is not None and isinstance(given.low, Decimal) and observed > float(given.low)
        return None if is_within else replace(given, high=None)
    return None


def covered_by(config: CheckConfig, table: Table) -> Sql:
    condition = config.row_condition if isinstance(config, Conditional) else None
    return on_any_element(condition.test(table)) if condition else TRUE


def quantity_of(config: CheckConfig, table: Table) -> Quantity:
    measured, name = _measured(config), getattr(config, "column", None)
    if expression := getattr(config, "expression", None):
        measured, name = _first_aggregate(expression, table)
    if measured == "row_count":
        return Quantity(Metric.ROWS)
    if not (measured and name) or table.is_in_array(name):
        return Quantity(Metric.OTHER)
    column, metric = table.column(name), Metric.SUM if measured.endswith(("sum", "count")) else Metric.MEAN
    if "null" in measured:
        counted, words = (present(column), "values") if measured.startswith("non") else (is_null(column), "nulls")
        label = f"{'count' if metric is Metric.SUM else 'share'} of {words} in {name}"
        return Quantity(metric, label, sql("IF({}, 1D, 0D)", counted), name)
    if measured not in ("sum", *_AVERAGES) or column.kind not in (*NUMBERS, Kind.TEXT):
        return Quantity(Metric.OTHER)
    number = column.cast(DOUBLE)
    # NaN and infinity are left out, as one of them would spoil every total.
    finite = only(number, sql("NOT isnan({0}) AND abs({0}) < {1}", number, math.inf))
    return Quantity(metric, f"{metric.name.lower()} of {name}", finite, name)


def _measured(config: CheckConfig) -> str | None:
    return config.measured if isinstance(config, FollowsTrend) else _MEASURED.get(type(config))


def _first_aggregate(expression: str, table: Table) -> tuple[str | None, str | None]:
    """The metric and the column of the first `sum(column)`, `avg(column)` or `count(column)` in a SQL expression.

    For example, `sum(paid) > 0` gives ("sum", "paid"). An expression that is just `count(*)` gives ("row_count", None),
    and one with no such aggregate gives (None, None).
    """
    tokens = with_whole_names(tokens_of(expression))
    for function, opening, argument, closing in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if function.word in _AGGREGATES and (opening.word, closing.word) == ("(", ")"):
            if argument.is_name and table.find(argument.text):
                return _AGGREGATES[function.word], argument.text
            if function.word == "COUNT" and len(tokens) == 4:
                return "row_count", None
    return None, None


def columns_judged(check: Prepared) -> list[str]:
    """The names of the columns that a rule may judge: its own columns, and every name in its `expression`.

    The list may therefore include names that are not columns.
    """
    expression: Any = check.rule.kwargs.get("expression")
    words = with_whole_names(tokens_of(expression)) if isinstance(expression, str) else []
    return [*check.rule.columns, *(token.text for token in words if token.is_name)]
