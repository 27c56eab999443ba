"""Choosing and loading a source's files on Sail, so that the result is what Spark would give.

Left to itself, Sail reads a missing path as an empty table, reads every subfolder, skips `name=value` folders when it
matches a glob, and has no `basePath`. Its partition columns are always text.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate, compress
from pathlib import Path
from urllib.parse import unquote

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, FloatType, NumericType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import united
from airflow_dq_provider.engine.reading.files.folder_columns import NULL_FOLDER, folder_columns
from airflow_dq_provider.engine.reading.files.schema_merging import merged
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys, sail_url, without
from airflow_dq_provider.engine.runtime.sail import is_private_sail
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.settings.sources import Source

_GLOB_PART = re.compile(r"\\.|\[[^]]+]|.", re.DOTALL)
_WILDCARDS = {"*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}


def urls_under(spark: SparkSession, paths: Sequence[str]) -> list[str]:
    """The URL of each file at or below one of the paths, except hidden files. The paths are not globs."""
    urls = [*map(sail_url, paths)]
    if has_local_paths(spark) and all(url.startswith("file:") for url in urls):
        return sorted(url for each in urls for url in _local_urls(Path(unquote(each.removeprefix("file://")))))
    try:
        return sorted(sail_url(unquote(url)) for url in spark.read.load(urls, "text", "line STRING").inputFiles())
    except PySparkException as error:
        # The path goes through a file, as in `a.csv/b`, so nothing is there.
        if "Not a directory" in str(error) and len(urls) == 1:
            return []
        if "partition values" not in str(error):
            raise
        raise RuleError(
            f"Sail cannot list {paths[0]}, as its files are not all in partition folders of the same columns; "
            "move the others away, or name a deeper folder"
        ) from None


def _local_urls(path: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise RuleError(f"{error.filename} cannot be listed ({error.strerror}); check its permissions")

    if path.is_file():
        yield sail_url(str(path))
    for folder, subfolders, files in os.walk(path, onerror=refuse, followlinks=True) if path.is_dir() else ():
        subfolders[:] = filter(_is_visible, subfolders)
        yield from (sail_url(f"{folder}/{name}") for name in files if _is_visible(name))


def _is_visible(name: str) -> bool:
    return not (name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_"))


def _pattern(glob: str) -> re.Pattern[str]:
    """Translate a glob in Hadoop's syntax into a regular expression."""
    translated, depth = [], 0
    for part in _GLOB_PART.findall(glob):
        depth += (part == "{") - (part == "}")
        if len(part) > 2:
            translated.append(part.replace("[!", "[^"))
        else:
            translated.append("|" if part == "," and depth else _WILDCARDS.get(part) or re.escape(part[-1]))
    try:
        return re.compile("".join(translated))
    except re.error:
        raise RuleError(f"{glob} is not a valid glob; close its brackets, or put \\ before them") from None


