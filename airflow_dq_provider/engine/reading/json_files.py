"""Reading JSON that is an object on each line, or one array in each file."""

import re
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from airflow_dq_provider.checks.sql import FALSE, Sql, all_of, sql, untrue
from airflow_dq_provider.engine.dataset import RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.text_files import (
    COMMA_REMEDY,
    MARKING,
    blank_file,
    is_malformed,
    lines_of,
    parsed_schema,
    raw_record_has,
    with_mark,
)
from airflow_dq_provider.engine.runtime.options import lower_keys
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.sources import Source

_ONE_LAYOUT = "write one object a line in every file, or one array in each"
_COMMA_IN_A_NUMBER = r'"(?=[-+.,\deE]*+")[^"]*?(\d,|,\d)'
_WORDS_IN_A_DATE = re.compile("MMM|LLL|[EGaz]")
# Spark reads the first value of a line or file, and silently passes over the rest. Its reader takes NaN, and its
# functions do not.
_STRICT = sql("regexp_replace(regexp_replace(value, {}, ''), 'NaN|Infinity', '1')", r"^\uFEFF|,\s*\z")
_IS_NOT_ONE_VALUE = sql("NOT json_array_length(concat('[', {}, ']')) <=> 1", _STRICT)
_HAS_MORE_AFTER_A_VALUE = all_of(
    sql("value RLIKE {}", r"^\uFEFF?\s*+(?!\{[^{}]*+\}\s*$)[{\[]"),  # One flat object needs no parsing.
    _IS_NOT_ONE_VALUE,
    sql("get_json_object({}, {}) IS NOT NULL", _STRICT, "$"),
)


def read_json(spark: SparkSession, source: Source, *, streaming: bool = False) -> Reading:
    options = lower_keys(source.options) | MARKING
    lines, from_folders = lines_of(spark, source)
    is_plain = not streaming and not any(key.startswith(("allow", "encoding", "linesep")) for key in options)
    if "multiline" not in options or (is_plain and options["multiline"] != "true"):
        is_one_array, overfull_file = _look_at(lines, _HAS_MORE_AFTER_A_VALUE if is_plain else FALSE)
        if options.setdefault("multiline", str(is_one_array).lower()) != "true" and overfull_file:
            raise RuleError(f"{overfull_file} has a line with more text after its JSON value; {_ONE_LAYOUT}")
    if is_plain and options["multiline"] == "true":
        files = lines_of(spark, source, whole=True)[0].where(sql("value RLIKE {}", r"\S").text)
        if found := files.where(_IS_NOT_ONE_VALUE.text).select(F.input_file_name()).head():
            raise RuleError(f"{found[0]} is not one whole JSON value; {_ONE_LAYOUT}")

    folder_names = [field.name for field in from_folders]
    if source.declared_schema:
        fields = parsed_schema(spark, source.declared_schema).fields
        reader = spark.readStream if streaming else spark.read
    elif options["multiline"] == "true" and "\\" in str(source.path):
        raise RuleError(
            "Spark would guess its types from another file, as its name is a glob; rename it, or give a schema"
        )
    else:
        guessed, reader = spark.read.load(source.path, "json", **options), spark.read
        fields = [field for field in guessed.schema if field.name != RAW_RECORD]
        if guessed.columns == folder_names and guessed.isEmpty():
            return blank_file(spark, source)
    names = [field.name for field in fields if field.name not in folder_names]
    if not names:
        raise RuleError("it has no JSON record; write one object a line in UTF-8, or set multiLine or encoding")
    remedies = {_ONE_LAYOUT: raw_record_has(r"^\s*[\[\]]\s*$")}
    strict = refusing_commas(fields, options)
    if strict and (not is_plain or not lines.where(sql("value RLIKE {}", _COMMA_IN_A_NUMBER).text).isEmpty()):
        options |= strict
        remedies[COMMA_REMEDY] = raw_record_has(_COMMA_IN_A_NUMBER)
    frame = reader.load(source.path, "json", with_mark(fields), **options)
    return Reading(frame, "json", True, is_malformed(names), remedies=remedies)


def refusing_commas(fields: Iterable[StructField], options: Mapping[str, str]) -> dict[str, str]:
    """Reader options under which "1,5" is no decimal. By default Spark drops the comma, and reads 15.

    Decimals cannot be read as text and cast, as those of a CSV are: Spark 3.5 would pass bare numbers through a double.
    Swiss numbers have a point and no commas. That parser also refuses "+1" and "1e3", so use it only if need be.
    """
    has_decimals = any("decimal(" in field.dataType.simpleString() for field in fields)
    formats = (value for key, value in options.items() if key.endswith("format"))
    needs_english = any(_WORDS_IN_A_DATE.search(date_format) for date_format in formats)
    return {"locale": "de-CH"} if has_decimals and "locale" not in options and not needs_english else {}


def _look_at(lines: DataFrame, is_overfull: Sql) -> tuple[bool, str | None]:
    """Whether the first line opens an array that it does not close, and a file with an overfull line."""
    opens_array = all_of(sql("value RLIKE {}", r"^\uFEFF?\s*\["), untrue(sql("value RLIKE {}", r"\]\s*$")))
    found = (
        lines.where("trim(value) != ''")
        .where(f"monotonically_increasing_id() = 0 OR {is_overfull.text}")
        .selectExpr(opens_array.text, f"IF({is_overfull.text}, input_file_name(), NULL)")
        .take(1 if is_overfull is FALSE else 2)
    )
    return bool(found and found[0][0]), next((file for _, file in found if file), None)
