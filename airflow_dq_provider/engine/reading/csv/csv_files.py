"""Reading CSV files and workbooks: giving their columns types, and marking their malformed records.

That includes some malformed records that Spark's own reader accepts.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DateType, DecimalType, StringType, StructField, TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, is_null, listed, present, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.csv import (
    csv_header,
    csv_quotes,
    csv_schemas,
    csv_splits,
    csv_types,
    sail_csv,
    workbooks,
)
from airflow_dq_provider.engine.reading.csv.csv_records import CsvFiles, opened, options_of
from airflow_dq_provider.engine.reading.csv.csv_types import SPELLED_BY, Guess, guess_from, kinds_in
from airflow_dq_provider.engine.reading.csv.parsed_csv import as_csv_files
from airflow_dq_provider.engine.reading.dataset import FILE, RAW_RECORD, Reading, Search, known_as
from airflow_dq_provider.engine.reading.files import layout
from airflow_dq_provider.engine.reading.files.listing import data_files
from airflow_dq_provider.engine.reading.text.group_marks import has_a_stray_mark
from airflow_dq_provider.engine.reading.text.sail_cells import ON_SAIL
from airflow_dq_provider.engine.reading.text.skipped_hours import search_for_skipped
from airflow_dq_provider.engine.reading.text.text_files import (
    COMMA_REMEDY,
    POSITION,
    UNDECODED,
    blank_file,
    decoded_lines,
    is_malformed,
    lines_of,
    parsed_cell,
    parsed_schema,
    raw_record_has,
    with_text,
)
from airflow_dq_provider.engine.runtime.io_arguments import lower_keys
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.settings.sources import Source

_TEXT = StringType()
_SUSPECT = f"{HIDDEN_PREFIX}may_hide_records"
_ENDINGS_REMEDY = "end all lines alike, or set the option multiLine to false"
_HEADER_AGAIN_REMEDY = "remove the header that is repeated among the records, or keep such files apart"


def read_delimited(
    spark: SparkSession,
    source: Source,
    text_columns: Collection[str],
    *,
    streaming: bool = False,
    shortcuts: bool = True,
) -> Reading:
    """Open a source of CSV files or workbooks.

    If a type is guessed for one of `text_columns` (given in lower case), the frame also has that column's original
    text, in a hidden column.
    """
    lines, from_folders = lines_of(spark, source)
    listed_urls = lines.inputFiles()
    urls = sorted(listed_urls) if streaming else data_files(spark, source, listed_urls)
    if source.format == "xlsx" or is_sail(spark):
        sheets_of = workbooks.sheets_of if source.format == "xlsx" else sail_csv.sheets_of
        files = as_csv_files(spark, source, sheets_of(spark, source, urls, options_of(spark, source)))
    else:
        files = opened(spark, source, urls, from_folders, streaming=streaming)
    if not files:
        return blank_file(spark, source)
    user_options, local = lower_keys(source.options), () if streaming else layout.local_files(spark, listed_urls)
    is_one_scan = len(files.parts) == 1 and not files.is_parsed_here
    if is_one_scan and shortcuts and not streaming and csv_splits.may_split(spark, source, urls, files.separator):
        files = files.line_by_line()
    guess = cache(partial(_guesses, files, is_small=layout.are_small(local), shortcuts=shortcuts))
    if source.declared_schema:
        reading = _read_declared(files, parsed_schema(spark, source.declared_schema).fields, user_options, guess)
    else:
        reading = _read_guessed(files, guess(), text_columns, user_options)
    remedies = {
        **reading.remedies,
        _ENDINGS_REMEDY: raw_record_has(r'^[^"]*\S\r[^"]*\S|^[^"]*\S\n[^"]*\S'),
        csv_header.REMEDY: TRUE if files.has_header and csv_header.may_be_a_title(files.parts[0].header) else FALSE,
    }
    reading = replace(reading, remedies=remedies, names_may_be_cells=files.has_header)
    if source.format == "xlsx" and reading.missing_column_hint:
        reading = replace(reading, missing_column_hint="; correct the name, or the source's sheet or header_row")
    if files.is_parsed_here:
        return replace(reading, fetched_urls=tuple(urls))
    if files.options["multiline"] != "true" or not (quote := files.options.get("quote", '"')):
        return reading
    separator, escape = re.escape(files.separator) + (" *" if files.is_padded else ""), files.options["escape"] or quote
    for_unclosed_quotes = Search(
        Sql(_SUSPECT),
        lambda: csv_quotes.unclosed_quotes(decoded_lines(spark, source, lines), separator, quote, escape),
        csv_quotes.NEVER_CLOSED,
        hides_records=True,
    )
    return replace(reading, searches=(for_unclosed_quotes, *reading.searches))


def _read_declared(
    files: CsvFiles, declared: list[StructField], user_options: Mapping[str, str], guess: csv_schemas.Guessing
) -> Reading:
    """Read CSV files in the types of the source's declared schema, and flag the records that do not fit it."""
    by_name = {field.name.lower(): field for field in declared}
    files = replace(files, from_folders=[by_name.get(field.name.lower(), field) for field in files.from_folders])
    stored_fields = fields = [field for field in declared if field not in files.from_folders]
    if files.has_header:
        fields = csv_header.in_order_of(files.names, stored_fields, is_surely_a_header="header" in user_options)

    # Decimals are read as text and converted here, because Spark's reader drops their commas and so reads 1,5 as 15. A
    # source that sets both the options `locale` and `mode` is taken as asking for Spark's own handling.
    is_left_to_spark = {"locale", "mode"} <= user_options.keys()
    decimals = [
        field.name for field in stored_fields if isinstance(field.dataType, DecimalType) and not is_left_to_spark
    ]

    def converted(field: StructField) -> Sql:
        parsed = parsed_cell(_cell(field), field.dataType, files.options)
        if field.name not in decimals or ON_SAIL in files.options:
            return parsed
        if "locale" in files.options:
            return sql("IF({}, NULL, {})", has_a_stray_mark(_cell(field), files.options), parsed)
        return _cast(_cell(field), field.dataType)

    # Some columns, such as the last of each line, are usually read as text and converted here. If the source sets the
    # option `mode`, they are left to Spark, so that the mode applies to their malformed cells too.
    not_by_spark = () if "mode" in user_options else files.only_as_text(fields)
    typed = {field.name: converted(field) for field in stored_fields if field.dataType != _TEXT}
    read_as_text = {name: value for name, value in typed.items() if name in decimals or name in not_by_spark}
    unparsed = {name: all_of(present(Sql(quoted(name))), is_null(value)) for name, value in typed.items()}
    texts = [field.name for field in stored_fields if field.dataType == _TEXT]
    is_flawed = any_of(*(unparsed[name] for name in read_as_text), _is_undecoded(files, texts))
    names = [field.name for field in declared] + [field.name for field in files.from_folders if field not in declared]
    columns = [
        F.expr(read_as_text[name].text).alias(name) if name in read_as_text else F.col(quoted(name)) for name in names
    ]
    reading = _marked(files, fields, read_as_text, columns, is_flawed, user_options)
    comma = r'"[^"]*\d,\d[^"]*"' if files.separator == "," else r"\d,\d"
    reading = replace(
        reading,
        # Spark parses only the cells that a query uses. So the SQL that finds malformed records refers to every
        # declared column of the files, or a bad value in an unused column would go unnoticed.
        malformed=is_malformed(field.name for field in stored_fields),
        remedies={**reading.remedies, COMMA_REMEDY: raw_record_has(comma) if decimals else FALSE},
        searches=search_for_skipped(fields, files.options, lambda schema: files.read(schema.fields)),
    )
    return replace(
        reading, file_schemas=partial(csv_schemas.declared, files, fields, stored_fields, unparsed, reading, guess)
    )


