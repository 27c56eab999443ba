"""Listing a source's files through Spark, which works on any file system. Files are identified by their URLs."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import listed, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.sail_files import SailFiles
from airflow_dq_provider.engine.runtime.io_arguments import literal_path, lower_keys, sail_url
from airflow_dq_provider.engine.runtime.sail import is_private_sail, is_sail
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.settings.file_formats import COMPRESSED
from airflow_dq_provider.settings.sources import Source

_NAMED_AS_PARQUET = re.compile(r"^part-|\.(parquet|parq|pq)$", re.IGNORECASE)
_CHOOSING_FILES = ("basepath", "recursivefilelookup", "pathglobfilter", "modifiedbefore", "modifiedafter")
_LISTING_OPTIONS = (*_CHOOSING_FILES, "timezone", "ignorecorruptfiles", "ignoremissingfiles")
_LINES = f"{HIDDEN_PREFIX}line STRING"
# SQL for the URL of the file that a row is from. Spark's column `_metadata` spells it file:/x, and this changes it to
# file:///x, as `inputFiles()` spells it.
_URL = sql("regexp_replace(_metadata.file_path, {}, {})", r"^(\w+):/(?!/)", "$1:///")


class ChosenFiles(Source):
    """A source that is narrowed to some of its files. Spark then lists and opens no others."""

    urls: tuple[str, ...]


def paths_of(source: Source) -> str | list[str] | None:
    """The path to give Spark's reader: the source's own, or a list of paths if it is narrowed to some of its files."""
    return [*map(path_of, source.urls)] if isinstance(source, ChosenFiles) else source.path


def load(spark: SparkSession, source: Source, schema: StructType | str | None, **options: str) -> DataFrame:
    """Load a source's files with the engine's plain reader for their format, in `schema` if one is given."""
    if is_sail(spark):
        return _on_sail(spark, source, str(source.format), schema, source.options | options)
    return spark.read.load(paths_of(source), source.format, schema, **source.options, **options)


def load_part(
    spark: SparkSession,
    source: Source,
    schema: StructType,
    urls: Collection[str],
    among: Collection[str],
    *,
    by_cast: bool = False,
) -> DataFrame:
    """Load only the files `urls` of a source, with their partition columns. `among` lists all of the source's files.

    `by_cast` matters only on Sail. It reads each column in the type that the file stores, and then casts it to the type
    in `schema`.
    """
    if is_sail(spark):
        return SailFiles(spark, source).load(str(source.format), schema, urls, by_cast=by_cast)
    return rows_from(load(spark, source, schema), urls, among)


def _on_sail(
    spark: SparkSession, source: Source, file_format: str, schema: StructType | str | None, options: dict[str, str]
) -> DataFrame:
    only = source.urls if isinstance(source, ChosenFiles) else None
    return SailFiles(spark, source.model_copy(update={"options": options})).load(file_format, schema, only)


def listing(spark: SparkSession, source: Source, **options: str) -> DataFrame:
    """The source as a frame of lines of text, which is a cheap way to learn its files and partition columns.

    Spark builds this frame without opening a file. Any column after the first is a partition column.
    """
    given = {"format": "text"} | _listing_options(source) | options
    if is_sail(spark):
        return _on_sail(spark, source, "text", _LINES, _listing_options(source) | options)
    return spark.read.load(paths_of(source), schema=_LINES, **given)


def urls_at(spark: SparkSession, path: str, options: Mapping[str, str] | None = None) -> list[str] | None:
    """Look for files at a path or glob that may well not exist. None if nothing is there, not even a hidden file.

    Of `options`, only those that configure the file system are used. For a large folder that is known to exist, use
    `urls_of`, which lists it only once.
    """
    # When Spark 4 is given one path, it looks there for the log of a streaming query, and prints a long stack trace if
    # the path is missing or a glob. It does not look when given two paths, so the path is passed twice.
    return _urls(spark, folder_source(path, options or {}), [path, path])


def urls_of(spark: SparkSession, source: Source) -> list[str] | None:
    """The files of a source. None if its path, or one of its chosen files, does not exist."""
    return _urls(spark, source, paths_of(source))


def folder_source(path: str, options: Mapping[str, str]) -> Source:
    """A source by which to list `path`. Of `options`, it keeps only those that configure the file system."""
    return Source(path=path, format="text").model_copy(update={"options": _dotted(options)})


def _urls(spark: SparkSession, source: Source, paths: str | list[str] | None) -> list[str] | None:
    try:
        if is_sail(spark):
            return SailFiles(spark, source).urls
        return spark.read.load(paths, "text", _LINES, **_listing_options(source)).inputFiles()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise


def whole_files_at(spark: SparkSession, urls: Iterable[str], options: Mapping[str, str]) -> DataFrame:
    """A row for each of the files `urls` that is not empty, with its URL, length, modification time and content.

    Of `options`, only those that configure the file system are used.
    """
    return whole_files(spark, ChosenFiles.model_construct(urls=tuple(urls), options=_dotted(options)))


def whole_files(spark: SparkSession, source: Source) -> DataFrame:
    """A row for each file that is not empty, with its `url`, `length`, `modificationTime` and `content`."""
    if is_sail(spark):
        urls = [*source.urls] if isinstance(source, ChosenFiles) else listing(spark, source).inputFiles()
        # Sail gives each file's `path` without its scheme and bucket, so the full URL is added by a join.
        paths = [(unquote(url.split("/", 3)[3]), url) for url in urls]
        named = spark.createDataFrame(paths, "path STRING, url STRING")
        files = spark.read.load([exact_path(spark, url) for url in urls], "binaryFile").join(named, "path")
    else:
        options = _listing_options(source) | {"recursivefilelookup": "true"}
        files = spark.read.load(paths_of(source), "binaryFile", **options).withColumn("url", F.expr(_URL.text))
    return files.select("url", "length", "modificationTime", "content")


def data_files(spark: SparkSession, source: Source, listed_urls: Iterable[str]) -> list[str]:
    """Reduce a listing of a source's files, as from `inputFiles()`, to the sorted URLs of those that hold rows.

    An empty marker file among Parquet files, such as `READY`, is left out. An empty data file raises RuleError if its
    format always has some bytes, as Parquet and gzip do.
    """
    urls = sorted(url for url in listed_urls if _is_data(url))
    if urls and lower_keys(source.options).get("recursivefilelookup") == "false":
        depth = max(map(_partition_depth, urls))
        urls = [url for url in urls if _partition_depth(url) == depth or "/*" in str(source.path)]
    # Parquet, compressed and `.orc` files always have some bytes, so an empty one was not written whole. An ORC file
    # with no extension is exempt, because Hive writes an empty one for each empty bucket.
    never_empty = {url for url in urls if source.format == "parquet" or url.lower().endswith((*COMPRESSED, ".orc"))}
    if never_empty and not ignores_corrupt_files(source):
        if files := on_this_machine(spark, suspects := sorted(never_empty)):
            empty = {url for url, file in zip(suspects, files, strict=True) if not file.stat().st_size}
        else:
            empty = never_empty - {url for (url,) in whole_files(spark, source).select("url").collect()}
        urls = [url for url in urls if url not in empty]
        if cut_short := _named_like_data(empty, urls):
            raise RuleError(f"{unquote(min(cut_short))} has no bytes, so it was not written whole; repair or remove it")
    return urls


def partition_columns(folder: str) -> tuple[str, ...]:
    """The partition columns that a folder's path names, such as `day` for `orders/day=2024-01-31`."""
    return tuple(name.partition("=")[0] for name in folder.split("/") if "=" in name)


