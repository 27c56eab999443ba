"""Guessing a CSV's types from all of its cells. Spark's own guess rewrites `01234`, `12F`, `08:30` and long amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from pyspark.sql import DataFrame, Row, types
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import Sql, listed, sql
from airflow_dq_provider.engine.text_files import UNDECODED


class _Cell(IntEnum):
    INT = auto()
    BIGINT = auto()
    FRACTION = auto()
    FLOAT = auto()  # With an exponent, or NaN: it never was exact.
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    UNDECODED = auto()
    TEXT = auto()


_WHOLE, _DAY = r"^-?(0|[1-9]\d*)", r"^\d{4}-\d\d?-\d\d?"
_PLAIN_NUMBER = r"^-?((0|[1-9]\d*)(\.\d*)?|\.\d+)"
_KIND = sql(
    f"""CASE
    WHEN cell RLIKE {{}} THEN CASE
        WHEN octet_length(cell) < 10 OR try_cast(cell AS INT) IS NOT NULL THEN {_Cell.INT}
        WHEN try_cast(cell AS BIGINT) IS NOT NULL THEN {_Cell.BIGINT} ELSE {_Cell.FRACTION} END
    WHEN cell RLIKE {{}} THEN CASE
        WHEN cell RLIKE {{}} THEN {_Cell.FRACTION}
        WHEN cell RLIKE {{}} THEN {_Cell.FLOAT}
        WHEN cell RLIKE {{}} THEN {_Cell.BOOLEAN}
        WHEN cell RLIKE {{}} AND try_cast(cell AS DATE) IS NOT NULL THEN {_Cell.DATE}
        WHEN cell RLIKE {{}} AND try_cast(cell AS TIMESTAMP) IS NOT NULL THEN {_Cell.TIMESTAMP}
        WHEN contains(cell, {{}}) THEN {_Cell.UNDECODED} ELSE {_Cell.TEXT} END
    ELSE {_Cell.TEXT} END""",
    rf"{_WHOLE}\z",
    rf"^([-.\d]|NaN|Inf|(?i:true|false)\z|[^{UNDECODED}]*+{UNDECODED})",  # Spares most text the other patterns.
    rf"{_PLAIN_NUMBER}\z",
    rf"{_PLAIN_NUMBER}[eE][+-]?0*[12]?\d?\d\z|^(NaN|-?Inf(inity)?)\z|^-?\d\.\d+[eE][+-]?3[0-2]\d\z",
    r"^(?i:true|false)\z",
    rf"{_DAY}\z",
    rf"{_DAY}[T ]\d\d?:\d\d",
    UNDECODED,
)
_IS_PLAIN_NUMBER = f"kind <= {_Cell.FRACTION}"
# Up to 17 digits, mostly after the point, are how programs print a double: 48.053808600000004.
_IS_A_PRINTED_DOUBLE = sql("cell RLIKE {}", r"^-?(0\.0*\d{1,17}|(?=.{1,18}\z)\d+\.\d{10,})\z")
_MEASURES = (
    "max(octet_length(col) > octet_length(cell)) AS untidy",
    # A double holds any 15 digits.
    f"""max({_IS_PLAIN_NUMBER} AND octet_length(cell) > 15 AND NOT {_IS_A_PRINTED_DOUBLE.text} AND
        (try_cast(cell AS DECIMAL(38, 20)) = try_cast(try_cast(cell AS DOUBLE) AS DECIMAL(38, 20))) IS NOT TRUE
    ) AS is_long""",
    f"max(octet_length(IF(kind = {_Cell.FRACTION}, substring_index(cell, '.', 1), cell))) AS digits",
    f"max(IF(kind = {_Cell.FRACTION} AND contains(cell, '.'), length(substring_index(cell, '.', -1)), 0)) AS scale",
)
# The first that holds all of a column's cells.
_TYPES: list[tuple[set[_Cell], types.DataType]] = [
    (set(), types.StringType()),
    ({_Cell.INT}, types.IntegerType()),
    ({_Cell.INT, _Cell.BIGINT}, types.LongType()),
    ({_Cell.INT, _Cell.BIGINT, _Cell.FRACTION, _Cell.FLOAT}, types.DoubleType()),
    ({_Cell.BOOLEAN}, types.BooleanType()),
    ({_Cell.DATE}, types.DateType()),
    ({_Cell.DATE, _Cell.TIMESTAMP}, types.TimestampType()),
]
# Options that spell a type in the user's own way, which only Spark's guess knows.
SPELLED_BY = {
    "dateformat": ("date", "timestamp"),
    "timestampformat": ("timestamp",),
    "timestampntzformat": ("timestamp_ntz",),
    "locale": ("decimal",),
    **dict.fromkeys(("nanvalue", "positiveinf", "negativeinf"), ("double",)),
}


@dataclass(frozen=True)
class Guess:
    type: types.DataType
    is_untidy: bool = False  # Some cell has spaces around it, or the rest of a line ending.
    may_be_undecoded: bool = True


def guesses(rows: DataFrame, cells: Sequence[Sql], last_as_read: Sql) -> list[Guess]:
    """One for each column, in one scan. The last of `cells` has lost any line ending that it was read with."""
    was_cut = sql("IF({} <=> {}, NULL, ' ')", cells[-1], last_as_read)
    found = (
        rows.selectExpr(f"posexplode(array({listed([*cells, was_cut]).text}))")
        .where("col IS NOT NULL")
        .distinct()  # Cheaper than the patterns, which then also run on every core.
        .selectExpr("*", "trim(col) AS cell")
        .selectExpr("*", f"{_KIND.text} AS kind")
        .groupBy("pos", "kind")
        .agg(*map(F.expr, _MEASURES))
        .collect()
    )
    by_column: list[list[Row]] = [[] for _ in range(len(cells) + 1)]
    for row in found:
        by_column[row.pos].append(row)
    *others, last, cut = map(_guess, by_column)
    return [*others, replace(last, is_untidy=last.is_untidy or cut.is_untidy)]


def _guess(found: list[Row]) -> Guess:
    kinds = {row.kind for row in found}
    data_type = next((data_type for held, data_type in _TYPES if kinds <= held), types.StringType())
    if data_type == types.DoubleType() and _Cell.FLOAT not in kinds:
        digits, scale = max(row.digits for row in found), max(row.scale for row in found)
        if any(row.is_long for row in found):
            data_type = types.DecimalType(digits + scale, scale) if digits + scale <= 38 else types.StringType()
    return Guess(data_type, any(row.untidy for row in found), _Cell.UNDECODED in kinds)