class SailFiles:
    """Lists and loads a source's files on Sail. `urls` are the files that Spark would choose for that source."""

    def __init__(self, spark: SparkSession, source: Source) -> None:
        self._spark, self._source, options = spark, source, lower_keys(source.options)
        if unknown := options.keys() & {"modifiedbefore", "modifiedafter"}:
            raise RuleError(f"Sail has no option {min(unknown)}; choose the files with a glob, or run on Spark")
        path = str(source.path).rstrip("/")
        fixed = re.match(r"(?:\\.|[^\\*?\[{])*(?:/|$)", path)
        top, glob = (re.sub(r"\\(.)", r"\1", fixed[0]).rstrip("/"), path[fixed.end() :]) if fixed else (".", path)
        self._top, everything = sail_url(top), urls_under(spark, [top])
        matches, is_wanted = _pattern(glob).fullmatch, _pattern(options.get("pathglobfilter", "*")).fullmatch
        # Maps each matching file to the folders that lie between the source's path and the file. With the path
        # `orders`, the file `orders/day=1/a.csv` has ["day=1"].
        between: dict[str, list[str]] = {}
        for url in everything:
            names = unquote(url.removeprefix(self._top)).split("/")[1:]
            starts = ["", *accumulate(names, "{}/{}".format)]
            depth = next((depth for depth, start in enumerate(starts) if matches(start)), None)
            if depth is not None and is_wanted(unquote(url.rpartition("/")[2])):
                between[url] = names[depth:-1]
        if not between and (glob or not (has_local_paths(spark) and Path(top).is_dir())):
            raise AnalysisException(f"[PATH_NOT_FOUND] Path does not exist: {source.path}.")
        in_partitions = [url for url, names in between.items() if names and all("=" in name for name in names)]
        direct = [url for url, names in between.items() if not names]
        self.urls = [*between] if options.get("recursivefilelookup") == "true" else in_partitions or direct
        self._has_partitions = bool(in_partitions) or "basepath" in options
        self._is_whole_folder = not glob and "basepath" not in options and in_partitions == self.urls == everything

    def load(
        self,
        file_format: str,
        schema: StructType | str | None,
        only: Collection[str] | None = None,
        *,
        by_cast: bool = False,
    ) -> DataFrame:
        """Load the source's files, or just the URLs in `only`, into a frame that includes the partition columns."""
        spark = self._spark
        # The URLs in `only` may come from Sail's own listing, which does not escape brackets. Sail would read those as
        # a glob, so the URLs are escaped here.
        urls = self.urls if only is None else sorted(sail_url(unquote(url)) for url in only)
        options = without(self._source.options, "pathglobfilter")
        columns = spark.createDataFrame([], schema).schema if isinstance(schema, str) else schema
        if not urls:
            if columns is None:
                raise AnalysisException("[UNABLE_TO_INFER_SCHEMA] The folder has no file. Declare its schema.")
            return spark.createDataFrame([], columns)
        # A caller that passes both the files and a schema has already read the Parquet footers. Sail is then not asked
        # for the files' schema, because it fails on some types, such as timestamps in nanoseconds.
        is_given = only is not None and isinstance(schema, StructType)
        is_asked = file_format == "parquet" and not is_given
        stored = self._stored_schema(urls, isinstance(schema, str)) if is_asked else StructType()
        columns = columns or stored or None
        if file_format == "parquet" and isinstance(schema, str) and columns:
            _require_exact(stored, columns)
        found = folder_columns(self._source, self.urls if self._has_partitions else ())
        declared = {field.name.lower(): field for field in columns or ()} if schema else {}
        from_folders = [declared.get(field.name.lower(), field) for field in found.fields]
        names = {field.name.lower() for field in from_folders}
        in_files = columns and StructType([field for field in columns if field.name.lower() not in names])
        # If possible the folder is loaded as a whole, which lets Sail skip partitions quickly. Otherwise each
        # partition's files are loaded separately. That is needed if the files also store a partition column. It is also
        # needed for float columns on a Sail server that the user started, which may misread NaN in a partition of one
        # file (see `_require_no_hidden_nan`).
        floats = [] if is_private_sail(spark) or file_format != "parquet" else _floats_in(in_files)
        is_one_load = self._is_whole_folder and urls == self.urls and not by_cast and not floats
        if (
            in_files
            and is_one_load
            and names.isdisjoint(map(str.lower, (columns if is_given and columns else stored).names))
        ):
            as_text = [StructField(field.name, StringType()) for field in found.fields]
            frame = spark.read.load(f"{self._top}/", file_format, StructType([*in_files, *as_text]), **options)
            texts = [F.expr(f"nullif({quoted(field.name)}, '{NULL_FOLDER}')") for field in as_text]
            parts = [(frame, texts)]
        else:
            groups = defaultdict(list)
            for url in urls:
                groups[tuple(found.values.get(url, ()))].append(url)
            for files in groups.values():
                if floats and len(files) == 1:
                    _require_no_hidden_nan(
                        partial(spark.read.load, format=file_format, schema=in_files, **options), *files
                    )
            parts = [
                (spark.read.load(files, file_format, None if by_cast else in_files, **options), [*map(F.lit, values)])
                for values, files in groups.items()
            ]
        own = [F.col(quoted(name)) for name in in_files.names] if in_files else [F.col("*")]
        if by_cast and in_files:
            own = [column.cast(each.dataType).alias(each.name) for column, each in zip(own, in_files, strict=True)]

        def typed(texts: Sequence[Column]) -> list[Column]:
            return [text.cast(each.dataType).alias(each.name) for text, each in zip(texts, from_folders, strict=True)]

        return united([frame.select(*own, *typed(texts)) for frame, texts in parts])

    def _stored_schema(self, urls: Sequence[str], is_declared: bool) -> StructType:
        """Ask Sail for the schema that the Parquet files store.

        All files' schemas are merged if the source sets mergeSchema or declares a schema. Otherwise the result is the
        schema of the first file that has one.
        """
        if lower_keys(self._source.options).get("mergeschema") == "true" or is_declared:
            return self._spark.read.load([*urls], "parquet").schema
        # Files with no schema, such as an empty `READY` marker, are skipped.
        return next(filter(None, (self._spark.read.load(url, "parquet").schema for url in urls)), StructType())


def _floats_in(schema: StructType | None) -> list[str]:
    return [quoted(field.name) for field in schema or () if isinstance(field.dataType, FloatType | DoubleType)]


def _require_no_hidden_nan(load: Callable[[list[str]], DataFrame], url: str) -> None:
    """Raise RuleError if Sail would read a NaN in this Parquet file as a number.

    Parquet's statistics ignore NaN, so a column of 1.0 and NaN has 1.0 as both its minimum and its maximum. When Sail
    scans a single file, it then gives 1.0 for every row. It reads the true values when given the file twice, so the NaN
    are counted both ways and compared. The server that `--spark sail` starts has statistics switched off, and needs no
    such test.
    """
    frame = load([url])
    floats = _floats_in(frame.schema)
    are_constant = frame.selectExpr(*(f"min({name}) = max({name})" for name in floats)).collect()[0]
    for name in compress(floats, are_constant):
        once, twice = (load([url] * times).selectExpr(f"count_if(isnan({name}))").collect()[0][0] for times in (1, 2))
        if 2 * once != twice:
            raise RuleError(
                f"this Sail server reads NaN in the column {name} of {unquote(url)} as a number; "
                "start it with SAIL_EXECUTION__COLLECT_STATISTICS=false, or use --spark sail"
            )


def _require_exact(stored: StructType, declared: StructType) -> None:
    """Raise RuleError if a declared type cannot hold a column's stored values, as INT cannot hold doubles.

    Spark would fail on such a column, but Sail would silently round its values.
    """
    kinds = {field.name.lower(): field.dataType for field in stored}
    for field in declared:
        kind = kinds.get(field.name.lower(), field.dataType)
        is_held = merged([field.dataType, kind], str.lower) == (field.dataType, True)
        if isinstance(kind, NumericType | StringType) and not is_held:
            raise RuleError(f"its files store {field.name!r} as {kind.simpleString()}; declare that in its schema")
