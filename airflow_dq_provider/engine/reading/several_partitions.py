"""Reading several partitions of a table at once, and telling which of them a row or a folder belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from pyspark.sql import functions as F
from pyspark.sql.types import DateType, NumericType, TimestampType

from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import MOMENTS, NUMBERS, STRING, Kind, Value
from airflow_dq_provider.checks.sql.groups import GroupId, Grouping
from airflow_dq_provider.checks.sql.table import AllPartitions, Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of
from airflow_dq_provider.checks.sql.value_sets import among
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import queries
from airflow_dq_provider.engine.reading.databases.jdbc import DatabaseReading
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.reading.files.folder_columns import folder_columns
from airflow_dq_provider.engine.reading.files.listing import urls_of
from airflow_dq_provider.engine.reading.files.table_formats import InsideASinkError
from airflow_dq_provider.engine.reading.lakehouse.table_versions import versioned_format
from airflow_dq_provider.engine.reading.partitions import period_of, rows_before, rows_in
from airflow_dq_provider.engine.reading.sources import read_source
from airflow_dq_provider.engine.runtime.io_arguments import is_glob, literal_path
from airflow_dq_provider.results.groups import as_text
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.settings.file_formats import FILE_FORMATS
from airflow_dq_provider.settings.sources import REFERENCE_DATE, SourceInWindow

if TYPE_CHECKING:
    from airflow_dq_provider.engine.reading.tables import Tables

# For each unit of time, how many leading characters of `2024-01-31 09:30:00` identify it: 4 for the year, 7 for the
# month, and so on.
_CHARACTERS_TO = {"years": 4, "months": 7, "days": 10, "hours": 13, "minutes": 16, "seconds": 19}

# A partition's value in each partition column, as text that is the same however the value was written. The month
# `01` of an integer column is `1`, and the day `20240131` of a timestamp column is `2024-01-31`.
Label = tuple[str | None, ...]


def has_other_partitions(tables: "Tables", name: str, readers: frozenset[str] = frozenset()) -> bool:
    """Whether a run can read this table's other partitions too, such as yesterday's.

    It cannot if the table is a stream's window. Nor can it if the table's source, or a source that its query reads,
    uses `${reference_date}`, as that limits it to one date. `readers` has the queries that led here, to stop a cycle.
    """
    if not (source := tables.source(name)) or tables.key(name) in readers:
        return True
    texts = f"{source.path}{source.table}{source.filter}{source.sql}{source.options}"
    if isinstance(source, SourceInWindow) or f"${{{REFERENCE_DATE}" in texts:
        return False
    read = queries.sources_in(tables, source.sql) if source.sql else ()
    return all(has_other_partitions(tables, other, readers | {tables.key(name)}) for other in read)


def all_partitions(tables: "Tables", name: str) -> AllPartitions | None:
    """The table with all its partitions, and SQL tests for the run's own partition and for the earlier ones.

    This serves a rule with `among: table`, which compares the checked rows with the whole table. None if the table has
    no partitions.
    """
    if not has_other_partitions(tables, name):
        raise RuleError(
            f"among: the source of {name!r} depends on the reference date, so a run does not see the whole table; "
            "let the source name all of it, and choose the day by the table's partition_column"
        )
    if not (partition := tables.partition_of(name)):
        return None
    whole = tables.open(name, whole=True).table
    return AllPartitions(whole, rows_in(partition, whole), rows_before(partition, whole))


@dataclass(frozen=True)
class PartitionGroups:
    """Groups a table's rows by partition, so that one scan can compute metrics for several partitions.

    All the partitions must have the same columns and format.
    """

    table: Table
    partitions: Sequence[Partition]

    @cached_property
    def grouping(self) -> Grouping:
        parts = self.partitions[0].parts
        return Grouping(tuple(map(_label_in_sql, self._columns, parts)), tuple(part.column for part in parts))

    def partition_of(self, group: GroupId) -> Partition | None:
        """The partition that the key of a group of rows stands for.

        None if the key matches none of `partitions`, as happens for malformed records.
        """
        values = self.grouping.key_of(group, self.table.zone).values()
        return self._by_label.get(tuple(map(as_text, values)))

    @property
    def rows(self) -> Sql:
        """The SQL test for the rows of these partitions, by which Spark and a metastore can skip the others."""
        return self._rows_in([each.parts for each in self.partitions], self._columns)

    @cached_property
    def _columns(self) -> list[Value]:
        return [self.table.plain_column(part.column) for part in self.partitions[0].parts]

    @cached_property
    def _by_label(self) -> dict[Label, Partition]:
        kinds = [column.kind for column in self._columns]
        return {_label_of(each, kinds): each for each in self.partitions}

    def _rows_in(self, partitions: Sequence[Sequence[Partition]], columns: Sequence[Value]) -> Sql:
        """SQL that is true for the rows of these partitions. Each partition is given as its values in `columns`.

        The test is nested by column, as in `year = 2024 AND month IN (1, 2) OR year = 2023 AND month IN (12)`.
        """
        if len(columns) == 1:
            return self._is_any_of(columns[0], [part for (part,) in partitions])
        rests = defaultdict(list)
        for first, *rest in partitions:
            rests[first].append(rest)
        terms = (
            all_of(self._is_any_of(columns[0], [first]), self._rows_in(rest, columns[1:]))
            for first, rest in rests.items()
        )
        return any_of(*terms)

    def _is_any_of(self, column: Value, parts: Sequence[Partition]) -> Sql:
        if column.kind not in MOMENTS:
            return among(column, [part.value for part in parts], self.table.zone)
        periods = [(start, start + length) for start, length in map(period_of, parts)]
        starts, ends = {start for start, _ in periods}, {end for _, end in periods}
        # Consecutive periods, such as the days of one week, are merged and tested as one range.
        ranges = zip(sorted(starts - ends), sorted(ends - starts), strict=True)
        return any_of(*(Bounds(start, end, strict_high=True).test(column, self.table.zone) for start, end in ranges))


def _label_of(partition: Partition, kinds: Sequence[Kind]) -> Label:
    return tuple(
        _normalised(period_of(part)[0].isoformat(" ") if kind in MOMENTS else part.value, part, kind)
        for part, kind in zip(partition.parts, kinds, strict=True)
    )


def _normalised(text: str | None, part: Partition, kind: Kind) -> str | None:
    """A partition column's value in a standard spelling, so that a folder's name and a row's value compare equal.

    Numbers lose leading zeros, and times, which must be in ISO form, are cut to the partition's unit, such as the day.
    """
    if text is None or kind not in (*MOMENTS, *NUMBERS):
        return text
    if kind in MOMENTS:
        return text[: _characters_of_period(part)]
    try:
        return as_text(Decimal(text))
    except InvalidOperation:
        return text


def _label_in_sql(column: Value, part: Partition) -> Value:
    """The SQL expression by which to group a column's rows into partitions.

    A date or time is cut to the partition's unit: with daily partitions, a timestamp gives its date.
    """
    if column.kind in MOMENTS:
        return column.as_text().derived(STRING, "substring({}, 1, {})", _characters_of_period(part))
    return column.spelled() if column.kind is Kind.TEXT else column


def _characters_of_period(part: Partition) -> int:
    length = period_of(part)[1]
    return next(characters for unit, characters in _CHARACTERS_TO.items() if getattr(length, unit))


@dataclass(frozen=True)
class PartitionFolders:
    """The folders of a table's partitions, as one listing of its files found them."""

    # What each partition column holds (numbers, times or text), as guessed from the folders' names.
    kinds: Sequence[Kind]
    # For each partition's values, the paths of its folders relative to the source's path.
    by_label: Mapping[Label, set[str]]

    def of(self, partitions: Iterable[Partition]) -> list[str]:
        return sorted(path for each in partitions for path in self.by_label.get(_label_of(each, self.kinds), ()))


