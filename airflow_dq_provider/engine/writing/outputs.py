"""Writing a table's clean and quarantined rows, and samples."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from uuid import uuid4

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import quoted
from airflow_dq_provider.engine.dataset import RAW_RECORD, Dataset, own_columns
from airflow_dq_provider.engine.reading import partitions
from airflow_dq_provider.engine.reading.sources import for_the_date
from airflow_dq_provider.engine.reading.windows import read_spool
from airflow_dq_provider.engine.runtime.faults import cause_of
from airflow_dq_provider.engine.runtime.options import with_defaults
from airflow_dq_provider.engine.runtime.paths import local_path
from airflow_dq_provider.engine.runtime.session import configured, has_local_paths, own_python
from airflow_dq_provider.engine.writing import failing
from airflow_dq_provider.engine.writing.failing import (
    EXACT_JSON,
    EXACT_TIMES,
    RAW_RECORD_SHOWN,
    RULE_IDS,
    RUN_ID,
    Failing,
)
from airflow_dq_provider.engine.writing.overwriting import require_safe
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.errors import SparkError
from airflow_dq_provider.model.partition import Partition
from airflow_dq_provider.model.result import Sample
from airflow_dq_provider.model.sources import Output, SourceInWindow, partition_folder

# So that text comes back as it was. By default Spark trims it, and escapes quotes as no other reader expects.
_CSV_DEFAULTS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}
_DEFAULTS = {"csv": _CSV_DEFAULTS | EXACT_TIMES, "json": EXACT_JSON}
_CALENDAR_SETTINGS = (
    "spark.sql.parquet.datetimeRebaseModeInWrite",
    "spark.sql.parquet.int96RebaseModeInWrite",
    "spark.sql.avro.datetimeRebaseModeInWrite",
)


def write_outputs(
    run_id: str, dataset: Dataset, partition: Partition | None, drops: Sequence[Failing], *, has_passed: bool
) -> None:
    """The quarantine first, and whatever the verdict: no row is ever out of the clean output and nowhere else."""
    tables = dataset.tables
    source = tables.source(dataset.table.name)
    if not source or not source.outputs:
        return
    require_safe(dataset, source)
    writes = []
    if source.quarantine:
        rows = failing.with_reasons(dataset, drops)
        writes.append((rows, source.quarantine, partition_folder(RUN_ID, run_id)))
    if source.clean and has_passed:
        folder, implied = partitions.output_folder(partition, dataset.table) if partition else ("", [])
        writes.append((failing.passed(dataset, drops).drop(*implied), source.clean, folder))
    for rows, output, folder in writes:
        count = tables.settings.output_partitions
        _replace(rows.repartition(count) if count else rows, output, f"{for_the_date(output.path, tables)}/{folder}")


def quarantine_unjudged(run_id: str, dataset: Dataset, folders: Mapping[str, Path]) -> None:
    """The rows of a stream that are in no window. `folders` are their spools, by what to give as the rule's id."""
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
    path = f"{for_the_date(source.quarantine.path, tables)}/{folder}"
    _replace(rows, source.quarantine, path)


def _flat(rows: DataFrame) -> DataFrame:
    nested = [field.name for field in rows.schema if field.dataType.typeName() in ("array", "map", "struct")]
    return rows.withColumns({name: F.to_json(quoted(name), EXACT_JSON) for name in nested}) if nested else rows


def write_samples(spark: SparkSession, path: str, run_id: str, samples: Sequence[Sample]) -> None:
    """Encrypt them first: the key must not enter a Spark plan."""
    rows = [
        (each.rule_id, each.table_name, data if isinstance(data := each.row_data, str) else exact_json.dumps(data))
        for each in samples
    ]
    with own_python(spark):
        frame = spark.createDataFrame(rows, "rule_id STRING, table_name STRING, row_data STRING").coalesce(1)
        _replace(frame, Output(path=path, format="json"), f"{path}/{partition_folder(RUN_ID, run_id)}")


def _replace(rows: DataFrame, output: Output, path: str) -> None:
    rows = _flat(rows) if output.format == "csv" else rows
    spark, options = rows.sparkSession, with_defaults(output.options, _DEFAULTS.get(output.format, {}))

    def write(target: str) -> None:
        with configured(spark, _taking_any_date(spark)):
            rows.write.save(target, output.format, "overwrite", **options)

    is_plain_files = output.format in ("parquet", "orc", *_DEFAULTS)
    try:
        if is_plain_files and has_local_paths(spark) and (folder := local_path(path)):
            with _staged(folder) as new:
                write(str(new))
        else:
            write(path)
    except Exception as error:
        raise SparkError(f"Cannot write {path} ({cause_of(error)}). Check its format, space and rights.") from None


def _taking_any_date(spark: SparkSession) -> dict[str, str]:
    """Spark 3.5 refuses a date such as 0001-01-01 until it is given a calendar. A choice of the old one stands."""
    return {key: "CORRECTED" for key in _CALENDAR_SETTINGS if str(spark.conf.get(key, None)).upper() != "LEGACY"}


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Spark deletes before it writes. Keep the old rows until the new ones are whole."""
    new, old = (folder.with_name(f".dq-{uuid4().hex}") for _ in range(2))
    try:
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():  # It was stopped between the two moves.
            old.rename(folder)
        for leftover in (old, new):
            shutil.rmtree(leftover, ignore_errors=True)