def _read_guessed(
    files: CsvFiles, guessed: Mapping[str, Guess], text_columns: Collection[str], user_options: Mapping[str, str]
) -> Reading:
    """Read the files in the types that were guessed from their cells."""
    fields = [known_as(name, guess.type, guess.known_as) for name, guess in guessed.items()]
    typed = [field for field in fields if field.dataType != _TEXT]
    with_original_text = [
        field.name for field in typed if field.name.lower() in text_columns or guessed[field.name].is_untidy
    ]
    read_as_text = {
        field.name: field for field in typed if field.name in {*with_original_text, *files.only_as_text(fields)}
    }
    as_written = {name: f"{HIDDEN_PREFIX}text_{place}" for place, name in enumerate(with_original_text)}
    columns = {name: F.col(quoted(name)) for name in [*guessed, *(field.name for field in files.from_folders)]}
    columns |= {name: _typed(field, guessed[name], files.options) for name, field in read_as_text.items()}
    columns |= {twin: F.col(quoted(name)).alias(twin) for name, twin in as_written.items()}
    doubtful = [name for name, guess in guessed.items() if guess.type == _TEXT and guess.may_be_undecoded]
    by_spark = [field for field in fields if guessed[field.name].is_sparks]
    return replace(
        _marked(files, fields, read_as_text, list(columns.values()), _is_undecoded(files, doubtful), user_options),
        # The types were guessed from every cell, so no cell can fail to parse. A record is then malformed only by its
        # number of cells, which Spark checks as soon as a query uses any one column.
        malformed=is_malformed([as_written.get(fields[0].name, fields[0].name)]),
        as_written=as_written,
        missing_column_hint=f"; correct the name, {csv_header.REMEDY}" if files.has_header else "",
        searches=search_for_skipped(by_spark, files.options, lambda _: files.read(with_text(fields, guessed))),
        file_schemas=partial(csv_schemas.guessed, files, guessed),
    )