def ignores_corrupt_files(source: Source) -> bool:
    return lower_keys(source.options).get("ignorecorruptfiles") == "true"


def on_this_machine(spark: SparkSession, urls: Sequence[str]) -> tuple[Path, ...]:
    """The URLs as local paths. Empty unless all of them are files that this process can open.

    On a cluster, Spark's driver runs on this machine, so a file: URL means the same file to both. A Spark Connect
    server may run elsewhere, so its URLs count as local only if it is a Sail server that this process started.
    """
    if (is_connect(spark) and not is_private_sail(spark)) or not all(url.startswith("file:") for url in urls):
        return ()
    files = tuple(Path(unquote(urlsplit(url).path)) for url in urls)
    return files if all(map(Path.is_file, files)) else ()


def path_of(url: str) -> str:
    """The URL as a path that Spark will not take for a glob, so that it reads just this file or folder."""
    return literal_path(unquote(url))


def plain_path(spark: SparkSession, path: str) -> str:
    """The path as a writer, or the reader of a table format such as Delta, needs it to mean just that folder.

    In those places Spark never treats a path as a glob, so it is returned unchanged. Sail does, so it gets an escaped
    URL.
    """
    return sail_url(path) if is_sail(spark) else path


def exact_path(spark: SparkSession, url: str) -> str:
    """The URL as a path that names just this file or folder, escaped for whichever of Spark and Sail is in use."""
    return sail_url(unquote(url)) if is_sail(spark) else path_of(url)


