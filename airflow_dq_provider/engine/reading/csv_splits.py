"""Letting several tasks read a large local CSV file, once a look at its bytes has shown that each line is a record.

Where a quoted cell may hold a line break, Spark has to read a whole file in one task.
"""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.reading.parquet_schema import HAS_PYARROW

LEAST_BYTES = 8 * 2**20
PIECE_BYTES = 4 * 2**20
_LEAST_GAIN = 1.5
_CHANGING_RECORDS = re.compile("multiline|linesep|comment|encoding|charset|.*quote.*|escape")


def may_split(spark: SparkSession, files: Sequence[Path], given_options: Mapping[str, str], separator: str) -> bool:
    """Whether the files can safely be read without multiLine, and one is so large that splitting it saves time."""
    is_plain = len(separator.encode()) == 1 and not any(map(_CHANGING_RECORDS.fullmatch, given_options))
    if not (files and is_plain and HAS_PYARROW):
        return False
    sizes = {file: file.stat().st_size for file in files}
    tasks = spark.sparkContext.defaultParallelism
    if max(sizes.values()) < max(LEAST_BYTES, _LEAST_GAIN * sum(sizes.values()) / tasks):
        return False
    with ThreadPoolExecutor(tasks) as pool:
        return all(
            all(pool.map(partial(_is_match, file, _records_pattern(file, separator)), _pieces(file))) for file in sizes
        )


def _records_pattern(file: Path, separator: str) -> str:
    """A pattern for text that Spark reads the same with and without multiLine.

    Quotes enclose whole cells and no line break, all lines end alike, and no line holds only white space.
    """
    with file.open("rb") as stream:
        ending = r"\r\n" if stream.readline(PIECE_BYTES).endswith(b"\r\n") else r"\n"
    between = rf"\x{ord(separator):02x}"
    in_quotes, bare = r'"(?:[^"\r\n]|"")*"', rf'[^"\r\n{between}]*'
    first = bare if separator > " " else rf'[^\x00-\x20"]{bare}'
    record = f"(?:(?:{in_quotes}|{first})(?:{between}(?:{in_quotes}|{bare}))+)?"
    return rf"\A(?:{record}{ending})*{record}\z"


def _pieces(file: Path) -> Iterator[range]:
    """The file as ranges of about PIECE_BYTES bytes, each of which holds whole lines."""
    size, start = file.stat().st_size, 0
    with file.open("rb") as stream:
        while start < size:
            stream.seek(start + PIECE_BYTES)
            stream.readline()
            yield range(start, stream.tell())
            start = stream.tell()


def _is_match(file: Path, pattern: str, piece: range) -> bool:
    import pyarrow
    from pyarrow import compute

    with file.open("rb") as stream:
        stream.seek(piece.start)
        content = stream.read(len(piece))
    content = content if piece.start else content.removeprefix(codecs.BOM_UTF8)
    # Arrow matches a pattern in linear time, and releases the GIL so that the other threads can run.
    return bool(compute.match_substring_regex(pyarrow.scalar(content), pattern).as_py())