def _guesses(files: CsvFiles, *, is_small: bool, shortcuts: bool) -> dict[str, Guess]:
    if files.options["inferschema"] != "true":
        return dict.fromkeys(files.names, Guess(_TEXT))
    rows, cells = csv_schemas.text_of(files)
    # For a small source, or with shortcuts switched off, every cell's type is tested in a single scan. A small source
    # is also read in one task, which avoids a shuffle. Other sources get a first guess from their first rows, which
    # saves testing most cells in full.
    if is_small or not shortcuts:
        found = [*map(guess_from, kinds_in(rows.coalesce(1) if is_small else rows, cells, files.zone).values())]
    else:
        found = [*csv_types.guesses(rows, cells, files.zone).values()]
    if formatted_types := {name for option in files.options for name in SPELLED_BY.get(option, ())}:
        by_formats = _types_by_formats(files, rows, cells, found)
        found = [
            replace(our_guess, type=kind, public_type=None, is_sparks=True)
            if formatted_types & {our_guess.known_as.typeName(), kind.typeName()} and kind != our_guess.public_type
            else our_guess
            for our_guess, kind in zip(found, by_formats, strict=False)
        ]
    return dict(zip(files.names, found, strict=True))


def _types_by_formats(
    files: CsvFiles, rows: DataFrame, cells: Mapping[int, Sql], ours: Sequence[Guess]
) -> list[DataType]:
    """The type of each column, guessed with the source's options for dates and numbers, such as dateFormat.

    Spark's own inference is used if Spark reads the files itself, and they all start with the same header. Otherwise
    dateFormat and timestampFormat are tried on every cell, and any other such option, like locale, raises RuleError.
    `ours` are the guesses that were made without these options.
    """
    if len(files.parts) == 1 and not files.is_parsed_here and not files.parts[0].titles:
        schema = files.spark.read.load(files.path, "csv", **(files.options | {"enforceschema": "true"})).schema
        return [field.dataType for field in schema]
    if others := files.options.keys() & SPELLED_BY.keys() - {"dateformat", "timestampformat"}:
        raise RuleError(f"its types cannot be guessed with the option {min(others)}; give it a schema")
    moments = (DateType(), TimestampType())
    tried = [place for place, guess in enumerate(ours) if guess.type in (_TEXT, *moments, TimestampNTZType())]
    fitting = [(place, kind) for place in tried for kind in moments]
    # The date and timestamp formats are tried on the first rows, and then on all rows. The first pass rules out most
    # columns cheaply, which matters because the parser throws a slow exception for each cell that does not fit.
    for some_rows in (rows.limit(csv_types.FIRST_ROWS), rows):
        parsed = (parsed_cell(cells[place], kind, files.options).text for place, kind in fitting)
        tests = [
            f"count({value}) = count({cells[place].text})" for value, (place, _) in zip(parsed, fitting, strict=True)
        ]
        fitting = [*compress(fitting, some_rows.selectExpr(*tests).collect()[0])] if tests else []
    # Spark's parsers are too lenient when they have no format: the date parser accepts a timestamp, and both parsers
    # accept a bare year such as 2024. So if the source sets no format for DATE or TIMESTAMP, a column gets that type
    # only if our own guess (`ours`) was that type or DATE.
    fitting = [
        (place, kind)
        for place, kind in fitting
        if not ours[place].is_empty
        and (f"{kind.typeName()}format" in files.options or ours[place].type in (kind, DateType()))
    ]
    return [
        next((kind for each, kind in fitting if each == place), _TEXT if place in tried else guess.known_as)
        for place, guess in enumerate(ours)
    ]


