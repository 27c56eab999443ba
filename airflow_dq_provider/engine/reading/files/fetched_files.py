"""Helpers for files that are parsed in Python: fetching their bytes, and making a DataFrame of the parsed cells.

This is done for Excel workbooks, and for CSV and JSON on Sail.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.listing import on_this_machine, whole_files_at
from airflow_dq_provider.engine.reading.files.parquet_schema import HAS_PYARROW
from airflow_dq_provider.engine.runtime.copies import copy_of, kept_by_sail
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.settings.file_formats import COMPRESSED
from airflow_dq_provider.settings.sources import Source

# The most bytes that a source's files may have together, after decompression, if they are parsed in Python. There is a
# limit because they are held in memory.
MOST_BYTES = 256 * 2**20
# The largest file that is fetched over Spark Connect, which refuses a message of over 128 MiB.
_MOST_FROM_A_SERVER = 120 * 2**20
# Rows that are parsed in Python get a number that records their order. The file's number is shifted left by this many
# bits, and the row's number within the file is added.
FILE_NUMBER_SHIFT = 32
# Parsed rows of up to this size are sent to Spark as part of each query, and are not stored there first.
_INLINE_BYTES = 2**16
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}


def contents(spark: SparkSession, source: Source, urls: Sequence[str], remedy: str) -> Iterator[tuple[str, bytes]]:
    """Each file's URL and its uncompressed bytes.

    If the files add up to more than MOST_BYTES, raises RuleError with the advice `remedy`.
    """
    room = MOST_BYTES
    for url in urls:
        content = _stored_bytes(spark, source, url, room)
        if content and url.lower().endswith(COMPRESSED):
            content = _uncompressed(url, content, room + 1, remedy)
        if content is None or (room := room - len(content)) < 0:
            raise too_large(remedy)
        yield url, content


def too_large(remedy: str) -> RuleError:
    return RuleError(f"it holds more than {MOST_BYTES >> 20} MiB, which is the limit; {remedy}")


def _stored_bytes(spark: SparkSession, source: Source, url: str, most: int) -> bytes | None:
    """Fetch a file's bytes, without decompressing them. None if the file has more than `most` bytes."""
    if files := on_this_machine(spark, [url]):
        return files[0].read_bytes() if files[0].stat().st_size <= most else None
    file = whole_files_at(spark, [url], source.options)
    size = sum(length for (length,) in file.select("length").collect())
    if size > most:
        return None
    if size > _MOST_FROM_A_SERVER and is_connect(spark):
        raise RuleError(
            f"{unquote(url)} is over {_MOST_FROM_A_SERVER >> 20} MiB, the most that a server sends; split it"
        )
    return b"".join(content for (content,) in file.select("content").collect())


def _uncompressed(url: str, content: bytes, most: int, remedy: str) -> bytes:
    import pyarrow

    if not (codec := _CODECS.get(url[url.rindex(".") :].lower())):
        raise RuleError(f"only Spark on Java can uncompress {unquote(url)}; {remedy}")
    try:
        with io.BufferedReader(pyarrow.CompressedInputStream(pyarrow.BufferReader(content), codec)) as stream:
            return stream.read(most)
    except OSError:
        raise RuleError(f"{unquote(url)} cannot be read (it is not whole {codec}); repair or remove it") from None


def decoded(content: bytes, options: Mapping[str, str]) -> str:
    """Decode a file in the encoding that `options` name, by default UTF-8. As in Spark, invalid bytes become U+FFFD."""
    encoding = encoding_in(options) or "utf-8"
    # UTF-16 and UTF-32 with no byte order mark are decoded as big-endian, as Java and therefore Spark do. Python's
    # default would be little-endian.
    if re.fullmatch("(?i)utf-?(16|32)", encoding) and not content.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe")):
        encoding += "-be"
    try:
        return content.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError:
        raise RuleError(f"{encoding!r} is no known encoding; use one such as UTF-8 or windows-1252") from None


def positions(file_number: int, count: int) -> range:
    """The numbers that record the order of a file's `count` rows. They sort after those of every earlier file."""
    return range(file_number << FILE_NUMBER_SHIFT, (file_number << FILE_NUMBER_SHIFT) + count)


def frame_of(spark: SparkSession, schema: StructType, files: Sequence[Sequence[Any]]) -> DataFrame:
    """A frame of the rows of `files`, in order.

    Each file is given as its columns: one list or Arrow array for each field of `schema`.
    """
    if not (on_sail := is_sail(spark)) and not (HAS_PYARROW and spark.version >= "4"):
        rows = [row for columns in files for row in zip(*columns, strict=True)]
        # `localCheckpoint` stores the rows in Spark. Without it, every scan would pass them through Python workers
        # again.
        return spark.createDataFrame(rows, schema, verifySchema=False).localCheckpoint()
    import pyarrow
    from pyspark.sql.pandas.types import to_arrow_schema

    table = pyarrow.concat_tables(pyarrow.table([*columns], schema=to_arrow_schema(schema)) for columns in files)
    if table.nbytes <= _INLINE_BYTES:
        return spark.createDataFrame(table, schema)
    # A large Arrow table is stored on the server. Left in the DataFrame, its rows would be sent again with every query.
    return kept_by_sail(spark, table, schema) if on_sail else copy_of(spark.createDataFrame(table, schema))
