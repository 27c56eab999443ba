"""Converting the tests of the dbt package dbt-expectations into checks.

The table at the end gives the function for each test. A function's parameters are the arguments of the test's macro,
apart from the keyword-only ones, which that table sets. Nearly all the macros also take `row_condition`, which
`rules.py` applies for every function that does not have that parameter itself.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import Field

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dbt import generic_tests
from airflow_dq_provider.importers.dbt.arguments import (
    SPARK_ADAPTERS,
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
    AGGREGATE,
    Candidates,
    Check,
    DbtRange,
    check,
    failing_rows,
    group_summary,
    groups_unless,
    paired_groups,
    rows_unless,
)
from airflow_dq_provider.importers.dbt.freshness import stale_groups
from airflow_dq_provider.importers.regexes import java_regex
from airflow_dq_provider.importers.sql_text import bracketed, literal

IgnoreRowIf = Literal["all_values_are_missing", "any_value_is_missing"]
MatchOn = Literal["any", "all"]
# The values of dbt-expectations' argument `transform`, which turns column names to upper or lower case before they are
# compared. Both mean that letter case is ignored, so the argument is accepted and not used.
Transform = Literal["upper", "lower"]
RegexFlags = Annotated[str, Field(pattern="^[ci]*$")]


# The converters below are for the dbt-expectations tests that check each value of one column.


def _null(column_name: Column) -> Candidates:
    return failing_rows(column_name, "column_values_to_be_null", f"{column_name} IS NULL")


def _between(
    column_name: Column, min_value: Value | None = None, max_value: Value | None = None, strictly: bool = False
) -> Candidates:
    return DbtRange(min_value, max_value, strictly).of_rows(column_name)


def _in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Candidates:
    # dbt-expectations' `expect_column_values_to_be_in_set` fails a row whose value is null. The built-in check of that
    # name skips nulls, so the rule uses an SQL condition instead.
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    return Candidates(check("rows_to_satisfy", expression=f"{column_name} IN ({values.sql})"))


def _not_in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Candidates:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    condition = f"({column_name} IN ({values.sql})) IS NOT TRUE"
    column = column_name if values.constants else ColumnOrExpression(column_name.sql)
    return failing_rows(column, "column_values_to_not_be_in_set", condition, value_set=values.constants)


def _lengths(
    column_name: Column, min_value: Value | None = None, max_value: Value | None = None, strictly: bool = False
) -> Candidates:
    limits = DbtRange(min_value, max_value, strictly)
    condition = limits.condition(f"length({column_name})")
    if not limits.kwargs:
        return rows_unless(condition)
    return failing_rows(column_name, "column_value_lengths_to_be_between", condition, **limits.kwargs)


def _length(column_name: Column, value: Value) -> Candidates:
    return _lengths(column_name, value, value)


def _patterns_condition(column: ColumnOrExpression, operator: str, patterns: list[str], match_on: MatchOn) -> str:
    return (" AND " if match_on == "all" else " OR ").join(f"{column} {operator} {literal(each)}" for each in patterns)


def _patterns(
    column: ColumnOrExpression, kind: str, patterns: list[str], match_on: MatchOn, *, is_negated: bool
) -> Candidates:
    """Convert a dbt test that matches a column against patterns. `kind` is "regex" or "like_pattern".

    A value must match any or all of the patterns, as `match_on` says. With `is_negated`, it must instead fail to match
    any or all of them.
    """
    operator = f"{'NOT ' * is_negated}{'RLIKE' if kind == 'regex' else 'LIKE'}"
    condition = _patterns_condition(column, operator, patterns, match_on)
    name = f"column_values_to_{'not_' * is_negated}match_{kind}"
    if len(patterns) == 1:
        return failing_rows(column, name, condition, **{kind: patterns[0]})
    if is_negated and match_on == "any":
        # With `is_negated` and "any", a value fails only if it matches every pattern. No built-in check means that, so
        # the rule uses an SQL condition.
        return rows_unless(condition)
    kwargs: dict[str, Any] = {f"{kind}_list": patterns, "match_on": None if is_negated else match_on}
    return failing_rows(column, f"{name}_list", condition, **kwargs)


def _regexes(
    reader: Reader,
    column_name: Column,
    regex_list: Names,
    match_on: MatchOn = "any",
    is_raw: bool = False,
    flags: RegexFlags = "",
    *,
    is_negated: bool,
) -> Candidates:
    """Convert a regex test. dbt-expectations has its own SQL for each warehouse, and two of them differ in meaning."""
    if reader.warehouse in SPARK_ADAPTERS:
        # On Spark, dbt-expectations ignores `is_raw` and `flags`, and does not count a match of no characters.
        patterns = [*map(reader.quoted_text, regex_list)]
        if any(map(_may_match_no_character, patterns)):
            sign, joint = "=" if is_negated else ">", " AND " if match_on == "all" else " OR "
            found = (f"length(regexp_extract({column_name}, {literal(each)}, 0)) {sign} 0" for each in patterns)
            return rows_unless(joint.join(found))
    else:
        prefix = "(?i)" if flags.endswith("i") else ""
        patterns = [java_regex(prefix + (each if is_raw else reader.quoted_text(each))) for each in regex_list]
    if reader.warehouse == "postgres" and not is_negated:
        # On PostgreSQL, dbt-expectations takes a null for a value that does not match, and so fails it.
        condition = _patterns_condition(column_name, "RLIKE", patterns, match_on)
        return Candidates(check("rows_to_satisfy", expression=condition))
    return _patterns(column_name, "regex", patterns, match_on, is_negated=is_negated)


def _may_match_no_character(regex: str) -> bool:
    try:
        return bool(re.search(regex, ""))
    except (re.error, OverflowError, RecursionError):
        return True  # The regex has syntax that Java knows and Python does not, so there is no telling.


def _regex(
    reader: Reader, column_name: Column, regex: str, is_raw: bool = False, flags: RegexFlags = "", *, is_negated: bool
) -> Candidates:
    return _regexes(reader, column_name, [regex], "any", is_raw, flags, is_negated=is_negated)


def _likes(
    reader: Reader, column_name: Column, like_pattern_list: Names, match_on: MatchOn = "any", *, is_negated: bool
) -> Candidates:
    patterns = [*map(reader.quoted_text, like_pattern_list)]
    if any("\\" in each for each in patterns):
        raise Unsupported("a backslash in a LIKE pattern means different things in warehouses; use a regex")
    return _patterns(column_name, "like_pattern", patterns, match_on, is_negated=is_negated)


def _like(reader: Reader, column_name: Column, like_pattern: str, *, is_negated: bool) -> Candidates:
    return _likes(reader, column_name, [like_pattern], is_negated=is_negated)


def _in_order(
    reader: Reader,
    column_name: Column,
    sort_column: str = "",
    strictly: bool = True,
    group_by: Columns = (),
    step: Annotated[Decimal, Field(ge=0)] = Decimal(0),
    *,
    rises: bool,
) -> Candidates:
    if not column_name.name:
        raise ValueError("column_name is an expression; name a column")
    follows = check(
        "column_values_to_follow_previous",
        column_name.name,
        comparison="==" if step else (">" if rises else "<") + "=" * (not strictly),
        step=(step if rises else -step) or None,
        order_by=[reader.term(sort_column).key] if sort_column else [],
        partition_by=[each.key for each in group_by],
    )
    return Candidates(follows)


# The converters below are for the dbt-expectations tests that check several columns together.


def _greater(column_A: Column, column_B: Column, or_equal: bool = False) -> Candidates:  # noqa: N803
    return rows_unless(f"{column_A} >{'=' * or_equal} {column_B}")


def _equal(column_A: Column, column_B: Column) -> Candidates:  # noqa: N803
    return rows_unless(f"{column_A} = {column_B}")


def _pairs(column_A: Column, column_B: Column, value_pairs_set: list[tuple[Value, Value]]) -> Candidates:  # noqa: N803
    return rows_unless(" OR ".join(f"({column_A} = {a} AND {column_B} = {b})" for a, b in value_pairs_set))


def _compound_unique(
    reader: Reader,
    column_list: Names,
    quote_columns: bool = False,
    ignore_row_if: IgnoreRowIf = "all_values_are_missing",
) -> Candidates:
    columns = [*map(ColumnOrExpression.named if quote_columns else reader.term, column_list)]
    return generic_tests.repeated_combinations(columns, ignore_row_if)


def _unique_within_record(
    reader: Reader,
    column_list: Annotated[Names, Field(min_length=2, max_length=50)],
    quote_columns: bool = False,
    ignore_row_if: IgnoreRowIf = "all_values_are_missing",
) -> Candidates:
    # dbt-expectations compares the row's values as strings, and fails the row if one of them is null. The SQL built
    # here does the same.
    columns = [*map(ColumnOrExpression.named if quote_columns else reader.term, column_list)]
    differ = " AND ".join(f"CAST({a} AS STRING) != CAST({b} AS STRING)" for a, b in combinations(columns, 2))
    return Candidates(
        check("rows_to_satisfy", expression=differ).where(generic_tests.rows_to_judge(columns, ignore_row_if))
    )


# The converters below are for the dbt-expectations tests that check SQL expressions and aggregates.


def _is_aggregate(expression: str) -> bool:
    import sqlglot

    try:
        return bool(sqlglot.parse_one(expression, read="spark").find(sqlglot.exp.AggFunc))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise Unsupported("its expression cannot be read as Spark SQL; mend it, or name its --dialect") from None


def _expression(
    reader: Reader, expression: Sql, test_condition: str = "= true", group_by_columns: Columns = ()
) -> Candidates:
    condition = expression
    if test_condition != "= true":
        condition = reader.expression(f"dq_value {test_condition}").replace("dq_value", bracketed(expression))
    if group_by_columns or _is_aggregate(expression):
        return groups_unless(condition, group_by_columns)
    return rows_unless(condition)


def _expression_between(
    expression: Sql,
    min_value: Value | None = None,
    max_value: Value | None = None,
    group_by_columns: Columns = (),
    strictly: bool = False,
) -> Candidates:
    limits = DbtRange(min_value, max_value, strictly)
    if group_by_columns or _is_aggregate(expression):
        return limits.of_groups(expression, group_by_columns)
    return limits.of_rows(ColumnOrExpression(bracketed(expression)))


def _statistic(
    column_name: Column,
    min_value: Value | None = None,
    max_value: Value | None = None,
    group_by: Columns = (),
    strictly: bool = False,
    *,
    sql: str,
) -> Candidates:
    return DbtRange(min_value, max_value, strictly).of_groups(sql.format(column_name), group_by)


def _distinct_count(column_name: Column, value: Value, group_by: Columns = (), *, sign: str) -> Candidates:
    limits = DbtRange(None if sign == "<" else value, None if sign == ">" else value, is_strict=sign != "=")
    return limits.of_groups(f"count(DISTINCT {column_name})", group_by)


def _quantile(
    column_name: Column,
    quantile: Annotated[Decimal, Field(ge=0, le=1)],
    min_value: Value | None = None,
    max_value: Value | None = None,
    group_by: Columns = (),
    strictly: bool = False,
) -> Candidates:
    return DbtRange(min_value, max_value, strictly).of_groups(f"percentile({column_name}, {quantile})", group_by)


def _sum_of_columns(
    column_list: Annotated[Columns, Field(min_length=1)], sum_total: Value, group_by: Columns = ()
) -> Candidates:
    total = sum_total if sum_total.number is not None else Operand(f"sum({sum_total})")
    return DbtRange(total, total).of_groups(" + ".join(f"sum({each})" for each in column_list), group_by)


def _row_count_between(
    min_value: Value | None = None, max_value: Value | None = None, group_by: Columns = (), strictly: bool = False
) -> Candidates:
    limits = DbtRange(min_value, max_value, strictly)
    pass_or_fail = check("table_row_count_to_be_between", **limits.kwargs) if limits.kwargs else None
    return groups_unless(limits.condition("count(*)"), group_by, pass_or_fail)


def _row_count(value: Value, group_by: Columns = ()) -> Candidates:
    return _row_count_between(value, value, group_by)


def _within_stdevs(column_name: Column, group_by: Columns = (), sigma_threshold: Decimal = Decimal(3)) -> Candidates:
    # Despite its name, this test of dbt-expectations does not check single values. It sums the column in each group,
    # and fails if a group's sum is too many standard deviations from the mean of the sums. In the SQL below, `here` is
    # one group's sum.
    furthest = "coalesce(greatest(max(here) - avg(here), avg(here) - min(here)) / nullif(stddev(here), 0), 0)"
    return Candidates(pass_or_fail=group_summary(furthest, group_by, f"sum({column_name})", max_value=sigma_threshold))


# The converters below are for the dbt-expectations tests that check the distinct values of a column.


def _distinct_in_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Candidates:
    is_listed = f"{column_name} IN ({ValueSet.read(value_set, reader, are_quoted=quote_values).sql})"
    counting = group_summary("count(*)", [column_name]).where(f"({is_listed}) IS NOT TRUE")
    return Candidates(counting, check("rows_to_satisfy", expression=is_listed))


def _absent_members(column: ColumnOrExpression, values: ValueSet, given: list[Any]) -> str:
    """SQL that counts the listed values which the column does not have."""
    return f"{len(set(map(str, given)))} - count(DISTINCT IF({column} IN ({values.sql}), {column}, NULL))"


def _contains_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Candidates:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    pass_or_fail = check("column_distinct_values_to_contain_set", column_name.name, value_set=values.constants)
    counting = Check(AGGREGATE, {"expression": _absent_members(column_name, values, value_set)})
    return Candidates(counting, pass_or_fail if column_name.name and values.constants else None)


def _equals_set(reader: Reader, column_name: Column, value_set: Values, quote_values: bool = True) -> Candidates:
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    others = f"count(DISTINCT IF({column_name} IN ({values.sql}), NULL, {column_name})) + {_any_null(column_name)}"
    return Candidates(Check(AGGREGATE, {"expression": f"{_absent_members(column_name, values, value_set)} + {others}"}))


def _any_null(column: ColumnOrExpression) -> str:
    """SQL that gives 1 if the column has a null, and otherwise 0.

    It is added to `count(DISTINCT ...)`, which skips nulls, because dbt-expectations counts null as one more value.
    """
    return f"IF(count(*) > count({column}), 1, 0)"


def _most_common(
    reader: Reader,
    column_name: Column,
    value_set: Values,
    top_n: int,
    quote_values: bool = True,
    data_type: str = "decimal",
) -> Candidates:
    if top_n != 1:
        raise Unsupported("only a top_n of 1 is imported; write it as a rule")
    value = column_name
    if not quote_values:
        value = ColumnOrExpression(
            reader.expression(f"CAST(dq_value AS {data_type})").replace("dq_value", column_name.sql)
        )
    values = ValueSet.read(value_set, reader, are_quoted=quote_values)
    # The rule must fail if the column's most common value is not in `value_set`. Each value gets its number of rows
    # (`here` in the SQL), made negative if the value is not in the set. The largest plus the smallest of those numbers
    # is then negative only if the most common value is not in the set.
    signed_count = f"IF(max({value}) NOT IN ({values.sql}), -count(*), count(*))"
    return Candidates(group_summary("IF(max(here) + min(here) < 0, 1, 0)", [value], signed_count), at_most_one=True)


def _consistent_casing(column_name: Column, display_inconsistent_columns: bool = False) -> Candidates:
    spellings, word = f"count(DISTINCT {column_name})", ColumnOrExpression(f"lower({column_name})")
    if display_inconsistent_columns:
        return groups_unless(f"{spellings} <= 1", [word])
    return groups_unless(f"{spellings} + {_any_null(column_name)} = count(DISTINCT {word})", ())


# The converters below are for the dbt-expectations tests that compare two tables.


def _equal_aggregates(
    model: Table,
    expression: Sql,
    compare_model: Table | None = None,
    compare_expression: Sql | None = None,
    group_by: Columns = (),
    compare_group_by: Columns = (),
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
    tolerance: Decimal = Decimal(0),
    tolerance_percent: Decimal = Decimal(0),
) -> Candidates:
    difference = "abs(coalesce(here, 0) - coalesce(there, 0))"
    is_too_far = f"/ nullif(here, 0) > {tolerance_percent}" if tolerance_percent else f"> {tolerance}"
    kwargs: dict[str, Any] = {
        "expression": expression,
        "row_condition": row_condition,
        "other_table": compare_model or model,
        "other_expression": compare_expression,
        "other_row_condition": compare_row_condition or row_condition,
    }
    candidates = paired_groups(f"count_if({difference} {is_too_far})", group_by, compare_group_by or group_by, **kwargs)
    # dbt-expectations treats an aggregate that is NULL as 0, and the built-in check `aggregate_to_match_other_table`
    # does not. So that check is used only for counts, which are never NULL.
    are_counts = all(each.startswith("count(") for each in (expression, compare_expression or expression))
    if group_by or tolerance or tolerance_percent or not are_counts:
        return candidates
    return replace(candidates, pass_or_fail=check("aggregate_to_match_other_table", **kwargs), at_most_one=True)


def _equal_row_counts(
    model: Table,
    compare_model: Table,
    factor: Decimal = Decimal(1),
    group_by: Columns = (),
    compare_group_by: Columns = (),
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
) -> Candidates:
    theirs = None if factor == 1 else f"count(*) * {factor}"
    groups, conditions = (group_by, compare_group_by), (row_condition, compare_row_condition)
    return _equal_aggregates(model, "count(*)", compare_model, theirs, *groups, *conditions)


def _equal_distinct_counts(
    model: Table,
    column_name: Column,
    compare_model: Table | None = None,
    compare_column_name: Column | None = None,
    row_condition: Sql | None = None,
    compare_row_condition: Sql | None = None,
) -> Candidates:
    ours, theirs = (f"count(DISTINCT {each})" for each in (column_name, compare_column_name or column_name))
    return _equal_aggregates(model, ours, compare_model, theirs, (), (), row_condition, compare_row_condition)


# The converters below are for the dbt-expectations tests that check dates and times.


def _recent(column_name: Column, datepart: str, interval: Interval) -> Candidates:
    return _recent_by_group(column_name, datepart, interval)


def _recent_by_group(timestamp_column: Column, datepart: str, interval: Interval, group_by: Columns = ()) -> Candidates:
    age = duration(interval, datepart)
    candidates = stale_groups(timestamp_column, age, group_by, ignore_future=True, as_type="TIMESTAMP")
    # dbt-expectations never reports a group whose key is null as stale, because it finds the groups with a join. So the
    # rule leaves those groups out.
    return candidates.where(" AND ".join(f"{each} IS NOT NULL" for each in group_by))


def _every_day(
    date_col: Column,
    date_part: str = "day",
    interval: int = 1,
    test_start_date: date | None = None,
    test_end_date: date | None = None,
    exclusion_condition: str | None = None,
) -> Candidates:
    if exclusion_condition or (date_part, interval) != ("day", 1):
        raise Unsupported("only a test of each day, with no exclusion_condition, is imported; write it as a rule")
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
    return Candidates(Check(AGGREGATE, {"expression": f"greatest(datediff({last}, {first}) - ({present}), 0)"}))


# The converters below are for the dbt-expectations tests that check the names and types of a table's columns.


def _schema(name: str, column: str | None = None, **kwargs: Any) -> Candidates:
    return Candidates(pass_or_fail=check(name, column, **kwargs))


def _exists(column_name: Column, column_index: int = 0, transform: Transform = "upper") -> Candidates:
    index = max(column_index - 1, 0) if column_index else None
    return replace(_schema("column_to_exist", column_name.key, column_index=index), at_most_one=True)


def _columns_are(column_list: Names, transform: Transform = "upper") -> Candidates:
    return _schema("table_columns_to_match_set", column_set=column_list)


def _columns_include(column_list: Names, transform: Transform = "upper") -> Candidates:
    return _schema("table_columns_to_match_set", column_set=column_list, exact_match=False)


def _columns_exclude(column_list: Names, transform: Transform = "upper") -> Candidates:
    return _schema("table_columns_to_not_be_named", names=column_list)


def _columns_in_order(column_list: Names, transform: Transform = "upper") -> Candidates:
    return _schema("table_columns_to_match_ordered_list", column_list=column_list)


def _column_count_between(min_value: int | None = None, max_value: int | None = None) -> Candidates:
    counting = _schema("table_column_count_to_be_between", min_value=min_value, max_value=max_value or None)
    return replace(counting, at_most_one=True)


def _column_count(value: int) -> Candidates:
    return _column_count_between(value, value)


def _of_types(reader: Reader, column_name: Column, column_type_list: Names) -> Candidates:
    types = [*dict.fromkeys(each for name in column_type_list for each in reader.spark_types(name))]
    # dbt-expectations passes this test if the table does not have the column, so the column is marked as optional.
    kwargs: dict[str, Any] = {"columns": {column_name.key: types}, "optional": [column_name.key], "exact_match": False}
    return replace(_schema("table_schema_to_match", **kwargs), at_most_one=True)


def _of_type(reader: Reader, column_name: Column, column_type: str) -> Candidates:
    return _of_types(reader, column_name, [column_type])


_UNIQUE_SHARE = "coalesce(count(DISTINCT {0}) / nullif(count({0}), 0), 1)"
_CONVERTERS: dict[str, Callable[..., Candidates]] = {
    "equal_expression": _equal_aggregates,
    "expect_column_distinct_count_to_be_greater_than": partial(_distinct_count, sign=">"),
    "expect_column_distinct_count_to_be_less_than": partial(_distinct_count, sign="<"),
    "expect_column_distinct_count_to_equal": partial(_distinct_count, sign="="),
    "expect_column_distinct_count_to_equal_other_table": _equal_distinct_counts,
    "expect_column_distinct_values_to_be_in_set": _distinct_in_set,
    "expect_column_distinct_values_to_contain_set": _contains_set,
    "expect_column_distinct_values_to_equal_set": _equals_set,
    "expect_column_max_to_be_between": partial(_statistic, sql="max({})"),
    "expect_column_mean_to_be_between": partial(_statistic, sql="avg({})"),
    "expect_column_median_to_be_between": partial(_statistic, sql="percentile({}, 0.5)"),
    "expect_column_min_to_be_between": partial(_statistic, sql="min({})"),
    "expect_column_most_common_value_to_be_in_set": _most_common,
    "expect_column_pair_values_A_to_be_greater_than_B": _greater,
    "expect_column_pair_values_to_be_equal": _equal,
    "expect_column_pair_values_to_be_in_set": _pairs,
    "expect_column_proportion_of_unique_values_to_be_between": partial(_statistic, sql=_UNIQUE_SHARE),
    "expect_column_quantile_values_to_be_between": _quantile,
    "expect_column_stdev_to_be_between": partial(_statistic, sql="stddev({})"),
    "expect_column_sum_to_be_between": partial(_statistic, sql="sum({})"),
    "expect_column_to_exist": _exists,
    "expect_column_unique_value_count_to_be_between": partial(_statistic, sql="count(DISTINCT {})"),
    "expect_column_value_lengths_to_be_between": _lengths,
    "expect_column_value_lengths_to_equal": _length,
    "expect_column_values_to_be_between": _between,
    "expect_column_values_to_be_decreasing": partial(_in_order, rises=False),
    "expect_column_values_to_be_in_set": _in_set,
    "expect_column_values_to_be_in_type_list": _of_types,
    "expect_column_values_to_be_increasing": partial(_in_order, rises=True),
    "expect_column_values_to_be_null": _null,
    "expect_column_values_to_be_of_type": _of_type,
    "expect_column_values_to_be_unique": generic_tests.unique,
    "expect_column_values_to_be_within_n_stdevs": _within_stdevs,
    "expect_column_values_to_have_consistent_casing": _consistent_casing,
    "expect_column_values_to_match_like_pattern": partial(_like, is_negated=False),
    "expect_column_values_to_match_like_pattern_list": partial(_likes, is_negated=False),
    "expect_column_values_to_match_regex": partial(_regex, is_negated=False),
    "expect_column_values_to_match_regex_list": partial(_regexes, is_negated=False),
    "expect_column_values_to_not_be_in_set": _not_in_set,
    "expect_column_values_to_not_be_null": generic_tests.not_null,
    "expect_column_values_to_not_match_like_pattern": partial(_like, is_negated=True),
    "expect_column_values_to_not_match_like_pattern_list": partial(_likes, is_negated=True),
    "expect_column_values_to_not_match_regex": partial(_regex, is_negated=True),
    "expect_column_values_to_not_match_regex_list": partial(_regexes, is_negated=True),
    "expect_compound_columns_to_be_unique": _compound_unique,
    "expect_grouped_row_values_to_have_recent_data": _recent_by_group,
    "expect_multicolumn_sum_to_equal": _sum_of_columns,
    "expect_row_values_to_have_data_for_every_n_datepart": _every_day,
    "expect_row_values_to_have_recent_data": _recent,
    "expect_select_column_values_to_be_unique_within_record": _unique_within_record,
    "expect_table_aggregation_to_equal_other_table": _equal_aggregates,
    "expect_table_column_count_to_be_between": _column_count_between,
    "expect_table_column_count_to_equal": _column_count,
    "expect_table_columns_to_contain_set": _columns_include,
    "expect_table_columns_to_match_ordered_list": _columns_in_order,
    "expect_table_columns_to_match_set": _columns_are,
    "expect_table_columns_to_not_contain_set": _columns_exclude,
    "expect_table_row_count_to_be_between": _row_count_between,
    "expect_table_row_count_to_equal": _row_count,
    "expect_table_row_count_to_equal_other_table": _equal_row_counts,
    "expect_table_row_count_to_equal_other_table_times_factor": _equal_row_counts,
    "expression_between": _expression_between,
    "expression_is_true": _expression,
}
TESTS = {f"dbt_expectations.{name}": converter for name, converter in _CONVERTERS.items()}
# The package's other tests. They are listed so that their names are not taken for misspellings of the names above.
NOT_IMPORTED = (
    "dbt_expectations.expect_column_values_to_be_within_n_moving_stdevs",
    "dbt_expectations.expect_table_column_count_to_equal_other_table",
)
