"""Reading JSON files that have either one object on each line, or one JSON value, such as an array, in each file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, present, sql, untrue
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.dataset import MARKED_AS_MALFORMED, RAW_RECORD, Reading, public_field
from airflow_dq_provider.engine.reading.files.listing import ChosenFiles, data_files, paths_of
from airflow_dq_provider.engine.reading.json.json_numbers import exact_types
from airflow_dq_provider.engine.reading.json.json_schemas import JsonSchemas
from airflow_dq_provider.engine.reading.json.sail_json import parsed_json
from airflow_dq_provider.engine.reading.text.sail_cells import ON_SAIL
from airflow_dq_provider.engine.reading.text.skipped_hours import search_for_skipped
from airflow_dq_provider.engine.reading.text.text_files import (
    COMMA_REMEDY,
    blank_file,
    decoded_lines,
    is_malformed,
    lines_of,
    parsed_schema,
    raw_record_has,
    reader_options,
    with_raw_record,
)
from airflow_dq_provider.engine.reading.text.thousands_separators import stray_commas
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in, lower_keys
from airflow_dq_provider.settings.file_formats import COMPRESSED
from airflow_dq_provider.settings.sources import Source

_ONE_LAYOUT = "write one object a line in every file, or one array in each"
_NO_RECORD = "it has no JSON record; write one object a line in UTF-8, or set multiLine or encoding"
_COMMA_IN_A_NUMBER = r'"(?=[-+.,\deE]*+")[^"]*?(\d,|,\d)'
_SIGN_REMEDY = "for numbers in quotes with a plus or an exponent, set the option locale to en-US"
_WIDE_ENCODING = re.compile(r"(x-)?utf-?(16|32)", re.IGNORECASE)
# A locale that makes Spark reject "1,5" as a decimal, which it would otherwise read as 15. The locale is English with
# Swiss numbers, which have a decimal point and never a comma.
_LOCALE_WITHOUT_COMMAS = "en-US-u-rg-chzzzz"
# A control character that valid JSON cannot contain. Used as the line separator, it makes a whole file one line.
_IN_NO_JSON = "\x1d"
_TRIMMED = sql("regexp_replace(value, {}, '')", r"^\uFEFF|,\s*\z")


class MisreadFileError(RuleError):
    """Raised for a JSON file that Spark would misread with no error, as when it ignores text after a JSON value."""

    def __init__(self, url: str, fault: str) -> None:
        super().__init__(f"{url} {fault}")
        self.url = url


def read_json(spark: SparkSession, source: Source, *, streaming: bool = False) -> Reading:
    options = reader_options(spark, source)
    lines, from_folders = _raw_lines(spark, source)
    urls = [] if streaming else data_files(spark, source, lines.inputFiles())
    if ON_SAIL in options:
        return _read_for_sail(spark, source, lines, urls, options)
    # The files are searched for text that Spark would silently misread, such as two JSON values on one line. A stream's
    # files are not searched here, because they keep arriving: `search_files` does that for each time window.
    is_window = isinstance(source, ChosenFiles)
    is_searched = not streaming and not is_window
    options["multiline"] = _choose_layout(spark, source, lines, is_searched=is_searched)

    def read(fields: Iterable[StructField]) -> DataFrame:
        if streaming and source.declared_schema:
            return spark.readStream.load(source.path, "json", with_raw_record(fields), **options)
        return spark.read.load(paths_of(source), "json", with_raw_record(fields), **options)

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
        # `is_exact` says whether Spark gives a JSON number's original digits when asked to read it as a string. Spark
        # 3.5 rounds it to a double first. So does Spark 4 for a compressed multiLine file, or a file with a named
        # encoding.
        is_compressed_array = options["multiline"] == "true" and any(url.lower().endswith(COMPRESSED) for url in urls)
        is_exact = spark.version >= "4" and not is_compressed_array and not encoding_in(options)
        fields = [field for field in guessed.schema if field.name != RAW_RECORD]
        measured = exact_types(fields, read, gives_exact_text=is_exact)
    public = StructType([*map(public_field, measured)])
    stored_fields = StructType([field for field in public if field.name not in folder_names])
    if not stored_fields:
        raise RuleError(_NO_RECORD)
    typed_folders = [public[field.name] if field.name in public.names else field for field in from_folders]
    file_schemas = JsonSchemas(
        lines, urls, dict(options), stored_fields, typed_folders, bool(source.declared_schema), shares_keys=is_window
    )
    remedies = {_ONE_LAYOUT: raw_record_has(r"^\s*[\[\]]\s*$")}
    # The guard against reading "1,5" as 15 is needed only with a declared schema. When types are guessed, a number in
    # quotes becomes text, and never a decimal.
    comma_options = refusing_commas(public, options) if source.declared_schema else {}
    has_a_comma = sql("value RLIKE {}", _COMMA_IN_A_NUMBER).text
    if comma_options and (not is_searched or not _searchable(spark, source, lines).where(has_a_comma).isEmpty()):
        options |= comma_options
        remedies[COMMA_REMEDY] = raw_record_has(_COMMA_IN_A_NUMBER)
        remedies[_SIGN_REMEDY] = raw_record_has(r'"(\+[\d.]+|-?[\d.]+[eE][+-]?\d+)"')
    if is_searched:
        _refuse_stray_commas(spark, source, options)
    return Reading(
        read(measured),
        "json",
        is_stored=True,
        malformed=is_malformed(stored_fields.names),
        remedies=remedies,
        searches=search_for_skipped(stored_fields.fields, options, read),
        file_schemas=file_schemas,
    )


def _read_for_sail(
    spark: SparkSession, source: Source, lines: DataFrame, urls: list[str], options: dict[str, str]
) -> Reading:
    files = parsed_json(spark, source, urls, options)
    if not any(files.records.values()):
        return replace(blank_file(spark, source), fetched_urls=tuple(urls))
    if source.declared_schema:
        measured = parsed_schema(spark, source.declared_schema)
    elif guessed := files.guessed(urls):
        measured = exact_types(guessed.fields, files.read, gives_exact_text=True)
    else:
        raise RuleError(_NO_RECORD)
    public = {field.name: public_field(field) for field in measured}
    in_folders = [public.pop(field.name, field) for field in files.folders.fields]
    stored = StructType([*public.values()])
    return Reading(
        files.read(measured),
        "json",
        is_stored=True,
        malformed=MARKED_AS_MALFORMED,
        searches=search_for_skipped(stored.fields, options, files.read),
        file_schemas=JsonSchemas(lines, urls, options, stored, in_folders, bool(source.declared_schema), parsed=files),
        fetched_urls=tuple(urls),
    )


def search_files(spark: SparkSession, source: ChosenFiles) -> None:
    """Raise MisreadFileError if Spark silently misreads one of these JSON files of a stream.

    That is the case for more text after a JSON value, and for a decimal such as "1,5" that is read as 15.
    """
    multiline = _choose_layout(spark, source, _raw_lines(spark, source)[0], is_searched=True)
    _refuse_stray_commas(spark, source, lower_keys(source.options) | {"multiline": multiline})


def _raw_lines(spark: SparkSession, source: Source) -> tuple[DataFrame, list[StructField]]:
    options = lower_keys(source.options)
    return lines_of(spark, source, **{key: options[key] for key in options.keys() & {"linesep"}})


def _is_wide(source: Source) -> bool:
    return bool(_WIDE_ENCODING.match(encoding_in(source.options) or ""))


def _searchable(spark: SparkSession, source: Source, raw: DataFrame, ending: str = "") -> DataFrame:
    """The source's text, decoded well enough for a regex to find ASCII characters such as brackets.

    `raw` is the text decoded as UTF-8, which is good enough for most encodings. Files in UTF-16 or UTF-32 are read
    again in their own encoding, with a row for each line, or for each stretch up to the character `ending`.
    """
    ending = ending or lower_keys(source.options).get("linesep", "\n")[-1:]
    return decoded_lines(spark, source, raw, ending) if _is_wide(source) else raw


def _choose_layout(spark: SparkSession, source: Source, lines: DataFrame, *, is_searched: bool) -> str:
    """The value for the option multiLine: "true" if each file is one JSON value, and "false" if each line is.

    With `is_searched`, text after that value raises MisreadFileError, because Spark would silently ignore it.
    """
    options = lower_keys(source.options)
    multiline = options.get("multiline")
    # Here the first line alone decides on multiLine, because no search of all lines is wanted, or because the file is
    # in UTF-16 or UTF-32. Such a file is read as UTF-8 here, so an array that closes on its first line may be taken for
    # one of several lines. That is harmless, as multiLine reads both.
    if multiline is None and (_is_wide(source) or not is_searched):
        multiline = str(_inspect_lines(lines, FALSE)[0]).lower()
    if multiline is None or (is_searched and multiline != "true"):
        is_one_array, overfull_file = _inspect_lines(_searchable(spark, source, lines), has_more_text(options))
        multiline = multiline or str(is_one_array).lower()
        if multiline != "true" and overfull_file:
            raise MisreadFileError(overfull_file, f"has a line with more text after its JSON value; {_ONE_LAYOUT}")
    if is_searched and multiline == "true":
        files = _searchable(spark, source, lines_of(spark, source, wholetext="true")[0], _IN_NO_JSON)
        is_faulty = all_of(sql("value RLIKE {}", r"[^\s\uFEFF]"), _tests_of_text(options)[0])
        if found := files.where(is_faulty.text).select(F.input_file_name()).head():
            raise MisreadFileError(found[0], f"is not one whole JSON value; {_ONE_LAYOUT}")
    return multiline


def has_more_text(options: Mapping[str, str]) -> Sql:
    """SQL that is true if the column `value` has more text after a JSON value, which Spark would silently ignore."""
    # A cheap pattern spares most lines from being parsed: one object with no nested braces cannot hold a second JSON
    # value.
    is_not_flat = sql("value RLIKE {}", r"^\uFEFF?\s*+(?!\{[^{}]*+\}\s*$)[{\[]")
    return all_of(is_not_flat, *_tests_of_text(options))


def _refuse_stray_commas(spark: SparkSession, source: Source, options: Mapping[str, str]) -> None:
    """Raise MisreadFileError if the source's own locale would read a declared decimal such as "1,5" as 15."""
    if not source.declared_schema or "locale" not in lower_keys(source.options):
        return
    as_text, has_one = stray_commas(parsed_schema(spark, source.declared_schema), options)
    if has_one is FALSE:
        return
    records = spark.read.load(paths_of(source), "json", as_text, **options)
    if found := records.where(has_one.text).select(F.input_file_name()).head():
        raise MisreadFileError(found[0], f"has a number with a comma that its locale would drop; {COMMA_REMEDY}")


