"""The check that a column has a logical type, such as `number`, which means the same in every format and database."""

from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from airflow_dq_provider.checks.base import Evaluation, ValueCheck
from airflow_dq_provider.checks.catalogue.parsing import MatchStrftime, StrftimeFormat
from airflow_dq_provider.checks.catalogue.values import is_multiple
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.columns import DOUBLE, NUMBERS, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, present
from airflow_dq_provider.rules.rule import Listed

LogicalType = Literal[
    "string", "integer", "number", "boolean", "date", "timestamp", "time", "array", "object", "map", "binary"
]

_KINDS: dict[LogicalType, tuple[Kind, ...]] = {
    "string": (Kind.TEXT,),
    "integer": NUMBERS,
    "number": NUMBERS,
    "boolean": (Kind.BOOLEAN,),
    "date": (Kind.DATE,),
    "timestamp": (Kind.TIMESTAMP, Kind.LOCAL_TIMESTAMP),
    # A text column can have the logical type `time`, a time of day. Spark's TIME type is switched off by default, so
    # tables usually keep such times as text.
    "time": (Kind.TIME, Kind.TEXT),
    "array": (Kind.ARRAY,),
    "object": (Kind.STRUCT, Kind.MAP, Kind.VARIANT),
    "map": (Kind.MAP,),
    "binary": (Kind.BINARY,),
}
# For each logical type, the pattern that a text value in a CSV or JSON file must match to count as that type. Any text
# counts as a string or as bytes, and numbers and timestamps are tested by casting instead.
_SPELLINGS: dict[LogicalType, str] = {
    "integer": r"^\s*[+-]?\d+(?:\.0*)?\s*\z",
    "boolean": r"(?i)^\s*(?:t|true|y|yes|1|f|false|n|no|0)\s*\z",
    "date": r"^\s*\d{4}-\d\d?-\d\d?\s*\z",
    "time": r"^(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?\z",
    "array": r"^\s*\[",
    "object": r"^\s*\{",
    "map": r"^\s*\{",
}
_NOT_FINITE = r"(?i)^\s*[+-]?(?:nan|inf|infinity)\s*\z"


@register_check_config("expect_column_values_to_be_of_logical_type")
class OfLogicalType(ValueCheck):
    """The column has one of the [logical `types`](contracts.md#types). In CSV and JSON, each value parses as one."""

    types: Annotated[list[LogicalType], Listed, Field(min_length=1)]
    # The format, such as `%d/%m/%Y`, that a date or time must have if the column holds text.
    strftime_format: StrftimeFormat | None = None

    reads_text = True

    def evaluate(self, table: Table) -> Evaluation:
        outcome = yield from super().evaluate(table)
        if table.types_are_guessed or table.is_blank or self.each_element:
            return outcome
        # Each value was judged above. The column's declared type is judged too, so that a column of the wrong type
        # fails even if it is empty or all null.
        column = table.column(self.column)
        if column.type.name == "void" or any(column.kind in _KINDS[name] for name in self.types):
            return outcome
        return replace(outcome, success=False, message=f"the type is {column.type.name}, not {' or '.join(self.types)}")

    def passes(self, value: Value, table: Table) -> Sql:
        if value.kind is Kind.TEXT and self.strftime_format:
            is_allowed = table.types_are_guessed or not {"string", "time"}.isdisjoint(self.types)
            has_format = MatchStrftime(column=self.column, strftime_format=self.strftime_format)
            return has_format.passes(value, table) if is_allowed else FALSE
        return any_of(*(self._is_of(name, value, table) for name in self.types))

    def _is_of(self, name: LogicalType, value: Value, table: Table) -> Sql:
        if value.kind is Kind.TEXT and (table.types_are_guessed or name == "time"):
            # If Spark has already parsed the column as dates or timestamps in reading the file, its values pass. An
            # option such as `dateFormat` lets Spark accept spellings that `_reads_as` would refuse.
            was_parsed = name in ("date", "timestamp") and table.column(self.column).kind in _KINDS[name]
            return TRUE if was_parsed else _reads_as(name, value)
        if name == "integer" and value.kind in (Kind.DECIMAL, Kind.FLOAT):
            return is_multiple(value, Decimal(1))
        # Spark reads a JSON file's objects as structs even if they are meant as maps. So where types are guessed,
        # whatever counts as an object counts as a map too.
        return TRUE if value.kind in _KINDS["object" if name == "map" and table.types_are_guessed else name] else FALSE


def _reads_as(name: LogicalType, text: Value) -> Sql:
    if name == "number":
        return any_of(present(text.cast(DOUBLE)), matches(text, _NOT_FINITE))
    has_shape = matches(text, _SPELLINGS[name]) if name in _SPELLINGS else TRUE
    return all_of(has_shape, present(text.cast(TIMESTAMP))) if name in ("date", "timestamp") else has_shape
