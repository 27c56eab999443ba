"""Importing SparkDQ configs, which are lists of mappings that each have a `check` key.

Each SparkDQ check has a converter: a function that takes the check's parameters and returns equivalent checks.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat

from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.converter_calls import call_converter
from airflow_dq_provider.importers.entries import Check, FileEntry
from airflow_dq_provider.importers.ranges import Range
from airflow_dq_provider.importers.sql_text import Value, all_of, bracketed, literal
from airflow_dq_provider.rules.rule import Rule

Converter = Callable[..., list[Check]]
Columns = Annotated[list[str], Field(min_length=1)]
Number = int | FiniteFloat | Decimal
Moment = Annotated[datetime, BeforeValidator(lambda text: datetime.fromisoformat(str(text)))]
Members = Annotated[dict[str, Annotated[list[bool | Number | str | None], Field(min_length=1)]], Field(min_length=1)]

_PERIODS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}


def _check(name: str, **kwargs: Any) -> list[Check]:
    return [(f"expect_{name}", {key: value for key, value in kwargs.items() if value is not None})]


def _all_true(*tests: str) -> list[Check]:
    return _check("rows_to_satisfy", expression=all_of(*tests))


def _between(low: Value | None, high: Value | None, inclusive: tuple[bool, bool]) -> Range:
    return Range(low, high, not inclusive[0], not inclusive[1])


def _has_values(columns: Columns) -> list[Check]:
    if len(columns) == 1:
        return _check("column_values_to_not_be_null", column=columns[0])
    return _all_true(*(f"{quoted(column)} IS NOT NULL" for column in columns))


def _has_no_values(columns: Columns) -> list[Check]:
    if len(columns) == 1:
        return _check("column_values_to_be_null", column=columns[0])
    return _all_true(*(f"{quoted(column)} IS NULL" for column in columns))


def _has_one_value(columns: Columns) -> list[Check]:
    return _all_true(" + ".join(f"int({quoted(column)} IS NOT NULL)" for column in columns) + " = 1")


def _membership(members: Members, check: str, is_member: str) -> list[Check]:
    if len(members) == 1:
        [(column, values)] = members.items()
        return _check(check, column=column, value_set=values)
    tests = []
    for column, values in members.items():
        name = ".".join(map(quoted, column.split(".")))
        tests.append(f"{name} IS NULL OR ({name} IN ({', '.join(map(literal, values))})) IS {is_member}")
    return _all_true(*tests)


def _contained(allowed_values: Members) -> list[Check]:
    return _membership(allowed_values, "column_values_to_be_in_set", "TRUE")


def _not_contained(forbidden_values: Members) -> list[Check]:
    return _membership(forbidden_values, "column_values_to_not_be_in_set", "NOT TRUE")


def _range(columns: Columns, low: Any, high: Any, inclusive: tuple[bool, bool], cast: str | None) -> list[Check]:
    # One column can use the built-in range check, unless the bounds are dates. SparkDQ's date checks first cut a
    # timestamp to its day, which takes the SQL below.
    allowed = _between(low, high, inclusive)
    if len(columns) == 1 and cast != "DATE":
        return _check("column_values_to_be_between", column=columns[0], **allowed.kwargs)
    values = {name: f"try_cast({name} AS {cast})" if cast else name for name in map(quoted, columns)}
    return _all_true(*(f"{name} IS NULL OR {allowed.condition(value, literal)}" for name, value in values.items()))


def _ranges(kind: str, bound: Any, cast: str | None) -> dict[str, Converter]:
    def minimum(columns: Columns, min_value: bound, inclusive: bool = False) -> list[Check]:
        return _range(columns, min_value, None, (inclusive, inclusive), cast)

    def maximum(columns: Columns, max_value: bound, inclusive: bool = False) -> list[Check]:
        return _range(columns, None, max_value, (inclusive, inclusive), cast)

    def between(
        columns: Columns, min_value: bound, max_value: bound, inclusive: tuple[bool, bool] = (False, False)
    ) -> list[Check]:
        return _range(columns, min_value, max_value, inclusive, cast)

    return {f"{kind}-min-check": minimum, f"{kind}-max-check": maximum, f"{kind}-between-check": between}


def _length(column: str, min_length: int, max_length: int, inclusive: tuple[bool, bool] = (True, True)) -> list[Check]:
    return _lengths(column, _between(min_length, max_length, inclusive))


def _min_length(column: str, min_length: int, inclusive: bool = True) -> list[Check]:
    return _lengths(column, Range(min_length, None, strict_low=not inclusive))


def _max_length(column: str, max_length: int, inclusive: bool = True) -> list[Check]:
    return _lengths(column, Range(None, max_length, strict_high=not inclusive))


def _lengths(column: str, allowed: Range) -> list[Check]:
    return _check("column_value_lengths_to_be_between", column=column, **allowed.kwargs)


def _regex(column: str, pattern: str, ignore_case: bool = False, treat_null_as_failure: bool = False) -> list[Check]:
    regex = f"(?i){pattern}" if ignore_case else pattern
    if treat_null_as_failure:
        return _all_true(f"{quoted(column)} RLIKE {literal(regex)}")
    return _check("column_values_to_match_regex", column=column, regex=regex)


def _comparison(column: str, limit: str, inclusive: bool = False, *, sign: str) -> list[Check]:
    return _all_true(f"{quoted(column)} {sign}{'=' * inclusive} {bracketed(limit)}")


def _count_between(min_count: int, max_count: int) -> list[Check]:
    return _check("table_row_count_to_be_between", min_value=min_count, max_value=max_count)


def _min_count(min_count: int) -> list[Check]:
    return _check("table_row_count_to_be_between", min_value=min_count)


def _max_count(max_count: int) -> list[Check]:
    return _check("table_row_count_to_be_between", max_value=max_count)


def _exact_count(expected_count: int) -> list[Check]:
    return _check("table_row_count_to_equal", value=expected_count)


def _presence(required_columns: Columns) -> list[Check]:
    return _check("table_columns_to_match_set", column_set=required_columns, exact_match=False)


def _schema(expected_schema: dict[str, str], strict: bool = True) -> list[Check]:
    return _check("table_schema_to_match", columns=expected_schema, exact_match=strict)


def _completeness(column: str, min_ratio: float) -> list[Check]:
    return _check("column_values_to_not_be_null", column=column, mostly=min_ratio)


def _unique_rows(subset_columns: list[str] | None = None) -> list[Check]:
    if subset_columns:
        return _check("compound_columns_to_be_unique", column_list=subset_columns, ignore_row_if="never")
    return _check("aggregate_to_be_between", expression="count(*) - count(DISTINCT struct(*))", max_value=0)


def _unique_ratio(column: str, min_ratio: float) -> list[Check]:
    ratio = f"count(DISTINCT {quoted(column)}) / greatest(count(*), 1)"
    return _check("aggregate_to_be_between", expression=ratio, min_value=min_ratio)


def _distinct_ratio(column: str, min_ratio: float) -> list[Check]:
    return _check("column_proportion_of_unique_values_to_be_between", column=column, min_value=min_ratio)


def _freshness(
    column: str, interval: int, period: Literal["second", "minute", "hour", "day", "week", "month", "year"]
) -> list[Check]:
    return _check("column_to_be_fresh", column=column, max_age=f"{interval}{_PERIODS[period]}")


def _foreign_key(column: str, reference_dataset: str, reference_column: str) -> list[Check]:
    exists = _check(
        "column_values_to_exist_in_table", column=column, other_table=reference_dataset, other_column=reference_column
    )
    # In SparkDQ a null foreign key fails, but `expect_column_values_to_exist_in_table` skips nulls. So a not-null check
    # is added.
    return exists + _has_values([column])


ROW_CHECKS: dict[str, Converter] = {
    # The next two entries are not swapped: in SparkDQ, `null-check` fails nulls, and `not-null-check` fails values that
    # are not null.
    "null-check": _has_values,
    "not-null-check": _has_no_values,
    "exactly-one-not-null-check": _has_one_value,
    "is-contained-in-check": _contained,
    "is-not-contained-in-check": _not_contained,
    **_ranges("numeric", Number, None),
    **_ranges("date", date, "DATE"),
    **_ranges("timestamp", Moment, "TIMESTAMP"),
    "string-min-length-check": _min_length,
    "string-max-length-check": _max_length,
    "string-length-between-check": _length,
    "regex-match-check": _regex,
    "column-less-than-check": partial(_comparison, sign="<"),
    "column-greater-than-check": partial(_comparison, sign=">"),
}
AGGREGATE_CHECKS: dict[str, Converter] = {
    "row-count-min-check": _min_count,
    "row-count-max-check": _max_count,
    "row-count-exact-check": _exact_count,
    "row-count-between-check": _count_between,
    "column-presence-check": _presence,
    "schema-check": _schema,
    "columns-are-complete-check": _has_values,
    "completeness-ratio-check": _completeness,
    "unique-rows-check": _unique_rows,
    "unique-ratio-check": _unique_ratio,
    "distinct-ratio-check": _distinct_ratio,
    "freshness-check": _freshness,
    "foreign-key-check": _foreign_key,
}

_CONVERTERS = ROW_CHECKS | AGGREGATE_CHECKS
_TEXT_KEYS = {"check_id", "column", "columns", "pattern", "limit", "required_columns", "subset_columns"}


def config_rules(entries: list[FileEntry], origin: str, table: str | None) -> list[Rule]:
    if not table:
        raise UsageError(
            f"{origin} is a SparkDQ config, which names no table. "
            f"Pass one, as in: dqctl rules import {origin} --table NAME"
        )
    return [rule for entry in entries for rule in _rules(entry, table)]


def _rules(entry: FileEntry, table: str) -> list[Rule]:
    typed = entry.as_typed()
    given = {}
    for key, value in entry.fields.items():
        parameter = key.replace("-", "_")
        given[parameter] = typed[key] if parameter in _TEXT_KEYS else value
    name, rule_id, severity = str(given.pop("check", "")), given.pop("check_id", None), given.pop("severity", None)
    row = {"rule_id": rule_id, "table_name": table, "expectation_type": name, "severity": severity}
    if name not in _CONVERTERS:
        return [_custom_rule(entry, {**row, "kwargs": given})]
    try:
        checks = call_converter(_CONVERTERS[name], given)
    except Unsupported as reason:
        return [entry.rule(row, expectation_type=f"{name}: {reason}")]
    if name in ROW_CHECKS and str(severity or "critical").lower() == "critical":
        # SparkDQ's `pass_df()` leaves out the rows that fail a critical row check, so the imported rule drops them too.
        row["action"] = "drop"
    rules = []
    for suffix, (check, kwargs) in zip(("", ".not_null"), checks, strict=False):
        ours = {"expectation_type": check, "column_name": kwargs.pop("column", None), "kwargs": kwargs}
        rules.append(entry.rule({**row, **ours, "rule_id": rule_id and f"{rule_id}{suffix}"}))
    return rules


def _custom_rule(entry: FileEntry, row: dict[str, Any]) -> Rule:
    """The rule for a check in a SparkDQ config that is not one of SparkDQ's built-in checks.

    The rule is valid only if a check of the same name is registered with this package.
    """
    name = row["expectation_type"]
    if name in registered_checks():
        return entry.rule(row)
    remedy = suggest(name, _CONVERTERS) or "; register it here as a check of your own"
    return entry.rule(row, expectation_type=f"SparkDQ has no check {name!r}{remedy}")
