"""Reading CSV files and workbooks: giving their columns types, and marking their malformed records.

Some records that Spark's own reader accepts are marked too, such as one with bytes that are not UTF-8.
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
from airflow_dq_provider.engine.reading.csv.csv_records import CsvFiles, open_files, options_of
from airflow_dq_provider.engine.reading.csv.csv_types import SPELLED_BY, Guess, guess_from, kinds_in
from airflow_dq_provider.engine.reading.csv.parsed_csv import as_csv_files
from airflow_dq_provider.engine.reading.dataset import FILE, RAW_RECORD, Reading, Search, with_public_type
from airflow_dq_provider.engine.reading.files import layout
from airflow_dq_provider.engine.reading.files.listing import data_files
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
from airflow_dq_provider.engine.reading.text.thousands_separators import has_a_stray_separator
from airflow_dq_provider.engine.runtime.io_arguments import encoding_in, lower_keys
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.settings.file_formats import WORKBOOKS
from airflow_dq_provider.settings.sources import Source

# For each format, the function that parses its files in Python. A CSV file is parsed that way only on Sail.
_PYTHON_PARSERS = {"xlsx": workbooks.sheets_of, "csv": sail_csv.sheets_of}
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

    `text_columns` names, in lower case, the columns whose original text rules need. If such a column is guessed to be a
    number, for example, a hidden column keeps `1.50` as it was written.
    """
    lines, from_folders = lines_of(spark, source)
    listed_urls = lines.inputFiles()
    urls = sorted(listed_urls) if streaming else data_files(spark, source, listed_urls)
    if source.format in WORKBOOKS or is_sail(spark):
        sheets_of = _PYTHON_PARSERS[str(source.format)]
        files = as_csv_files(spark, source, sheets_of(spark, source, urls, options_of(spark, source)))
    else:
        files = open_files(spark, source, urls, from_folders, streaming=streaming)
    if not files:
        return blank_file(spark, source)
    user_options, local = lower_keys(source.options), () if streaming else layout.local_files(spark, listed_urls)
    is_one_scan = len(files.parts) == 1 and not files.is_parsed_in_python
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
    if source.format in WORKBOOKS and reading.missing_column_hint:
        reading = replace(reading, missing_column_hint="; correct the name, or the source's sheet or header_row")
    if files.is_parsed_in_python:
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

    # Declared decimals are read as text and converted here, because Spark's reader drops their commas and so reads 1,5
    # as 15. They are left to Spark only if the user sets both `locale` and `mode`, which say how to read numbers and
    # what to do with bad ones.
    is_left_to_spark = {"locale", "mode"} <= user_options.keys()
    decimals = [
        field.name for field in stored_fields if isinstance(field.dataType, DecimalType) and not is_left_to_spark
    ]

    def converted(field: StructField) -> Sql:
        parsed = parsed_cell(_cell(field), field.dataType, files.options)
        if field.name not in decimals or ON_SAIL in files.options:
            return parsed
        if "locale" in files.options:
            return sql("IF({}, NULL, {})", has_a_stray_separator(_cell(field), files.options), parsed)
        return _cast(_cell(field), field.dataType)

    # A line's last column is normally read as text and converted here, so that a carriage return can be removed first.
    # If the user sets the option `mode`, Spark converts it instead, so that the mode also applies to bad cells in that
    # column.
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
    fields = [with_public_type(name, guess.type, guess.shown_type) for name, guess in guessed.items()]
    typed = [field for field in fields if field.dataType != _TEXT]
    with_original_text = [
        field.name for field in typed if field.name.lower() in text_columns or guessed[field.name].has_padding
    ]
    read_as_text = {
        field.name: field for field in typed if field.name in {*with_original_text, *files.only_as_text(fields)}
    }
    as_written = {name: f"{HIDDEN_PREFIX}text_{place}" for place, name in enumerate(with_original_text)}
    columns = {name: F.col(quoted(name)) for name in [*guessed, *(field.name for field in files.from_folders)]}
    columns |= {name: _typed(field, guessed[name], files.options) for name, field in read_as_text.items()}
    columns |= {twin: F.col(quoted(name)).alias(twin) for name, twin in as_written.items()}
    doubtful = [name for name, guess in guessed.items() if guess.type == _TEXT and guess.may_be_undecoded]
    by_spark = [field for field in fields if guessed[field.name].needs_reader_options]
    return replace(
        _marked(files, fields, read_as_text, list(columns.values()), _is_undecoded(files, doubtful), user_options),
        # With guessed types every cell parses, so a record can be malformed only by having too few or too many cells.
        # Spark notices that whichever column a query uses, so the SQL needs to mention only the first.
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
    # A large source gets a first guess from its first rows, so that the full scan can skip the cells that fit the
    # guess. For a small source, or with `shortcuts: false`, one scan classifies every cell. A small source is also read
    # in one task, which avoids a shuffle.
    if is_small or not shortcuts:
        found = [*map(guess_from, kinds_in(rows.coalesce(1) if is_small else rows, cells, files.zone).values())]
    else:
        found = [*csv_types.guesses(rows, cells, files.zone).values()]
    if formatted_types := {name for option in files.options for name in SPELLED_BY.get(option, ())}:
        by_formats = _types_by_formats(files, rows, cells, found)
        found = [
            replace(our_guess, type=kind, public_type=None, needs_reader_options=True)
            if formatted_types & {our_guess.shown_type.typeName(), kind.typeName()} and kind != our_guess.public_type
            else our_guess
            for our_guess, kind in zip(found, by_formats, strict=False)
        ]
    return dict(zip(files.names, found, strict=True))


def _types_by_formats(
    files: CsvFiles, rows: DataFrame, cells: Mapping[int, Sql], ours: Sequence[Guess]
) -> list[DataType]:
    """The type of each column, for a source with reader options that change how values are spelled, such as dateFormat.

    Spark's own inference is used if Spark reads the files itself, and they all start with the same header. Otherwise
    dateFormat and timestampFormat are tried on every cell, and any other such option, like locale, raises RuleError.
    `ours` are the types that this package guessed while ignoring those options.
    """
    if len(files.parts) == 1 and not files.is_parsed_in_python and not files.parts[0].titles:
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
    # Without a format, Spark's parsers accept too much: even `2024` passes as a date. So if the source sets a format
    # for only one of DATE and TIMESTAMP, a column gets the other type only if this package's own guess (`ours`) is that
    # type, or is DATE, since every date is also a valid TIMESTAMP.
    fitting = [
        (place, kind)
        for place, kind in fitting
        if not ours[place].is_empty
        and (f"{kind.typeName()}format" in files.options or ours[place].type in (kind, DateType()))
    ]
    return [
        next((kind for each, kind in fitting if each == place), _TEXT if place in tried else guess.shown_type)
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

    A record is malformed if Spark rejects it, if the SQL `is_flawed` is true for it, if it repeats the header, or if a
    stray quote in it has swallowed other records. The fields named in `as_text` are read as text.
    """
    texts = {field.name: _cell(field) for field in fields if field.dataType == _TEXT}
    is_multiline = files.options["multiline"] == "true"
    # A header that is repeated among the records is normally just dropped. In a table of only text columns, it is
    # reported as malformed in two cases. If there is a single column, the line could be a real value. If the names are
    # in another order, the cells below them mean something else.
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
    # Whether a record is malformed is stored in hidden columns now. It could not be worked out later, because the tests
    # read all of a file's columns, and the `select` below keeps only those in a declared schema.
    hidden = {RAW_RECORD: mark}
    if is_multiline and not files.is_parsed_in_python:
        hidden[_SUSPECT] = csv_quotes.may_hide_records(
            texts, files.ending_lines(fields), files.options.get("quote", '"')
        )
    if files.is_parsed_in_python:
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
        is_stored=True,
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
    text, is_cast = sql("trim({})", _cell(field)), not guess.needs_reader_options and guess.type != TimestampType()
    value = _cast(text, guess.type) if is_cast else parsed_cell(text, guess.type, options)
    return F.expr(value.text).alias(field.name, metadata=field.metadata)


def _is_undecoded(files: CsvFiles, texts: Collection[str]) -> Sql:
    """SQL that is true if one of the columns `texts` has U+FFFD, which Spark puts in place of bytes that are not UTF-8.

    If the user has named an encoding, U+FFFD counts as ordinary text, and the SQL is FALSE.
    """
    if encoding_in(files.options):
        return FALSE
    return any_of(*(sql("contains({}, {})", Sql(quoted(name)), UNDECODED) for name in texts))
