"""Finding out cheaply whether a table has rows whose partition column is null."""

from datetime import datetime

from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import Count
from airflow_dq_provider.checks.sql.columns import Kind, Value
from airflow_dq_provider.checks.sql.dialect import above_the_scan
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.file_states import files_in_own_folder
from airflow_dq_provider.engine.reading.files.layout import layout_of
from airflow_dq_provider.engine.reading.partitions import rows_in, rows_with_a_null
from airflow_dq_provider.engine.reading.sources import dated_source
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.shortcuts.footers import read_footers
from airflow_dq_provider.rules.partitions import Partition

_RECENT_YEARS = 15


def may_have_null_rows(tables: Tables, name: str, null_partition: Partition, *, has_failed_as_empty: bool) -> bool:
    """Whether the table may have rows whose partition column is null or is no date, which no date's run would check.

    If the run `has_failed_as_empty`, having found no rows for its own date, only nulls count. The table's
    `partition_format` may then be wrong, which that failure says, and all rows would seem to have no date.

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
        if has_failed_as_empty:
            rows = rows_with_a_null(null_partition, whole.table)
        else:
            rows = _rows_of_no_date(null_partition, whole)
        # A record that does not parse also has a null partition column. It is not counted here, because every run
        # already reports it as malformed.
        wanted = all_of(rows, untrue(whole.reading.malformed))
        return bool(whole.reading.frame.where(F.expr(wanted.text)).selectExpr("1").take(1))
    except Exception:  # If the search fails, assume that there are such rows. Checking them will then report the error.
        return True


def _rows_of_no_date(null_partition: Partition, whole: Dataset) -> Sql:
    """SQL that finds rows of no date, and still lets a database or a file's statistics rule out most other rows.

    Whether text is a date is tested with a regex, for which the column would be read in all of the table's history. So
    only text that sorts outside each recent year's dates is tested, such as `unknown` or `2024-13-45`. CSV and JSON
    files are read whole in any case, so all of their text is tested.
    """
    table, this_year = whole.table, whole.tables.reference_date.year
    columns = ((table.plain_column(part.column), part.format) for part in null_partition.parts)
    years = range(max(this_year - _RECENT_YEARS, 1), min(this_year + 2, 10_000))
    outside = [_sorts_outside(column, spelling, years) for column, spelling in columns if column.kind is Kind.TEXT]
    has_no_date = rows_in(null_partition, table)
    if not outside or whole.reading.file_format in ("csv", "json"):
        return has_no_date
    # Without the wrapper, Spark would merge the two tests into one, which it could not hand to the source.
    return all_of(any_of(rows_with_a_null(null_partition, table), *outside), sql(above_the_scan("{}"), has_no_date))


def _sorts_outside(text: Value, spelling: str, years: range) -> Sql:
    moments = (datetime.min, datetime.max)  # noqa: DTZ901
    ends = {tuple(moment.replace(year).strftime(spelling) for moment in moments) for year in years}
    return all_of(*(sql("({0} < {1} OR {0} > {2})", text, first, last) for first, last in sorted(ends)))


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
