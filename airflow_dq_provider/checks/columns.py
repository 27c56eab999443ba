"""Values with a type: a table's columns, and what is worked out from them."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Self

from airflow_dq_provider.checks.sql import FALSE, Operand, Sql, literal, sql
from airflow_dq_provider.model.errors import RuleError

if TYPE_CHECKING:
    from pyspark.sql.types import DataType


class Kind(Enum):
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    LOCAL_TIMESTAMP = auto()
    BINARY = auto()
    ARRAY = auto()
    MAP = auto()
    OTHER = auto()


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.LOCAL_TIMESTAMP)
MOST_DIGITS = 38  # Of a decimal.

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_KINDS = {
    **dict.fromkeys(_INTEGER_BITS, Kind.INTEGER),
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    **dict.fromkeys(("string", "char", "varchar", "void"), Kind.TEXT),
    "timestamp_ntz": Kind.LOCAL_TIMESTAMP,
    **{name: Kind[name.upper()] for name in ("decimal", "boolean", "date", "timestamp", "binary", "array", "map")},
}


@dataclass(frozen=True)
class ColumnType:
    name: str  # As SQL spells it.
    kind: Kind = field(compare=False)
    precision: int = 0
    scale: int = 0
    element: "ColumnType | None" = None
    padded_to: int = 0  # The n of CHAR(n), which Spark gives as a string with spaces added.

    @classmethod
    def of(cls, data_type: "DataType", padded_to: int = 0) -> "ColumnType":
        details: Any = data_type
        name = data_type.simpleString()
        kind = _KINDS.get(name.split("(")[0].split("<")[0].split(" ")[0], Kind.OTHER)
        if kind is Kind.DECIMAL:
            return cls.decimal(details.precision, details.scale)
        if kind is Kind.INTEGER:
            return cls(name, kind, len(str(2 ** (_INTEGER_BITS[name] - 1))))
        if kind is Kind.ARRAY:
            return cls(name, kind, element=cls.of(details.elementType, padded_to))
        return cls(name, kind, padded_to=padded_to if kind is Kind.TEXT else 0)

    @classmethod
    def decimal(cls, precision: int, scale: int) -> Self:
        return cls(f"decimal({precision},{scale})", Kind.DECIMAL, precision, scale)

    @property
    def bits(self) -> int:
        return _INTEGER_BITS[self.name]


INT = ColumnType("int", Kind.INTEGER, 10)
BIGINT = ColumnType("bigint", Kind.INTEGER, 19)
FLOAT = ColumnType("float", Kind.FLOAT)
DOUBLE = ColumnType("double", Kind.FLOAT)
STRING = ColumnType("string", Kind.TEXT)
TIMESTAMP = ColumnType("timestamp", Kind.TIMESTAMP)

_NUMBER_TEXT = r"^\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*$"
_MOMENT_TEXT = r"^\s*\d{4}-\d{1,2}-\d{1,2}([T ].*)?$"
_ZONE_AFTER_MINUTES = r"(?<=\d)[T ]\d\d?:\d\d(?= ?[Z+-])"  # Spark reads a zone only after seconds.


@dataclass(frozen=True, kw_only=True)
class Value(Sql):
    type: ColumnType
    label: str = field(compare=False)  # How messages name it.

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def is_nan(self) -> Sql:
        return sql("isnan({})", self) if self.kind is Kind.FLOAT else FALSE

    def derived(self, column_type: ColumnType, template: str, *operands: Operand) -> "Value":
        """Another value, with this one as the template's first operand."""
        return Value(template, (self, *map(literal, operands)), type=column_type, label=self.label)

    def cast(self, column_type: ColumnType) -> "Value":
        """NULL where it does not fit, with ANSI mode on or off."""
        if self.type == column_type:
            return self
        if self.kind is not Kind.TEXT:
            return self.derived(column_type, f"try_cast({{}} AS {column_type.name})")
        # Spark alone would read "1d" and "NaN" as numbers, and "2024" as a date.
        shape = _NUMBER_TEXT if column_type.kind in NUMBERS else _MOMENT_TEXT if column_type.kind in MOMENTS else ""
        text = sql("regexp_replace({}, {}, {})", self, _ZONE_AFTER_MINUTES, "$0:00") if shape == _MOMENT_TEXT else self
        return self.derived(
            column_type, f"IF({{}} RLIKE {{}}, try_cast({{}} AS {column_type.name}), NULL)", shape, text
        )

    def as_text(self) -> "Value":
        return self if self.kind is Kind.TEXT else self.derived(STRING, "CAST({} AS STRING)")

    def require(self, *kinds: Kind, needs: str) -> Self:
        if self.kind not in kinds:
            raise RuleError(f"{self.label} is {self.type.name}, and this needs {needs}; change the column or the check")
        return self


class Characters(Value):
    """The number of characters in the text `args[0]`."""


@dataclass(frozen=True, kw_only=True)
class Field(Value):
    """A column of the table, or a field of a struct in it."""

    path: tuple[str, ...]
