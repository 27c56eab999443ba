"""Comparing two columns exactly, whatever their types, and alike with ANSI mode on or off."""

from airflow_dq_provider.checks.columns import BIGINT, DOUBLE, MOMENTS, NUMBERS, TIMESTAMP, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql import Sql, all_of, any_of, is_null, only, present, sql, untrue
from airflow_dq_provider.model.errors import RuleError


def compared(a: Value, operator: str, b: Value) -> Sql:
    """`a operator b`. NaN equals itself, and is neither above nor below anything."""
    test = sql(f"({{}} {operator} {{}})", *comparable(a, b))
    return test if operator in ("=", "!=") else all_of(test, untrue(a.is_nan), untrue(b.is_nan))


def same(a: Value, b: Value) -> Sql:
    """Equal, or both null."""
    return any_of(compared(a, "=", b), all_of(is_null(a), is_null(b)))


def can_compare(a: Value, b: Value) -> bool:
    kinds = {a.kind, b.kind} - {Kind.TEXT}
    return a.kind is b.kind or any(kinds <= set(family) for family in (NUMBERS, MOMENTS, [Kind.BOOLEAN]))


def comparable(a: Value, b: Value) -> tuple[Sql, Sql]:
    """The two in one type that keeps their order. Text that does not parse becomes NULL."""
    if not can_compare(a, b):
        raise RuleError(f"{a.label} is {a.type.name} and {b.label} is {b.type.name}; compare columns of one kind")
    kinds = {a.kind, b.kind}
    if a.type == b.type or (len(kinds) == 1 and a.kind not in (Kind.DECIMAL, Kind.FLOAT)):
        return a, b
    if Kind.BOOLEAN in kinds:
        common = a.type if a.kind is Kind.BOOLEAN else b.type
    elif not kinds.isdisjoint(MOMENTS):
        common = TIMESTAMP
    elif kinds in ({Kind.FLOAT, Kind.DECIMAL}, {Kind.FLOAT, Kind.TEXT}):
        common = a.type if a.kind is Kind.FLOAT else b.type
    elif Kind.FLOAT in kinds and BIGINT in (a.type, b.type):
        return _pair(a, DOUBLE, BIGINT), _pair(b, DOUBLE, BIGINT)
    elif Kind.FLOAT in kinds:
        common = DOUBLE
    else:
        return _exactly(a, b)
    return a.cast(common), b.cast(common)


def _exactly(a: Value, b: Value) -> tuple[Sql, Sql]:
    whole_digits = [value.type.precision - value.type.scale for value in (a, b) if value.kind is not Kind.TEXT]
    scale = max(a.type.scale, b.type.scale)
    if len(whole_digits) == 2 and max(whole_digits) + scale <= 38:
        common = ColumnType.decimal(max(whole_digits) + scale, scale)
        return a.cast(common), b.cast(common)
    # No one type holds both. A double orders them roughly; where it ties, both fit the narrower one's whole digits.
    fine = ColumnType.decimal(38, 38 - min(whole_digits))
    return _pair(a, DOUBLE, fine), _pair(b, DOUBLE, fine)


def _pair(value: Value, rough: ColumnType, fine: ColumnType) -> Sql:
    first = value.cast(rough)
    return only(sql("named_struct('rough', {}, 'fine', {})", first, value.cast(fine)), present(first))
