"""Converting the tests of the dbt package dbt-expectations into checks.

Each function's parameters are the arguments of the dbt macros that it converts. Nearly all those macros also take
`row_condition`, which `rules.py` applies for every function that does not have that parameter itself.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import combinations
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dbt import generic_tests
from airflow_dq_provider.importers.dbt.arguments import (
    Column,
    Columns,
    Interval,
    Names,
    Operand,
    Reader,
    Sql,
    Table,
    Term,
    Value,
    Values,
    ValueSet,
    duration,
)
from airflow_dq_provider.importers.dbt.failures import (
    AGGREGATE,
    Check,
    Failures,
    Range,
    check,
    groups_unless,
    paired_groups,
    rows,
    rows_unless,
    summary,
)
from airflow_dq_provider.importers.dbt.freshness import stale_groups
from airflow_dq_provider.importers.regexes import java_regex
from airflow_dq_provider.importers.sql_text import bracketed, literal

F = TypeVar("F", bound=Callable[..., Failures])
IgnoreRowIf = Literal["all_values_are_missing", "any_value_is_missing"]
MatchOn = Literal["any", "all"]
# The values of dbt-expectations' argument `transform`, which turns column names to upper or lower case before they are
# compared. Both mean that letter case is ignored, so the argument is accepted and not used.
Transform = Literal["upper", "lower"]

TESTS: dict[str, Callable[..., Failures]] = {}


def _test(*names: str) -> Callable[[F], F]:
    def register(mapping: F) -> F:
        TESTS.update({f"dbt_expectations.{name}": mapping for name in names})
        return mapping

    return register


# The converters below are for the dbt-expectations tests that check each value of one column.


_test("expect_column_values_to_not_be_null")(generic_tests.not_null)
_test("expect_column_values_to_be_unique")(generic_tests.unique)


@_test("expect_column_values_to_be_null")
def _null(column_name: Column) -> Failures:
    return rows(column_name, "column_values_to_be_null", f"{column_name} IS NULL")


@_test("expect_column_values_to_be_between")
def _between(
    column_name: Column, min_value: Value | None = None, max_value: Value | None = None, strictly: bool = False
) -> Failures:
    return Range(min_value, max_value, strictly).of_rows(column_name)


@_test("expect_column_values_to_be_in_set")
def _in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Failures:
    # dbt-expectations' `expect_column_values_to_be_in_set` fails a row whose value is null. The built-in check of that
    # name skips nulls, so the rule uses an SQL condition instead.
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    return Failures(check("rows_to_satisfy", expression=f"{column_name} IN ({values.sql})"))


@_test("expect_column_values_to_not_be_in_set")
def _not_in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Failures:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    condition = f"({column_name} IN ({values.sql})) IS NOT TRUE"
    column = column_name if values.constants else Term(column_name.sql)
    return rows(column, "column_values_to_not_be_in_set", condition, value_set=values.constants)


@_test("expect_column_value_lengths_to_be_between")
def _lengths(
    column_name: Column, min_value: Value | None = None, max_value: Value | None = None, strictly: bool = False
) -> Failures:
    limits = Range(min_value, max_value, strictly)
    condition = limits.condition(f"length({column_name})")
    if not limits.kwargs:
        return rows_unless(condition)
    return rows(column_name, "column_value_lengths_to_be_between", condition, **limits.kwargs)


@_test("expect_column_value_lengths_to_equal")
def _length(column_name: Column, value: Value) -> Failures:
    return _lengths(column_name, value, value)


def _patterns(column: Term, kind: str, patterns: list[str], match_on: MatchOn, *, is_negated: bool) -> Failures:
    """Convert a dbt test that matches a column against patterns. `kind` is "regex" or "like_pattern".

    A value must match any or all of the patterns, as `match_on` says. With `is_negated`, it must instead fail to match
    any or all of them.
    """
    operator = f"{'NOT ' * is_negated}{'RLIKE' if kind == 'regex' else 'LIKE'}"
    condition = (" AND " if match_on == "all" else " OR ").join(f"{column} {operator} {literal(p)}" for p in patterns)
    name = f"column_values_to_{'not_' * is_negated}match_{kind}"
    if len(patterns) == 1:
        return rows(column, name, condition, **{kind: patterns[0]})
    if is_negated and match_on == "any":
        # With `is_negated` and "any", a value fails only if it matches every pattern. No built-in check means that, so
        # the rule uses an SQL condition.
        return rows_unless(condition)
    kwargs: dict[str, Any] = {f"{kind}_list": patterns, "match_on": None if is_negated else match_on}
    return rows(column, f"{name}_list", condition, **kwargs)


def _register_patterns(verb: str, *, is_negated: bool) -> None:
    @_test(f"expect_column_values_to_{verb}_regex_list")
    def regexes(
        reader: Reader,
        column_name: Column,
        regex_list: Names,
        match_on: MatchOn = "any",
        is_raw: bool = False,
        flags: Annotated[str, Field(pattern="^[ci]*$")] = "",
    ) -> Failures:
        prefix = "(?i)" if flags.endswith("i") else ""
        patterns = [java_regex(prefix + (each if is_raw else reader.quoted_text(each))) for each in regex_list]
        return _patterns(column_name, "regex", patterns, match_on, is_negated=is_negated)

    @_test(f"expect_column_values_to_{verb}_regex")
    def regex(
        reader: Reader,
        column_name: Column,
        regex: str,
        is_raw: bool = False,
        flags: Annotated[str, Field(pattern="^[ci]*$")] = "",
    ) -> Failures:
        return regexes(reader, column_name, [regex], "any", is_raw, flags)

    @_test(f"expect_column_values_to_{verb}_like_pattern_list")
    def likes(reader: Reader, column_name: Column, like_pattern_list: Names, match_on: MatchOn = "any") -> Failures:
        patterns = [*map(reader.quoted_text, like_pattern_list)]
        if any("\\" in each for each in patterns):
            raise Unsupported("a backslash in a LIKE pattern means different things in warehouses; use a regex")
        return _patterns(column_name, "like_pattern", patterns, match_on, is_negated=is_negated)

    @_test(f"expect_column_values_to_{verb}_like_pattern")
    def like(reader: Reader, column_name: Column, like_pattern: str) -> Failures:
        return likes(reader, column_name, [like_pattern])


_register_patterns("match", is_negated=False)
_register_patterns("not_match", is_negated=True)


def _register_order(direction: str, sign: Literal[">", "<"]) -> None:
    @_test(f"expect_column_values_to_be_{direction}")
    def in_order(
        reader: Reader,
        column_name: Column,
        sort_column: str = "",
        strictly: bool = True,
        group_by: Columns = (),
        step: Annotated[Decimal, Field(ge=0)] = Decimal(0),
    ) -> Failures:
        if not column_name.name:
            raise ValueError("column_name is an expression; name a column")
        # dbt pastes `sort_column` after ORDER BY, so it may end in DESC. The rule always sorts in ascending order, so
        # DESC reverses the test: values that increase by `day DESC` must decrease by `day`.
        key, *order = re.split(r"(?i)\s+(asc|desc)\b", sort_column.strip())
        is_reversed = bool(order) and order[0].lower() == "desc"
        if "".join(order[1:]) or (is_reversed and "," in key):
            raise ValueError("sort_column may have only one ASC or DESC, after its only column; write it as a rule")
        rises = (sign == ">") != is_reversed
        follows = check(
            "column_values_to_follow_previous",
            column_name.name,
            comparison="==" if step else (">" if rises else "<") + "=" * (not strictly),
            step=(step if rises else -step) or None,
            order_by=[reader.term(key).key] if key else [],
            partition_by=[each.key for each in group_by],
        )
        return Failures(follows)


_register_order("increasing", ">")
_register_order("decreasing", "<")


# The converters below are for the dbt-expectations tests that check several columns together.


@_test("expect_column_pair_values_A_to_be_greater_than_B")
def _greater(column_A: Column, column_B: Column, or_equal: bool = False) -> Failures:  # noqa: N803
    return rows_unless(f"{column_A} >{'=' * or_equal} {column_B}")


@_test("expect_column_pair_values_to_be_equal")
def _equal(column_A: Column, column_B: Column) -> Failures:  # noqa: N803
    return rows_unless(f"{column_A} = {column_B}")


@_test("expect_column_pair_values_to_be_in_set")
def _pairs(column_A: Column, column_B: Column, value_pairs_set: list[tuple[Value, Value]]) -> Failures:  # noqa: N803
    return rows_unless(" OR ".join(f"({column_A} = {a} AND {column_B} = {b})" for a, b in value_pairs_set))


@_test("expect_compound_columns_to_be_unique")
def _compound_unique(
    reader: Reader,
    column_list: Names,
    quote_columns: bool = False,
    ignore_row_if: IgnoreRowIf = "all_values_are_missing",
) -> Failures:
    columns = [*map(Term.named if quote_columns else reader.term, column_list)]
    return generic_tests.repeated_combinations(columns, ignore_row_if)


@_test("expect_select_column_values_to_be_unique_within_record")
def _unique_within_record(
    reader: Reader,
    column_list: Annotated[Names, Field(min_length=2, max_length=50)],
    quote_columns: bool = False,
    ignore_row_if: IgnoreRowIf = "all_values_are_missing",
) -> Failures:
    # dbt-expectations compares the row's values as strings, and fails the row if one of them is null. The SQL built
    # here does the same.
    columns = [*map(Term.named if quote_columns else reader.term, column_list)]
    differ = " AND ".join(f"CAST({a} AS STRING) != CAST({b} AS STRING)" for a, b in combinations(columns, 2))
    return Failures(
        check("rows_to_satisfy", expression=differ).where(generic_tests.rows_to_judge(columns, ignore_row_if))
    )


# The converters below are for the dbt-expectations tests that check SQL expressions and aggregates.


def _is_aggregate(expression: str) -> bool:
    import sqlglot

    try:
        return bool(sqlglot.parse_one(expression, read="spark").find(sqlglot.exp.AggFunc))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise Unsupported("its expression cannot be read as Spark SQL; mend it, or name its --dialect") from None


@_test("expression_is_true")
def _expression(
    expression: Sql, test_condition: str = "= true", group_by_columns: Columns = (), *, reader: Reader
) -> Failures:
    condition = expression
    if test_condition != "= true":
        condition = reader.expression(f"dq_value {test_condition}").replace("dq_value", bracketed(expression))
    if group_by_columns or _is_aggregate(expression):
        return groups_unless(condition, group_by_columns)
    return rows_unless(condition)


@_test("expression_between")
def _expression_between(
    expression: Sql,
    min_value: Value | None = None,
    max_value: Value | None = None,
    group_by_columns: Columns = (),
    strictly: bool = False,
) -> Failures:
    limits = Range(min_value, max_value, strictly)
    if group_by_columns or _is_aggregate(expression):
        return limits.of_groups(expression, group_by_columns)
    return limits.of_rows(Term(bracketed(expression)))


def _register_statistic(name: str, template: str) -> None:
    @_test(f"expect_column_{name}_to_be_between")
    def between(
        column_name: Column,
        min_value: Value | None = None,
        max_value: Value | None = None,
        group_by: Columns = (),
        strictly: bool = False,
    ) -> Failures:
        return Range(min_value, max_value, strictly).of_groups(template.format(column_name), group_by)


def _register_distinct_count(name: str, limits: Callable[[Operand], Range]) -> None:
    @_test(f"expect_column_distinct_count_to_{name}")
    def compared(column_name: Column, value: Value, group_by: Columns = ()) -> Failures:
        return limits(value).of_groups(f"count(DISTINCT {column_name})", group_by)


_register_statistic("min", "min({})")
_register_statistic("max", "max({})")
_register_statistic("sum", "sum({})")
_register_statistic("mean", "avg({})")
_register_statistic("median", "percentile({}, 0.5)")
_register_statistic("stdev", "stddev({})")
_register_statistic("unique_value_count", "count(DISTINCT {})")
_register_statistic("proportion_of_unique_values", "coalesce(count(DISTINCT {0}) / nullif(count({0}), 0), 1)")
_register_distinct_count("equal", lambda value: Range(value, value))
_register_distinct_count("be_greater_than", lambda value: Range(value, None, is_strict=True))
_register_distinct_count("be_less_than", lambda value: Range(None, value, is_strict=True))


@_test("expect_column_quantile_values_to_be_between")
def _quantile(
    column_name: Column,
    quantile: Annotated[Decimal, Field(ge=0, le=1)],
    min_value: Value | None = None,
    max_value: Value | None = None,
    group_by: Columns = (),
    strictly: bool = False,
) -> Failures:
    return Range(min_value, max_value, strictly).of_groups(f"percentile({column_name}, {quantile})", group_by)


@_test("expect_multicolumn_sum_to_equal")
def _sum_of_columns(
    column_list: Annotated[Columns, Field(min_length=1)], sum_total: Value, group_by: Columns = ()
) -> Failures:
    total = sum_total if sum_total.number is not None else Operand(f"sum({sum_total})")
    return Range(total, total).of_groups(" + ".join(f"sum({each})" for each in column_list), group_by)


@_test("expect_table_row_count_to_be_between")
def _row_count_between(
    min_value: Value | None = None, max_value: Value | None = None, group_by: Columns = (), strictly: bool = False
) -> Failures:
    limits = Range(min_value, max_value, strictly)
    plain = check("table_row_count_to_be_between", **limits.kwargs) if limits.kwargs else None
    return groups_unless(limits.condition("count(*)"), group_by, plain)


@_test("expect_table_row_count_to_equal")
def _row_count(value: Value, group_by: Columns = ()) -> Failures:
    return _row_count_between(value, value, group_by)


@_test("expect_column_values_to_be_within_n_stdevs")
def _within_stdevs(column_name: Column, group_by: Columns = (), sigma_threshold: Decimal = Decimal(3)) -> Failures:
    # Despite its name, this test of dbt-expectations does not check single values. It sums the column in each group,
    # and fails if a group's sum is too many standard deviations from the mean of the sums. In the SQL below, `here` is
    # one group's sum.
    furthest = "coalesce(greatest(max(here) - avg(here), avg(here) - min(here)) / nullif(stddev(here), 0), 0)"
    return Failures(plain=summary(furthest, group_by, f"sum({column_name})", max_value=sigma_threshold))


# The converters below are for the dbt-expectations tests that check the distinct values of a column.


@_test("expect_column_distinct_values_to_be_in_set")
def _distinct_in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Failures:
    is_listed = f"{column_name} IN ({ValueSet.read(value_set, reader, are_quoted=quote_values).sql})"
    counted = summary("count(*)", [column_name]).where(f"({is_listed}) IS NOT TRUE")
    return Failures(counted, check("rows_to_satisfy", expression=is_listed))


def _absent_members(column: Term, values: ValueSet, given: list[Any]) -> str:
    return f"{len(set(map(str, given)))} - count(DISTINCT IF({column} IN ({values.sql}), {column}, NULL))"


@_test("expect_column_distinct_values_to_contain_set")
def _contains_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Failures:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    plain = check("column_distinct_values_to_contain_set", column_name.name, value_set=values.constants)
    counted = Check(AGGREGATE, {"expression": _absent_members(column_name, values, value_set)})
    return Failures(counted, plain if column_name.name and values.constants else None)


@_test("expect_column_distinct_values_to_equal_set")
def _equals_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Failures:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    others = f"count(DISTINCT IF({column_name} IN ({values.sql}), NULL, {column_name})) + {_any_null(column_name)}"
    return Failures(Check(AGGREGATE, {"expression": f"{_absent_members(column_name, values, value_set)} + {others}"}))


def _any_null(column: Term) -> str:
    """SQL that gives 1 if the column has a null, and otherwise 0.

    It is added to `count(DISTINCT ...)`, which skips nulls, because dbt-expectations counts null as one more value.
    """
    return f"IF(count(*) > count({column}), 1, 0)"


@_test("expect_column_most_common_value_to_be_in_set")
def _most_common(
    reader: Reader,
    column_name: Column,
    value_set: Values,
    top_n: Literal[1],
    quote_values: bool = True,
    data_type: str = "decimal",
) -> Failures:
    value = column_name
    if not quote_values:
        value = Term(reader.expression(f"CAST(dq_value AS {data_type})").replace("dq_value", column_name.sql))
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    # The rule must fail if the column's most common value is not in `value_set`. Each value gets its number of rows
    # (`here` in the SQL), made negative if the value is not in the set. The largest plus the smallest of those numbers
    # is then negative only if the most common value is not in the set.
    signed_count = f"IF(max({value}) NOT IN ({values.sql}), -count(*), count(*))"
    return Failures(summary("IF(max(here) + min(here) < 0, 1, 0)", [value], signed_count), at_most_one=True)


@_test("expect_column_values_to_have_consistent_casing")
def _consistent_casing(column_name: Column, display_inconsistent_columns: bool = False) -> Failures:
    spellings, word = f"count(DISTINCT {column_name})", Term(f"lower({column_name})")
    if display_inconsistent_columns:
        return groups_unless(f"{spellings} <= 1", [word])
    return groups_unless(f"{spellings} + {_any_null(column_name)} = count(DISTINCT {word})", ())


# The converters below are for the dbt-expectations tests that compare two tables.


@_test("equal_expression", "expect_table_aggregation_to_equal_other_table")
def _equal_aggregates(
    expression: Sql,
    compare_model: Table,
    compare_expression: Sql | None = None,
    group_by: Columns = (),
    compare_group_by: Columns = (),
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
    tolerance: Decimal = Decimal(0),
    tolerance_percent: Decimal = Decimal(0),
) -> Failures:
    difference = "abs(coalesce(here, 0) - coalesce(there, 0))"
    is_too_far = f"/ nullif(here, 0) > {tolerance_percent}" if tolerance_percent else f"> {tolerance}"
    kwargs: dict[str, Any] = {
        "expression": expression,
        "row_condition": row_condition,
        "other_table": compare_model,
        "other_expression": compare_expression,
        "other_row_condition": compare_row_condition or row_condition,
    }
    failures = paired_groups(f"count_if({difference} {is_too_far})", group_by, compare_group_by or group_by, **kwargs)
    # dbt-expectations treats an aggregate that is NULL as 0, and the built-in check `aggregate_to_match_other_table`
    # does not. So that check is used only for counts, which are never NULL.
    are_counts = all(each.startswith("count(") for each in (expression, compare_expression or expression))
    if group_by or tolerance or tolerance_percent or not are_counts:
        return failures
    return replace(failures, plain=check("aggregate_to_match_other_table", **kwargs), at_most_one=True)


@_test("expect_table_row_count_to_equal_other_table", "expect_table_row_count_to_equal_other_table_times_factor")
def _equal_row_counts(
    compare_model: Table,
    factor: Decimal = Decimal(1),
    group_by: Columns = (),
    compare_group_by: Columns = (),
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
) -> Failures:
    theirs = None if factor == 1 else f"count(*) * {factor}"
    groups, conditions = (group_by, compare_group_by), (row_condition, compare_row_condition)
    return _equal_aggregates("count(*)", compare_model, theirs, *groups, *conditions)


@_test("expect_column_distinct_count_to_equal_other_table")
def _equal_distinct_counts(
    column_name: Column,
    compare_model: Table,
    compare_column_name: Column | None = None,
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
) -> Failures:
    ours, theirs = (f"count(DISTINCT {each})" for each in (column_name, compare_column_name or column_name))
    return _equal_aggregates(ours, compare_model, theirs, (), (), row_condition, compare_row_condition)


# The converters below are for the dbt-expectations tests that check dates and times.


@_test("expect_row_values_to_have_recent_data")
def _recent(column_name: Column, datepart: str, interval: Interval) -> Failures:
    return _recent_by_group(column_name, datepart, interval)


@_test("expect_grouped_row_values_to_have_recent_data")
def _recent_by_group(timestamp_column: Column, datepart: str, interval: Interval, group_by: Columns = ()) -> Failures:
    age = duration(interval, datepart)
    failures = stale_groups(timestamp_column, age, group_by, ignore_future=True, as_type="TIMESTAMP")
    # dbt-expectations never reports a group whose key is null as stale, because it finds the groups with a join. So the
    # rule leaves those groups out.
    return failures.where(" AND ".join(f"{each} IS NOT NULL" for each in group_by))


@_test("expect_row_values_to_have_data_for_every_n_datepart")
def _every_day(
    date_col: Column,
    date_part: Literal["day"] = "day",
    interval: Literal[1] = 1,
    test_start_date: date | None = None,
    test_end_date: date | None = None,
) -> Failures:
    # The rule counts the days that have no row. As in dbt-expectations, the period includes its first date and excludes
    # its last.
    day = f"CAST({date_col} AS DATE)"
    first, last = (
        literal(given) if given else f"{end}({day})"
        for end, given in (("min", test_start_date), ("max", test_end_date))
    )
    ends = ((">=", test_start_date), ("<", test_end_date))
    is_inside = " AND ".join(f"{day} {sign} {literal(end)}" for sign, end in ends if end) or "true"
    present = f"count(DISTINCT IF({is_inside}, {day}, NULL)){'' if test_end_date else ' - 1'}"
    return Failures(Check(AGGREGATE, {"expression": f"greatest(datediff({last}, {first}) - ({present}), 0)"}))


# The converters below are for the dbt-expectations tests that check the names and types of a table's columns.


def _schema(name: str, column: str | None = None, **kwargs: Any) -> Failures:
    return Failures(plain=check(name, column, **kwargs))


@_test("expect_column_to_exist")
def _exists(column_name: Column, column_index: int = 0, transform: Transform = "upper") -> Failures:
    index = max(column_index - 1, 0) if column_index else None
    return replace(_schema("column_to_exist", column_name.key, column_index=index), at_most_one=True)


@_test("expect_table_columns_to_match_set")
def _columns_are(column_list: Names, transform: Transform = "upper") -> Failures:
    return _schema("table_columns_to_match_set", column_set=column_list)


@_test("expect_table_columns_to_contain_set")
def _columns_include(column_list: Names, transform: Transform = "upper") -> Failures:
    return _schema("table_columns_to_match_set", column_set=column_list, exact_match=False)


@_test("expect_table_columns_to_not_contain_set")
def _columns_exclude(column_list: Names, transform: Transform = "upper") -> Failures:
    return _schema("table_columns_to_not_be_named", names=column_list)


@_test("expect_table_columns_to_match_ordered_list")
def _columns_in_order(column_list: Names, transform: Transform = "upper") -> Failures:
    return _schema("table_columns_to_match_ordered_list", column_list=column_list)


@_test("expect_table_column_count_to_be_between")
def _column_count_between(min_value: int | None = None, max_value: int | None = None) -> Failures:
    counted = _schema("table_column_count_to_be_between", min_value=min_value, max_value=max_value)
    return replace(counted, at_most_one=True)


@_test("expect_table_column_count_to_equal")
def _column_count(value: int) -> Failures:
    return _column_count_between(value, value)


@_test("expect_column_values_to_be_in_type_list")
def _of_types(reader: Reader, column_name: Column, column_type_list: Names) -> Failures:
    types = [*dict.fromkeys(each for name in column_type_list for each in reader.spark_types(name))]
    # dbt-expectations passes this test if the table does not have the column, so the column is marked as optional.
    kwargs: dict[str, Any] = {"columns": {column_name.key: types}, "optional": [column_name.key], "exact_match": False}
    return replace(_schema("table_schema_to_match", **kwargs), at_most_one=True)


@_test("expect_column_values_to_be_of_type")
def _of_type(reader: Reader, column_name: Column, column_type: str) -> Failures:
    return _of_types(reader, column_name, [column_type])
