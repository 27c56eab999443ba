"""Writing clean and quarantined rows, and samples.

The rows are first written to a temporary place and counted. For a folder of files, that place is a hidden folder beside
it; for a table, it is a copy inside Spark. Only then are the rows moved into the folder, or committed to the table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, present, quoted
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import DQError, OutageError, RuleError, SparkError, UsageError
from airflow_dq_provider.engine.checking import failing_rows
from airflow_dq_provider.engine.checking.failing_rows import EXACT_JSON, EXACT_TIMES, RAW_RECORD_SHOWN, RULE_IDS, RUN_ID
from airflow_dq_provider.engine.checking.source_pins import Pin, PinnedTable, source_changed
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Dataset, own_columns
from airflow_dq_provider.engine.reading.files.listing import plain_path
from airflow_dq_provider.engine.reading.sources import for_the_date
from airflow_dq_provider.engine.reading.streams.windows import read_spool
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.copies import copy_of
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, with_defaults
from airflow_dq_provider.engine.runtime.local_rows import frame_of_rows
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import configured, is_connect, taking_any_date
from airflow_dq_provider.engine.runtime.setup_faults import without_secrets
from airflow_dq_provider.engine.runtime.slow_reader import with_either_reader
from airflow_dq_provider.engine.runtime.spark_errors import cause_of, raise_if_outage, setup_fault
from airflow_dq_provider.engine.runtime.watchdog import Watchdog
from airflow_dq_provider.engine.storage.access import Probed
from airflow_dq_provider.engine.storage.folders import Destination, OutputFolder
from airflow_dq_provider.engine.writing.overlaps import require_safe
from airflow_dq_provider.engine.writing.sail_files import stage_on_sail
from airflow_dq_provider.engine.writing.table_outputs import TableOutput
from airflow_dq_provider.results.result import Sample, TableStats
from airflow_dq_provider.rules.partitions import Partition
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
# Samples of failing rows are written in batches of about this many characters. Spark Connect refuses a message of over
# 128 MiB, and one character can take 12 bytes in JSON.
_SAMPLE_CHARACTERS_A_WRITE = 8 * 2**20


@dataclass(frozen=True, eq=False)
class Write:
    """One write to an output: the new rows, and the folder, table or partition whose rows they are to replace."""

    rows: DataFrame
    output: Output
    destination: Destination
    is_clean: bool = False
    pin: Pin | None = None  # Detects whether the rows' source has changed since it was checked.
    judged_count: int | None = None  # How many rows the checks counted for this output. The write must have as many.
    in_partition: str | None = None  # SQL that is true for the rows of the run's partition, if it has one.

    @property
    def locked_place(self) -> Destination:
        """The folder or table to lock for this write.

        A table is locked whole, because all its partitions share one log.
        """
        return Destination(self.destination.root) if self.output.is_one_table else self.destination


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
    rows = failing_rows.passed(dataset, table.run.drop_rules)
    rows = _in_files(dataset.tables, rows if source.clean.is_one_table else rows.drop(*implied))
    partition = table.run.partition if source.clean.is_one_table and not isinstance(source, SourceInWindow) else None
    in_partition = _in_partition(partition, dataset.table).text if partition else None
    return [Write(rows, source.clean, destination, True, table.pin, stats.output_count, in_partition)]


def _in_partition(partition: Partition, table: Table) -> Sql:
    """A condition that is true for the partition's rows, and false for all others.

    The condition chooses which rows of an output table to replace. It must never be NULL, because Sail would treat NULL
    as true and delete those rows.
    """
    has_values = (present(table.column(part.column)) for part in partition.parts)
    return all_of(*has_values, partitions.rows_in(partition, table))


def _clean_destination(table: PinnedTable, source: Source, output: Output) -> tuple[Destination, list[str]]:
    """Where the clean rows go, and the columns to leave out because the partition folder's name holds their values."""
    dataset, partition = table.pin.dataset, table.run.partition
    folder, implied = partitions.output_folder(partition, dataset.table) if partition else ("", [])
    folder = source.clean_folder if isinstance(source, SourceInWindow) else folder
    return _destination(dataset.tables, output, folder), implied


def _destination(tables: Tables, output: Output, subfolder: str = "") -> Destination:
    return Destination(for_the_date(output.place, tables).rstrip("/"), subfolder)


def _in_files(tables: Tables, rows: DataFrame) -> DataFrame:
    count = tables.settings.output_partitions
    return rows.repartition(count) if count else rows


