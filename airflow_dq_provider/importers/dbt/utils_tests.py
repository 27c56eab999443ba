"""Converting the tests of the package dbt-utils. Each converter has the name and the arguments of its macro."""

from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from airflow_dq_provider.common.sql_tokens import tokens_of
from airflow_dq_provider.importers.dbt import generic_tests
from airflow_dq_provider.importers.dbt.arguments import (
    Column,
    ColumnOrExpression,
    Columns,
    Interval,
    Names,
    Operand,
    Reader,
    Sql,
    Table,
    Value,
    Values,
    ValueSet,
    duration,
)
from airflow_dq_provider.importers.dbt.failures import (
    Candidates,
    Check,
    DbtRange,
    check,
    group_summary,
    groups_unless,
    paired_groups,
    rows_unless,
)
from airflow_dq_provider.importers.dbt.freshness import stale_groups
from airflow_dq_provider.importers.sql_text import outer_words

# dbt-utils' test `equality` first casts numbers to a type with this many decimal places, and then rounds them to its
# `precision`. The imported rule rounds in the same two steps.
_NUMERIC_PLACES = 6
_ONE = Operand("1", Decimal(1))


def accepted_range(
    column_name: Column, min_value: Value | None = None, max_value: Value | None = None, inclusive: bool = True
) -> Candidates:
    return DbtRange(min_value, max_value, not inclusive).of_rows(column_name)


def expression_is_true(
    reader: Reader, expression: str, column_name: str | None = None, condition: Sql | None = None
) -> Candidates:
    """Convert dbt-utils' `expression_is_true`. On a column, `expression` is only the rest of the test, as in `> 0`.

    The argument `condition` exists only in dbt-utils before 1.0.
    """
    if column_name and (column := reader.term(column_name)).name:
        # A placeholder stands for the column while the SQL is translated to Spark's dialect. The column's name may
        # already be in Spark's backticks, which the warehouse's dialect could not parse.
        whole = reader.expression(f"dq_column {expression}").replace("dq_column", column.sql)
    else:
        whole = reader.expression(f"{column_name or ''} {expression}")
    return rows_unless(whole).where(condition)


def not_empty_string(column_name: Column, trim_whitespace: bool = True) -> Candidates:
    return rows_unless(f"trim({column_name}) != ''" if trim_whitespace else f"{column_name} != ''")


def not_accepted_values(reader: Reader, column_name: Column, values: Values, quote: bool = True) -> Candidates:
    return generic_tests.values_outside(
        column_name, ValueSet.read(values, reader, are_quoted=quote), are_forbidden=True
    )


def unique_combination_of_columns(
    reader: Reader, combination_of_columns: Names, quote_columns: bool = False
) -> Candidates:
    return generic_tests.repeated_combinations(
        [*map(ColumnOrExpression.named if quote_columns else reader.term, combination_of_columns)]
    )


def relationships_where(
    column_name: Column, to: Table, field: Column, from_condition: Sql | None = None, to_condition: Sql | None = None
) -> Candidates:
    return generic_tests.orphans(column_name, to, field, to_condition).where(from_condition)


def at_least_one(column_name: Column, group_by_columns: Columns = ()) -> Candidates:
    return DbtRange(_ONE, None).of_groups(f"count({column_name})", group_by_columns)


def not_constant(column_name: Column, group_by_columns: Columns = ()) -> Candidates:
    pass_or_fail = check("column_unique_value_count_to_be_between", column_name.name, must_be="!= 1")
    return groups_unless(
        f"count(DISTINCT {column_name}) != 1", group_by_columns, pass_or_fail if column_name.name else None
    )


def not_null_proportion(
    column_name: Column, at_least: Value, at_most: Value = _ONE, group_by_columns: Columns = ()
) -> Candidates:
    return DbtRange(at_least, at_most).of_groups(f"count({column_name}) / nullif(count(*), 0)", group_by_columns)


def recency(
    field: Column,
    datepart: str,
    interval: Interval,
    ignore_time_component: bool = False,
    group_by_columns: Columns = (),
) -> Candidates:
    as_type = "DATE" if ignore_time_component else "TIMESTAMP"
    return stale_groups(field, duration(interval, datepart), group_by_columns, ignore_future=False, as_type=as_type)


