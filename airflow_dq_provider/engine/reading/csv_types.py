"""Guessing a CSV's types from all of its cells. Spark's own guess rewrites `01234`, `12F`, `08:30` and long amounts."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto

from pyspark.sql import DataFrame, Row, types
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import FALSE, Sql, all_of, listed, present, sql, untrue
from airflow_dq_provider.engine.reading.text_files import UNDECODED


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
IS_WHOLE = sql("cell RLIKE {}", rf"{_WHOLE}\z")
IS_PLAIN_NUMBER = sql("cell RLIKE {}", rf"{_PLAIN_NUMBER}\z")
IS_BOOLEAN = sql("cell RLIKE {}", r"^(?i:true|false)\z")
IS_DATE = sql("cell RLIKE {} AND try_cast(cell AS DATE) IS NOT NULL", rf"{_DAY}\z")
IS_TIMESTAMP = sql("cell RLIKE {} AND try_cast(cell AS TIMESTAMP) IS NOT NULL", rf"{_DAY}[T ]\d\d?:\d\d")
_KIND = sql(
    f"""CASE
    WHEN {{}} THEN CASE
        WHEN octet_length(cell) < 10 OR try_cast(cell AS INT) IS NOT NULL THEN {_Cell.INT}
        WHEN try_cast(cell AS BIGINT) IS NOT NULL THEN {_Cell.BIGINT} ELSE {_Cell.FRACTION} END
    WHEN cell RLIKE {{}} THEN CASE
        WHEN {{}} THEN {_Cell.FRACTION}
        WHEN cell RLIKE {{}} THEN {_Cell.FLOAT}
        WHEN {{}} THEN {_Cell.BOOLEAN}
        WHEN {{}} THEN {_Cell.DATE}
        WHEN {{}} THEN {_Cell.TIMESTAMP}
        WHEN contains(cell, {{}}) THEN {_Cell.UNDECODED} ELSE {_Cell.TEXT} END
    ELSE {_Cell.TEXT} END""",
    IS_WHOLE,
    rf"^([-.\d]|NaN|Inf|(?i:true|false)\z|[^{UNDECODED}]*+{UNDECODED})",  # Spares most text the other patterns.
    IS_PLAIN_NUMBER,
    rf"{_PLAIN_NUMBER}[eE][+-]?0*[12]?\d?\d\z|^(NaN|-?Inf(inity)?)\z|^-?\d\.\d+[eE][+-]?3[0-2]\d\z",
    IS_BOOLEAN,
    IS_DATE,
    IS_TIMESTAMP,
    UNDECODED,
)
# Up to 17 digits, mostly after the point, are how programs print a double: 48.053808600000004.
IS_A_PRINTED_DOUBLE = sql("cell RLIKE {}", r"^-?(0\.0*\d{1,17}|(?=.{1,18}\z)\d+\.\d{10,})\z")
_MEASURES = (
    "max(octet_length(padded) > octet_length(cell)) AS untidy",
    # A double holds any 15 digits.
    f"""max(kind <= {_Cell.FRACTION} AND octet_length(cell) > 15 AND NOT {IS_A_PRINTED_DOUBLE.text} AND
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


Kinds = dict[int, list[Row]]  # By column, a row for each kind of cell in it.


def kinds_in(rows: DataFrame, cells: Mapping[int, Sql], passing_over: Sql = FALSE) -> Kinds:
    """In one scan. `passing_over` tests a `cell` of the column at `place`."""
    found: Kinds = {place: [] for place in cells}
    if not cells:
        return found
    summaries = (
        rows.selectExpr(f"posexplode(array({listed(cells.values()).text})) AS (pos, cell)")
        .selectExpr(f"array({listed(cells).text})[pos] AS place", "cell")
        .where(all_of(present(Sql("cell")), untrue(passing_over)).text)
        .distinct()  # Cheaper than the patterns, which then also run on every core.
        .selectExpr("place", "cell AS padded", "trim(cell) AS cell")
        .selectExpr("*", f"{_KIND.text} AS kind")
        .groupBy("place", "kind")
        .agg(*map(F.expr, _MEASURES))
    )
    for row in summaries.collect():
        found[row.place].append(row)
    return found


def is_surely_text(found: list[Row]) -> bool:
    """Whatever other cells the column has."""
    kinds = {row.kind for row in found}
    return not any(kinds <= held for held, _ in _TYPES)


def guess_from(found: list[Row]) -> Guess:
    kinds = {row.kind for row in found}
    data_type = next((data_type for held, data_type in _TYPES if kinds <= held), types.StringType())
    if data_type == types.DoubleType() and _Cell.FLOAT not in kinds:
        digits, scale = max(row.digits for row in found), max(row.scale for row in found)
        if any(row.is_long for row in found):
            data_type = types.DecimalType(digits + scale, scale) if digits + scale <= 38 else types.StringType()
    return Guess(data_type, any(row.untidy for row in found), _Cell.UNDECODED in kinds)
