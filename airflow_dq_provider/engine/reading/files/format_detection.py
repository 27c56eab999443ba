"""Finding a source's format from the extensions of its files, when neither `format` nor the path gives it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pyspark.sql import SparkSession

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.listing import listing
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.engine.runtime.spark_errors import ignoring_analysis_errors
from airflow_dq_provider.settings.file_formats import GRIDS, WORKBOOKS, format_named_by
from airflow_dq_provider.settings.reader_options import require_known
from airflow_dq_provider.settings.sources import Source

_FILES_TO_SEE = 100


def with_format_of_its_files(spark: SparkSession, source: Source) -> Source:
    """The source with the `format` that its files' extensions name, if the user named no format."""
    if not (source.format_is_assumed and source.format == "parquet"):
        return source
    named = {format_named_by(name) for name in islice(_file_names(spark, source), _FILES_TO_SEE)} - {None}
    if len(named) > 1 and "parquet" not in named:
        kinds = sorted(map(str, named))
        raise RuleError(f"it has {' and '.join(kinds)} files; choose one kind with a glob, such as *.{kinds[0]}")
    found = str(named.pop()) if len(named) == 1 else "parquet"
    for key, formats in (("sheet", WORKBOOKS), ("header_row", GRIDS)):
        if getattr(source, key) and found not in formats:
            raise RuleError(f"its files are taken for {found}, which has no {key}; set `format`")
    try:
        require_known(found, source.options)
    except ValueError as error:
        raise RuleError(str(error)) from None
    return source.model_copy(update={"format": found})


def _file_names(spark: SparkSession, source: Source) -> Iterator[str]:
    # `os.path.isdir` is used because `Path.is_dir` raises for a path too long to be a file's name, such as a glob that
    # lists many partitions.
    if has_local_paths(spark) and os.path.isdir(folder := Path(str(source.path))):  # noqa: PTH112
        paths = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
        yield from (path.name for path in paths if not any(p[0] in "._" and "=" not in p for p in path.parts))
        return
    # An error in listing the path is ignored here, because reading the source will fail next and report it.
    with ignoring_analysis_errors():
        yield from map(unquote, listing(spark, source).inputFiles())
