"""Comparing values exactly, whatever their types, with the same result whether ANSI mode is on or off."""

from dataclasses import dataclass

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import (
    BIGINT,
    DOUBLE,
    LOCAL_TIMESTAMP,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    ORDERED,
    SINGLE_VALUES,
    STRING,
    TIMESTAMP,
    ColumnType,
    Kind,
    Value,
)
from airflow_dq_provider.checks.sql.numeric_text import exact_key
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, is_null, listed, only, present, quoted, sql, untrue
from airflow_dq_provider.common.errors import RuleError

_AS_TEXT = {
    Kind.VARIANT: "nullif(to_json({}), 'null')",
    Kind.CALENDAR_INTERVAL: "CAST({} AS STRING)",
    Kind.SPATIAL: "hex(st_asbinary({}))",
}

_LARGEST_UNIT_FIRST = (r"^\d\d:\d\d\z", r"^\d\d:\d\d:\d\d\z", r"^\d{4}-\d\d\z")
_FRACTIONS = (Kind.DECIMAL, Kind.FLOAT)


def key_of(value: Value, level: int = 0) -> Value:
    """A form of the value that Spark can group and compare, and that is equal for equal values.

    A map's entries and a struct's fields are sorted, and a variant becomes its JSON.
    """
    if value.kind is Kind.FLOAT:
        return with_one_nan(value)
    if _is_its_own_key(value.type):
        return value
    if value.kind is Kind.STRUCT:
        fields = (
            (name.lower(), key_of(value.derived(field_type, "{}.{}", Sql(quoted(name))), level))
            for name, field_type in sorted(value.type.fields, key=lambda each: each[0].lower())
        )
        parts = listed(part for pair in fields for part in pair)
        return Value("IF({}, named_struct({}), NULL)", (present(value), parts), type=value.type, label=value.label)
    if value.type.element is None:
        return value.derived(STRING, _AS_TEXT[value.kind])
    element = Value(f"dq_part_{level}", type=value.type.element, label=value.label)
    template = (
        "transform({}, {} -> {})" if value.kind is Kind.ARRAY else "array_sort(transform(map_entries({}), {} -> {}))"
    )
    return value.derived(value.type, template, element, key_of(element, level + 1))


class _OneNan(Value):
    """The result of `with_one_nan`: a float whose -NaN and -0.0 are made positive.

    The class prevents doing so twice.
    """


def with_one_nan(value: Value) -> Value:
    """On Sail, a float with -NaN turned into NaN and -0.0 into 0.0. Any other value is returned unchanged.

    Spark ignores those signs. Sail tells them apart, and sorts a negative NaN before every number.
    """
    if value.kind is not Kind.FLOAT or isinstance(value, _OneNan) or not dialect.on_sail():
        return value
    template = f"IF(isnan({{0}}), CAST('NaN' AS {value.type.name}), {{0}} + CAST(0 AS {value.type.name}))"
    return _OneNan(template, (value,), type=value.type, label=value.label)


def without_negative_zero(value: Value) -> Value:
    """A float with -0.0 turned into 0.0 by adding zero. A value of any other type is returned unchanged.

    Spark's `=` takes the two zeros for equal, but its array functions and its cast to text tell them apart.
    """
    return value.derived(value.type, "({} + 0Y)") if value.kind is Kind.FLOAT else value


def _is_its_own_key(column_type: ColumnType) -> bool:
    if column_type.kind is Kind.STRUCT:
        names = [name for name, _ in column_type.fields]
        is_in_order = names == sorted(name.lower() for name in names)
        return is_in_order and all(_is_its_own_key(field_type) for _, field_type in column_type.fields)
    if column_type.kind is Kind.ARRAY and column_type.element:
        return _is_its_own_key(column_type.element)
    return column_type.kind not in (Kind.MAP, *_AS_TEXT) and not (column_type.kind is Kind.FLOAT and dialect.on_sail())


@dataclass(frozen=True, kw_only=True)
class Above(Sql):
    """The SQL test `args[0] > args[1]`, or `args[0] >= args[1]` if `or_equal` is set."""

    or_equal: bool


def compared(a: Value, operator: str, b: Value) -> Sql:
    """The SQL test `a operator b`. NaN equals itself, and is neither above nor below anything."""
    comparison = f"({{}} {operator} {{}})"
    test = sql(comparison, *comparable(a, b))
    if operator in ("=", "!="):
        return test
    if a.kind is b.kind is Kind.TEXT:
        return _by_meaning(a, comparison, b)
    for value in (a, b):
        value.require(*ORDERED, Kind.TEXT, Kind.BOOLEAN, needs="values that have an order")
    if operator in (">", ">="):
        test = Above(test.template, test.args, or_equal=operator == ">=")
    return all_of(test, untrue(a.is_nan), untrue(b.is_nan))