def rows_from(frame: DataFrame, urls: Collection[str], among: Collection[str]) -> DataFrame:
    """Keep only the rows of the files `urls`, in a frame that reads all the files `among`.

    Spark then opens no other file. A new read of just those files would do that too, but would lose the partition
    columns.
    """
    if not (others := set(among).difference(urls)):
        return frame
    # This function is called once for each group of a source's files. The group that has the first file is selected
    # with NOT IN, as everything but the other groups' files. If Spark spells some file's URL differently from our
    # lists, that group then picks up its rows, and none is lost.
    test, named = ("NOT IN", others) if min(among) in urls else ("IN", set(urls))
    return frame.where(F.expr(sql(f"{{}} {test} ({{}})", _URL, listed(sorted(named))).text))


def _listing_options(source: Source) -> dict[str, str]:
    chosen = {key: value for key, value in lower_keys(source.options).items() if key in _LISTING_OPTIONS}
    return chosen | _dotted(source.options)


def _dotted(options: Mapping[str, str]) -> dict[str, str]:
    """The reader options that configure Hadoop's file systems, which are those with a dot in their names.

    Their names keep their letter case, because Hadoop is case-sensitive.
    """
    return {key: value for key, value in options.items() if "." in key}


def _is_data(url: str) -> bool:
    """Whether a listed file can hold rows. Parquet's summary files and an object store's folder markers cannot."""
    name = unquote(url.rpartition("/")[2])
    return not name.startswith(("_metadata", "_common_metadata")) and not name.endswith("_$folder$")


def _named_like_data(empty: Collection[str], siblings: Iterable[str]) -> list[str]:
    """Of the files in `empty`, those whose names suggest data, and not a marker such as `READY`.

    Such a name has a data file's extension, starts with `part-`, or resembles the name of one of `siblings`, which are
    the files that are not empty.
    """
    patterns = set(map(_name_pattern, siblings)) if empty else set()
    return [
        url
        for url in empty
        if url.lower().endswith((*COMPRESSED, ".orc"))
        or _NAMED_AS_PARQUET.search(url.rpartition("/")[2])
        or _name_pattern(url) in patterns
    ]


def _name_pattern(url: str) -> str:
    """Reduce a file's name to a pattern that the data files of one table share, and that a marker file lacks.

    The pattern is the extension, such as `.parquet`. A name with no extension has each number or id replaced by 0, so
    `000001_0` and `000002_0` both give `0_0`.
    """
    name = re.sub(r"[a-f]*\d[\da-f]*|(?<=-)[a-f]{4}(?=-)", "0", unquote(url.rpartition("/")[2]).lower())
    return name[name.rindex(".") :] if "." in name else name


def _partition_depth(url: str) -> int:
    return len(partition_columns(url.rpartition("/")[0]))
