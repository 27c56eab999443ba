"""Helpers that the CSV and JSON readers share, above all for flagging the records that do not parse."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, LongType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.computed import Position
from airflow_dq_provider.checks.sql.tree import Sql, listed, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import FILE, RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.files.listing import listing
from airflow_dq_provider.engine.reading.text.sail_cells import ON_SAIL, USE_JAVA, cast_cell
from airflow_dq_provider.engine.runtime.forbidden_settings import CSV_PRUNING, JAVA_CHARSETS, lacks
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in, lower_keys
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.runtime.session import needs_java_charsets
from airflow_dq_provider.settings.sources import Source

# The reader option that makes Spark keep the text of each record that does not parse, in the column RAW_RECORD.
KEEPING_RAW_RECORDS = {"columnnameofcorruptrecord": RAW_RECORD}
# The hidden column that records the order of rows that were parsed in Python. Checks such as "values increase" need it,
# because Sail does not keep rows in order.
POSITION = StructField(Position().text, LongType())
UNDECODED = "\ufffd"  # The character that replaces a byte that is not valid in the file's encoding.
ENCODING_REMEDY = "save the file as UTF-8, or set the option encoding, as to windows-1252 or UTF-16"
COMMA_REMEDY = "for commas in numbers, set the option locale, as to de-DE"
_CELL_OPTIONS = re.compile(r".*format|locale|timezone|nanvalue|.*inf|enabledatetimeparsingfallback")
_OF_BOTH_ON_SAIL = (
    "multiline|encoding|charset|timezone|dateformat|timestamp(ntz)?format|columnnameofcorruptrecord|compression"
    r"|basepath|recursivefilelookup|pathglobfilter|.*\..*"
)


def in_time_zone(source: Source, zone: str) -> Source:
    """The source with `zone` as its reader option timeZone, unless the user set that option.

    Times in text files are not left to the session's zone. A frame is lazy, and may be read after the run has put the
    session's original zone back.
    """
    return source.model_copy(update={"options": {"timezone": zone} | lower_keys(source.options)})


def reader_options(spark: SparkSession, source: Source) -> dict[str, str]:
    """The source's options with lower-case names, and those that this package adds to every CSV and JSON source."""
    options = lower_keys(source.options) | KEEPING_RAW_RECORDS
    if is_sail(spark):
        return options | {ON_SAIL: "true"}
    if needs_java_charsets(source) and lacks(spark, JAVA_CHARSETS) and spark.version >= "4":
        raise RuleError(f"its encoding needs {JAVA_CHARSETS}, which the Spark service forbids; save the file as UTF-8")
    return options | ({"columnpruning": "false"} if lacks(spark, CSV_PRUNING) else {})


def require_known_to_sail(options: Mapping[str, str], of_the_format: str) -> None:
    """Raise RuleError for a CSV or JSON reader option that this package does not implement on Sail.

    `of_the_format` is a regular expression for the options that are implemented for this format, besides those for both
    CSV and JSON.
    """
    if unknown := [name for name in options if not re.fullmatch(f"{of_the_format}|{_OF_BOTH_ON_SAIL}", name)]:
        raise RuleError(f"Sail cannot follow the option {unknown[0]}; remove it, or {USE_JAVA}")


def file_of_row(frame: DataFrame) -> Column:
    """A column with the URL of the file that each row of a CSV or JSON frame is from."""
    return F.col(FILE) if FILE in frame.columns else F.input_file_name()


def lines_of(spark: SparkSession, source: Source, **options: str) -> tuple[DataFrame, list[StructField]]:
    """A frame of the source's raw lines in the column `value`, and its partition columns. No file is opened yet."""
    frame = listing(spark, source, **options)
    return frame.select(F.col(frame.columns[0]).alias("value")), frame.schema.fields[1:]


def decoded_lines(spark: SparkSession, source: Source, lines: DataFrame, ending: str = "\n") -> DataFrame:
    """The source's lines, decoded in the encoding that the source names.

    Spark's text reader knows only UTF-8, so other encodings go through the CSV reader, with options that make each line
    one cell. `ending` is the character that ends those lines.
    """
    if not (encoding := encoding_in(source.options)) or encoding.upper() in ("UTF-8", "UTF8"):
        return lines
    one_cell = {"encoding": encoding, "multiline": "true", "quote": "", "sep": "\x1f\x1e", "linesep": ending}
    return lines_of(spark, source, format="csv", **one_cell)[0]


def blank_file(spark: SparkSession, source: Source) -> Reading:
    """An empty table for a file without even a header. Its columns are the declared ones, if any."""
    declared = parsed_schema(spark, source.declared_schema).fields if source.declared_schema else []
    if source.clean and not declared:
        raise RuleError("the file is empty, so its clean output would have no columns; give the source a schema")
    frame = spark.range(0).select(*(F.lit(None).cast(field.dataType).alias(field.name) for field in declared))
    return Reading(
        frame, source.format, is_stored=True, is_blank=not declared, missing_column_hint="; the file is empty"
    )


def is_malformed(names: Iterable[str]) -> Sql:
    """SQL that is true for a CSV or JSON record that did not parse.

    Spark parses only the columns that a query uses, so it would miss a bad value in any other. To make Spark parse the
    columns `names`, the SQL mentions them in a branch that runs only for malformed records, and is always true there.
    """
    cells = listed(Sql(quoted(name)) for name in names)
    return sql(f"IF({RAW_RECORD} IS NULL, false, length(CAST(struct({{}}) AS STRING)) > 0)", cells)


def raw_record_has(pattern: str) -> Sql:
    return sql(f"{RAW_RECORD} RLIKE {{}}", pattern)


def parsed_cell(text: Sql, kind: DataType, options: Mapping[str, str]) -> Sql:
    """SQL that converts a cell's text to `kind` as the file's reader would.

    It gives null if the text does not parse.
    """
    if ON_SAIL in options:
        return cast_cell(text, kind, options)
    given = {key: value for key, value in options.items() if _CELL_OPTIONS.fullmatch(key)} | {"sep": "\x1f"}
    pairs = listed(chain.from_iterable(given.items()))
    return sql("from_csv({}, {}, map({})).cell", text, f"cell {kind.simpleString()}", pairs)


def with_text(fields: Iterable[StructField], names: Collection[str]) -> list[StructField]:
    return [StructField(field.name, StringType()) if field.name in names else field for field in fields]


def with_raw_record(schema: Iterable[StructField]) -> StructType:
    """The schema plus the column in which Spark puts the raw text of a malformed record."""
    return StructType([*schema, StructField(RAW_RECORD, StringType())])


def parsed_schema(spark: SparkSession, ddl: str) -> StructType:
    return spark.createDataFrame([], ddl).schema
