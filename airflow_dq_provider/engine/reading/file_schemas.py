"""The schemas of a table's files, which schema rules judge one by one. They are looked up only if a rule asks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache

from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from airflow_dq_provider.checks.sql.table import Detail, FileSchema, FileSchemas
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import Reading
from airflow_dq_provider.engine.runtime.spark_errors import blame


def file_schemas_of(reading: Reading) -> FileSchemas | None:
    """Wrap a reading's look-up of file schemas so that it runs once for each level of detail, even if it fails."""
    if not (look_up := reading.file_schemas):
        return None

    @cache
    def answer(detail: Detail) -> Sequence[FileSchema] | RuleError:
        try:
            found = look_up(detail)
            return _in_folders_with_rows(found, reading) if reading.is_filtered and len(found) > 1 else found
        except Exception as error:
            return blame(error)

    def schemas(detail: Detail) -> Sequence[FileSchema]:
        if isinstance(found := answer(detail), RuleError):
            raise found
        return found

    return schemas


def grouped(keys: Mapping[str, Hashable]) -> list[tuple[str, ...]]:
    """Group the URLs that have equal keys. Both the groups and their members are in the order of the URLs."""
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


def _in_folders_with_rows(found: Sequence[FileSchema], reading: Reading) -> Sequence[FileSchema]:
    """Keep only the files of the folders in which the source's filter leaves a row, or all files if it leaves none.

    Whole folders are kept, because a file whose schema has drifted may match no row for that very reason.
    """
    folders = {url.rpartition("/")[0] for (url,) in reading.frame.select(F.input_file_name()).distinct().collect()}
    kept = [
        FileSchema(tuple(url for url in each.files if url.rpartition("/")[0] in folders), each.schema) for each in found
    ]
    return [each for each in kept if each.files] or found
