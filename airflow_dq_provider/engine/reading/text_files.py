"""What reading CSV and JSON have in common: above all, a mark on each record that does not parse."""

from collections.abc import Iterable

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from airflow_dq_provider.checks.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql import Sql, listed, quoted, sql
from airflow_dq_provider.engine.dataset import RAW_RECORD, Reading
from airflow_dq_provider.engine.runtime.options import lower_keys
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.sources import Source

MARKING = {"columnnameofcorruptrecord": RAW_RECORD}
UNDECODED = "\ufffd"  # What a byte becomes that is not of the file's encoding.
ENCODING_REMEDY = "save the file as UTF-8, or set the option encoding, as to ISO-8859-1 or UTF-16"
COMMA_REMEDY = "for commas in numbers, set the option locale, as to de-DE"
_LINE = f"{HIDDEN_PREFIX}line"
_CHOOSING_FILES = ("basepath", "recursivefilelookup", "pathglobfilter", "modifiedbefore", "modifiedafter", "timezone")


def lines_of(spark: SparkSession, source: Source, *, whole: bool = False) -> tuple[DataFrame, list[StructField]]:
    """The source's lines, or whole files, as `value`; and the columns that its folders name. It starts no job."""
    options = {key: value for key, value in lower_keys(source.options).items() if key in _CHOOSING_FILES}
    frame = spark.read.load(source.path, "text", f"{_LINE} STRING", wholetext=whole, **options)
    return frame.select(F.col(_LINE).alias("value")), frame.schema.fields[1:]


def blank_file(spark: SparkSession, source: Source) -> Reading:
    """For a file without so much as a header."""
    declared = parsed_schema(spark, source.declared_schema).fields if source.declared_schema else []
    if source.clean and not declared:
        raise RuleError("the file is empty, so its clean output would have no columns; give the source a schema")
    frame = spark.range(0).select(*(F.lit(None).cast(field.dataType).alias(field.name) for field in declared))
    return Reading(frame, source.format, True, is_blank=not declared, missing_column_hint="; the file is empty")


def is_malformed(names: Iterable[str]) -> Sql:
    """Names the columns in a way that Spark cannot optimise away, and evaluates only for marked records."""
    cells = listed(Sql(quoted(name)) for name in names)
    return sql(f"IF({RAW_RECORD} IS NULL, false, length(CAST(struct({{}}) AS STRING)) > 0)", cells)


def raw_record_has(pattern: str) -> Sql:
    return sql(f"{RAW_RECORD} RLIKE {{}}", pattern)


def with_mark(schema: Iterable[StructField]) -> StructType:
    return StructType([*schema, StructField(RAW_RECORD, StringType())])


def parsed_schema(spark: SparkSession, ddl: str) -> StructType:
    return spark.createDataFrame([], ddl).schema