def _tests_of_text(options: Mapping[str, str]) -> tuple[Sql, Sql]:
    """Two SQL tests of the text in the column `value`.

    The first is true unless the text is exactly one JSON value. The second is true if the text starts with a JSON
    value.
    """
    leniencies = {key: value for key, value in options.items() if key.startswith("allow")}
    # The quick functions json_array_length and get_json_object take no options, so they are used only if the source
    # sets none such as allowComments. They refuse NaN and Infinity, which Spark's JSON reader accepts, so those words
    # are replaced first.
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
    """Reader options that make Spark reject "1,5" as a decimal. By default it drops the comma, and reads 15.

    The options choose a locale that has no commas in numbers. That locale also rejects "+1" and "1e3" in quotes, so
    pass them only where needed. The decimals cannot be read as text and tested instead, because Spark 3.5 would round
    unquoted numbers to doubles first.
    """
    has_decimals = any("decimal(" in field.dataType.simpleString() for field in fields)
    return {"locale": _LOCALE_WITHOUT_COMMAS} if has_decimals and "locale" not in options else {}


def _inspect_lines(lines: DataFrame, is_overfull: Sql) -> tuple[bool, str | None]:
    """Find out whether the JSON is one array over several lines, and whether any line has text after its JSON value.

    Returns whether the first line opens an array without closing it, and the URL of a file with such extra text, or
    None. `is_overfull` is the SQL that is true for a line with extra text.
    """
    opens_array = all_of(sql("value RLIKE {}", r"^\uFEFF?\s*\["), untrue(sql("value RLIKE {}", r"\]\s*$")))
    found = (
        lines.where("trim(value) != ''")
        .where(f"monotonically_increasing_id() = 0 OR {is_overfull.text}")
        .selectExpr(opens_array.text, f"IF({is_overfull.text}, input_file_name(), NULL)")
        .take(1 if is_overfull is FALSE else 2)
    )
    return bool(found and found[0][0]), next((file for _, file in found if file), None)
