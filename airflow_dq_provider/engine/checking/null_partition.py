"""Finding out cheaply whether a table has rows whose partition column is null."""

from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import Count
from airflow_dq_provider.checks.sql.columns import Kind
from airflow_dq_provider.checks.sql.tree import all_of, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.file_states import files_in_own_folder
from airflow_dq_provider.engine.reading.files.layout import layout_of
from airflow_dq_provider.engine.reading.partitions import rows_in
from airflow_dq_provider.engine.reading.sources import dated_source
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.shortcuts.footers import read_footers
from airflow_dq_provider.rules.partitions import Partition


def may_have_null_rows(tables: Tables, name: str, null_partition: Partition) -> bool:
    """Whether the table may have rows whose partition column is null, which no date's run would check.

    If the partitions are folders, the answer comes from a listing. For Parquet files on this machine it may come from
    their footers. Otherwise Spark looks for one such row, and can skip most files by their partition values or
    statistics.
    """
    # A table that cannot be opened counts as having no such rows. The run's own results report that error.
    if not _can_open(tables, name, whole=False):
        return False
    try:
        # A run that opened its partition without the whole table has read it from a folder of its own. The folder for
        # null can then be read by itself too, even if some old partition is broken.
        is_in_folders = not (tables.has_opened_whole(name) and _can_open(tables, name, whole=True))
        if (source := tables.source(name)) and is_in_folders:
            return bool(files_in_own_folder(tables.spark, dated_source(source, tables), null_partition))
        whole = tables.open(name, whole=True)
        if _footers_show_no_null(whole, null_partition):
            return False
        # A record that does not parse also has a null partition column. It is not counted here, because every run
        # already reports it as malformed.
        is_null = all_of(rows_in(null_partition, whole.table), untrue(whole.reading.malformed))
        return bool(whole.reading.frame.where(F.expr(is_null.text)).selectExpr("1").take(1))
    except Exception:  # If the search fails, assume that there are such rows. Checking them will then report the error.
        return True


def _can_open(tables: Tables, name: str, *, whole: bool) -> bool:
    try:
        tables.open(name, whole=whole)
    except RuleError:
        return False
    return True


def _footers_show_no_null(whole: Dataset, null_partition: Partition) -> bool:
    columns = [whole.table.plain_column(part.column) for part in null_partition.parts]
    # A footer counts a column's nulls, but not the texts, such as `NULL`, that stand for one.
    if not whole.tables.settings.shortcuts or any(column.kind is Kind.TEXT for column in columns):
        return False
    found = read_footers(whole, layout_of(whole).parquet_files, [Count(rows_in(null_partition, whole.table))])
    return found is not None and all(found.nulls.get(column) == 0 for column in columns)
