"""The files of a source, as Spark lists them, so on any file system. A file is known by its URL."""

from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import listed, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, lower_keys
from airflow_dq_provider.engine.runtime.session import is_local
from airflow_dq_provider.settings.sources import Source

COMPRESSED = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate")
_CHOOSING_FILES = ("basepath", "recursivefilelookup", "pathglobfilter", "modifiedbefore", "modifiedafter")
_LISTING_OPTIONS = (*_CHOOSING_FILES, "timezone", "ignorecorruptfiles", "ignoremissingfiles")
# A row's `_metadata` spells a URL as file:/x, where a listing has file:///x.
_URL = sql("regexp_replace(_metadata.file_path, {}, {})", r"^(\w+):/(?!/)", "$1:///")


def listing(spark: SparkSession, source: Source, **options: str) -> DataFrame:
    """The files as text, for which Spark opens none. Any column after the first is named by folders."""
    given = {"format": "text"} | _listing_options(source) | options
    return spark.read.load(source.path, schema=f"{HIDDEN_PREFIX}line STRING", **given)


def whole_files(spark: SparkSession, source: Source) -> DataFrame:
    """A row for each file that is not empty, with its `url`, `length` and `content`."""
    files = spark.read.load(source.path, "binaryFile", **(_listing_options(source) | {"recursivefilelookup": "true"}))
    return files.selectExpr(f"{_URL.text} AS url", "length", "content")


def data_files(spark: SparkSession, source: Source, frame: DataFrame) -> list[str]:
    """The files that hold the rows of a read. An empty one is refused if its format cannot be empty."""
    urls = sorted(url for url in frame.inputFiles() if _is_data(url))
    if urls and lower_keys(source.options).get("recursivefilelookup") == "false":
        depth = max(map(_partition_depth, urls))  # Spark lists files beside partition folders, and does not read them.
        urls = [url for url in urls if _partition_depth(url) == depth or "/*" in str(source.path)]
    # Hive writes an ORC file of no bytes, and of no extension, for an empty bucket.
    never_empty = {url for url in urls if source.format == "parquet" or url.lower().endswith((*COMPRESSED, ".orc"))}
    if never_empty and not ignores_corrupt_files(source):
        if files := on_this_machine(spark, suspects := sorted(never_empty)):
            empty = {url for url, file in zip(suspects, files, strict=True) if not file.stat().st_size}
        else:
            empty = never_empty - {url for (url,) in whole_files(spark, source).select("url").collect()}
        if empty:
            raise RuleError(f"{unquote(min(empty))} has no bytes, so it was not written whole; repair or remove it")
    return urls


def ignores_corrupt_files(source: Source) -> bool:
    return lower_keys(source.options).get("ignorecorruptfiles") == "true"


def on_this_machine(spark: SparkSession, urls: Sequence[str]) -> tuple[Path, ...]:
    """Empty unless they all are. On a cluster a file: URL is not ours to open."""
    if not is_local(spark) or not all(url.startswith("file:") for url in urls):
        return ()
    files = tuple(Path(unquote(urlsplit(url).path)) for url in urls)
    return files if all(map(Path.is_file, files)) else ()


def path_of(url: str) -> str:
    """The path by which Spark reads just this file or folder."""
    return literal_path(unquote(url))


def rows_from(frame: DataFrame, urls: Collection[str], among: Collection[str]) -> DataFrame:
    """Of a read of the files `among`, the rows of some. Spark opens no other file, and keeps the folders' columns."""
    if not (others := set(among).difference(urls)):
        return frame
    # The first file's share is "all but the others", so that no file can be left out of every share.
    test, named = ("NOT IN", others) if min(among) in urls else ("IN", set(urls))
    return frame.where(F.expr(sql(f"{{}} {test} ({{}})", _URL, listed(sorted(named))).text))


def _listing_options(source: Source) -> dict[str, str]:
    options = lower_keys(source.options)
    # Those with a dot are for Hadoop's file systems.
    return {key: value for key, value in options.items() if key in _LISTING_OPTIONS or "." in key}


def _is_data(url: str) -> bool:
    """Spark also lists Parquet's summaries, and the markers that stand for folders in an object store."""
    name = unquote(url.rpartition("/")[2])
    return not name.startswith(("_metadata", "_common_metadata")) and not name.endswith("_$folder$")


def _partition_depth(url: str) -> int:
    return sum("=" in folder for folder in url.split("/")[:-1])
