"""SQL expressions that know their type: a table's columns, and values computed from them."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Self

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.tree import FALSE, Operand, Sql, literal, sql
from airflow_dq_provider.common.errors import RuleError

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
    STRUCT = auto()
    VARIANT = auto()
    TIME = auto()
    DAY_INTERVAL = auto()
    MONTH_INTERVAL = auto()
    CALENDAR_INTERVAL = auto()
    SPATIAL = auto()
    OTHER = auto()


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.LOCAL_TIMESTAMP)
ORDERED = (*NUMBERS, *MOMENTS, Kind.TIME, Kind.DAY_INTERVAL, Kind.MONTH_INTERVAL)
# The kinds of column that hold one plain value, which a rule can list in a `value_set` or group by.
SINGLE_VALUES = (*NUMBERS, *MOMENTS, Kind.TEXT, Kind.BOOLEAN)
NESTED = (Kind.ARRAY, Kind.MAP, Kind.STRUCT)
MOST_DIGITS = 38  # The greatest precision of a Spark decimal.

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_KINDS = {
    **dict.fromkeys(_INTEGER_BITS, Kind.INTEGER),
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    **dict.fromkeys(("string", "char", "varchar", "void"), Kind.TEXT),
    "timestamp_ntz": Kind.LOCAL_TIMESTAMP,
    **{name: Kind[name.upper()] for name in ("decimal", "boolean", "date", "timestamp", "time", "binary")},
    **{name: Kind[name.upper()] for name in ("array", "map", "struct", "variant")},
    **dict.fromkeys(("geometry", "geography"), Kind.SPATIAL),
}
_INTERVALS = {
    "DayTimeIntervalType": Kind.DAY_INTERVAL,
    "YearMonthIntervalType": Kind.MONTH_INTERVAL,
    "CalendarIntervalType": Kind.CALENDAR_INTERVAL,
}
_REMEDIES = {
    Kind.ARRAY: "name its elements, as in tags[] or items[].price, or use expect_rows_to_satisfy",
    Kind.MAP: "name one of its keys, as in props['channel'], or all of its values, as in props[]",
    Kind.STRUCT: "name one of its fields, as in address.city",
    Kind.VARIANT: "use expect_rows_to_satisfy, and take a value out with try_variant_get",
}


@dataclass(frozen=True)
class ColumnType:
    name: str  # The type's name in Spark SQL.
    kind: Kind = field(compare=False)
    precision: int = 0
    scale: int = 0
    element: "ColumnType | None" = None  # The type of an array's elements. For a map, it is a struct of key and value.
    padded_to: int = 0  # The n of a CHAR(n) column, whose text Spark pads with spaces. It is 0 for other types.
    fields: tuple[tuple[str, "ColumnType"], ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, data_type: "DataType", padded_to: int = 0) -> "ColumnType":
        details: Any = data_type
        name = data_type.simpleString()
        word = name.split("(")[0].split("<")[0].split(" ")[0]
        kind = _KINDS.get(word) or _INTERVALS.get(type(data_type).__name__, Kind.OTHER)
        # A user-defined type may print as the type that stores it, such as an array, and must not be taken for that
        # type.
        if hasattr(data_type, "sqlType"):
            return cls(name, Kind.OTHER)
        if kind is Kind.DECIMAL:
            return cls.decimal(details.precision, details.scale)
        if kind is Kind.INTEGER:
            return cls(name, kind, len(str(2 ** (_INTEGER_BITS[name] - 1))))
        if kind is Kind.ARRAY:
            return cls(name, kind, element=cls.of(details.elementType, padded_to))
        if kind is Kind.MAP:
            entry = ("key", cls.of(details.keyType)), ("value", cls.of(details.valueType))
            return cls(name, kind, element=cls(f"entry of {name}", Kind.STRUCT, fields=entry))
        if kind is Kind.STRUCT:
            return cls(name, kind, fields=tuple((each.name, cls.of(each.dataType)) for each in details.fields))
        padded_to = details.length if word == "char" else padded_to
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
LOCAL_TIMESTAMP = ColumnType("timestamp_ntz", Kind.LOCAL_TIMESTAMP)

_NUMBER_TEXT = r"^\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*$"
_MOMENT_TEXT = r"^\s*\d{4}-\d{1,2}-\d{1,2}([T ].*)?$"
_MOMENT_WITH_NO_ZONE = r"^\s*\d{4}-\d{1,2}-\d{1,2}([T ][\d:.]*)?\s*$"
# Matches a time with a zone but no seconds, such as T10:30+01:00. Spark parses it only after ":00" is added.
_ZONE_AFTER_MINUTES = r"(\d[T ]\d\d?:\d\d)( ?[Z+-])"


@dataclass(frozen=True, kw_only=True)
class Value(Sql):
    """A SQL expression whose type is known, such as a column or a cast of one."""

    type: ColumnType
    label: str = field(compare=False)  # How messages name the value, such as "column 'qty'".

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def is_nan(self) -> Sql:
        return sql("isnan({})", self) if self.kind is Kind.FLOAT else FALSE

    @property
    def or_null(self) -> Sql:
        return sql("IF(is_variant_null({0}), NULL, {0})", self) if self.kind is Kind.VARIANT else self

    @property
    def is_time_with_no_zone(self) -> Sql:
        """The SQL test that this value is text holding an ISO date or time with no offset or zone."""
        return sql("({} RLIKE {})", self.as_text(), dialect.regex(_MOMENT_WITH_NO_ZONE))

    def derived(self, column_type: ColumnType, template: str, *operands: Operand) -> "Value":
        """A new value of the type `column_type`, whose SQL is `template` filled with this value and then `operands`.

        For example, `name.derived(INT, "length({})")` is the length of `name`.
        """
        return Value(template, (self, *map(literal, operands)), type=column_type, label=self.label)

    def cast(self, column_type: ColumnType) -> "Value":
        """The value in another type. It is NULL where it does not fit, whether ANSI mode is on or off."""
        if self.type == column_type:
            return self
        if self.kind is not Kind.TEXT:
            return self._as(column_type, dialect.converted(self, self.type.name, column_type.name))
        # Spark's cast to TIMESTAMP_NTZ ignores an offset in the text, so text with an offset is converted by way of
        # TIMESTAMP.
        if column_type == LOCAL_TIMESTAMP:
            in_our_zone = self.cast(TIMESTAMP).cast(LOCAL_TIMESTAMP)
            as_written = sql("try_cast({} AS TIMESTAMP_NTZ)", self.as_text())
            choice = self.is_time_with_no_zone, as_written, in_our_zone
            return Value("IF({}, {}, {})", choice, type=column_type, label=self.label)
        # Text is cast only if a regex shows that it looks like a number or a date. Spark's cast alone would read "1d"
        # and "NaN" as numbers, and "2024" as a date.
        shape = _NUMBER_TEXT if column_type.kind in NUMBERS else _MOMENT_TEXT if column_type.kind in MOMENTS else ""
        text = self.as_text()
        zoned = sql("regexp_replace({}, {}, {})", text, dialect.regex(_ZONE_AFTER_MINUTES), "$1:00$2")
        parsed = dialect.converted(zoned if shape == _MOMENT_TEXT else text, STRING.name, column_type.name)
        return text.derived(column_type, "IF({} RLIKE {}, {}, NULL)", dialect.regex(shape), parsed)

    def _as(self, column_type: ColumnType, converted: Sql) -> "Value":
        return Value(converted.template, converted.args, type=column_type, label=self.label)

    def as_text(self) -> "Value":
        """The value cast to a plain string.

        The cast also removes a text column's collation. With a collation, Spark might match a pattern without regard to
        case, or refuse to match it at all.
        """
        return self if self.type.name == STRING.name else self._as(STRING, dialect.as_string(self, self.type.name))

    def spelled(self) -> "Value":
        """The value as text, for checks on patterns and lengths.

        Raises RuleError for a type that can be printed in several ways, such as double or timestamp. Spark prints
        0.0001 as 1.0E-4, but that spelling is not part of the data, so a rule must not judge it.
        """
        if self.kind is not Kind.DECIMAL or self.type.scale:
            needs = "text, as it judges how a value is written"
            self.require(Kind.TEXT, Kind.BINARY, Kind.INTEGER, Kind.DATE, Kind.BOOLEAN, needs=needs)
        return self.as_text().derived(STRING, "rtrim({})") if self.type.padded_to else self.as_text()

    def require(self, *kinds: Kind, needs: str) -> Self:
        if self.kind not in kinds:
            remedy = _REMEDIES.get(self.kind, "change the column or the check, or use expect_rows_to_satisfy")
            raise RuleError(f"{self.label} is {self.type.name}, and this needs {needs}; {remedy}")
        return self


class Characters(Value):
    """The SQL for the number of characters in the text `args[0]`.

    It has its own class so that the optimisations in `engine/shortcuts` can recognise a length and compute it faster.
    """


@dataclass(frozen=True, kw_only=True)
class Field(Value):
    """A column of the table, or a field of a struct in it."""

    path: tuple[str, ...]
