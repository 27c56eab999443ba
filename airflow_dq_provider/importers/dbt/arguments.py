"""Reading the arguments of dbt's tests. dbt pastes each argument into SQL, so most of them may be any SQL."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo

from airflow_dq_provider.checks.sql.literals import read_number
from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.common.sql_tokens import tokens_of
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.dbt.table_names import RELATION_IN_SQL, Relation
from airflow_dq_provider.importers.dialects import spark_types
from airflow_dq_provider.importers.sql_text import bracketed, literal

_PLAIN_NAME = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_QUOTED_NAME = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]')
_NOT_COLUMNS = ("null", "true", "false", "current_date", "current_timestamp")
SPARK_ADAPTERS = ("spark", "databricks", "glue")
# In these warehouses, as in Spark, "x" in double quotes is a string. In most others it is the name of a column.
_DOUBLE_QUOTES_ARE_TEXT = ("bigquery", "hive", "mysql")
# In these warehouses, a backslash inside an SQL string is an ordinary character, and does not start an escape.
_BACKSLASH_IS_PLAIN = ("duckdb", "postgres", "trino", "presto", "athena", "sqlserver", "tsql", "fabric", "oracle")
_UNITS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}


@dataclass(frozen=True)
class ColumnOrExpression:
    """An argument of a dbt test that stands for a column, such as `column_name`.

    dbt also accepts any SQL expression there, such as `lower(email)`. For an expression, `name` is None.
    """

    sql: str
    name: str | None = None

    @staticmethod
    def named(name: str) -> "ColumnOrExpression":
        return ColumnOrExpression(f"`{name.replace('`', '``')}`", name)

    @property
    def key(self) -> str:
        """The column's name, or the SQL if this is an expression. It is used for kwargs that accept either form."""
        return self.name or self.sql

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class SqlReader:
    """Turns the SQL in a dbt project's tests into Spark SQL.

    The SQL is translated if the user gave `--dialect`, and is otherwise taken to be Spark SQL already.
    """

    options: ImportOptions
    adapter: str | None

    @property
    def warehouse(self) -> str | None:
        return self.options.dialect or self.adapter

    @property
    def is_foreign(self) -> bool:
        """Whether the dbt project targets a warehouse other than Spark, yet the user gave no `--dialect`."""
        return not self.options.dialect and self.adapter not in (None, *SPARK_ADAPTERS)

    def spark_types(self, name: str) -> list[str]:
        """The Spark types that a column may have if its type in the warehouse is `name`, such as `varchar`.

        If Spark has no such type, the list holds just `name`, so that a rule that checks for that type fails.
        """
        return spark_types(name, self.warehouse) or [name]

    def query(self, text: str) -> str:
        if self.adapter not in SPARK_ADAPTERS:
            self.options.require_one_meaning(text, double_quotes_are_text=self.adapter in _DOUBLE_QUOTES_ARE_TEXT)
        return self.options.spark_sql(text.strip())

    def expression(self, text: str) -> str:
        if RELATION_IN_SQL.search(text):
            raise Unsupported("its SQL reads another table; write it as an unexpected_rows_expectation")
        translated = self.query(text)
        if "over" in translated.lower() and any(token.word == "OVER" for token in tokens_of(translated)):
            raise Unsupported("its SQL has a window; write it as an unexpected_rows_expectation")
        return translated

    def term(self, text: str) -> ColumnOrExpression:
        text = text.strip()
        if quoted := _QUOTED_NAME.fullmatch(text):
            return ColumnOrExpression.named(quoted[quoted.lastindex or 0])
        if _PLAIN_NAME.fullmatch(text) and text.lower() not in _NOT_COLUMNS:
            return ColumnOrExpression(text, text) if text.isascii() else ColumnOrExpression.named(text)
        return ColumnOrExpression(bracketed(self.expression(text)))

    def quoted_text(self, text: str) -> str:
        """The string that the warehouse would see once dbt has pasted `text` between single quotes.

        dbt does not escape the text, so users write SQL's escapes themselves: `O''Brien` means `O'Brien`.
        """
        text = text.replace("''", "'")
        return text if self.warehouse in _BACKSLASH_IS_PLAIN else re.sub(r"\\([\\'])", r"\1", text)


