"""Telling equal values of any type. Spark cannot compare, join or sort maps and variants as they are."""

from airflow_dq_provider.checks.columns import STRING, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql import Sql, listed, present, quoted

_AS_TEXT = {
    Kind.VARIANT: "nullif(to_json({}), 'null')",
    Kind.CALENDAR_INTERVAL: "CAST({} AS STRING)",
    Kind.SPATIAL: "hex(st_asbinary({}))",
}


def key_of(value: Value, level: int = 0) -> Value:
    """Equal for equal values: a map's entries and a struct's fields are in order, and a variant is its JSON."""
    if _is_its_own_key(value.type):
        return value
    if value.kind is Kind.STRUCT:
        fields = (
            (name.lower(), key_of(value.derived(its_type, "{}.{}", Sql(quoted(name))), level))
            for name, its_type in sorted(value.type.fields, key=lambda each: each[0].lower())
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


def _is_its_own_key(column_type: ColumnType) -> bool:
    if column_type.kind is Kind.STRUCT:
        names = [name for name, _ in column_type.fields]
        is_in_order = names == sorted(name.lower() for name in names)
        return is_in_order and all(_is_its_own_key(its_type) for _, its_type in column_type.fields)
    if column_type.kind is Kind.ARRAY and column_type.element:
        return _is_its_own_key(column_type.element)
    return column_type.kind not in (Kind.MAP, *_AS_TEXT)
