"""The types of the arguments of dbt's tests. dbt pastes an argument into SQL, so most of them are SQL in some way."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from inspect import signature
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator, TypeAdapter, ValidationError, ValidationInfo

from airflow_dq_provider.checks.sql.literals import read_number
from airflow_dq_provider.common.errors import explain, suggest
from airflow_dq_provider.common.sql_tokens import tokens_of
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.dbt.table_names import RELATION_IN_SQL, Relation
from airflow_dq_provider.importers.dialects import spark_types
from airflow_dq_provider.importers.sql_text import bracketed, literal

R = TypeVar("R")

_PLAIN_NAME = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_QUOTED_NAME = re.compile(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]')
_NOT_COLUMNS = ("null", "true", "false", "current_date", "current_timestamp")
_RUN_SPARK = ("spark", "databricks", "glue")
# In the SQL of these warehouses, as in Spark's, "x" is text. In that of all others it is a column's name.
_DOUBLE_QUOTES_ARE_TEXT = ("bigquery", "hive", "mysql")
# In the SQL of these warehouses, a backslash in quotes is an ordinary character.
_BACKSLASH_IS_PLAIN = ("duckdb", "postgres", "trino", "presto", "athena", "sqlserver", "tsql", "fabric", "oracle")
_UNITS = {"second": "s", "minute": "m", "hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}


@dataclass(frozen=True)
class Term:
    """An argument that dbt calls a column. It may be any expression, in which case it has no `name`."""

    sql: str
    name: str | None = None

    @staticmethod
    def named(name: str) -> "Term":
        return Term(f"`{name.replace('`', '``')}`", name)

    @property
    def key(self) -> str:
        """The term for a kwarg that takes a column's name or an expression."""
        return self.name or self.sql

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class SqlReader:
    """Reads the SQL of one project, in the dialect that the user named or else as Spark's."""

    options: ImportOptions
    adapter: str | None

    @property
    def warehouse(self) -> str | None:
        return self.options.dialect or self.adapter

    @property
    def is_foreign(self) -> bool:
        """Whether the project is known to be for another warehouse than Spark, and its SQL is not translated."""
        return not self.options.dialect and self.adapter not in (None, *_RUN_SPARK)

    def spark_types(self, name: str) -> list[str]:
        """Spark's names for a warehouse's type. A name that Spark has no type for is kept, and matches no column."""
        return spark_types(name, self.warehouse) or [name]

    def query(self, text: str) -> str:
        if self.adapter not in _RUN_SPARK:
            self.options.require_one_meaning(text, double_quotes_are_text=self.adapter in _DOUBLE_QUOTES_ARE_TEXT)
        return self.options.spark_sql(text.strip())

    def expression(self, text: str) -> str:
        if RELATION_IN_SQL.search(text):
            raise Unsupported("its SQL reads another table; write it as an unexpected_rows_expectation")
        translated = self.query(text)
        if "over" in translated.lower() and any(token.word == "OVER" for token in tokens_of(translated)):
            raise Unsupported("its SQL has a window; write it as an unexpected_rows_expectation")
        return translated

    def term(self, text: str) -> Term:
        text = text.strip()
        if quoted := _QUOTED_NAME.fullmatch(text):
            return Term.named(quoted[quoted.lastindex or 0])
        if _PLAIN_NAME.fullmatch(text) and text.lower() not in _NOT_COLUMNS:
            return Term(text, text) if text.isascii() else Term.named(text)
        return Term(bracketed(self.expression(text)))

    def quoted_text(self, text: str) -> str:
        """The value of the text that dbt puts between single quotes, without escaping it."""
        text = text.replace("''", "'")
        return text if self.warehouse in _BACKSLASH_IS_PLAIN else re.sub(r"\\([\\'])", r"\1", text)


@dataclass(frozen=True)
class Operand:
    """A bound or another value, which dbt pastes into SQL as it is. It has a `number` if it is nothing else."""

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
    """The values of a test on a set. They have no `constants` if one of them is other SQL, such as a column."""

    sql: str
    constants: list[Any] | None

    @staticmethod
    def read(values: list[Any], reader: SqlReader, *, are_quoted: bool) -> "ValueSet":
        if are_quoted:
            # A number stays a number, as a rule's values are read in the column's type anyway.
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
    """dbt's `interval` and `datepart` as a duration of this package, such as `36h`."""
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


def _by_reader(read: Callable[[Any, SqlReader], Any]) -> PlainValidator:
    def validate(given: Any, info: ValidationInfo) -> Any:
        return read(given, info.context["reader"])  # type: ignore[index]

    return PlainValidator(validate)


Reader = Annotated[SqlReader, _by_reader(lambda _, reader: reader)]
Sql = Annotated[str, _by_reader(lambda given, reader: reader.expression(as_text(given)))]
Column = Annotated[Term, _by_reader(lambda given, reader: reader.term(as_text(given)))]
Value = Annotated[Operand, _by_reader(operand)]
Table = Annotated[str, PlainValidator(_table_name)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Values = Annotated[list[Any], Field(min_length=1)]
Names = Annotated[list[str], Field(min_length=1)]
Interval = Annotated[int, Field(ge=0, lt=10**9)]


def called(mapping: Callable[..., R], arguments: Mapping[str, Any], reader: SqlReader) -> R:
    """Call a function whose signature is that of a dbt macro. A parameter named `reader` is given the reader."""
    parameters = parameters_of(mapping)
    known = [name for name in parameters if name != "reader"]
    if unknown := [name for name in arguments if name not in known]:
        raise Unsupported(f"unknown argument {unknown[0]!r}{suggest(unknown[0], known) or '; remove it'}")
    given = {name: value for name, value in arguments.items() if value is not None}
    given |= {"reader": reader} if "reader" in parameters else {}
    try:
        return _validator_of(mapping).validate_python(given, context={"reader": reader})  # type: ignore[no-any-return]
    except ValidationError as error:
        raise Unsupported("; ".join(explain(error)).replace("Missing required argument", "is required")) from None
    except ValueError as error:
        raise Unsupported(str(error)) from None


@cache
def parameters_of(mapping: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(signature(mapping).parameters)


@cache
def _validator_of(mapping: Callable[..., Any]) -> TypeAdapter[Any]:
    function: Any = mapping
    return TypeAdapter(function, config=ConfigDict(coerce_numbers_to_str=True))
