"""Copying a stream's new rows into Parquet folders, one for each time window.

The code calls these folders the spool. Rows wait there until their window closes and is checked. Spark's checkpoint
records how far the stream has been read.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import any_of, sql
from airflow_dq_provider.common.errors import RuleError, SparkError, UsageError
from airflow_dq_provider.engine.reading.csv.csv_files import read_delimited
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.files.folders import with_checked_path
from airflow_dq_provider.engine.reading.files.format_detection import with_format_of_its_files
from airflow_dq_provider.engine.reading.json.json_files import read_json
from airflow_dq_provider.engine.reading.streams import kafka, window_files
from airflow_dq_provider.engine.reading.streams.windows import event_microseconds, read_spool, schema_of
from airflow_dq_provider.engine.reading.text.text_files import in_time_zone
from airflow_dq_provider.engine.runtime.forbidden_settings import setting_of
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, with_defaults
from airflow_dq_provider.engine.runtime.session import configured, is_local, run_settings
from airflow_dq_provider.engine.runtime.spark_errors import (
    UnreadableTableError,
    blame,
    blame_opening,
    blaming,
    cause_of,
)
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Columns, Source
from airflow_dq_provider.settings.streaming import (
    EARLIEST_EVENT,
    MOST_SECONDS_AHEAD,
    SLOT_NUMBERS,
    Arrival,
    Unjudged,
    slot_named,
)

_TIME, _SLOT = f"{HIDDEN_PREFIX}time", f"{HIDDEN_PREFIX}slot"
# The slot of the rows that the source's filter removes, but that may have an unclosed quote. They are deleted as soon
# as their files have been searched. Like the codes in SLOT_NUMBERS, the number is too low to be a window's start.
_FILTERED_OUT = -(10**15)
_IS_KEPT = f"{HIDDEN_PREFIX}is_kept"
# maxFileAge is set to 100 years, because by default a Spark stream silently skips a file that is more than a week older
# than the newest file.
_FILE_DEFAULTS = {"maxfileage": "36500d"}
_PARQUET_OPTIONS = {
    # Parquet's dictionaries are kept small. With the default size, each file would build a large dictionary for every
    # column of many distinct values, only to discard it.
    "parquet.dictionary.page.size": "16384",
    "parquet.size.statistics.enabled": "false",  # Parquet's size statistics are never read.
    # Hadoop's raw local file system is used because it writes no checksum files. The usual one writes a checksum file
    # beside each data file, and these would be left behind when the data files are moved to their window's folder.
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}
_SPOOLING = {
    # A micro-batch is written with one file for each time window. If Spark may keep several files open at once, it need
    # not sort the rows by window first.
    "spark.sql.maxConcurrentOutputFileWriters": "16",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.streaming.minBatchesToRetain": "5",
    "spark.sql.streaming.fileSource.log.cleanupDelay": "0",
}


@contextmanager
def spooling(spark: SparkSession, settings: Settings) -> Iterator[None]:
    """Configure the session for copying a stream's rows to Parquet, and turn Spark's errors into SparkError."""
    with blaming(), run_settings(spark, settings), configured(spark, _SPOOLING):
        yield


def require_shared(spark: SparkSession, probe: Path) -> None:
    """Raise UsageError unless Spark and this process both see the checkpoint folder.

    The test writes the file `probe` in that folder, and has Spark read it back. Both need the folder, because Spark
    writes the stream's rows there, and this process moves and deletes them.
    """
    if is_local(spark):
        return
    probe.write_text(token := uuid4().hex)
    try:
        if spark.read.text(literal_path(f"file:{probe}")).collect() == [(token,)]:
            return
    except PySparkException as error:
        # If Spark itself has failed, `blame` raises that failure, which must not be reported as a problem with the
        # folder.
        blame(error)
    finally:
        probe.unlink()
    raise UsageError(
        f"Spark cannot see the checkpoint {probe.parent}. Mount that folder at the same path here, on Spark's driver "
        "and on its executors, or run the stream on a local Spark."
    )


@dataclass(frozen=True)
class Stream:
    """A streaming DataFrame with two hidden columns: each row's event time, and its slot.

    The slot is the start of the row's time window. For a row that is in no window, such as one with no event time, the
    slot is a code for the reason.
    """

    name: str
    rows: DataFrame

    @property
    def columns(self) -> Columns:
        fields = self.rows.schema.jsonValue()["fields"]
        return {field["name"]: field["type"] for field in fields if field["name"] not in (_TIME, _SLOT)}

    def land(self, progress: Path, landing: Path, last_batch: int) -> None:
        """Write each new micro-batch to the folder `landing`/<batch number>, skipping batches up to `last_batch`.

        A folder gets that name only when it is complete, and is never written again. `progress` is Spark's checkpoint.
        """

        # Over Spark Connect, `write` runs on the server, so it must not call any code of this package.
        def write(rows: DataFrame, batch: int) -> None:
            if batch > last_batch and not (landing / str(batch)).exists():
                unfinished = landing / f"unfinished-{uuid4().hex}"
                rows.write.options(**_PARQUET_OPTIONS).parquet(f"file:{unfinished}", partitionBy=_SLOT)
                unfinished.rename(landing / str(batch))

        writer = self.rows.writeStream.foreachBatch(write).trigger(availableNow=True)
        try:
            query = writer.start(checkpointLocation=f"file:{progress}")
            try:
                # The wait lasts one second at a time, because Python handles Ctrl-C only between calls into the JVM.
                while not query.awaitTermination(1):
                    pass
            finally:
                with suppress(Exception):
                    query.stop()
        except PySparkException as error:
            if isinstance(fault := blame(error), UnreadableTableError):
                raise SparkError(
                    f"The stream {self.name!r} has stopped, as {str(fault).partition('; ')[0]}. Repair that file, "
                    "or remove it and run once with the source's option ignoreMissingFiles."
                ) from None
            raise SparkError(
                f"Cannot read the stream {self.name!r} ({cause_of(error)}). Check its source, and that the checkpoint "
                f"in {progress} is whole; the next start tries the same rows again."
            ) from None


def open_stream(
    spark: SparkSession, name: str, source: Source, known: Columns, window: int, now: float
) -> Stream | None:
    """Open a source as a stream.

    None while the source has no file to take its columns from. `known` are the columns that the stream had before,
    `window` is a window's length in seconds, and `now` is the Unix time.
    """
    try:
        reading = _read(spark, name, source, known)
        if not reading.frame.isStreaming:
            return None
        hiding = [search.suspects for search in reading.searches if search.hides_records]
        if source.filter and hiding:
            is_kept = F.expr(source.filter) | F.expr(reading.malformed.text)
            marked = reading.frame.withColumn(_IS_KEPT, is_kept)
            reading = replace(reading, frame=marked.where(F.col(_IS_KEPT) | F.expr(any_of(*hiding).text)))
        elif source.filter:
            reading = reading.where(source.filter)
        time = event_microseconds(reading.frame, source.event_time) if source.event_time else f"{int(now * 10**6)}L"
    except Exception as error:
        if isinstance(error, AnalysisException) and "UNABLE_TO_INFER_SCHEMA" in str(error):
            return None
        remedy = "; add Spark's Kafka connector to spark.jars.packages" if "data source: kafka" in str(error) else ""
        raise UsageError(f"Cannot open the stream {name!r}: {blame_opening(error, source)}{remedy}") from None
    slot = _slot(reading, window, now)
    if source.filter and hiding:
        time, slot = f"IF({_IS_KEPT}, {time}, NULL)", f"IF({_IS_KEPT}, {slot}, {_FILTERED_OUT})"
    rows = reading.frame.withColumn(_TIME, F.expr(time))
    if source.format in window_files.FORMATS:
        rows = rows.withColumn(window_files.SOURCE_FILE, F.input_file_name())
    if reading.searches:
        is_suspect = F.expr(any_of(*(search.suspects for search in reading.searches)).text)
        rows = rows.withColumn(window_files.SUSPECT_FILE, F.when(is_suspect, F.input_file_name()))
    return Stream(name, rows.withColumn(_SLOT, F.expr(slot)).drop(_IS_KEPT))


def _slot(reading: Reading, window: int, now: float) -> str:
    """SQL for the start of a row's time window, in seconds since 1970.

    A row that belongs to no window gets a code from SLOT_NUMBERS instead, which says whether the row is malformed, has
    no usable event time, or is too far in the future.
    """
    # `latest` is the latest event time that is not too far in the future. It is wrapped in an array only for speed.
    # Spark would put a bare number into the Java code that it generates, and compile that code again whenever the
    # number changed, which is on every pass over the stream.
    latest = f"get(array({int(now + MOST_SECONDS_AHEAD) * 10**6}L), int({_TIME} IS NULL))"
    return f"""CASE
        WHEN {_TIME} > {latest} THEN {SLOT_NUMBERS[Unjudged.FUTURE]}
        WHEN {_TIME} >= {EARLIEST_EVENT * 10**6} THEN ({_TIME} - pmod({_TIME}, {window * 10**6})) DIV 1000000
        WHEN {reading.malformed.text} THEN {SLOT_NUMBERS[Unjudged.MALFORMED]}
        ELSE {SLOT_NUMBERS[Unjudged.NO_EVENT_TIME]} END"""


def report_hidden_records(
    spark: SparkSession, batch: Path, source: Source, zone: str, closed_until: int | None
) -> None:
    """Search the CSV files of those rows of a micro-batch that no window's run will see, such as late or filtered rows.

    If such a row has an unclosed quote, it has swallowed the records after it. For each unclosed quote, a malformed row
    that names the file is added to the batch. The rows that the source's filter removes are then deleted.
    `closed_until` is the time before which rows are late. After a crash, this function can safely be called again.
    """
    malformed = SLOT_NUMBERS[Unjudged.MALFORMED]
    added = batch / f"{_SLOT}={malformed}" / "part-unclosed-quotes.parquet"
    slots = (int(folder.name.partition("=")[2]) for folder in batch.glob("*=*"))
    first_open = EARLIEST_EVENT if closed_until is None else closed_until
    unseen = [slot for slot in slots if slot < first_open and slot != malformed]
    if source.format == "csv" and unseen and not added.exists():
        rows = read_spool(spark, batch, {window_files.SUSPECT_FILE: "string", _SLOT: "long"})
        faults = window_files.unclosed_quotes_in(rows.where(F.col(_SLOT).isin(unseen)), source, zone)
        if faults and faults.take(1):
            unfinished = batch.with_name(f"unfinished-{uuid4().hex}")
            record = sql("concat({}, file)", "a quote is never closed in ")
            writer = faults.select(F.expr(record.text).alias(RAW_RECORD)).coalesce(1).write
            writer.options(**_PARQUET_OPTIONS).parquet(f"file:{unfinished}")
            added.parent.mkdir(exist_ok=True)
            next(unfinished.glob("part-*.parquet")).rename(added)
    if _FILTERED_OUT in unseen:
        shutil.rmtree(batch / f"{_SLOT}={_FILTERED_OUT}")


def survey(spark: SparkSession, batch: Path) -> list[Arrival]:
    """Count the rows and find the newest event time in each time window of a micro-batch that `Stream.land` wrote.

    Rows that belong to no window are counted by their reason, such as being malformed.
    """
    if not any(batch.glob("*=*")):
        return []
    rows = spark.read.schema(f"{_TIME} BIGINT, {_SLOT} BIGINT").parquet(literal_path(f"file:{batch}"))
    # One shuffle partition is enough, because each task sends only one row of totals for each window.
    with configured(spark, {"spark.sql.shuffle.partitions": "1"}):
        slots = rows.groupBy(_SLOT).agg(F.count("*"), F.max(_TIME)).collect()
    return [Arrival(slot_named(slot), count, (newest or 0) / 10**6) for slot, count, newest in slots]


def _read(spark: SparkSession, name: str, source: Source, known: Columns) -> Reading:
    if source.format == "kafka":
        return kafka.decoded(spark.readStream.load(format="kafka", **kafka.connector_options(source)), source)
    meant, defaults = with_checked_path(spark, source), dict(_FILE_DEFAULTS)
    if (found := with_format_of_its_files(spark, meant).format) != source.format:
        raise RuleError(f"its files are {found}; say so with `format`")
    # If the path had characters such as `[`, it has been escaped. Spark treats an escaped path as a glob, and under a
    # glob it finds partition columns only if basePath is set.
    if source.path and meant.path != source.path:
        defaults["basepath"] = source.path
    options = with_defaults(source.options, defaults)
    source = meant.model_copy(update={"options": options})
    if source.format in ("csv", "json"):
        source = in_time_zone(source, setting_of(spark, "spark.sql.session.timeZone") or "UTC")
    if source.format == "csv":
        return read_delimited(spark, source, (), streaming=True)
    if source.format == "json":
        return read_json(spark, source, streaming=True)
    if not source.format:
        return Reading(spark.readStream.options(**options).table(source.table or name))
    schema: StructType | str | None = source.declared_schema
    if not schema and source.format in ("parquet", "orc"):
        schema = schema_of(known) if known else spark.read.load(source.path, source.format, **options).schema
    return Reading(spark.readStream.load(source.path, source.format, schema, **options))
