"""Reading Parquet timestamps in nanoseconds, which pandas 2 writes by default, as Spark's microsecond timestamps."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import cast

from pyspark.sql import SparkSession
from pyspark.sql.types import DataType, LongType, StringType, StructType

from airflow_dq_provider.checks.sql.table import FileSchema
from airflow_dq_provider.checks.sql.tree import Sql, any_of, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.listing import load_part
from airflow_dq_provider.engine.reading.files.nested_types import Path, plain_values, retyped
from airflow_dq_provider.engine.reading.files.schema_merging import Folding
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.settings.sources import Source

_EPOCH = Sql("TIMESTAMP_NTZ'1970-01-01 00:00:00'")


class Nanoseconds(DataType):
    """A placeholder Spark type that tags a column as stored in nanoseconds, so that it is converted after loading.

    `shown` is the type that the column has after the conversion: TIMESTAMP or TIMESTAMP_NTZ.
    """

    def __init__(self, shown: DataType, stored: DataType, *, is_int96: bool = False) -> None:
        self.shown = shown
        self.stored = stored  # The type in which Sail loads the column: TIMESTAMP or TIMESTAMP_NTZ.
        # Whether the file stores the time as INT96, Parquet's old type for instants, which Sail reads as TIMESTAMP_NTZ.
        self.is_int96 = is_int96

    def __repr__(self) -> str:
        return f"Nanoseconds({self.shown}, {self.stored}, {self.is_int96})"


def with_nanoseconds_as(
    schema: StructType, kind: Callable[[Nanoseconds], DataType] = attrgetter("shown")
) -> StructType:
    return retyped(schema, lambda _, each: kind(each) if isinstance(each, Nanoseconds) else each)


def as_declared(declared: StructType, stored: StructType, folded: Folding) -> StructType:
    """The user's declared schema, with each timestamp tagged as `Nanoseconds` if the file's schema `stored` tags it."""
    in_file = {tuple(map(folded, path)): kind for path, kind, _ in plain_values(stored)}

    def marked(path: Path, kind: DataType) -> DataType:
        found = in_file.get(tuple(map(folded, path)))
        is_nanos = isinstance(found, Nanoseconds) and kind.typeName().startswith("timestamp")
        return Nanoseconds(kind, cast(Nanoseconds, found).stored) if is_nanos else kind

    return retyped(declared, marked)


def require_no_finer_digits(spark: SparkSession, source: Source, stored: Sequence[FileSchema]) -> None:
    """Raise RuleError if a time has digits finer than microseconds, which Spark would lose in writing an output.

    Columns of Parquet's old type INT96 are not tested.
    """
    every_file, on_sail = [url for each in stored for url in each.files], is_sail(spark)
    test = sql("nanos RLIKE {}", r"\.\d{7}") if on_sail else Sql("nanos % 1000 != 0")
    for each in stored:
        for field in each.schema:
            places = [
                sql("array({})", Sql(quoted(field.name))) if values is None else values
                for _, kind, values in plain_values([field])
                if isinstance(kind, Nanoseconds) and not kind.is_int96
            ]
            if not places:
                continue
            is_finer = any_of(*(sql("exists({}, nanos -> {})", values, test) for values in places))
            schema = with_nanoseconds_as(StructType([field]), lambda _: StringType() if on_sail else LongType())
            rows = load_part(spark, source, schema, each.files, every_file, by_cast=True)
            if rows.selectExpr(f"count_if({is_finer.text})").collect()[0][0]:
                raise RuleError(
                    f"column {field.name!r} has times finer than microseconds, which its outputs would cut short; "
                    "to accept that, declare the source's schema"
                )


def from_sails_time(value: Sql, kind: DataType) -> Sql:
    """SQL that converts a Parquet time from the type in which Sail loaded it to the type that rules see.

    The conversion is between TIMESTAMP and TIMESTAMP_NTZ, in either direction. It goes through UTC, as Spark's Parquet
    reader does. A cast would use the session's zone instead.
    """
    if not isinstance(kind, Nanoseconds) or kind.shown == kind.stored:
        return value
    if kind.shown.typeName() == "timestamp":
        return sql("timestamp_micros(0) + ({} - {})", value, _EPOCH)
    return sql("timestampadd(MICROSECOND, unix_micros({}), {})", value, _EPOCH)


def from_nanoseconds(value: Sql, kind: DataType) -> Sql:
    """SQL that turns nanoseconds since 1970 into a timestamp. Spark can read such a column only as a number."""
    if not isinstance(kind, Nanoseconds):
        return value
    if kind.shown.typeName() == "timestamp":
        return sql("timestamp_micros({} div 1000)", value)
    return sql("{} + INTERVAL '0.000001' SECOND * ({} div 1000)", _EPOCH, value)
