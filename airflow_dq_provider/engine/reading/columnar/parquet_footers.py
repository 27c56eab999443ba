"""Reading column types from Parquet footers with pyarrow, for files whose schema Spark refuses or Sail gets wrong."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession, types
from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.columnar.nanoseconds import Nanoseconds
from airflow_dq_provider.engine.reading.files.listing import ignores_corrupt_files, on_this_machine, whole_files
from airflow_dq_provider.engine.reading.files.parquet_schema import HAS_PYARROW, WRITTEN_BY_SPARK, spark_type
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.settings.sources import Source

_LONGEST_FOOTER = 64 * 2**20
# The Spark types for some Arrow types that have no exact match. An unsigned integer gets the next wider type.
_WIDER = {
    "uint8": types.ShortType(),
    "uint16": types.IntegerType(),
    "uint32": types.LongType(),
    "uint64": types.DecimalType(20),
    "null": types.NullType(),
    "string_view": types.StringType(),
}


@dataclass(frozen=True)
class Footer:
    schema: StructType  # The file's columns in Spark's types. A column that Spark has no type for is NullType.
    lacking: tuple[tuple[str, str], ...]  # The name and Arrow type of each column that Spark has no type for.
    # Whether Sail refuses to read this file in a given schema, so that it must be read as it is and cast afterwards.
    # That is so if the file has an Arrow dictionary, such as a pandas categorical, or a list of fixed size.
    needs_a_cast: bool
    misleads_sail: bool  # Whether Sail, left to infer this file's schema, would report other types than Spark.


class _LackingError(Exception):
    pass


def footers_of(spark: SparkSession, source: Source, urls: Sequence[str]) -> dict[str, Footer]:
    """Read each Parquet file's column types from its footer, and return them by URL.

    A corrupt file raises RuleError, or is left out if the source sets ignoreCorruptFiles.
    """
    if not HAS_PYARROW:
        raise RuleError(
            "it has timestamps in nanoseconds, or a type that Spark lacks; "
            "install pyarrow where Spark's driver runs, or declare a schema without those columns"
        )
    import pyarrow
    from pyarrow import parquet

    found = {}
    for url, end in _ends_of(spark, source, urls):
        try:
            # By default pyarrow reports the old type INT96 as nanoseconds, just as it does a modern nanosecond
            # timestamp. To tell them apart, INT96 is asked for in seconds, a unit that no other Parquet timestamp has.
            with parquet.ParquetFile(
                end if isinstance(end, Path) else pyarrow.BufferReader(b"PAR1" + end), coerce_int96_timestamp_unit="s"
            ) as file:
                found[url] = _footer(file.schema_arrow, on_sail=is_sail(spark))
        except (pyarrow.ArrowException, OSError):
            if not ignores_corrupt_files(source):
                raise RuleError(f"{unquote(url)} cannot be read (it has no footer); repair or remove it") from None
    return found


def _ends_of(spark: SparkSession, source: Source, urls: Sequence[str]) -> Iterator[tuple[str, Path | bytes]]:
    """Yield each file's URL with something that pyarrow can read its footer from.

    That is the path of a local file. For a remote file it is the last bytes: the footer, its length and "PAR1".
    """
    if files := on_this_machine(spark, urls):
        yield from zip(urls, files, strict=True)
    elif is_connect(spark):
        # A Connect client cannot open the server's files, so the server reads each one and returns only its end. Sail
        # cannot take a substring of bytes, so the content is first turned into hexadecimal text.
        end = "hex(content)" if is_sail(spark) else f"hex(substring(content, -{_LONGEST_FOOTER}))"
        digits = ", ".join(f"substring(hex, -{place}, 2)" for place in (10, 12, 14, 16))
        length = f"least(CAST(conv(concat({digits}), 16, 10) AS BIGINT), {_LONGEST_FOOTER})"
        rows = whole_files(spark, source).selectExpr("url", f"{end} AS hex")
        ends: dict[str, str] = dict(rows.selectExpr("url", f"right(hex, CAST(2 * {length} + 16 AS INT))").collect())
        yield from ((url, bytes.fromhex(ends.get(url) or "")) for url in urls)
    else:
        session: Any = spark
        java, settings = session._jvm, session._jsparkSession.sessionState().newHadoopConf()
        for key, value in source.options.items():
            settings.set(key, value)
        for url in urls:
            path = java.org.apache.hadoop.fs.Path(unquote(url))
            system = path.getFileSystem(settings)
            size, stream = system.getFileStatus(path).getLen(), system.open(path)
            try:
                count = 8
                for _ in range(2):  # The first read gets the footer's length, and the second the footer itself.
                    stream.seek(max(size - count, 0))
                    content = bytes(java.org.apache.commons.io.IOUtils.toByteArray(stream))
                    count += min(int.from_bytes(content[-8:-4], "little"), _LONGEST_FOOTER)
            finally:
                stream.close()
            yield url, content


def _footer(schema: Any, *, on_sail: bool) -> Footer:
    text = " ".join(str(each.type) for each in schema)
    misleads_sail = any(name in text for name in ("uint", "timestamp[s", "null", "time32", "time64", "decimal256"))
    if not on_sail and (written := (schema.metadata or {}).get(WRITTEN_BY_SPARK)):
        return Footer(StructType.fromJson(json.loads(written)), (), False, misleads_sail)
    fields, lacking = [], []
    for each in schema:
        try:
            fields.append(StructField(each.name, _as_spark_reads(each.type, on_sail=on_sail)))
        except _LackingError:
            fields.append(StructField(each.name, types.NullType()))
            lacking.append((each.name, str(each.type)))
    needs_a_cast = on_sail and ("dictionary<" in text or "fixed_size_list<" in text)
    return Footer(StructType(fields), tuple(lacking), needs_a_cast, misleads_sail or needs_a_cast)


def _as_spark_reads(kind: Any, *, on_sail: bool) -> DataType:
    """The Spark type for an Arrow type. Raises _LackingError if there is none."""

    def inner(other: Any) -> DataType:
        return _as_spark_reads(other, on_sail=on_sail)

    name = str(kind).partition("<")[0].partition("[")[0]
    if known := spark_type(kind) or _WIDER.get(name):
        return known
    if name == "timestamp":
        shown = types.TimestampType() if kind.tz or kind.unit == "s" else types.TimestampNTZType()
        if kind.unit == "s" and on_sail:
            return Nanoseconds(shown, types.TimestampNTZType(), is_int96=True)
        return Nanoseconds(shown, shown) if kind.unit == "ns" else shown
    if name == "struct":
        return StructType([StructField(each.name, inner(each.type)) for each in kind])
    if name == "map":
        return MapType(inner(kind.key_type), inner(kind.item_type))
    if name == "dictionary" or "list" in name:
        return inner(kind.value_type) if name == "dictionary" else ArrayType(inner(kind.value_type))
    if name == "extension" and kind.extension_name != "arrow.uuid":
        return inner(kind.storage_type)
    if "binary" in name:
        return types.BinaryType()
    # Parquet stores a duration as a plain integer, which Spark reads as BIGINT. Sail cannot read it that way, so on
    # Sail it counts as a type that Spark lacks.
    if name == "duration" and not on_sail:
        return types.LongType()
    raise _LackingError
