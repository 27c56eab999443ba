"""Writing clean and quarantined rows, and samples. Each is staged beside its folder, counted, and then moved in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import DQError, SparkError
from airflow_dq_provider.engine.checking import failing_rows
from airflow_dq_provider.engine.checking.failing_rows import EXACT_JSON, EXACT_TIMES, RAW_RECORD_SHOWN, RULE_IDS, RUN_ID
from airflow_dq_provider.engine.checking.source_pins import Pin, PinnedTable, source_changed
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Dataset, own_columns
from airflow_dq_provider.engine.reading.sources import for_the_date
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.reading.windows import read_spool
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, with_defaults
from airflow_dq_provider.engine.runtime.session import configured, own_python, taking_any_date
from airflow_dq_provider.engine.runtime.spark_errors import cause_of
from airflow_dq_provider.engine.runtime.watchdog import Watchdog
from airflow_dq_provider.engine.storage.folders import Destination, OutputFolder
from airflow_dq_provider.engine.writing.overlaps import require_safe
from airflow_dq_provider.results.result import Sample, TableStats
from airflow_dq_provider.settings.sources import Output, Source, SourceInWindow, partition_folder

# These options make CSV text read back as it was written. By default Spark trims text, and escapes quotes in a way that
# other readers do not expect.
_CSV_DEFAULTS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}
_DEFAULTS = {"csv": _CSV_DEFAULTS | EXACT_TIMES, "json": EXACT_JSON}


@dataclass(frozen=True, eq=False)
class Write:
    """Rows that are to replace a folder."""

    rows: DataFrame
    output: Output
    destination: Destination
    is_clean: bool = False
    pin: Pin | None = None  # The pin of the source that the rows come from.
    judged_count: int | None = None


def quarantine_write(run_id: str, table: PinnedTable, source: Source, stats: TableStats) -> list[Write]:
    if not source.quarantine:
        return []
    dataset = table.pin.dataset
    destination = _destination(dataset.tables, source.quarantine, partition_folder(RUN_ID, run_id))
    rows = _in_files(dataset.tables, failing_rows.with_reasons(dataset, table.run.drops))
    return [
        Write(rows, source.quarantine, destination, False, table.pin, stats.input_count - (stats.output_count or 0))
    ]


def clean_write(table: PinnedTable, source: Source, stats: TableStats) -> list[Write]:
    if not source.clean:
        return []
    dataset = table.pin.dataset
    destination, implied = _clean_destination(table, source, source.clean)
    rows = _in_files(dataset.tables, failing_rows.passed(dataset, table.run.drop_rules).drop(*implied))
    return [Write(rows, source.clean, destination, True, table.pin, stats.output_count)]


def _clean_destination(table: PinnedTable, source: Source, output: Output) -> tuple[Destination, list[str]]:
    """Where the clean rows go, and the columns to leave out because the partition folder's name holds their values."""
    dataset, partition = table.pin.dataset, table.run.partition
    folder, implied = partitions.output_folder(partition, dataset.table) if partition else ("", [])
    folder = source.clean_folder if isinstance(source, SourceInWindow) else folder
    return _destination(dataset.tables, output, folder), implied


def _destination(tables: Tables, output: Output, subfolder: str = "") -> Destination:
    return Destination(for_the_date(output.path, tables).rstrip("/"), subfolder)


def _in_files(tables: Tables, rows: DataFrame) -> DataFrame:
    count = tables.settings.output_partitions
    return rows.repartition(count) if count else rows


@contextmanager
def staged(run_id: str, writes: Sequence[Write], watchdog: Watchdog) -> Iterator[Callable[[Write], None]]:
    """Stage every write, and yield a function that commits one. Uncommitted rows are removed at the end.

    No output changes until all writes are staged. A failure in staging therefore leaves every output as it was, and one
    table's output can safely be another table's source.
    """
    folders: dict[Write, OutputFolder] = {}
    with ExitStack() as locks:
        # Every run takes its locks in one order, or two runs could wait for each other for ever.
        for write in sorted(writes, key=lambda each: each.destination):
            with _explaining_failure(write.destination):
                folder = OutputFolder.at(write.rows.sparkSession, write.destination)
                waiting = f"waiting for another run that writes {write.destination.root}"
                folders[write] = locks.enter_context(folder.locked(partial(watchdog.require_time_left, waiting)))
                _require_replaceable(write, folder)
        for write in writes:
            watchdog.watch(partial(_stage, write, folders[write]), partial("writing {}".format, write.destination))
        for pin in dict.fromkeys(write.pin for write in writes if write.pin):
            pin.require_unchanged()
        yield lambda write: _commit(run_id, write, folders[write])


