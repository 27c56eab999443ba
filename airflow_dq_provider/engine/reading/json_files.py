"""Reading JSON that is an object on each line, or one array in each file."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Reading, public_field
from airflow_dq_provider.engine.reading.json_numbers import exact_types
from airflow_dq_provider.engine.reading.json_schemas import JsonSchemas
from airflow_dq_provider.engine.reading.listing import COMPRESSED, data_files
from airflow_dq_provider.engine.reading.skipped_hours import search_for_skipped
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
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.settings.sources import Source

_ONE_LAYOUT = "write one object a line in every file, or one array in each"
_COMMA_IN_A_NUMBER = r'"(?=[-+.,\deE]*+")[^"]*?(\d,|,\d)'
_SIGN_REMEDY = "for numbers in quotes with a plus or an exponent, set the option locale to en-US"
_WIDE_ENCODING = re.compile(r"(x-)?utf-?(16|32)", re.IGNORECASE)
# A locale with English names of months and days, and Swiss numbers, which have a point and no commas.
_LOCALE_WITHOUT_COMMAS = "en-US-u-rg-chzzzz"
_TRIMMED = sql("regexp_replace(value, {}, '')", r"^\uFEFF|,\s*\z")


def read_json(spark: SparkSession, source: Source, *, streaming: bool = False) -> Reading:
    options = lower_keys(source.options) | MARKING
    lines, from_folders = lines_of(spark, source, **{key: options[key] for key in options.keys() & {"linesep"}})
    urls = [] if streaming else data_files(spark, source, lines.inputFiles())
    # The raw text is searched for faults as UTF-8, the only encoding of Spark's text reader. That works for any
    # encoding that leaves ASCII unchanged, but not for UTF-16 or UTF-32.
    is_searched = not streaming and not _WIDE_ENCODING.match(options.get("encoding", options.get("charset", "")))
    options["multiline"] = _choose_layout(spark, source, lines, is_searched=is_searched)

    def read(fields: Iterable[StructField]) -> DataFrame:
        reader = spark.readStream if streaming and source.declared_schema else spark.read
        return reader.load(source.path, "json", with_mark(fields), **options)

    folder_names = [field.name for field in from_folders]
    if source.declared_schema:
        measured = parsed_schema(spark, source.declared_schema)
    elif options["multiline"] == "true" and "\\" in str(source.path):
        raise RuleError(
            "Spark would guess its types from another file, as its name is a glob; rename it, or give a schema"
        )
    else:
        guessed = spark.read.load(source.path, "json", **options)
        if guessed.columns == folder_names and guessed.isEmpty():
            return blank_file(spark, source)
        # Asked for a number as a string, Spark 4 gives its exact text, provided that it can seek back in the file.
        is_compressed_array = options["multiline"] == "true" and any(url.lower().endswith(COMPRESSED) for url in urls)
        is_exact = (
            spark.version >= "4" and not is_compressed_array and options.keys().isdisjoint({"encoding", "charset"})
        )
        fields = [field for field in guessed.schema if field.name != RAW_RECORD]
        measured = exact_types(fields, read, gives_exact_text=is_exact)
    public = StructType([*map(public_field, measured)])
    stored_fields = StructType([field for field in public if field.name not in folder_names])
    if not stored_fields:
        raise RuleError("it has no JSON record; write one object a line in UTF-8, or set multiLine or encoding")
    typed_folders = [public[field.name] if field.name in public.names else field for field in from_folders]
    file_schemas = JsonSchemas(lines, urls, dict(options), stored_fields, typed_folders, bool(source.declared_schema))
    remedies = {_ONE_LAYOUT: raw_record_has(r"^\s*[\[\]]\s*$")}
    # Only a declared decimal can have a comma, because a number in quotes is never guessed to be a decimal.
    comma_options = refusing_commas(public, options) if source.declared_schema else {}
    if comma_options and (not is_searched or not lines.where(sql("value RLIKE {}", _COMMA_IN_A_NUMBER).text).isEmpty()):
        options |= comma_options
        remedies[COMMA_REMEDY] = raw_record_has(_COMMA_IN_A_NUMBER)
        remedies[_SIGN_REMEDY] = raw_record_has(r'"(\+[\d.]+|-?[\d.]+[eE][+-]?\d+)"')
    frame = read(measured)
    searches = search_for_skipped(stored_fields.fields, options, read)
    malformed = is_malformed(stored_fields.names)
    return Reading(frame, "json", True, malformed, remedies=remedies, searches=searches, file_schemas=file_schemas)


def _choose_layout(spark: SparkSession, source: Source, lines: DataFrame, *, is_searched: bool) -> str:
    """The value for the option multiLine: "true" if each file is one JSON value, and "false" if each line is.

    With `is_searched`, text after that value raises RuleError, because Spark would silently ignore it.
    """
    options = lower_keys(source.options)
    is_not_one_value, starts_with_a_value = _tests_of_text({k: v for k, v in options.items() if k.startswith("allow")})
    multiline = options.get("multiline")
    if multiline is None or (is_searched and multiline != "true"):
        # A line that is one object with no nested braces cannot hold a second value, so it is not parsed.
        is_not_flat = sql("value RLIKE {}", r"^\uFEFF?\s*+(?!\{[^{}]*+\}\s*$)[{\[]")
        has_more = all_of(is_not_flat, is_not_one_value, starts_with_a_value)
        is_one_array, overfull_file = _inspect_lines(lines, has_more if is_searched else FALSE)
        multiline = multiline or str(is_one_array).lower()
        if multiline != "true" and overfull_file:
            raise RuleError(f"{overfull_file} has a line with more text after its JSON value; {_ONE_LAYOUT}")
    if is_searched and multiline == "true":
        files = lines_of(spark, source, wholetext="true")[0].where(sql("value RLIKE {}", r"\S").text)
        if found := files.where(is_not_one_value.text).select(F.input_file_name()).head():
            raise RuleError(f"{found[0]} is not one whole JSON value; {_ONE_LAYOUT}")
    return multiline


def _tests_of_text(leniencies: Mapping[str, str]) -> tuple[Sql, Sql]:
    """Two SQL tests of the column `value`: that it is not exactly one JSON value, and that it starts with one.

    `leniencies` are the reader's options whose names start with `allow`.
    """
    # json_array_length and get_json_object are quicker than from_json, but take no options. Unlike the reader they
    # refuse NaN and Infinity, so those are replaced first.
    if not leniencies:
        strict = sql("regexp_replace({}, 'NaN|Infinity', '1')", _TRIMMED)
        count = sql("json_array_length(concat('[', {}, ']'))", strict)
        return sql("NOT {} <=> 1", count), sql("get_json_object({}, {}) IS NOT NULL", strict, "$")

    def parsed(text: Sql, kind: str) -> Sql:
        return sql("from_json({}, {}, map({}))", text, kind, listed(chain.from_iterable(leniencies.items())))

    count = sql("array_size({})", parsed(sql("concat('[', {}, {})", _TRIMMED, "\n]"), "ARRAY<STRING>"))
    firsts = (present(parsed(_TRIMMED, kind)) for kind in ("MAP<STRING, STRING>", "ARRAY<STRING>"))
    return sql("NOT {} <=> 1", count), any_of(*firsts)


def refusing_commas(fields: Iterable[StructField], options: Mapping[str, str]) -> dict[str, str]:
    """Reader options under which "1,5" is no decimal. By default Spark drops the comma, and reads 15.

    Decimals cannot be read as text and cast, as those of a CSV are: Spark 3.5 would pass bare numbers through a double.
    The parser of this locale also refuses "+1" and "1e3", so pass these options only where needed.
    """
    has_decimals = any("decimal(" in field.dataType.simpleString() for field in fields)
    return {"locale": _LOCALE_WITHOUT_COMMAS} if has_decimals and "locale" not in options else {}


def _inspect_lines(lines: DataFrame, is_overfull: Sql) -> tuple[bool, str | None]:
    """Whether the first line opens an array without closing it, and the URL of a file with an overfull line.

    `is_overfull` is SQL that is true for a line with more text after its JSON value.
    """
    opens_array = all_of(sql("value RLIKE {}", r"^\uFEFF?\s*\["), untrue(sql("value RLIKE {}", r"\]\s*$")))
    found = (
        lines.where("trim(value) != ''")
        .where(f"monotonically_increasing_id() = 0 OR {is_overfull.text}")
        .selectExpr(opens_array.text, f"IF({is_overfull.text}, input_file_name(), NULL)")
        .take(1 if is_overfull is FALSE else 2)
    )
    return bool(found and found[0][0]), next((file for _, file in found if file), None)
