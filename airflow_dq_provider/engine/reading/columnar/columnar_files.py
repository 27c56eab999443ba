"""Reading a source's Parquet or ORC files as one table, even if the files have different columns or types."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import cast
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, IntegerType, LongType, NullType, StructField, StructType

from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.table import Detail, FileSchema
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.columnar.columnar_schemas import (
    grouped_by_local_footers,
    grouped_by_spark,
    schemas_of,
)
from airflow_dq_provider.engine.reading.columnar.nanoseconds import (
    as_declared,
    from_nanoseconds,
    from_sails_time,
    require_no_finer_digits,
    with_nanoseconds_as,
)
from airflow_dq_provider.engine.reading.columnar.orc_times import with_wall_clocks
from airflow_dq_provider.engine.reading.columnar.parquet_footers import Footer, footers_of
from airflow_dq_provider.engine.reading.dataset import Reading, united
from airflow_dq_provider.engine.reading.files.file_schemas import grouped, with_folders
from airflow_dq_provider.engine.reading.files.listing import data_files, listing, load, load_part, on_this_machine
from airflow_dq_provider.engine.reading.files.nested_types import converted
from airflow_dq_provider.engine.reading.files.parquet_schema import known_schema
from airflow_dq_provider.engine.reading.files.schema_merging import Folding, as_stored, merged_fields
from airflow_dq_provider.engine.reading.text.text_files import parsed_schema, with_text
from airflow_dq_provider.engine.runtime.io_arguments import without
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import is_connect
from airflow_dq_provider.settings.sources import Source

_CANNOT_MERGE = re.compile("CANNOT_MERGE|Fail(ed)? (to merge|merging)")
# Matches the errors that Spark and Sail raise for valid Parquet files whose types they cannot handle. After such an
# error, the types are read from the files' footers with pyarrow instead. The last three patterns are Sail's.
_NO_SUCH_TYPE = re.compile(
    "PARQUET_TYPE_(ILLEGAL|NOT_)|Illegal Parquet type|Parquet type not|UNSUPPORTED_TIME_TYPE|DECIMAL_PRECISION_EXCEEDS"
    "|to Spark data type|Fail to merge schema|Ambiguous case-insensitive"
)


def read_columnar(spark: SparkSession, source: Source, *, case_sensitive: bool) -> Reading:
    folded: Folding = str if case_sensitive else str.lower
    source = source.model_copy(update={"options": without(source.options, "mergeschema")})
    try:
        return _read(spark, source, folded)
    except Exception as error:
        if source.format != "parquet" or not _NO_SUCH_TYPE.search(str(error)):
            raise
    return _read_by_footers(spark, source, data_files(spark, source, listing(spark, source).inputFiles()), folded)


def _read(spark: SparkSession, source: Source, folded: Folding) -> Reading:
    """Read the files in one load if Spark can merge their schemas, and otherwise in one load for each set of types."""
    frame = load(spark, source, source.declared_schema or known_schema(spark, source))
    # On Sail the files are listed through a text reader. Calling `inputFiles()` on the Parquet or ORC frame would make
    # Sail merge the files' schemas, which fails if their types differ.
    urls = data_files(spark, source, (listing(spark, source) if is_sail(spark) else frame).inputFiles())
    file_groups = None if source.declared_schema else grouped_by_local_footers(spark, source, urls)
    if source.format == "parquet" and _has_other_types(spark, source, frame, file_groups, urls):
        return _read_by_footers(spark, source, urls, folded)
    is_uniform = file_groups is not None and len(file_groups) < 2

    @cache
    def stored_schemas() -> list[FileSchema]:
        groups = file_groups or grouped_by_local_footers(spark, source, urls) or grouped_by_spark(spark, source, urls)
        return schemas_of(spark, source, groups)

    # The schema in which all files can be loaded at once. None if each group of files must be loaded in its own types.
    table_schema: StructType | None
    if is_uniform or source.declared_schema:
        table_schema = frame.schema
    else:
        table_schema = None if file_groups else _merged_by_spark(spark, source)

    def read(as_text: Collection[str]) -> Reading:
        if table_schema is None:
            parts = [replace(each, schema=StructType(with_text(each.schema, as_text))) for each in stored_schemas()]
            return _read_in_parts(spark, source, parts, folded)
        schema = StructType(with_text(table_schema, as_text))
        # Over Spark Connect the files are loaded again with an explicit schema, because a frame that was loaded with no
        # schema infers it anew for each query.
        is_ready = schema == frame.schema and not is_connect(spark)
        return Reading(
            frame if is_ready else load(spark, source, schema),
            source.format,
            is_stored=True,
            each_file=lambda: ((url, partial(load_part, spark, source, schema, [url], urls)) for url in urls),
        )

    reading = with_wall_clocks(source, urls, read) if source.format == "orc" else read(())

    def file_schemas(_: Detail) -> list[FileSchema]:
        if is_uniform and table_schema:
            return [FileSchema(files, table_schema) for files in file_groups or ()]
        return _with_common_types(spark, source, stored_schemas(), reading, folded)

    return replace(reading, file_schemas=file_schemas)


def _has_other_types(
    spark: SparkSession, source: Source, frame: DataFrame, groups: Sequence[Sequence[str]] | None, urls: Sequence[str]
) -> bool:
    """Whether Parquet files that opened without an error must still have their types read from their footers.

    The answer is True only on Sail, for types that it would misread or fail on during a scan.

    On Spark with Java, this function instead raises Spark's own error if a declared timestamp is stored in nanoseconds.
    `read_columnar` catches that error, and then reads the footers too.
    """
    declares_times = bool(source.declared_schema) and "timestamp" in frame.schema.simpleString()
    if not is_sail(spark):
        if declares_times:
            # The merged schema is not used. Merging just makes Spark look at the files' own types, so that it raises an
            # error now if a file has timestamps in nanoseconds.
            _merged_by_spark(spark, source)
        return False
    if source.declared_schema:
        return declares_times and bool(urls)
    if groups and on_this_machine(spark, firsts := [files[0] for files in groups]):
        return any(footer.misleads_sail for footer in footers_of(spark, source, firsts).values())
    # A remote Sail server has to read a whole file to get its footer. So footers are fetched only if the schema has a
    # type that Sail may have got wrong.
    return bool(urls and re.search(r"timestamp_ntz|void|time\(|decimal\((39|[4-7]\d)", frame.schema.simpleString()))


def _with_common_types(
    spark: SparkSession, source: Source, stored: Sequence[FileSchema], reading: Reading, folded: Folding
) -> list[FileSchema]:
    """The files' schemas, each with the partition columns added.

    A column that has NullType in a file, because it holds only nulls there, gets the type that it has in the table.
    """
    common = {folded(field.name): field for field in reading.frame.schema}
    from_folders = [common[folded(name)] for name in listing(spark, source).columns[1:]]

    def typed(field: StructField) -> StructField:
        return common.get(folded(field.name), field) if field.dataType == NullType() else field

    return [replace(each, schema=with_folders(map(typed, each.schema), from_folders)) for each in stored]


def _read_by_footers(spark: SparkSession, source: Source, urls: Sequence[str], folded: Folding) -> Reading:
    """Read Parquet files in the types that their footers state. Times in nanoseconds become Spark's timestamps.

    A column of a type that Spark lacks stays in the frame, and raises an error in any query that uses it. If the source
    has outputs (copies of its rows that a run writes), such a column raises RuleError at once.
    """
    footers = footers_of(spark, source, urls)
    groups = [FileSchema(files, footers[files[0]].schema) for files in grouped(footers)]
    lacking = {
        folded(name): f"column {name!r} is {kind} in {unquote(each.files[0])}, a type that Spark lacks; "
        "write it in another type, or declare a schema without it"
        for each in groups
        for name, kind in footers[each.files[0]].lacking
    }
    as_written = [replace(each, schema=with_nanoseconds_as(each.schema)) for each in groups]
    if source.declared_schema:
        declared = parsed_schema(spark, source.declared_schema)
        lacking = {name: text for name, text in lacking.items() if name in map(folded, declared.names)}
        groups = [replace(each, schema=as_declared(declared, each.schema, folded)) for each in groups]
    if lacking and source.outputs:
        raise RuleError(f"its outputs would lose a column: {next(iter(lacking.values()))}")
    if source.outputs and not source.declared_schema:
        require_no_finer_digits(spark, source, groups)

    def readable(field: StructField) -> StructField:
        return StructField(field.name, NullType()) if folded(field.name) in lacking else field

    groups = [replace(each, schema=StructType([*map(readable, each.schema)])) for each in groups]
    reading = _read_in_parts(spark, source, groups, folded, footers)
    untyped = [field.name for field in reading.frame.schema if field.dataType == NullType()]
    unread = {name: lacking[folded(name)] for name in untyped if folded(name) in lacking}
    refusal = F.raise_error(Refusal.DQ_TYPE_THAT_SPARK_LACKS.name)
    columns = {name: refusal if name in unread else F.lit(None).cast(IntegerType()) for name in untyped}
    reading = replace(
        reading,
        frame=reading.frame.withColumns(columns) if columns else reading.frame,
        mixed_columns={**reading.mixed_columns, **unread},
    )
    return replace(reading, file_schemas=lambda _: _with_common_types(spark, source, as_written, reading, folded))


def _merged_by_spark(spark: SparkSession, source: Source) -> StructType | None:
    """The schema that Spark merges from the footers of all files, in one job. None if they disagree on a type."""
    try:
        return load(spark, source, None, mergeSchema="true").schema
    except Exception as error:
        if _CANNOT_MERGE.search(str(error)):
            return None
        raise


def _read_in_parts(
    spark: SparkSession,
    source: Source,
    stored: Sequence[FileSchema],
    folded: Folding,
    footers: Mapping[str, Footer] | None = None,
) -> Reading:
    """Read each file in the types that it stores, cast those to the table's types, and unite the results.

    The files cannot all be read directly in the table's types. When Spark's readers are asked for another type than a
    file stores, they mostly fail or give nulls.
    """
    shown = [replace(each, schema=with_nanoseconds_as(each.schema)) for each in stored]
    columns = merged_fields([each.schema for each in shown], folded)
    mixed = {field.name: _disagreement(field.name, shown, folded) for field, is_sound in columns if not is_sound}
    if mixed and source.outputs:
        raise RuleError(next(iter(mixed.values())))
    common = StructType([field for field, _ in columns])
    files_read_as: dict[tuple[DataType, bool], list[str]] = defaultdict(list)
    for each in stored:
        footer = footers[each.files[0]] if footers else None
        schema = cast(StructType, as_stored(common, each.schema, folded))
        # Sail can read some files only in their stored types (`needs_a_cast`), and fails if asked for a column that
        # they lack. Such columns are left out here, and are filled with nulls later.
        if footer and footer.needs_a_cast:
            schema = StructType([field for field in schema if folded(field.name) in map(folded, footer.schema.names)])
        files_read_as[schema, bool(footer and footer.needs_a_cast)] += each.files
    every_file, on_sail = [url for each in stored for url in each.files], is_sail(spark)
    convert = from_sails_time if on_sail else from_nanoseconds

    def read_part(kind: DataType, by_cast: bool, urls: list[str]) -> DataFrame:
        typed = StructType([field for field in cast(StructType, kind) if field.dataType != NullType()])
        # Timestamps in nanoseconds are loaded as timestamps on Sail, which cuts them to microseconds. Spark can load
        # them only as BIGINT, and `_as_common` converts that afterwards.
        asked = with_nanoseconds_as(typed, lambda nanos: nanos.stored if on_sail else LongType())
        part = load_part(spark, source, asked, urls, every_file, by_cast=by_cast)
        part_types = {field.name: field.dataType for field in part.schema}
        part_types |= {field.name: field.dataType for field in typed if field not in asked.fields}
        stored_columns = [_as_common(field, part_types.pop(field.name, None), convert) for field in common]
        # The line above removed the files' own columns from `part_types`. Only the partition columns remain in it, and
        # they need no conversion.
        return part.select(*stored_columns, *map(quoted, part_types))

    return Reading(
        united([read_part(*way, urls) for way, urls in files_read_as.items()]),
        source.format,
        is_stored=True,
        mixed_columns=mixed,
        each_file=lambda: (
            (url, partial(read_part, *way, [url])) for way, urls in files_read_as.items() for url in urls
        ),
    )


def _as_common(field: StructField, stored_type: DataType | None, convert: Callable[[Sql, DataType], Sql]) -> Column:
    if stored_type == field.dataType:
        return F.col(quoted(field.name))
    value = Sql("NULL") if stored_type is None else Sql(quoted(field.name))
    if stored_type is not None and "Nanoseconds(" in repr(stored_type):
        value = converted(value, stored_type, convert)
    return F.expr(value.text).cast(field.dataType).alias(field.name)


def _disagreement(name: str, stored: Sequence[FileSchema], folded: Folding) -> str:
    """The error message for a column whose types in different files cannot be merged, such as a date and a number."""
    kinds = {
        field.dataType.simpleString(): unquote(each.files[0])
        for each in reversed(stored)
        for field in each.schema
        if folded(field.name) == folded(name) and field.dataType != NullType()
    }
    places = " and ".join(f"{kind} in {file}" for kind, file in sorted(kinds.items())[:3])
    return f"column {name!r} is {places}; write all files with one type"