@contextmanager
def staged(run_id: str, writes: Sequence[Write], watchdog: Watchdog) -> Iterator[Callable[[Write], None]]:
    """Write the rows of all `writes` to temporary places, and yield a function that commits one write to its output.

    No output changes until all rows are in their temporary places. So a failure up to then leaves every output as it
    was, and one table's output can safely be another table's source. Uncommitted rows are removed at the end.
    """
    folders: dict[Write, OutputFolder] = {}
    tables: dict[Write, TableOutput] = {}
    table_rows: dict[Write, DataFrame] = {}
    probed: Probed = {}

    def stage(write: Write) -> None:
        with _explaining_failure(write):
            try:
                if write in tables:
                    table_rows[write], count = _stage_for_table(write, tables[write])
                else:
                    count = with_either_reader(write.rows.sparkSession, _stage_in_folder, write, folders[write])
            except Exception:
                if write in folders:
                    folders[write].require_lock()
                # A source file that changed mid-read causes obscure Spark errors, so report the change instead.
                if write.pin:
                    write.pin.require_unchanged()
                raise
        if write.pin and count != write.judged_count:
            found = f"{count:,} rows came for {write.output.place} where {write.judged_count:,} were judged"
            raise source_changed(write.pin.dataset, found)

    def commit(write: Write) -> None:
        with _explaining_failure(write):
            if write in tables:
                tables[write].commit(run_id, table_rows[write])
            elif write.output.has_own_commits:
                rows = write.rows.sparkSession.read.parquet(literal_path(folders[write].staging_url))
                folders[write].commit_table(run_id, partial(_save, rows, write.output))
            else:
                folders[write].commit(run_id)

    with_paths = [write for write in writes if write.output.path]
    # Over Spark Connect, finding out how to reach a folder takes a small test write. Outer folders are handled first,
    # because the result for a folder is reused for the folders inside it.
    for write in sorted(with_paths, key=lambda write: write.locked_place.work_place()):
        with _explaining_failure(write):
            folders[write] = OutputFolder.at(write.rows.sparkSession, write.locked_place, probed)
    with ExitStack() as locks:
        # Every run takes its locks in one order, or two runs could wait for each other for ever.
        for write in sorted(with_paths, key=lambda write: write.locked_place):
            with _explaining_failure(write):
                waiting = f"waiting for another run that writes {write.destination.root}"
                locks.enter_context(folders[write].locked(partial(watchdog.require_time_left, waiting)))
        for write in writes:
            with _explaining_failure(write):
                if not write.output.is_one_table:
                    _require_replaceable(write, folders[write])
                    continue
                tables[write] = TableOutput(
                    write.rows.sparkSession, write.output, write.destination, folders.get(write)
                )
                if write.is_clean:
                    tables[write].require_own()
                else:
                    tables[write].require_run_ids()
        for write in writes:
            watchdog.watch(partial(stage, write), partial("writing {}".format, write.destination))
        for pin in dict.fromkeys(write.pin for write in writes if write.pin):
            pin.require_unchanged()
        yield commit


def _require_replaceable(write: Write, folder: OutputFolder) -> None:
    columns = [name.lower() for name in write.rows.columns]
    if missing := [name for name in write.output.partition_by if name.lower() not in columns]:
        raise UsageError(
            f"The option partitionBy of {write.destination} names {missing[0]!r}, which is not a column of its rows. "
            "Correct the name. A table's partition_column gets its folders anyway, so leave that one out."
        )
    if write.is_clean and write.destination.subfolder:
        folder.require_only_like_partitions()
    if write.output.has_own_commits:
        folder.require_own_table()
    else:
        folder.require_own_files()


def _stage_in_folder(write: Write, folder: OutputFolder) -> int:
    """Write the rows to a temporary folder, from which a commit later takes them, and return their number."""
    output = Output(path=write.output.path, format="parquet") if write.output.has_own_commits else write.output
    if is_sail(write.rows.sparkSession):
        return stage_on_sail(write.rows, output, folder)
    written = Observation()
    _save(write.rows.observe(written, F.count(F.lit(1)).alias("rows")), output, folder.staging_url)
    return int(written.get["rows"])


