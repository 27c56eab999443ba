"""`dqctl adopt`: recording an output's existing files as this package's own, so that runs may replace them.

The record is a manifest, a file in each folder that lists the folder's data files.
"""

from collections.abc import Iterator

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.engine.reading.files.listing import urls_at
from airflow_dq_provider.engine.runtime.io_arguments import literal_path
from airflow_dq_provider.engine.storage import manifests
from airflow_dq_provider.engine.storage.access import files_at
from airflow_dq_provider.engine.storage.file_systems import FileSystem
from airflow_dq_provider.settings.sources import Output


def adopt(spark: SparkSession, output: Output) -> list[str]:
    """Let runs replace the files that Spark left in an output and in its partition folders.

    Each such folder gets a manifest, the list of files that this package treats as its own. Returns the folders whose
    manifest was written.
    """
    if urls_at(spark, literal_path(output.path)) is None:
        return []
    files, url = files_at(spark, output.path.rstrip("/"))
    return list(_adopt(files, files.locate(url), output))


def _adopt(files: FileSystem, folder: str, output: Output) -> Iterator[str]:
    entries = files.entries(folder)
    subfolders = sorted(name for name, entry in entries.items() if entry.is_folder and not name.startswith(".dq-"))
    other_folders = [name for name in subfolders if "=" not in name]
    if other_folders and not output.has_own_commits:
        raise UsageError(
            f"{folder} holds {other_folders[0]}, so it is not a plain folder of Spark's files. Move that away."
        )
    # If the output has the option `partitionBy`, a run replaces this folder with all the subfolders that the option
    # makes. So the files of those subfolders are listed in this folder's manifest, and not in manifests of their own.
    if any(name.partition("=")[0] in output.partition_by for name in subfolders):
        found, subfolders = dict(manifests.files_in(files, folder)), []
    else:
        found = {name: entry.size for name, entry in entries.items()}
    sizes = {name: size for name, size in found.items() if manifests.is_spark_file(name.rpartition("/")[2])}
    if (sizes or other_folders) and sizes != manifests.read_manifest(files, folder):
        manifests.write_manifest(files, folder, None, sizes)
        yield folder
    for name in (name for name in subfolders if "=" in name):
        yield from _adopt(files, f"{folder}/{name}", output)
