"""The schemas of a table's files, which schema rules judge one by one. They are looked up only if a rule asks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache

from pyspark.errors import AnalysisException
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from airflow_dq_provider.checks.sql.table import Detail, FileSchema, FileSchemas
from airflow_dq_provider.checks.sql.tree import listed, quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import FILE, Reading
from airflow_dq_provider.engine.reading.files.folder_columns import partition_values
from airflow_dq_provider.engine.reading.files.folder_filters import loosened
from airflow_dq_provider.engine.runtime.spark_errors import blame


def file_schemas_of(reading: Reading) -> FileSchemas | None:
    """The function that gives the schema of each of a table's files, with a cache. None if the source has none.

    The function remembers its answer or its error, separately for names only and for names with types. It leaves out
    the files in partition folders that the source's filters rule out.
    """
    if not (look_up := reading.file_schemas):
        return None

    @cache
    def answer(detail: Detail) -> Sequence[FileSchema] | RuleError:
        try:
            found = look_up(detail)
            return _in_chosen_folders(found, reading) if len(found) > 1 else found
        except Exception as error:
            return blame(error)

    def schemas(detail: Detail) -> Sequence[FileSchema]:
        if isinstance(found := answer(detail), RuleError):
            raise found
        return found

    return schemas


def grouped(keys: Mapping[str, Hashable]) -> list[tuple[str, ...]]:
    """Group the URLs to which `keys` gives equal values. Each group is sorted, and groups are sorted by first URL."""
    groups = defaultdict(list)
    for url in sorted(keys):
        groups[keys[url]].append(url)
    return [tuple(urls) for urls in groups.values()]


def with_folders(in_file: Iterable[StructField], from_folders: Iterable[StructField]) -> StructType:
    """A file's columns, followed by its partition columns.

    A column that is in both keeps its position in the file, and takes the partition column's type.
    """
    named = {field.name.lower(): field for field in from_folders}
    fields = [named.pop(field.name.lower(), field) for field in in_file]
    return StructType([*fields, *named.values()])


def _in_chosen_folders(found: Sequence[FileSchema], reading: Reading) -> Sequence[FileSchema]:
    """Leave out the files in partition folders that the table's filters rule out, unless no file would remain.

    In `day = 1 AND country = 'DE'`, with folders by day, only `day = 1` is used. A file that has lost its column
    `country` has no row that passes the whole filter, and a schema rule must still report that file.
    """
    if (rows := reading.unfiltered) is None:
        return found
    in_paths = {name.lower() for each in found for name in partition_values(each.files[0])}
    # A `name=value` folder does not always give a column: Spark ignores it with recursiveFileLookup, for example. So a
    # name counts as a partition column only if every file's schema has it.
    in_every_file = in_paths.intersection(*(map(str.lower, each.schema.names) for each in found))
    if not (names := [name for name in rows.columns if name.lower() in in_every_file]):
        return found
    partitions = rows.select(*map(quoted, names))

    def is_decided(condition: str) -> bool:
        try:
            return bool(partitions.selectExpr(condition).columns)
        except AnalysisException:
            return False

    # To learn which folders the filters keep, the filters are run on a small table with each folder's partition values.
    # No data file is read.
    by_folder = {url.rpartition("/")[0]: url for each in found for url in each.files}
    values = [{key.lower(): text for key, text in partition_values(url).items()} for url in by_folder.values()]
    listing = ", ".join(
        f"({listed([folder, *(each.get(name.lower()) for name in names)]).text})"
        for folder, each in zip(by_folder, values, strict=True)
    )
    typed = (F.col(f"col{n}").cast(each.dataType).alias(each.name) for n, each in enumerate(partitions.schema, 2))
    chosen = rows.sparkSession.sql(f"VALUES {listing}").select(F.col("col1").alias(FILE), *typed)
    for condition in reading.conditions:
        chosen = chosen.where(loosened(condition, is_decided))
    folders = {folder for (folder,) in chosen.select(FILE).collect()}
    kept = [
        FileSchema(tuple(url for url in each.files if url.rpartition("/")[0] in folders), each.schema) for each in found
    ]
    return [each for each in kept if each.files] or found
