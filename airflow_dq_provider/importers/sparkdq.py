"""Importing SparkDQ configs, which are lists of mappings that each have a `check` key.

Each SparkDQ check has a conversion: a function that takes the check's parameters and returns equivalent checks.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from inspect import signature
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError, create_model

from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.importers.entries import Check, FileEntry
from airflow_dq_provider.importers.sql_text import Value, bracketed, literal
from airflow_dq_provider.rules.rule import Rule

Conversion = Callable[..., list[Check]]
Columns = Annotated[list[str], Field(min_length=1)]
Number = int | FiniteFloat | Decimal
Moment = Annotated[datetime, BeforeValidator(lambda text: datetime.fromisoformat(str(text)))]
Members = Annotated[dict[str, Annotated[list[bool | Number | str | None], Field(min_length=1)]], Field(min_length=1)]

_PERIODS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}


def _check(name: str, **kwargs: Any) -> list[Check]:
    return [(f"expect_{name}", {key: value for key, value in kwargs.items() if value is not None})]


def _rows(*tests: str) -> list[Check]:
    terms = tests if len(tests) == 1 else [f"({test})" for test in tests]
    return _check("rows_to_satisfy", expression=" AND ".join(terms))


def _bounds(low: Value | None, high: Value | None, inclusive: tuple[bool, bool]) -> dict[str, Any]:
    strict_min, strict_max = low is not None and not inclusive[0], high is not None and not inclusive[1]
    return {"min_value": low, "max_value": high, "strict_min": strict_min or None, "strict_max": strict_max or None}


def _has_values(columns: Columns) -> list[Check]:
    if len(columns) == 1:
        return _check("column_values_to_not_be_null", column=columns[0])
    return _rows(*(f"{quoted(column)} IS NOT NULL" for column in columns))


def _has_no_values(columns: Columns) -> list[Check]:
    if len(columns) == 1:
        return _check("column_values_to_be_null", column=columns[0])
    return _rows(*(f"{quoted(column)} IS NULL" for column in columns))


def _has_one_value(columns: Columns) -> list[Check]:
    return _rows(" + ".join(f"int({quoted(column)} IS NOT NULL)" for column in columns) + " = 1")


def _membership(members: Members, check: str, is_member: str) -> list[Check]:
    if len(members) == 1:
        [(column, values)] = members.items()
        return _check(check, column=column, value_set=values)
    tests = []
    for column, values in members.items():
        name = ".".join(map(quoted, column.split(".")))
        tests.append(f"{name} IS NULL OR ({name} IN ({', '.join(map(literal, values))})) IS {is_member}")
    return _rows(*tests)


def _contained(allowed_values: Members) -> list[Check]:
    return _membership(allowed_values, "column_values_to_be_in_set", "TRUE")


def _not_contained(forbidden_values: Members) -> list[Check]:
    return _membership(forbidden_values, "column_values_to_not_be_in_set", "NOT TRUE")


def _range(columns: Columns, low: Any, high: Any, inclusive: tuple[bool, bool], cast: str | None) -> list[Check]:
    # One column can use the built-in range check, unless the bounds are dates. SparkDQ's date checks first cut a
    # timestamp to its day, which takes the SQL below.
    if len(columns) == 1 and cast != "DATE":
        return _check("column_values_to_be_between", column=columns[0], **_bounds(low, high, inclusive))
    limits = [
        f"{sign}{'=' * included} {literal(bound)}"
        for sign, bound, included in zip("><", (low, high), inclusive, strict=True)
        if bound is not None
    ]
    tests = []
    for name in map(quoted, columns):
        value = f"try_cast({name} AS {cast})" if cast else name
        tests.append(f"{name} IS NULL OR " + " AND ".join(f"{value} {limit}" for limit in limits))
    return _rows(*tests)


def _ranges(kind: str, bound: Any, cast: str | None) -> dict[str, Conversion]:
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
    return _check("column_value_lengths_to_be_between", column=column, **_bounds(min_length, max_length, inclusive))


def _min_length(column: str, min_length: int, inclusive: bool = True) -> list[Check]:
    return _check("column_value_lengths_to_be_between", column=column, **_bounds(min_length, None, (inclusive, True)))


def _max_length(column: str, max_length: int, inclusive: bool = True) -> list[Check]:
    return _check("column_value_lengths_to_be_between", column=column, **_bounds(None, max_length, (True, inclusive)))


def _regex(column: str, pattern: str, ignore_case: bool = False, treat_null_as_failure: bool = False) -> list[Check]:
    regex = f"(?i){pattern}" if ignore_case else pattern
    if treat_null_as_failure:
        return _rows(f"{quoted(column)} RLIKE {literal(regex)}")
    return _check("column_values_to_match_regex", column=column, regex=regex)


def _comparison(sign: str, /, column: str, limit: str, inclusive: bool = False) -> list[Check]:
    return _rows(f"{quoted(column)} {sign}{'=' * inclusive} {bracketed(limit)}")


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


ROW_CHECKS: dict[str, Conversion] = {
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
    "column-less-than-check": partial(_comparison, "<"),
    "column-greater-than-check": partial(_comparison, ">"),
}
AGGREGATE_CHECKS: dict[str, Conversion] = {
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

_CONVERSIONS = ROW_CHECKS | AGGREGATE_CHECKS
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
    if name not in _CONVERSIONS:
        return [_custom_rule(entry, {**row, "kwargs": given})]
    parameters = _parameters_of(_CONVERSIONS[name])
    try:
        checks = _CONVERSIONS[name](**dict(parameters.model_validate(given)))
    except ValueError as error:
        mistakes = explain(error, parameters.model_fields) if isinstance(error, ValidationError) else [str(error)]
        return [entry.rule(row, expectation_type=f"{name}: {'; '.join(mistakes)}")]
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
    remedy = suggest(name, _CONVERSIONS) or "; register it here as a check of your own"
    return entry.rule(row, expectation_type=f"SparkDQ has no check {name!r}{remedy}")


@cache
def _parameters_of(conversion: Conversion) -> type[BaseModel]:
    """Build a pydantic model that validates a SparkDQ check's parameters.

    The model has one field for each parameter of `conversion`, the function that converts that check.
    """
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in signature(conversion).parameters.items()
    }
    return create_model("Parameters", __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
