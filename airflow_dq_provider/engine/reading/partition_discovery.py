"""Finding out whether a table is partitioned by date, and which partitions it has."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime

from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.columns import MOMENTS
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.folder_columns import folder_columns, partition_values
from airflow_dq_provider.engine.reading.files.listing import urls_of
from airflow_dq_provider.engine.reading.lakehouse.table_versions import versioned_format
from airflow_dq_provider.engine.reading.partitions import NULL_TEXTS
from airflow_dq_provider.engine.reading.several_partitions import PartitionGroups, without_absent_folders
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.rules.partitions import DatedPartition, Partition, earlier_partitions
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.settings.file_formats import FILE_FORMATS
from airflow_dq_provider.settings.sources import Source

_FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%Y-%m", "%Y%m"),
    *("%Y-%m-%d-%H", "%Y-%m-%d %H", "%Y-%m-%dT%H", "%Y%m%d%H"),
    # pandas has no type for a day, so it writes days as timestamps at midnight.
    *("%Y-%m-%d 00:00:00", "%Y-%m-%d 00:00:00.000000", "%Y-%m-%d 00:00:00.000000000"),
)
_UNITS = {"year": "%Y", "month": "%m", "day": "%d"}
_PLAUSIBLE_YEARS = range(1970, 2100)
_MOST_PERIODS_SEARCHED = 20_000
_MOST_VALUES_TRIED = 1000

# How a table is partitioned: its `partition_column` and `partition_format`, such as ("day", "%Y-%m-%d").
Partitioning = tuple[str, str]


def partitioning_by_folders(tables: Tables, name: str) -> Partitioning | None:
    """Work out a table's partition column and format from its folders, such as `day=2024-01-31`.

    The result is None if no folders are named by dates.
    """
    source, values = tables.source(name), defaultdict[str, set[str | None]](set)
    if source and source.path and source.format in FILE_FORMATS and not versioned_format(tables.spark, source):
        found = folder_columns(source, urls_of(tables.spark, source) or ())
        for place, column in enumerate(found.fields):
            values[column.name] = {each[place] for each in found.values.values()}
    elif location := (dataset := tables.open(name, whole=True)).reading.location:
        options = {**(source.options if source else {}), "recursiveFileLookup": "true"}
        files = Source.model_construct(path=literal_path(location), format="parquet", options=options)
        for url in urls_of(tables.spark, files) or ():
            for folder, value in partition_values(url).items():
                # Find the column that this folder's name refers to. If an Iceberg table is partitioned by
                # `day(created)`, its folders are named like `created_day=2024-01-31`, so the name is also tried without
                # `_hour`, `_day` or `_month`.
                columns = filter(dataset.table.find, (folder, re.sub("_(hour|day|month)$", "", folder)))
                if column_name := next(columns, None):
                    values[column_name].add(value)
    return _by_one_column(values) or _by_units(values)


def partitioning_by_column(tables: Tables, name: str, column_names: str) -> Partitioning:
    """Work out the date format of the partition columns that a user named, from their values."""
    dataset, values = tables.open(name, whole=True), {}
    for column_name in map(str.strip, column_names.split(",")):
        column = dataset.table.plain_column(column_name)
        if column.kind in MOMENTS:
            return column_name, _FORMATS[0]
        texts = dataset.frame.selectExpr(column.as_text().text).distinct().take(_MOST_VALUES_TRIED)
        values[column_name] = {text for (text,) in texts}
    if found := _by_one_column(values) or _by_units(values):
        return found
    raise RuleError(
        f"the values of {column_names!r} are not dates in a usual format; import the table's partition_column and "
        "partition_format into the store, and leave out --partition-column. If they are times that were read as text, "
        "give the source a schema in which the column is a timestamp"
    )


def _by_one_column(values: Mapping[str, Collection[str | None]]) -> Partitioning | None:
    """The first column whose values are all dates in a known format, with that format.

    Daily formats are tried first, so a column of days is preferred to a column of months.
    """
    found = ((name, each) for each in _FORMATS for name, texts in values.items() if _are_dates(texts, each))
    return next(found, None)


def _by_units(values: Mapping[str, Collection[str | None]]) -> Partitioning | None:
    """The partitioning of a table with separate columns for `year`, `month` and perhaps `day`, or else None.

    An example result is ("year,month", "%Y,%m").
    """
    named = {name.lower(): name for name in values}
    units = [unit for unit in _UNITS if unit in named]
    if units[:2] != ["year", "month"] or not _are_dates(values[named["year"]], "%Y"):
        return None
    return ",".join(map(named.__getitem__, units)), ",".join(map(_UNITS.__getitem__, units))


def _are_dates(texts: Collection[str | None], spelling: str) -> bool:
    with suppress(ValueError):
        dates = {text: datetime.strptime(text, spelling) for text in texts if text and text not in NULL_TEXTS}  # noqa: DTZ007
        is_exact = all(date.strftime(spelling) == text for text, date in dates.items())
        return is_exact and any(date.year in _PLAUSIBLE_YEARS for date in dates.values())
    return False


def existing_partitions(tables: Tables, name: str, options: TableOptions) -> list[DatedPartition]:
    """The partitions that the table really has, from that of the run's reference date backwards, newest first."""
    date, zone = tables.reference_date, tables.settings.time_zone
    own = Partition.of(options, date, zone)
    assert own
    periods = [DatedPartition(date, own), *earlier_partitions(options, date, zone, _MOST_PERIODS_SEARCHED)]
    partitions = [each.partition for each in periods]
    if tables.partition_folders(name):
        found = {*without_absent_folders(tables, name, partitions)}
    else:
        dataset = tables.open(name, whole=True)
        groups = PartitionGroups(dataset.table, partitions)
        ids = dataset.frame.select(F.expr(groups.grouping.id.text)).distinct().collect()
        found = {partition for (group,) in ids if (partition := groups.partition_of(group))}
    return [each for each in periods if each.partition in found]