def _marked(
    files: CsvFiles,
    fields: Sequence[StructField],
    as_text: Collection[str],
    columns: Sequence[Column],
    is_flawed: Sql,
    user_options: Mapping[str, str],
) -> Reading:
    """Read `columns` from the files, plus a hidden column that holds the raw text of each malformed record.

    Besides the records that Spark rejects, three kinds that it accepts count as malformed: a record for which
    `is_flawed` is true, a repeated header, and a record in which a stray quote has swallowed other records. The fields
    named in `as_text` are read as text.
    """
    texts = {field.name: _cell(field) for field in fields if field.dataType == _TEXT}
    is_multiline = files.options["multiline"] == "true"
    # Most repeated headers are silently dropped by `files.read`. If all columns are text, two cases are reported as
    # malformed instead. One is a table of a single column, where the column's name could be a real value. The other is
    # a header with its names in another order, which changes what the cells below it mean.
    is_header = _has_the_names(files, texts) if files.has_header and len(texts) == len(fields) else FALSE
    runs_on = (
        csv_quotes.runs_over_records(fields, files.separator, is_padded=files.is_padded)
        if is_multiline and "multiline" not in user_options
        else FALSE
    )
    frame = files.read(with_text(fields, as_text), with_repeated_headers=len(fields) == len(texts) == 1)
    as_csv = sql("to_csv(struct({}), map('sep', {}, 'escape', {}))", listed(map(_cell, fields)), files.separator, '"')
    is_flawed = any_of(is_flawed, is_header, runs_on)
    mark = (
        Sql(RAW_RECORD)
        if is_flawed is FALSE
        else sql(f"coalesce({RAW_RECORD}, IF({{}}, {{}}, NULL))", is_flawed, as_csv)
    )
    # The tests for malformed records are evaluated now, and their results are kept in hidden columns. They could not
    # run later, because they may read columns that a declared schema leaves out, and the `select` below drops those.
    hidden = {RAW_RECORD: mark}
    if is_multiline and not files.is_parsed_here:
        hidden[_SUSPECT] = csv_quotes.may_hide_records(
            texts, files.ending_lines(fields), files.options.get("quote", '"')
        )
    if files.is_parsed_here:
        hidden |= {POSITION.name: Sql(POSITION.name), FILE: Sql(FILE)}
    remedies = {}
    for place, (remedy, test) in enumerate(
        {csv_quotes.RUNS_ON_REMEDY: runs_on, _HEADER_AGAIN_REMEDY: is_header}.items()
    ):
        if test is not FALSE:
            hidden[f"{HIDDEN_PREFIX}flaw_{place}"], remedies[remedy] = test, Sql(f"{HIDDEN_PREFIX}flaw_{place}")
    return Reading(
        frame.select(*columns, *(F.expr(value.text).alias(name) for name, value in hidden.items())),
        "csv",
        True,
        remedies=remedies,
    )


def _has_the_names(files: CsvFiles, cells: Mapping[str, Sql]) -> Sql:
    """SQL that is true for a record whose cells are the header's names, in any order."""
    first, names = next(iter(cells.values())), listed(files.names)
    in_any_order = sql("sort_array(array({})) = sort_array(array({}))", listed(cells.values()), names)
    return all_of(sql("{} IN ({})", first, names), in_any_order)


def _cell(field: StructField) -> Sql:
    return Sql(quoted(field.name))


def _cast(text: Sql, kind: DataType) -> Sql:
    return sql("try_cast({} AS {})", text, Sql(kind.simpleString()))


def _typed(field: StructField, guess: Guess, options: Mapping[str, str]) -> Column:
    """Convert a column that was read as text to its guessed type.

    A cast is used where possible, because it is quicker than Spark's CSV parser. The parser is needed for a type that
    was guessed with options such as dateFormat, and for TIMESTAMP, because a cast ignores the option timeZone.
    """
    text, is_cast = sql("trim({})", _cell(field)), not guess.is_sparks and guess.type != TimestampType()
    value = _cast(text, guess.type) if is_cast else parsed_cell(text, guess.type, options)
    return F.expr(value.text).alias(field.name, metadata=field.metadata)


def _is_undecoded(files: CsvFiles, texts: Collection[str]) -> Sql:
    """SQL that is true if one of the columns `texts` has U+FFFD, which Spark puts in place of bytes that are not UTF-8.

    It is never true if the source names its encoding.
    """
    if "encoding" in files.options or "charset" in files.options:
        return FALSE
    return any_of(*(sql("contains({}, {})", Sql(quoted(name)), UNDECODED) for name in texts))
