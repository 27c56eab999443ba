"""Taking over an output that has no manifests, so that runs may replace it."""

from collections.abc import Iterator

from pyspark.sql import SparkSession

from airflow_dq_provider.engine.runtime.paths import literal_path
from airflow_dq_provider.engine.storage import manifests
from airflow_dq_provider.engine.storage.access import anything_matches, files_at
from airflow_dq_provider.engine.storage.file_systems import FileSystem
from airflow_dq_provider.model.errors import UsageError


def adopt(spark: SparkSession, root: str, *, is_table: bool) -> list[str]:
    """Record Spark's files in an output and its partition folders as ours. Returns the folders that got a manifest.

    `is_table` says that the output is of a format that keeps a log in a subfolder, as Delta does.
    """
    if not anything_matches(spark, literal_path(root)):
        return []
    files, url = files_at(spark, root.rstrip("/"))
    return list(_adopt(files, files.locate(url), is_table))


def _adopt(files: FileSystem, folder: str, is_table: bool) -> Iterator[str]:
    entries = files.entries(folder)
    subfolders = sorted(name for name, entry in entries.items() if entry.is_folder)
    others = [name for name in subfolders if "=" not in name and not name.startswith(".dq-")]
    if others and not is_table:
        raise UsageError(f"{folder} holds {others[0]}, so it is not a plain folder of Spark's files. Move that away.")
    sizes = {name: entry.size for name, entry in entries.items() if manifests.is_spark_file(name)}
    if (sizes or others) and sizes != manifests.read_manifest(files, folder):
        manifests.write_manifest(files, folder, None, sizes)
        yield folder
    for name in (name for name in subfolders if "=" in name):
        yield from _adopt(files, f"{folder}/{name}", is_table)
