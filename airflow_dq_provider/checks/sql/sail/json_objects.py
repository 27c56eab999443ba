"""SQL that writes a value as JSON on Sail.

Sail's own `to_json` will not do, because it leaves nulls out, rounds decimals, and gives times in UTC.
"""

import json

from airflow_dq_provider.checks.sql.columns import ColumnType, Kind
from airflow_dq_provider.checks.sql.tree import Sql, listed, only, present, quoted, sql

CLOCK = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"

_IN_QUOTES = """concat('"', {}, '"')"""
_TEMPLATES = {
    Kind.DECIMAL: "CAST({0} AS STRING)",
    Kind.FLOAT: (
        """CASE WHEN isnan({0}) THEN '"NaN"' WHEN abs({0}) < CAST('inf' AS DOUBLE) THEN CAST({0} AS STRING) """
        """WHEN {0} > 0 THEN '"Infinity"' WHEN {0} < 0 THEN '"-Infinity"' END"""
    ),
    # `from_utc_timestamp(x, 'UTC')` keeps the instant, but makes Sail print it in the session's time zone.
    Kind.TIMESTAMP: _IN_QUOTES.format(f"""date_format(from_utc_timestamp({{0}}, 'UTC'), "{CLOCK}XXX")"""),
    Kind.LOCAL_TIMESTAMP: _IN_QUOTES.format(f'date_format({{0}}, "{CLOCK}")'),
    # Sail's `to_json` raises an error on these types, so they are cast to text and put in quotes. That is safe, because
    # their text has no character that JSON must escape.
    **dict.fromkeys(
        (Kind.TIME, Kind.DAY_INTERVAL, Kind.MONTH_INTERVAL, Kind.CALENDAR_INTERVAL),
        _IN_QUOTES.format("CAST({0} AS STRING)"),
    ),
}
_BY_SAIL = "substring(to_json(array({0})), 2, length(to_json(array({0}))) - 2)"


def json_object(cells: list[tuple[str, Sql, ColumnType]], level: int = 0) -> Sql:
    members = (
        sql("concat({}, {})", f"{json.dumps(name)}:", json_value(value, kind, level)) for name, value, kind in cells
    )
    return sql("concat('{{', concat_ws(',', {}), '}}')", listed(members))


def json_value(value: Sql, of_type: ColumnType, level: int = 0) -> Sql:
    each, part = Sql(f"dq_json_{level}"), of_type.element
    if of_type.kind is Kind.STRUCT:
        fields = [(name, sql("{}.{}", value, Sql(quoted(name))), field_type) for name, field_type in of_type.fields]
        text = only(json_object(fields, level), present(value))
    elif part and of_type.kind is Kind.ARRAY:
        text = sql(
            "concat('[', array_join(transform({}, {} -> {}), ','), ']')", value, each, json_value(each, part, level + 1)
        )
    elif part:
        key = sql(_BY_SAIL, sql("CAST({}.key AS STRING)", each))
        entry = sql("concat({}, ':', {})", key, json_value(sql("{}.value", each), part.fields[1][1], level + 1))
        text = sql("concat('{{', array_join(transform(map_entries({}), {} -> {}), ','), '}}')", value, each, entry)
    else:
        text = sql("to_json({0})" if of_type.kind is Kind.VARIANT else _TEMPLATES.get(of_type.kind, _BY_SAIL), value)
    return sql("coalesce({}, 'null')", text)
