"""Taking over an output that has no manifests, so that runs may replace it."""

from collections.abc import Iterator

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.engine.storage import manifests
from airflow_dq_provider.engine.storage.access import anything_matches, files_at
from airflow_dq_provider.engine.storage.file_systems import FileSystem
from airflow_dq_provider.settings.sources import Output


def adopt(spark: SparkSession, output: Output) -> list[str]:
    """Record Spark's files in an output and its partition folders as ours. Returns the folders that got a manifest."""
    if not anything_matches(spark, literal_path(output.path)):
        return []
    files, url = files_at(spark, output.path.rstrip("/"))
    return list(_adopt(files, files.locate(url), output))


def _adopt(files: FileSystem, folder: str, output: Output) -> Iterator[str]:
    entries = files.entries(folder)
    subfolders = sorted(name for name, entry in entries.items() if entry.is_folder and not name.startswith(".dq-"))
    logs = [name for name in subfolders if "=" not in name]
    if logs and not output.has_own_commits:
        raise UsageError(f"{folder} holds {logs[0]}, so it is not a plain folder of Spark's files. Move that away.")
    # The folders of the writer's own option are written and replaced together, so they share one manifest.
    writers_own = f"{output.options.get('partitionBy')}="
    if any(name.startswith(writers_own) for name in subfolders):
        found, subfolders = dict(manifests.files_in(files, folder)), []
    else:
        found = {name: entry.size for name, entry in entries.items()}
    sizes = {name: size for name, size in found.items() if manifests.is_spark_file(name.rpartition("/")[2])}
    if (sizes or logs) and sizes != manifests.read_manifest(files, folder):
        manifests.write_manifest(files, folder, None, sizes)
        yield folder
    for name in (name for name in subfolders if "=" in name):
        yield from _adopt(files, f"{folder}/{name}", output)
