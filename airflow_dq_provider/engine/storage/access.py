"""Choosing how to list, move and delete the files at a Spark path: on the local disk, by Hadoop, or by Arrow."""

import pickle
from functools import partial
from typing import Any, cast
from urllib.parse import unquote

from pyspark import cloudpickle
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.common.errors import OutageError, UsageError
from airflow_dq_provider.common.processes import is_of_ended_process, unique_name
from airflow_dq_provider.engine.reading.files.listing import plain_path, urls_at
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, sail_url
from airflow_dq_provider.engine.runtime.sail import is_private_sail, is_sail
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.engine.storage import file_systems
from airflow_dq_provider.engine.storage.file_systems import FileSystem, HadoopFiles, LocalFiles, python_files

_PROBE = ".dq-probe-"

# A cache of what `files_at` returned for each folder, because over Spark Connect finding that out takes a test write.
Probed = dict[str, tuple[FileSystem, str]]


def files_at(spark: SparkSession, folder: str, probed: Probed | None = None) -> tuple[FileSystem, str]:
    """Return an object that lists, moves and deletes the files in a folder, and the folder's URL.

    Over Spark Connect, this writes a small test file to learn which process can reach the folder, and so may create the
    folder. `probed` caches the answer, which also holds for the folder's subfolders.
    """
    if is_private_sail(spark) and (url := unquote(sail_url(folder or "/"))).startswith("file:"):
        return LocalFiles(), url
    if is_connect(spark):
        probed = {} if probed is None else probed
        for known, (files, url) in probed.items():
            if f"{folder}/".startswith(f"{known}/"):
                return files, url + folder.removeprefix(known)
        probed[folder] = _over_connect(spark, folder)
        return probed[folder]
    hadoop = HadoopFiles(spark, f"{folder}/")
    return LocalFiles() if hadoop.scheme == "file" else hadoop, hadoop.locate(f"{folder}/")


def has_entries(spark: SparkSession, folder: str, prefix: str) -> bool:
    """Whether a folder has an entry, hidden or not, whose name starts with `prefix`. Nothing is written."""
    if is_sail(spark):  # Sail never lists a hidden file, so there the folder is listed from Python.
        files = python_files(url := unquote(sail_url(folder or "/")))
        return bool(files.entries(files.locate(url), prefix))
    return urls_at(spark, f"{literal_path(f'{folder}/{prefix}')}*") is not None


def _over_connect(spark: SparkSession, folder: str) -> tuple[FileSystem, str]:
    """Find a way to list and change a folder's files over Spark Connect, which has no file operations.

    Spark writes a small test file into the folder. If this process can see it, this process does the file operations
    itself. Otherwise they run in the server's Python. Returns the object that does them, and the folder's URL.
    """
    probe = f"{_PROBE}{unique_name()}"
    spark.range(0, 1, 1, 1).selectExpr("'probe' AS line").write.text(plain_path(spark, f"{folder}/{probe}"))
    written = urls_at(spark, literal_path(f"{folder}/{probe}"))
    assert written
    url = unquote(written[0]).rpartition(f"/{probe}/")[0]
    failures = []
    for reach in (python_files, partial(_files_of_server, spark)):
        try:
            files = reach(url)
            if probe in (probes := files.entries(files.locate(url), _PROBE)):
                for name in (name for name in probes if name == probe or is_of_ended_process(name)):
                    files.delete(f"{files.locate(url)}/{name}")
                return files, url
        except Exception as error:
            # Any error is caught, because Arrow and Spark raise many kinds for a place that they cannot reach.
            failures.append(error)
    try:
        for failure in failures:
            blame(failure)
    except OutageError as outage:
        raise OutageError(f"{outage}. This process or the server's Python must reach it, and not only Spark") from None
    raise UsageError(
        f"Cannot replace files in {folder} safely: Spark Connect can write there, but neither this process nor the "
        "server's Python can list and delete there. Mount it here, or give this process the credentials that pyarrow "
        "reads from the environment, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL; or run with spark-submit."
    )


def _files_of_server(spark: SparkSession, url: str) -> FileSystem:
    cloudpickle.register_pickle_by_value(file_systems)  # type: ignore[no-untyped-call]
    return cast(FileSystem, _ServerFiles(spark, url))


class _ServerFiles:
    """A `FileSystem` for folders that only a Spark Connect server can reach. Each call runs there, in a Python UDF."""

    def __init__(self, spark: SparkSession, url: str) -> None:
        self._spark = spark
        self._url = url

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        work = partial(file_systems.call_python_files, self._url, method, *arguments)
        dumps: Any = cloudpickle.dumps
        function = F.udf(lambda: dumps(work()), "binary", useArrow=False).asNondeterministic()
        ((pickled,),) = self._spark.range(0, 1, 1, 1).select(function()).collect()
        if isinstance(answer := pickle.loads(pickled), OSError):
            raise answer
        return answer
