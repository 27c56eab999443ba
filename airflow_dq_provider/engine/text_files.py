"""Reading CSV and JSON as people save them, with a mark on each record that does not parse."""

import re
from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from airflow_dq_provider.checks.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql import FALSE, Sql, listed, quoted, sql
from airflow_dq_provider.engine.dataset import RAW_RECORD, Reading
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.sources import Source

MARKING = {"columnnameofcorruptrecord": RAW_RECORD}
# With Spark's own defaults, `""` inside quotes and quoted line breaks are silently misread.
_CSV_DEFAULTS = {"header": "true", "inferschema": "true", "escape": '"', "multiline": "true", "columnpruning": "false"}
_CELL_OPTIONS = re.compile(r".*format|locale|timezone|nanvalue|.*inf")
_SEPARATORS = ",;\t|"


def read_json(spark: SparkSession, source: Source, *, streaming: bool = False) -> Reading:
    options = lower_keys(source.options) | MARKING
    if "multiline" not in options:
        lines = spark.read.text(str(source.path)).where("trim(value) != ''")
        first = lines.selectExpr("left(trim(value), 9)", "right(trim(value), 1)").head()
        if first and first[0].lstrip("\ufeff \t").startswith("[") and first[1] != "]":
            options["multiline"] = "true"  # One array over many lines.
    if source.declared_schema:
        schema = parsed_schema(spark, source.declared_schema)
        frame = (spark.readStream if streaming else spark.read).load(source.path, "json", with_mark(schema), **options)
    else:
        frame = spark.read.load(source.path, "json", **options)
    names = [name for name in frame.columns if name != RAW_RECORD]
    if not names:
        raise RuleError("it has no JSON record; write one object a line, or set the option multiLine")
    return Reading(frame, "json", True, _is_malformed(names) if RAW_RECORD in frame.columns else FALSE)


def read_delimited(
    spark: SparkSession, source: Source, text_columns: Collection[str], *, streaming: bool = False
) -> Reading:
    options = _CSV_DEFAULTS | lower_keys(source.options) | MARKING
    untyped = _untyped(spark, source, options)
    if options.keys().isdisjoint({"sep", "delimiter"}) and options["header"] == "true":
        first_line = ",".join(untyped.columns)
        if (separator := max(_SEPARATORS, key=first_line.count)) != ",":
            options["sep"] = separator
            untyped = _untyped(spark, source, options)
    header = untyped.columns
    if not header:
        return Reading(untyped, missing_column_hint="; the file is empty")
    is_positional = options["header"] != "true"
    if source.declared_schema:
        wanted = parsed_schema(spark, source.declared_schema)
        stored = wanted if is_positional else _in_order_of(header, wanted)
    else:
        stored = spark.read.load(source.path, "csv", **options).schema
        wanted = StructType([StructField(field.name.strip(), field.dataType) for field in stored])
    if stored.fieldNames() == header and (streaming or len(untyped.inputFiles()) > 1):
        options.setdefault("enforceschema", "false")  # Or a file with its columns in another order is misread.

    is_guessed = not source.declared_schema
    kept = {f.name for f in wanted if is_guessed and f.name.lower() in text_columns and f.dataType != StringType()}
    as_read = StructType([StructField(f.name, StringType()) if f.name.strip() in kept else f for f in stored])
    frame = (spark.readStream if streaming else spark.read).load(source.path, "csv", with_mark(as_read), **options)
    frame = frame.toDF(*(name.strip() for name in frame.columns))
    as_written = {name: f"{HIDDEN_PREFIX}text_{place}" for place, name in enumerate(kept)}
    columns = [_typed(field, options) if field.name in kept else F.col(quoted(field.name)) for field in wanted]
    twins = [F.col(quoted(name)).alias(twin) for name, twin in as_written.items()]
    # Spark converts only the cells that a query uses. Guessed types fit every cell; declared ones must be tried.
    tried = [as_written.get(name, name) for name in wanted.fieldNames()[: 1 if is_guessed else None]]
    reading = Reading(frame.select(*columns, *twins, RAW_RECORD), "csv", True, _is_malformed(tried))
    reading = replace(reading, as_written=as_written)

    last = stored.fields[-1]
    if last.dataType == StringType() and last.name.strip() in wanted.names and options["escape"] == '"':
        spans_lines = sql("contains({}, {})", Sql(quoted(last.name.strip())), "\n")
        reading = replace(reading, may_hide_records=spans_lines, lines=spark.read.text(str(source.path)))
    if not is_positional and (len(header) == 1 or re.fullmatch(r"_c\d+", header[-1])):
        hint = f"; its first line gives the columns {header[:3]}, so remove any title above the header"
        reading = replace(reading, missing_column_hint=hint)
    return reading


def _untyped(spark: SparkSession, source: Source, options: dict[str, str]) -> DataFrame:
    """Reads the first line only."""
    return spark.read.load(source.path, "csv", **(options | {"inferschema": "false"}))


def _in_order_of(header: list[str], declared: StructType) -> StructType:
    """Spark lays a schema over a file by position. Go by name where the header has the names."""
    by_name = {field.name.lower(): field for field in declared}
    names = [name.strip().lower() for name in header]
    if by_name.keys() <= set(names):
        return StructType([by_name.get(name.strip().lower(), StructField(name, StringType())) for name in header])
    is_misplaced = any(name in by_name and name != wanted for name, wanted in zip(names, by_name, strict=False))
    if is_misplaced or len(names) != len(by_name):
        absent = [field.name for key, field in by_name.items() if key not in names]
        raise RuleError(f"the schema has {', '.join(absent)}, and the file's header has not; correct one of them")
    return declared


def _typed(field: StructField, options: dict[str, str]) -> Column:
    """A cell that was read as text, converted as the file's reader would have."""
    cell_options = {key: value for key, value in options.items() if _CELL_OPTIONS.fullmatch(key)} | {"sep": "\x1f"}
    parsed = F.from_csv(F.col(quoted(field.name)), f"cell {field.dataType.simpleString()}", cell_options)
    return parsed["cell"].alias(field.name)


def _is_malformed(names: list[str]) -> Sql:
    """Names the columns in a way that Spark cannot optimise away, and evaluates only for marked records."""
    cells = listed(Sql(quoted(name)) for name in names)
    return sql(f"IF({RAW_RECORD} IS NULL, false, length(CAST(struct({{}}) AS STRING)) > 0)", cells)


def with_mark(schema: StructType) -> StructType:
    return StructType([*schema, StructField(RAW_RECORD, StringType())])


def parsed_schema(spark: SparkSession, ddl: str) -> StructType:
    return spark.createDataFrame([], ddl).schema


def lower_keys(options: dict[str, str]) -> dict[str, str]:
    return {
        key.lower(): value.lower() if value.lower() in ("true", "false") else value for key, value in options.items()
    }
