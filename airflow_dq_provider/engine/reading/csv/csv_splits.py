"""Letting several tasks read a large CSV file, once a quick pass over it has shown that each line is a record.

CSV files are normally read with multiLine, in case a quoted cell has a line break. That makes Spark read each file in a
single task.
"""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, sql, untrue
from airflow_dq_provider.engine.reading.files import layout
from airflow_dq_provider.engine.reading.files.parquet_schema import HAS_PYARROW
from airflow_dq_provider.engine.reading.text.text_files import lines_of
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.settings.file_formats import COMPRESSED
from airflow_dq_provider.settings.sources import Source

LEAST_BYTES = 8 * 2**20
PIECE_BYTES = 4 * 2**20
_LEAST_GAIN = 1.5
# The number of tasks that a Spark Connect server is assumed to run at once. It does not say how many cores it has.
_TASKS_OVER_CONNECT = 8
_CHANGING_RECORDS = re.compile("multiline|linesep|comment|encoding|charset|.*quote.*|escape")


def may_split(spark: SparkSession, source: Source, urls: Sequence[str], separator: str) -> bool:
    """Whether to read these CSV files without multiLine, which lets Spark split a file among tasks.

    True only if a file is large enough for that to save time, and a scan shows that each line is a whole record. Local
    files are scanned with pyarrow, which is quicker than a Spark job. Otherwise Spark scans them.
    """
    is_plain = len(separator.encode()) == 1 and not any(map(_CHANGING_RECORDS.fullmatch, lower_keys(source.options)))
    if not urls or not is_plain or any(url.lower().endswith(COMPRESSED) for url in urls):
        return False
    tasks = _TASKS_OVER_CONNECT if is_connect(spark) else spark.sparkContext.defaultParallelism

    def pays(sizes: Sequence[float]) -> bool:
        return max(sizes) >= max(LEAST_BYTES, _LEAST_GAIN * sum(sizes) / tasks)

    if HAS_PYARROW and (files := layout.local_files(spark, urls)):
        return pays([file.stat().st_size for file in files]) and _are_whole_records_locally(files, separator, tasks)
    if len(urls) * _LEAST_GAIN > tasks:
        return False
    lines = lines_of(spark, source, linesep="\n")[0]
    size = layout.as_planned(lines).size or 0
    return pays([size / len(urls)] * len(urls)) and _are_whole_records_by_spark(lines, separator)


def _record_pattern(separator: str, possessive: str = "") -> str:
    """A regex for a line, without its ending, that Spark reads the same with and without multiLine.

    The line must be empty, or have at least two cells and not be blank. Any quotes must enclose whole cells. For Java's
    regexes, pass "+" as `possessive`, which keeps a long line from overflowing the stack. For Arrow's, leave it empty.
    """
    between = rf"\x{ord(separator):02x}"
    in_quotes, bare = rf'"(?:[^"\r\n]+{possessive}|"")*{possessive}"', rf'[^"\r\n{between}]*{possessive}'
    first = bare if separator > " " else rf'[^\x00-\x20"]{bare}'
    return f"(?:(?:{in_quotes}|{first})(?:{between}(?:{in_quotes}|{bare}))+{possessive})?"


def _are_whole_records_by_spark(lines: DataFrame, separator: str) -> bool:
    """Use a Spark job to test that each line is a whole CSV record, and that the lines do not mix LF and CRLF.

    `lines` must have been split only at line feeds, so that they keep their carriage returns.
    """
    line = Sql("value")
    has_no_quote = untrue(any_of(*(sql("contains({}, {})", line, each) for each in '"\r')))
    is_unquoted_record = all_of(has_no_quote, sql("contains({}, {})", line, separator)) if separator > " " else FALSE
    is_record = any_of(is_unquoted_record, sql("{} RLIKE {}", line, rf"\A{_record_pattern(separator, '+')}\r?\z"))
    counts = (sql("count_if({})", each).text for each in (TRUE, is_record, sql("endswith({}, {})", line, "\r")))
    total, records, with_return = lines.selectExpr(*counts).collect()[0]
    return bool(records == total and with_return in (0, total))


def _are_whole_records_locally(files: Sequence[Path], separator: str, threads: int) -> bool:
    """Use pyarrow to test that each line of these local files is a whole CSV record, and no file mixes LF and CRLF."""

    def pattern_for(file: Path) -> str:
        with file.open("rb") as stream:
            ending = r"\r\n" if stream.readline(PIECE_BYTES).endswith(b"\r\n") else r"\n"
        return r"\A(?:{0}{1})*{0}\z".format(_record_pattern(separator), ending)

    with ThreadPoolExecutor(min(threads, os.cpu_count() or 1)) as pool:
        return all(all(pool.map(partial(_is_match, file, pattern_for(file)), _pieces(file))) for file in files)


def _pieces(file: Path) -> Iterator[range]:
    """Cut a file into ranges of about PIECE_BYTES bytes that end at line ends, for threads to test in parallel."""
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
    # Arrow's regex engine is used in place of Python's `re`, because it takes linear time and lets other threads run
    # meanwhile.
    return bool(compute.match_substring_regex(pyarrow.scalar(content), pattern).as_py())
