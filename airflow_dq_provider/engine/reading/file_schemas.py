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
    """The files that have the same key, in the order of their names."""
    groups = defaultdict(list)
    for url in sorted(keys):
        groups[keys[url]].append(url)
    return [tuple(urls) for urls in groups.values()]


def with_folders(own: Iterable[StructField], from_folders: Iterable[StructField]) -> StructType:
    """A file's columns and then its folders'. One that is in both keeps its place and takes the folders' type."""
    named = {field.name.lower(): field for field in from_folders}
    fields = [named.pop(field.name.lower(), field) for field in own]
    return StructType([*fields, *named.values()])


def _in_folders_with_rows(found: Sequence[FileSchema], reading: Reading) -> Sequence[FileSchema]:
    """A filter can leave out other partitions. It spares no file beside one that it keeps, as drift may be why."""
    folders = {url.rpartition("/")[0] for (url,) in reading.frame.select(F.input_file_name()).distinct().collect()}
    kept = [
        FileSchema(tuple(url for url in each.files if url.rpartition("/")[0] in folders), each.schema) for each in found
    ]
    return [each for each in kept if each.files] or found