def _require_replaceable(write: Write, folder: OutputFolder) -> None:
    if write.is_clean and write.destination.subfolder:
        folder.require_only_like_partitions()
    if write.output.has_own_commits:
        folder.require_own_table()
    else:
        folder.require_own_files()


def _stage(write: Write, folder: OutputFolder) -> None:
    output = Output(path=write.output.path, format="parquet") if write.output.has_own_commits else write.output
    written = Observation()
    with _explaining_failure(write.destination):
        try:
            _save(write.rows.observe(written, F.count(F.lit(1)).alias("rows")), output, folder.staging_url)
        except Exception:
            folder.require_lock()
            # A source file that changed mid-read causes obscure Spark errors, so report the change instead.
            if write.pin:
                write.pin.require_unchanged()
            raise
        if write.pin and (count := written.get["rows"]) != write.judged_count:
            found = f"{count:,} rows came for {write.output.path} where {write.judged_count:,} were judged"
            raise source_changed(write.pin.dataset, found)


def _commit(run_id: str, write: Write, folder: OutputFolder) -> None:
    with _explaining_failure(write.destination):
        if write.output.has_own_commits:
            rows = write.rows.sparkSession.read.parquet(literal_path(folder.staging_url))
            folder.commit_table(run_id, partial(_save, rows, write.output))
        else:
            folder.commit(run_id)


def finish_interrupted(tables: Tables, source: Source) -> None:
    """For a clean output that this run does not write: finish a replacement that a killed run had begun."""
    if not source.clean:
        return
    whole = _destination(tables, source.clean)
    for destination in (whole, Destination(whole.root, "any partition")):
        # This run has nothing to write there, so an output that cannot be reached must not cost it its verdict.
        with suppress(Exception):
            if destination.has_leftovers(tables.spark):
                with OutputFolder.at(tables.spark, destination).locked(_give_up):
                    pass


def _give_up() -> None:
    raise TimeoutError("The writer that holds the lock does the tidying.")


def quarantine_unjudged(run_id: str, dataset: Dataset, folders: Mapping[str, Path]) -> None:
    """Quarantine a stream's rows that fit in no window.

    `folders` maps the id to put in `dq_rule_ids` to the spool folder that holds those rows.
    """
    tables = dataset.tables
    source = tables.source(dataset.table.name)
    if not isinstance(source, SourceInWindow) or not source.quarantine or not folders:
        return
    require_safe(dataset, source)
    parts = (
        read_spool(tables.spark, folder, source.columns).withColumn(RULE_IDS, F.array(F.lit(rule_id)))
        for rule_id, folder in folders.items()
    )
    rows = own_columns(reduce(lambda a, b: a.union(b), parts).withColumnRenamed(RAW_RECORD, RAW_RECORD_SHOWN))
    folder = partition_folder(RUN_ID, f"{run_id}-unjudged")
    _replace(run_id, Write(rows, source.quarantine, _destination(tables, source.quarantine, folder)))


def _flat(rows: DataFrame) -> DataFrame:
    nested = [field.name for field in rows.schema if field.dataType.typeName() in ("array", "map", "struct")]
    return rows.withColumns({name: F.to_json(quoted(name), EXACT_JSON) for name in nested}) if nested else rows


def write_samples(spark: SparkSession, path: str, run_id: str, samples: Sequence[Sample]) -> None:
    """Write a run's samples under `path`. The caller encrypts them first, as the key must not enter a Spark plan."""
    rows = [
        (each.rule_id, each.table_name, data if isinstance(data := each.row_data, str) else exact_json.dumps(data))
        for each in samples
    ]
    with own_python(spark):
        frame = spark.createDataFrame(rows, "rule_id STRING, table_name STRING, row_data STRING").coalesce(1)
        destination = Destination(path.rstrip("/"), partition_folder(RUN_ID, run_id))
        _replace(run_id, Write(frame, Output(path=path, format="json"), destination))


def _replace(run_id: str, write: Write) -> None:
    with staged(run_id, [write], Watchdog(write.rows.sparkSession, None)) as commit:
        commit(write)


def _save(rows: DataFrame, output: Output, url: str) -> None:
    rows = _flat(rows) if output.format == "csv" else rows
    spark, options = rows.sparkSession, with_defaults(output.options, _DEFAULTS.get(output.format, {}))
    with configured(spark, taking_any_date(spark, "Write")):
        rows.write.save(url, output.format, "overwrite", **options)


@contextmanager
def _explaining_failure(destination: Destination) -> Iterator[None]:
    try:
        yield
    except DQError:
        raise
    except Exception as error:
        raise SparkError(
            f"Cannot write {destination} ({cause_of(error)}). Check its format, space and rights."
        ) from None