@dataclass(frozen=True)
class Operand:
    """An argument of a dbt test, such as `min_value`, that dbt pastes into SQL as it is.

    It may be any SQL, such as `current_date`. `number` is set only if it is a plain number.
    """

    sql: str
    number: Decimal | None = None

    def __str__(self) -> str:
        return self.sql


def as_text(given: Any) -> str:
    if given is None or isinstance(given, list | dict | Relation):
        raise ValueError("should be text or a number")
    return str(given)


def operand(given: Any, reader: SqlReader) -> Operand:
    number = None if isinstance(given, bool) else read_number(as_text(given))
    if number is not None and number.is_finite():
        return Operand(str(number), number)
    return Operand(bracketed(reader.expression(as_text(given))))


@dataclass(frozen=True)
class ValueSet:
    """The list of values in a dbt test such as `accepted_values`, both as SQL and as Python values.

    `constants` is None if any item is not a literal, as when it names another column.
    """

    sql: str
    constants: list[Any] | None

    @staticmethod
    def read(values: list[Any], reader: SqlReader, *, are_quoted: bool) -> "ValueSet":
        if are_quoted:
            # dbt puts quotes around every listed value, even an integer. In `constants` an integer stays an integer,
            # because a check converts its listed values to the column's type anyway.
            texts = [reader.quoted_text("None" if each is None else as_text(each)) for each in values]
            constants = [each if type(each) is int else text for each, text in zip(values, texts, strict=True)]
            return ValueSet(", ".join(map(literal, texts)), constants)
        operands = [operand(each, reader) for each in values]
        found = [_constant(each, read.number, reader) for each, read in zip(values, operands, strict=True)]
        return ValueSet(", ".join(map(str, operands)), None if None in found else found)


def _constant(given: Any, number: Decimal | None, reader: SqlReader) -> Any:
    if number is not None:
        return int(number) if str(number).lstrip("-").isdigit() else number
    if text := re.fullmatch(r"'((?:[^']|'')*)'", str(given).strip()):
        return reader.quoted_text(text[1])
    return {"true": True, "false": False}.get(str(given).lower())


def duration(interval: int, datepart: str) -> str:
    """Turn a dbt test's `interval` and `datepart`, such as 36 and `hour`, into a rule's duration, such as `36h`."""
    unit = datepart.lower().removesuffix("s")
    if unit == "quarter":
        return f"{3 * interval}mo"
    if unit not in _UNITS:
        raise Unsupported(f"the datepart {datepart!r} is not supported{suggest(datepart, [*_UNITS, 'quarter'])}")
    return f"{interval}{_UNITS[unit]}"


def _table_name(given: Any) -> str:
    if isinstance(given, Relation):
        return given.table_name
    if isinstance(given, str) and _PLAIN_NAME.fullmatch(given.strip()):
        return given.strip()
    raise ValueError("should be ref(...), source(...) or a table's name")


def _read_with(read: Callable[[Any, SqlReader], Any]) -> PlainValidator:
    def validate(given: Any, info: ValidationInfo) -> Any:
        return read(given, info.context)  # type: ignore[arg-type]

    return PlainValidator(validate)


# The types for the parameters of the functions that convert dbt's tests. `call_converter` reads each argument of a test
# by its type, with the project's SqlReader as pydantic's context.
Reader = Annotated[SqlReader, _read_with(lambda _, reader: reader)]
Sql = Annotated[str, _read_with(lambda given, reader: reader.expression(as_text(given)))]
Column = Annotated[ColumnOrExpression, _read_with(lambda given, reader: reader.term(as_text(given)))]
Value = Annotated[Operand, _read_with(operand)]
Table = Annotated[str, PlainValidator(_table_name)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Values = Annotated[list[Any], Field(min_length=1)]
Names = Annotated[list[str], Field(min_length=1)]
Interval = Annotated[int, Field(ge=0, lt=10**9)]
