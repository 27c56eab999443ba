"""Finding the standard ODCS forms in which a rule can be exported, so that other tools can check it too.

The forms are keys on a column, a quality rule, a foreign key or a latency.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.registry import IGNORED_KWARGS, config_of
from airflow_dq_provider.checks.sql.literals import read_number
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.limits import ANY_NUMBER
from airflow_dq_provider.importers.odcs.clauses import Row
from airflow_dq_provider.importers.odcs.operators import OPERATORS, limit_of
from airflow_dq_provider.importers.odcs.patterns import FORMAT_REGEXES, ecma_pattern
from airflow_dq_provider.importers.odcs.types import INTEGER_FORMATS, family_of, jdk_pattern
from airflow_dq_provider.importers.sql_text import bracketed, literal
from airflow_dq_provider.rules.rule import Rule, Stage

PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LOGICAL_TYPES = ("string", "integer", "number", "boolean", "date", "timestamp", "time", "array", "object")
_NUMBERS, _DATE_TYPES = ("number", "integer"), ("date", "timestamp")
_ALLOWANCE = ("mostly", "max_unexpected", "must_be")
_RANGE = ("min_value", "max_value", "strict_min", "strict_max")
_VALUES = (*_ALLOWANCE, "min_value", "max_value", "value", "value_set", "missing_values", "step")
_ZERO = {"mustBe": 0}


@dataclass(frozen=True)
class Keywords:
    """A way to export a rule as keys on a column of the contract, such as `required: true`.

    Such keys have no severity in ODCS, so only a critical rule can be exported like this.
    """

    # The name that the importer gives these keys when it reads them back (`Clause.key`), such as "required" or "range".
    name: str
    fields: Row = field(default_factory=dict)
    options: Row = field(default_factory=dict)  # The keys to write under the column's `logicalTypeOptions`.
    types: tuple[str, ...] = ()  # The `logicalType`s of the columns that may have these keys. Empty means any type.


@dataclass(frozen=True)
class Quality:
    """A way to export a rule as an entry in the `quality` list of a column (`is_of_property`) or of the table."""

    spec: Row
    is_of_property: bool = False


@dataclass(frozen=True)
class ForeignKey:
    columns: list[str]
    other_table: str
    other_columns: list[str]


@dataclass(frozen=True)
class Latency:
    seconds: int


ExportForm = Keywords | Quality | ForeignKey | Latency


def column_of(rule: Rule) -> str | None:
    column = rule.column_name or rule.kwargs.get("column")
    return column if isinstance(column, str) else None


def export_forms_of(rule: Rule) -> list[ExportForm]:
    """The ways in which ODCS can state exactly what the rule checks, simplest first.

    The list is empty for many rules, which are then exported as custom rules.
    """
    known, forms_for = _CHECKS.get(rule.expectation_type.removeprefix("expect_"), ((), None))
    if not (forms_for and rule.enabled and rule.stage is Stage.SOURCE) or "$PARAMETER" in exact_json.dumps(rule.kwargs):
        return []
    # These errors mean that the rule is invalid, or has a value that ODCS cannot express, such as a date as the limit
    # of a statistic. The rule is then exported as a custom rule.
    with suppress(RuleError, ValueError, ArithmeticError):
        config = dict(config_of(rule))
        # Kwargs that are names, flags or SQL are taken from the check's validated config, where the text "false" has
        # become False and a column named 7 has become text. Limits and values stay as the user wrote them.
        read = {key: value if key in _VALUES else config.get(key, value) for key, value in rule.kwargs.items()}
        kwargs = {key: value for key, value in read.items() if value is not None and value is not False}
        if kwargs.keys() <= {"column", *known, *IGNORED_KWARGS}:
            return [*forms_for(column_of(rule) or "", kwargs)]
    return []


def stated_types(rule: Rule, forms: list[ExportForm]) -> dict[str, str]:
    """The ODCS `logicalType` of each column whose type this rule checks, by column name."""
    named = rule.kwargs.get("columns")
    if rule.enabled and rule.expectation_type == "expect_table_schema_to_match" and isinstance(named, dict):
        families = {column: family_of(name) or "" for column, name in named.items() if isinstance(name, str)}
        return {column: family for column, family in families.items() if family in _LOGICAL_TYPES}
    typed = (each for each in forms if isinstance(each, Keywords) and each.name == "type")
    return {column_of(rule) or "": each.fields["logicalType"] for each in typed}


def possible_types(rule: Rule, forms: list[ExportForm]) -> dict[str, set[str]]:
    """The ODCS types that the rule's column may have for the rule to make sense, such as `string` for a regex.

    The result maps the column's name to those types. It is empty if the rule implies nothing about the type.
    """
    column = column_of(rule) or ""
    if "[" in column or rule.kwargs.get("each_element"):
        return {column.partition("[")[0]: {"array", "object"}}
    types = {name for each in forms if isinstance(each, Keywords) for name in each.types}
    for arguments in (each.spec.get("arguments", {}) for each in forms if isinstance(each, Quality)):
        # Allowed values that are all text imply a string column, unless one starts with a digit: "2024-01-31" or "7"
        # may be meant for a column of dates or numbers.
        is_text = [isinstance(value, str) and not value[:1].isdigit() for value in arguments.get("validValues", [])]
        types |= {"string"} if "pattern" in arguments or (is_text and all(is_text)) else set()
    return {column: types} if types else {}


def _operator(limit: Limit, *, is_count: bool) -> Row | None:
    """Write a limit as a single ODCS operator, such as `{"mustBeLessThan": 5}`, or None if no single one fits.

    ODCS's JSON schema allows a quality rule only one operator.
    """
    ends = sorted(limit.ends)
    if is_count and not limit.is_percent and len(ends) == 2 and len(limit.ranges) == 1:
        # ODCS says that `mustBeBetween` excludes its ends, but the tool datacontract-cli includes them. So a count from
        # 5 to 10 is written as between 4.5 and 10.5, which both read alike.
        (only,), half = limit.ranges, Decimal("0.5")
        if all(end == int(end) for end in ends):
            ends = [ends[0] + (half if only.strict_low else -half), ends[1] - (half if only.strict_high else -half)]
            return {"mustBeBetween": [*map(_number, ends)]} if ends[0] < ends[1] else None
    given = _number(ends[0]) if len(ends) == 1 else [*map(_number, ends)]
    for name in OPERATORS:
        with suppress(Unsupported):
            if limit_of({name: given}).ranges == limit.ranges:
                return {name: given, **({"unit": "percent"} if limit.is_percent else {})}
    return None


def _number(number: Decimal) -> int | float | Decimal:
    return int(number) if number == int(number) else exact_json.number(str(number))


def _allowance(kwargs: Row, *, judges_nulls: bool = False) -> Row | None:
    """The ODCS operator, such as `{"mustBe": 0}`, for how many unexpected rows a rule's kwargs allow.

    Returns None if no single operator means the same.
    """
    if "must_be" in kwargs:
        return _operator(Limit.parse(kwargs["must_be"]), is_count=True)
    if most := int(kwargs.get("max_unexpected", 0)):
        return {"mustBeLessOrEqualTo": most}
    if not (percent := 100 - 100 * Decimal(str(kwargs.get("mostly", 1)))):
        return _ZERO
    # A rule's `mostly` is a share of the rows that its check looks at, which for most checks leaves out nulls. An ODCS
    # percentage is a share of all rows, so the two agree only if the check looks at nulls too (`judges_nulls`).
    return {"mustBeLessOrEqualTo": _number(percent), "unit": "percent"} if judges_nulls else None


def _value_operator(kwargs: Row, *, is_count: bool = False) -> Row | None:
    limit = Limit.parse(kwargs["must_be"]) if "must_be" in kwargs else ANY_NUMBER
    signs = {"min_value": ">" if "strict_min" in kwargs else ">=", "max_value": "<" if "strict_max" in kwargs else "<="}
    for key, sign in (signs | {"value": "="}).items():
        limit &= Limit.parse(f"{sign} {kwargs[key]}") if key in kwargs else ANY_NUMBER
    return _operator(limit, is_count=is_count)


def _metric(name: str, operator: Row | None, *, is_of_property: bool = True, **arguments: Any) -> Iterator[Quality]:
    if operator:
        spec = {"type": "library", "metric": name, **({"arguments": arguments} if arguments else {}), **operator}
        yield Quality(spec, is_of_property)


def _query(query: str, operator: Row | None, *names: str) -> Iterator[Quality]:
    """Yield an ODCS quality rule of the type `sql` that compares the query's result with `operator`.

    Nothing is yielded if one of the column or table `names` needs quotes, because databases quote differently. Nothing
    is yielded either if the operator is missing or is a percentage.
    """
    if operator and "unit" not in operator and all(map(PLAIN_NAME.fullmatch, names)):
        yield Quality({"type": "sql", "query": query, **operator})


def _bad_rows(condition: str, kwargs: Row, *columns: str, judges_nulls: bool = False) -> Iterator[Quality]:
    """Yield an ODCS SQL rule that limits the number, or the percentage, of the rows that meet `condition`."""
    operator = dict(_allowance(kwargs, judges_nulls=True) or {})
    if not operator.pop("unit", None):
        return _query(f"SELECT COUNT(*) FROM {{object}} WHERE {condition}", operator, *columns)
    judged = "*" if judges_nulls or "must_be" in kwargs else columns[0]
    percent = f"100.0 * COUNT(CASE WHEN {condition} THEN 1 END) / GREATEST(COUNT({judged}), 1)"
    return _query(f"SELECT {percent} FROM {{object}}", operator, *columns)


def _if_no_row_may_fail(kwargs: Row, form: ExportForm) -> list[ExportForm]:
    return [form] if _allowance(kwargs) == _ZERO else []


def _listed(values: list[Any]) -> str:
    return ", ".join(literal(value) for value in values if value is not None)


def _not_null(column: str, kwargs: Row) -> Iterator[ExportForm]:
    # In ODCS, a nested field that is `required` may be absent if the struct or array around it is null. So a rule on a
    # nested field means the same only if it has `ignore_null_parent`.
    if "ignore_null_parent" in kwargs or not re.search(r"[.\[]", column):
        allowance, missing = _allowance(kwargs, judges_nulls=True), kwargs.get("missing_values")
        if missing:
            yield from _metric("missingValues", allowance, missingValues=[None, *missing])
            yield from _bad_rows(
                f"{column} IS NULL OR {column} IN ({_listed(missing)})", kwargs, column, judges_nulls=True
            )
        else:
            yield from _if_no_row_may_fail(kwargs, Keywords("required", {"required": True}))
            yield from _metric("nullValues", allowance)
            yield from _bad_rows(f"{column} IS NULL", kwargs, column, judges_nulls=True)


def _duplicates_allowed(kwargs: Row) -> Row | None:
    """The ODCS operator for how many duplicates a uniqueness rule allows, or None if ODCS cannot say the same.

    ODCS counts each repeated value once. A rule counts all the rows of a repeated value, unless it has
    `count_distinct`. So the two agree only with that kwarg, or if no duplicate is allowed.
    """
    allowance = _allowance(kwargs)
    return allowance if allowance == _ZERO or "count_distinct" in kwargs else None


def _unique(column: str, kwargs: Row) -> Iterator[ExportForm]:
    if "[" not in column:
        yield from _if_no_row_may_fail(kwargs, Keywords("unique", {"unique": True}))
        yield from _metric("duplicateValues", _duplicates_allowed(kwargs))
        yield from _unique_together("", kwargs | {"column_list": [column], "ignore_row_if": "any_value_is_missing"})


def _unique_together(_: str, kwargs: Row) -> Iterator[ExportForm]:
    columns, ignored = kwargs["column_list"], kwargs.get("ignore_row_if", "all_values_are_missing")
    if ignored == "any_value_is_missing":
        yield from _metric("duplicateValues", _duplicates_allowed(kwargs), is_of_property=False, properties=columns)
    key, joiner = ", ".join(columns), " AND " if ignored == "any_value_is_missing" else " OR "
    is_judged = joiner.join(f"{column} IS NOT NULL" for column in columns)
    rows = "{object}" if ignored == "never" else f"{{object}} WHERE {is_judged}"
    repeated = f"SELECT {key} FROM {rows} GROUP BY {key} HAVING COUNT(*) > 1"
    yield from _query(f"SELECT COUNT(*) FROM ({repeated}) repeated", _duplicates_allowed(kwargs), *columns)


def _in_set(column: str, kwargs: Row) -> Iterator[ExportForm]:
    if values := [value for value in kwargs["value_set"] if value is not None]:
        yield from _metric("invalidValues", _allowance(kwargs), validValues=values)
        yield from _bad_rows(f"{column} NOT IN ({_listed(values)})", kwargs, column)


def _not_in_set(column: str, kwargs: Row) -> Iterator[ExportForm]:
    if listed := _listed(kwargs["value_set"]):
        yield from _bad_rows(f"{column} IN ({listed})", kwargs, column)


def _regex(_: str, kwargs: Row) -> Iterator[ExportForm]:
    if name := next((name for name, regex in FORMAT_REGEXES.items() if regex == kwargs.get("regex")), None):
        yield from _if_no_row_may_fail(kwargs, Keywords("format", options={"format": name}, types=("string",)))
    if pattern := ecma_pattern(kwargs.get("regex", "")):
        yield from _if_no_row_may_fail(kwargs, Keywords("pattern", options={"pattern": pattern}, types=("string",)))
        yield from _metric("invalidValues", _allowance(kwargs), pattern=pattern)


def _range(column: str, kwargs: Row) -> Iterator[ExportForm]:
    low, high = (
        ("exclusiveMinimum", "<=") if "strict_min" in kwargs else ("minimum", "<"),
        ("exclusiveMaximum", ">=") if "strict_max" in kwargs else ("maximum", ">"),
    )
    ends = {end: kwargs[key] for key, end in (("min_value", low), ("max_value", high)) if key in kwargs}
    options = {option: bound for (option, _), bound in ends.items()}
    for name, (least, greatest) in INTEGER_FORMATS.items():
        if options == {"minimum": least, "maximum": greatest}:
            yield from _if_no_row_may_fail(kwargs, Keywords("format", options={"format": name}, types=("integer",)))
    if ends and all(type(bound) in (int, float, Decimal) for bound in ends.values()):
        yield from _if_no_row_may_fail(kwargs, Keywords("range", options=options, types=_NUMBERS))
        yield from _bad_rows(
            " OR ".join(f"{column} {sign} {bound}" for (_, sign), bound in ends.items()), kwargs, column
        )
    elif ends and all(isinstance(bound, str) for bound in ends.values()):
        yield from _if_no_row_may_fail(kwargs, Keywords("range", options=options, types=_DATE_TYPES))


def _lengths(_: str, kwargs: Row) -> Iterator[ExportForm]:
    ends = {"min": kwargs.get("min_value", kwargs.get("value")), "max": kwargs.get("max_value", kwargs.get("value"))}
    sizes = {end: size for end, size in ends.items() if size is not None}
    if sizes and all(type(size) is int and size >= 0 for size in sizes.values()):
        for name, logical_type in (("Length", "string"), ("Items", "array")):
            options = {f"{end}{name}": size for end, size in sizes.items()}
            yield from _if_no_row_may_fail(kwargs, Keywords(name.lower(), options=options, types=(logical_type,)))


def _multiple(_: str, kwargs: Row) -> Iterator[ExportForm]:
    if (step := read_number(kwargs["step"])) and step > 0:
        yield Keywords("multipleOf", options={"multipleOf": _number(step)}, types=_NUMBERS)


def _logical_type(_: str, kwargs: Row) -> Iterator[ExportForm]:
    logical, *others = kwargs["types"]
    physical = ["json"] if kwargs["types"] == ["object", "array", "string"] else others
    options = {"format": jdk_pattern(kwargs["strftime_format"])} if "strftime_format" in kwargs else {}
    if logical in _LOGICAL_TYPES and len(physical) < 2 and (not options or logical in (*_DATE_TYPES, "time")):
        names = dict(zip(("logicalType", "physicalType"), (logical, *physical), strict=False))
        yield Keywords("type", names, options, (logical,))


def _spark_type(_: str, kwargs: Row) -> Iterator[ExportForm]:
    name = kwargs["type_"].removesuffix("Type").lower()
    if (family := family_of(name)) and family in _LOGICAL_TYPES:
        yield Keywords("type", {"logicalType": family, "physicalType": name}, types=(family,))


def _foreign_key(column: str, kwargs: Row) -> Iterator[ExportForm]:
    ours, table = kwargs.get("column_list", [column]), kwargs["other_table"]
    theirs = kwargs.get("other_column_list") or ([kwargs["other_column"]] if "other_column" in kwargs else ours)
    yield from _if_no_row_may_fail(kwargs, ForeignKey(ours, table, theirs))
    if len(ours) == 1:
        known = f"SELECT {theirs[0]} FROM {table} WHERE {theirs[0]} IS NOT NULL"
        is_unknown = f"{ours[0]} IS NOT NULL AND {ours[0]} NOT IN ({known})"
        query = f"SELECT COUNT(*) FROM {{object}} WHERE {is_unknown}"
        yield from _query(query, _allowance(kwargs), *ours, *theirs, *table.split("."))


def _fresh(_: str, kwargs: Row) -> Iterator[ExportForm]:
    age = parse_duration(kwargs["max_age"])
    if not (age.years or age.months):
        yield Latency(((age.days * 24 + age.hours) * 60 + age.minutes) * 60 + age.seconds)


def _row_count(_: str, kwargs: Row) -> Iterator[ExportForm]:
    operator = _value_operator(kwargs, is_count=True)
    yield from _metric("rowCount", operator, is_of_property=False)
    yield from _query("SELECT COUNT(*) FROM {object}", operator)


def _statistic(aggregate: str) -> tuple[tuple[str, ...], Callable[[str, Row], Iterator[ExportForm]]]:
    def forms_for(column: str, kwargs: Row) -> Iterator[ExportForm]:
        return _query(f"SELECT {aggregate.format(column)} FROM {{object}}", _value_operator(kwargs), column)

    return (*_RANGE, "must_be"), forms_for


# The checks that ODCS can express, by name without `expect_`. Each has the kwargs that can be exported, and the
# function that yields the ways to write the rule. A rule with any other kwarg is exported as a custom rule.
_CHECKS: dict[str, tuple[tuple[str, ...], Callable[[str, Row], Iterator[ExportForm] | list[ExportForm]]]] = {
    "column_to_exist": ((), lambda *_: [Keywords("exists")]),
    "column_values_to_be_of_logical_type": (("types", "strftime_format"), _logical_type),
    "column_values_to_be_of_type": (("type_",), _spark_type),
    "column_type_to_be": (("type_",), _spark_type),
    "column_values_to_not_be_null": ((*_ALLOWANCE, "missing_values", "ignore_null_parent"), _not_null),
    "column_values_to_be_unique": ((*_ALLOWANCE, "count_distinct"), _unique),
    "compound_columns_to_be_unique": (
        (*_ALLOWANCE, "count_distinct", "column_list", "ignore_row_if"),
        _unique_together,
    ),
    "column_values_to_have_unique_elements": (
        (),
        lambda *_: [Keywords("uniqueItems", options={"uniqueItems": True}, types=("array",))],
    ),
    "column_values_to_be_in_set": ((*_ALLOWANCE, "value_set"), _in_set),
    "column_values_to_not_be_in_set": ((*_ALLOWANCE, "value_set"), _not_in_set),
    "column_values_to_match_regex": ((*_ALLOWANCE, "regex"), _regex),
    "column_values_to_be_between": ((*_ALLOWANCE, *_RANGE), _range),
    "column_value_lengths_to_be_between": (("min_value", "max_value"), _lengths),
    "column_value_lengths_to_equal": (("value",), _lengths),
    "column_values_to_be_multiple_of": (("step",), _multiple),
    "column_values_to_exist_in_table": ((*_ALLOWANCE, "other_table", "other_column"), _foreign_key),
    "compound_columns_to_exist_in_table": (("column_list", "other_table", "other_column_list"), _foreign_key),
    "column_to_be_fresh": (("max_age", "ignore_future"), _fresh),
    "table_row_count_to_be_between": ((*_RANGE, "must_be"), _row_count),
    "table_row_count_to_equal": (("value",), _row_count),
    "column_min_to_be_between": _statistic("MIN({})"),
    "column_max_to_be_between": _statistic("MAX({})"),
    "column_sum_to_be_between": _statistic("SUM({})"),
    "column_mean_to_be_between": _statistic("AVG({})"),
    "column_stdev_to_be_between": _statistic("STDDEV_SAMP({})"),
    "column_unique_value_count_to_be_between": _statistic("COUNT(DISTINCT {})"),
    "rows_to_satisfy": (
        (*_ALLOWANCE, "expression"),
        lambda _, kwargs: _bad_rows(f"{bracketed(kwargs['expression'])} IS NOT TRUE", kwargs, judges_nulls=True),
    ),
    "aggregate_to_be_between": (
        (*_RANGE, "must_be", "expression"),
        lambda _, kwargs: _query(f"SELECT {kwargs['expression']}\nFROM {{object}}", _value_operator(kwargs)),
    ),
    "query_result_to_be_between": (
        (*_RANGE, "must_be", "query"),
        lambda _, kwargs: _query(kwargs["query"].replace("{batch}", "{object}"), _value_operator(kwargs)),
    ),
}