def list_folders(tables: "Tables", name: str) -> PartitionFolders | None:
    """List the table's partition folders. None unless its files lie in folders that name each partition column."""
    source, partition = tables.source(name), tables.partition_of(name)
    if not (source and partition and source.path) or source.format not in FILE_FORMATS:
        return None
    if is_glob(source.path) or versioned_format(tables.spark, source):
        return None
    found = folder_columns(source, urls_of(tables.spark, source) or ())
    names, parts = [field.name.lower() for field in found.fields], partition.parts
    if not all(part.column.lower() in names for part in parts):
        return None
    places = [names.index(part.column.lower()) for part in parts]
    kinds = [_kind_of(found.fields[place].dataType) for place in places]
    by_label = defaultdict(set)
    for url, values in found.values.items():
        folders = unquote(url).split("/")[-len(names) - 1 : -1]
        label = tuple(map(_normalised, (values[place] for place in places), parts, kinds))
        by_label[label].add("/".join(folders[: max(places) + 1]))
    return PartitionFolders(kinds, by_label)


def _kind_of(guessed: object) -> Kind:
    if isinstance(guessed, DateType | TimestampType):
        return Kind.TIMESTAMP
    return Kind.DECIMAL if isinstance(guessed, NumericType) else Kind.TEXT


def read_partitions(tables: "Tables", name: str, partitions: Sequence[Partition]) -> Reading:
    """Read the rows of these partitions. If they have folders of their own, only those folders are read."""
    folders = tables.partition_folders(name)
    reading = folders and _read_folders(tables, name, folders.of(partitions))
    table = tables.register(name, reading) if reading else tables.open(name, whole=True)
    reading = table.reading.where(PartitionGroups(table.table, partitions).rows.text)
    # A database table's rows are returned as a plain `Reading`. A `DatabaseReading` would be copied into Spark with
    # only the columns that the run's rules name, and the caller may need other columns.
    return Reading(reading.frame) if isinstance(reading, DatabaseReading) else reading


def _read_folders(tables: "Tables", name: str, folders: Sequence[str]) -> Reading | None:
    if not folders or not (source := tables.source(name)):
        return None
    choices = ",".join(literal_path(folder).replace(",", r"\,") for folder in folders)
    path = f"{str(source.path).rstrip('/')}/{{{choices}}}"
    place = {"path": path, "options": {"basePath": source.path, **source.options}}
    try:
        return read_source(tables, tables.key(name), source.model_copy(update=place))
    except InsideASinkError:
        # These folders were written by a Spark stream, whose log says which files count. Spark finds that log only from
        # the table's top folder, so None is returned, and the caller reads the whole table and filters it.
        return None


def without_absent_folders(tables: "Tables", name: str, partitions: Sequence[Partition]) -> list[Partition]:
    """The partitions that have a folder, or all of them if the table is not kept in partition folders."""
    folders = tables.partition_folders(name)
    return [each for each in partitions if not folders or folders.of([each])]


def present_among(tables: "Tables", name: str, partitions: Sequence[Partition]) -> list[Partition]:
    """Keep the partitions that the table really has.

    They are found by listing its folders if possible, and otherwise by reading only its partition columns.
    """
    if not partitions or tables.partition_folders(name):
        return without_absent_folders(tables, name, partitions)
    dataset = tables.open_partitions(name, partitions)
    groups = PartitionGroups(dataset.table, partitions)
    rows = dataset.frame.select(F.expr(groups.grouping.id.text)).distinct().collect()
    found = {groups.partition_of(group) for (group,) in rows}
    return [each for each in partitions if each in found]