def _stage_for_table(write: Write, table: TableOutput) -> tuple[DataFrame, int]:
    """Copy the rows that are to be written to a table, and return the copy and its number of rows.

    The later commit reads the copy, so it is not affected if the source changes in between.
    """
    rows = write.rows
    # The column with a malformed record's raw text is present only in runs that have such records. Other runs add it as
    # nulls, so that all runs write the same columns to the quarantine table.
    if not write.is_clean and RAW_RECORD_SHOWN not in rows.columns and table.may_have(RAW_RECORD_SHOWN):
        rows = rows.withColumn(RAW_RECORD_SHOWN, F.lit(None).cast("string"))
    rows = with_either_reader(rows.sparkSession, lambda: copy_of(table.prepared(rows, write.in_partition)))
    count, inside = rows.selectExpr("count(*)", f"count(IF({table.condition}, 1, NULL))").collect()[0]
    if inside != count:
        raise UsageError(
            f"{count - inside:,} rows for {write.destination} have another value in the partition's column. "
            "Repair them, or drop them with a rule."
        )
    return rows, count


def finish_interrupted(tables: Tables, source: Source) -> None:
    """Finish replacing the files of a source's clean output, if an earlier run was killed while doing that.

    Only a run that publishes nothing needs to call this, because every write begins with the same repair.
    """
    if not source.clean or source.clean.is_one_table:
        return
    whole = _destination(tables, source.clean)
    for destination in (whole, Destination(whole.root, "any partition")):
        # This repair is optional for a run that publishes nothing, so an unreachable output must not fail the run.
        with suppress(Exception):
            if destination.has_leftovers(tables.spark):
                with OutputFolder.at(tables.spark, destination).locked(_give_up):
                    pass


def _give_up() -> None:
    raise TimeoutError("The writer that holds the lock does the tidying.")


def quarantine_unjudged(run_id: str, dataset: Dataset, folders: Mapping[str, Path]) -> None:
    """Quarantine the rows of a stream that were never checked because they fit in no time window, such as late rows.

    `folders` maps each reason, such as `orders:late`, to the folder in the stream's checkpoint that holds its rows. The
    reason is written to the quarantine's column `dq_rule_ids`.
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
    """Write a run's sample rows as JSON files under `path`.

    The caller encrypts the samples beforehand, if that is configured, so that the secret never enters a Spark plan.
    """
    rows = [
        (each.rule_id, each.table_name, data if isinstance(data := each.row_data, str) else exact_json.dumps(data))
        for each in samples
    ]
    types = dict.fromkeys(("rule_id", "table_name", "row_data"), "STRING")
    output = Output(path=path, format="json")
    destination = Destination(path.rstrip("/"), partition_folder(RUN_ID, run_id))
    if not is_connect(spark) or is_sail(spark):
        _replace(run_id, Write(frame_of_rows(spark, types, rows), output, destination))
        return
    # Over Spark Connect the samples are written straight to their folder, because writing them elsewhere and moving
    # them may need Python on the server. That is safe, as no other run writes this run's folder.
    step = max(1, len(rows) * _SAMPLE_CHARACTERS_A_WRITE // (1 + sum(len(cell) for row in rows for cell in row)))
    for start in range(0, max(1, len(rows)), step):
        write = Write(frame_of_rows(spark, types, rows[start : start + step]), output, destination)
        with _explaining_failure(write):
            write.rows.write.json(str(destination), "append" if start else "overwrite")


def _replace(run_id: str, write: Write) -> None:
    with staged(run_id, [write], Watchdog(write.rows.sparkSession, None)) as commit:
        commit(write)


def _save(rows: DataFrame, output: Output, url: str) -> None:
    rows = _flat(rows) if output.format == "csv" else rows
    spark, options = rows.sparkSession, with_defaults(output.writer_options, _DEFAULTS.get(output.format, {}))
    with configured(spark, taking_any_date(spark, "Write")):
        rows.write.save(plain_path(spark, url), output.format, "overwrite", output.partition_by or None, **options)


@contextmanager
def _explaining_failure(write: Write) -> Iterator[None]:
    try:
        try:
            yield
        except Exception as error:
            raise_if_outage(error)
            raise
    except (RuleError, OutageError) as error:
        raise SparkError(f"Cannot write {write.destination}: {error}.") from None
    except DQError:
        raise
    except Exception as error:
        why = (
            f": {fault}"
            if (fault := setup_fault(error))
            else f" ({cause_of(error)}). Check its format, space and rights"
        )
        raise SparkError(without_secrets(f"Cannot write {write.destination}{why}.", write.output.options)) from None