def _by_meaning(a: Value, comparison: str, b: Value) -> Sql:
    """The SQL that compares two text columns by what the text means: as numbers, ISO dates, clock times or months.

    For any other text it gives NULL, because alphabetical order would put 12/31/2023 after 01/15/2024.
    """
    numbers = a.cast(DOUBLE), b.cast(DOUBLE)
    moments = a.cast(TIMESTAMP), b.cast(TIMESTAMP)
    # Times with no zone are compared as written. Converted to instants, 02:30 and 03:30 would be equal on the day that
    # summer time starts.
    wall_clocks = (sql("try_cast({} AS TIMESTAMP_NTZ)", each.as_text()) for each in (a, b))
    by_digits = sql(comparison, exact_key(a), exact_key(b))
    return sql(
        "CASE WHEN {} THEN {} WHEN {} THEN {} WHEN {} THEN {} WHEN {} THEN {} END",
        any_of(*map(present, numbers)),
        sql("IF({} = {}, {}, {})", *numbers, by_digits, sql(comparison, *numbers)),
        all_of(a.is_time_with_no_zone, b.is_time_with_no_zone),
        sql(comparison, *wall_clocks),
        any_of(*map(present, moments)),
        sql(comparison, *moments),
        have_alphabetical_order(a, b),
        sql(comparison, a.as_text(), b.as_text()),
    )


def have_alphabetical_order(a: Value, b: Value) -> Sql:
    """The SQL test that two texts can be compared alphabetically without getting their order wrong.

    That holds if both are written like 08:30, both like 08:30:00, or both like 2024-01.
    """
    return any_of(*(all_of(matches(a, shape), matches(b, shape)) for shape in _LARGEST_UNIT_FIRST))


def same(a: Value, b: Value) -> Sql:
    """The SQL test that two values are equal, or both null."""
    return any_of(compared(a, "=", b), all_of(is_null(a), is_null(b)))


def can_compare(a: Value, b: Value) -> bool:
    kinds = {a.kind, b.kind} - {Kind.TEXT}
    return _are_alike(a.type, b.type) or any(kinds <= set(family) for family in (NUMBERS, MOMENTS, [Kind.BOOLEAN]))


def _are_alike(a: ColumnType, b: ColumnType) -> bool:
    """Whether two types can be compared, including their array elements, map entries and struct fields.

    This is stricter than Spark, which would match struct fields by position, and turn nested numbers into text.
    """
    if a.kind is not b.kind:
        return {a.kind, b.kind} <= set(NUMBERS) or "void" in (a.name, b.name)
    if a.element and b.element:
        return _are_alike(a.element, b.element)
    a_fields, b_fields = ({name.lower(): field_type for name, field_type in each.fields} for each in (a, b))
    return a_fields.keys() == b_fields.keys() and all(_are_alike(a_fields[name], b_fields[name]) for name in a_fields)


def comparable(a: Value, b: Value) -> tuple[Sql, Sql]:
    """Both values, converted to one type that keeps their order. Text that does not parse becomes NULL."""
    if not can_compare(a, b):
        raise RuleError(f"{a.label} is {a.type.name} and {b.label} is {b.type.name}; compare columns of one kind")
    kinds = {a.kind, b.kind}
    if kinds == {Kind.TEXT} and a.type.padded_to != b.type.padded_to:
        return sql("rtrim({})", a), sql("rtrim({})", b)
    if a.type == b.type or not kinds <= set(SINGLE_VALUES) or (len(kinds) == 1 and a.kind not in _FRACTIONS):
        return key_of(a), key_of(b)
    if Kind.BOOLEAN in kinds:
        common = a.type if a.kind is Kind.BOOLEAN else b.type
    # If one value is a TIMESTAMP_NTZ, both are compared as local times. Converting the other way could go wrong,
    # because a local time such as 02:30 does not exist on the day that summer time starts.
    elif Kind.LOCAL_TIMESTAMP in kinds:
        common = LOCAL_TIMESTAMP
    elif not kinds.isdisjoint(MOMENTS):
        common = TIMESTAMP
    elif kinds in ({Kind.FLOAT, Kind.DECIMAL}, {Kind.FLOAT, Kind.TEXT}):
        common = a.type if a.kind is Kind.FLOAT else b.type
    elif Kind.FLOAT in kinds and BIGINT in (a.type, b.type):
        return _double_then_long(a), _double_then_long(b)
    elif Kind.FLOAT in kinds:
        common = DOUBLE
    else:
        return _exactly(a, b)
    return key_of(a.cast(common)), key_of(b.cast(common))


def equality_keys(a: Value, b: Value) -> list[tuple[Sql, Sql]]:
    """The pairs of SQL values by which two tables' rows are matched on the columns `a` and `b`, where null equals null.

    `a` equals `b` only if every pair is equal. The first pair holds both values in a common type. Text that does not
    parse as that type becomes NULL, so a second pair, (`a` is null, `b` is null), keeps it from matching a real null.
    """
    parses_text = a.kind is not b.kind and Kind.TEXT in (a.kind, b.kind)
    return [comparable(a, b), *[(is_null(a), is_null(b))] * parses_text]


def _exactly(a: Value, b: Value) -> tuple[Sql, Sql]:
    scale = max(a.type.scale, b.type.scale)
    precision = max(value.type.precision - value.type.scale for value in (a, b)) + scale
    if Kind.TEXT in (a.kind, b.kind) or precision > MOST_DIGITS:
        return exact_key(a), exact_key(b)
    common = ColumnType.decimal(precision, scale)
    return a.cast(common), b.cast(common)


def _double_then_long(value: Value) -> Sql:
    """A key for comparing a bigint with a floating-point number, since neither type holds all values of the other.

    The key compares the values as doubles first, and as bigints where the doubles are equal.
    """
    pair = sql("named_struct('rough', {}, 'fine', {})", key_of(value.cast(DOUBLE)), value.cast(BIGINT))
    return only(pair, present(value))