def sequential_values(
    column_name: Column, interval: Decimal = Decimal(1), datepart: str | None = None, group_by_columns: Columns = ()
) -> Candidates:
    if not column_name.name or (datepart and (interval % 1 or interval < 0)):
        raise ValueError("needs a column's name, and with a datepart a whole interval of 0 or more")
    step = duration(int(interval), datepart) if datepart else interval
    series = [each.key for each in group_by_columns]
    return Candidates(check("column_values_to_follow_previous", column_name.name, step=step, partition_by=series))


def mutually_exclusive_ranges(
    reader: Reader,
    lower_bound_column: Column,
    upper_bound_column: Column,
    partition_by: str = "",
    gaps: Literal["allowed", "not_allowed", "required"] = "allowed",
    zero_length_range_allowed: bool = False,
) -> Candidates:
    ranges = check(
        "ranges_to_not_overlap",
        start=lower_bound_column.key,
        end=upper_bound_column.key,
        partition_by=[reader.term(each).key for each in _split_at_commas(partition_by)],
        gaps=gaps,
        allow_zero_length=zero_length_range_allowed,
    )
    return Candidates(ranges)


def equal_rowcount(compare_model: Table, group_by_columns: Columns = ()) -> Candidates:
    pass_or_fail = check("table_row_count_to_equal_other_table", other_table_name=compare_model)
    return _compared_counts("abs(here - there)", compare_model, group_by_columns, pass_or_fail)


def fewer_rows_than(compare_model: Table, group_by_columns: Columns = ()) -> Candidates:
    pass_or_fail = check(
        "aggregate_to_match_other_table", expression="count(*)", comparison="<", other_table=compare_model
    )
    return _compared_counts(
        "IF(here >= there, greatest(here - there, 1), 0)", compare_model, group_by_columns, pass_or_fail
    )


def cardinality_equality(column_name: Column, to: Table, field: Column) -> Candidates:
    # dbt-utils compares how often each value occurs in the two tables (`here` and `there` in the SQL below). If the
    # counts differ, it reports one failure for each table that has the value, so either one or two.
    differing = "count_if(here != coalesce(there, 0)) + count_if(there != coalesce(here, 0))"
    return Candidates(group_summary(differing, [column_name], other_table=to, other_keys=[field.key]))


def equality(
    compare_model: Table,
    compare_columns: Columns = (),
    exclude_columns: tuple[str, ...] = (),
    precision: Annotated[int, Field(ge=0)] = 0,
) -> Candidates:
    if not all(names := [each.name for each in compare_columns]):
        raise ValueError("compare_columns has an expression; list only the names of columns")
    places = sorted({_NUMERIC_PLACES, min(precision, _NUMERIC_PLACES)}, reverse=True) if precision else []
    same_rows = check(
        "distinct_rows_to_match_other_table",
        other_table=compare_model,
        column_list=names,
        exclude_columns=[*exclude_columns],
        round_to=places,
    )
    # Say that a rows are only in the first table, and b rows only in the second. dbt-utils reports a + b + |a - b|
    # failures, which is twice the larger of a and b. The check counts that larger number, so each of its unexpected
    # rows stands for two failures.
    return Candidates(same_rows, failures_per_row=2)


def _compared_counts(
    failures_of_group: str, other_table: str, keys: tuple[ColumnOrExpression, ...], pass_or_fail: Check
) -> Candidates:
    counting = paired_groups(f"coalesce(sum({failures_of_group}), 0)", keys, keys, other_table=other_table).counting
    return Candidates(counting, None if keys else pass_or_fail)


def _split_at_commas(text: str) -> list[str]:
    """Split an SQL list such as `country, coalesce(city, '')` at the commas that are outside brackets."""
    tokens = tokens_of(text)
    commas = [token.start for token, word in zip(tokens, outer_words(tokens), strict=True) if word == ","]
    ends = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [text[comma + 1 : end] for comma, end in ends] if tokens else []


_CONVERTERS: list[Callable[..., Candidates]] = [
    *(accepted_range, expression_is_true, not_empty_string, not_accepted_values, unique_combination_of_columns),
    *(relationships_where, at_least_one, not_constant, not_null_proportion, recency, sequential_values),
    *(mutually_exclusive_ranges, equal_rowcount, fewer_rows_than, cardinality_equality, equality),
]
TESTS = {f"dbt_utils.{each.__name__}": each for each in _CONVERTERS}
