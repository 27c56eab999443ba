"""Reading CSV as people save it: its types, and a mark on each record that is not what it seems."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DecimalType, StringType, StructField, TimestampType

from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, is_null, listed, present, quoted, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading import csv_header, csv_quotes, csv_schemas, csv_splits, csv_types, layout
from airflow_dq_provider.engine.reading.csv_records import CsvFiles, opened
from airflow_dq_provider.engine.reading.csv_types import SPELLED_BY, Guess, guess_from, kinds_in
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Reading, known_as
from airflow_dq_provider.engine.reading.listing import data_files
from airflow_dq_provider.engine.reading.skipped_hours import search_for_skipped
from airflow_dq_provider.engine.reading.text_files import (
    COMMA_REMEDY,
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
from airflow_dq_provider.settings.sources import Source

_TEXT = StringType()
_SUSPECT = f"{HIDDEN_PREFIX}may_hide_records"
_ENDINGS_REMEDY = "end all lines alike, or set the option multiLine to false"
_HEADER_AGAIN_REMEDY = "remove the header that is repeated among the records, or keep such files apart"


def read_delimited(
    spark: SparkSession, source: Source, text_columns: Collection[str], *, streaming: bool = False
) -> Reading:
    """`text_columns` are also given as the file spells them, if their types are guessed."""
    lines, from_folders = lines_of(spark, source)
    urls = sorted(lines.inputFiles()) if streaming else data_files(spark, source, lines)
    files = opened(spark, source, urls, from_folders, streaming=streaming)
    if not files:
        return blank_file(spark, source)
    given, local = lower_keys(source.options), () if streaming else layout.local_files(lines)
    if len(files.parts) == 1 and csv_splits.may_split(spark, local, given, files.separator):
        files = files.line_by_line()
    guess = cache(partial(_guesses, files, is_small=layout.are_small(local)))
    if source.declared_schema:
        reading = _read_declared(files, parsed_schema(spark, source.declared_schema).fields, given, guess)
    else:
        reading = _read_guessed(files, guess(), text_columns, given)
    remedies = {
        **reading.remedies,
        _ENDINGS_REMEDY: raw_record_has(r'^[^"]*\S\r[^"]*\S|^[^"]*\S\n[^"]*\S'),
        csv_header.REMEDY: TRUE if files.has_header and csv_header.may_be_a_title(files.parts[0].header) else FALSE,
    }
    reading = replace(reading, remedies=remedies, names_may_be_cells=files.has_header)
    if files.options["multiline"] != "true" or not (quote := files.options.get("quote", '"')):
        return reading
    padding = " *" if files.options.get("ignoreleadingwhitespace") == "true" else ""
    dialect = csv_quotes.Dialect(re.escape(files.separator) + padding, quote, files.options["escape"] or quote)
    return replace(reading, lines=decoded_lines(spark, source, lines), dialect=dialect)


def _read_declared(
    files: CsvFiles, declared: list[StructField], given: Mapping[str, str], guess: csv_schemas.Guessing
) -> Reading:
    by_name = {field.name.lower(): field for field in declared}
    files = replace(files, from_folders=[by_name.get(field.name.lower(), field) for field in files.from_folders])
    own = fields = [field for field in declared if field not in files.from_folders]
    if files.has_header:
        fields = csv_header.in_order_of(files.names, own, is_surely_a_header="header" in given)

    def converted(field: StructField) -> Sql:
        # Spark's reader drops the commas of a decimal, so that 1,5 is 15.
        is_cast = isinstance(field.dataType, DecimalType) and "locale" not in files.options
        return (
            _cast(_cell(field), field.dataType) if is_cast else parsed_cell(_cell(field), field.dataType, files.options)
        )

    last = () if "mode" in given else files.ending_lines(fields)  # With that option, Spark handles what is malformed.
    typed = {field.name: converted(field) for field in own if field.dataType != _TEXT}
    decimals = [
        field.name for field in own if isinstance(field.dataType, DecimalType) and "locale" not in files.options
    ]
    cells = {name: value for name, value in typed.items() if name in decimals or name in last}
    unparsed = {name: all_of(present(Sql(quoted(name))), is_null(value)) for name, value in typed.items()}
    texts = [field.name for field in own if field.dataType == _TEXT]
    is_flawed = any_of(*(unparsed[name] for name in cells), _is_undecoded(files, texts))
    names = [field.name for field in declared] + [field.name for field in files.from_folders if field not in declared]
    columns = [F.expr(cells[name].text).alias(name) if name in cells else F.col(quoted(name)) for name in names]
    reading = _marked(files, fields, cells, columns, is_flawed, given)
    comma = r'"[^"]*\d,\d[^"]*"' if files.separator == "," else r"\d,\d"
    reading = replace(
        reading,
        malformed=is_malformed(field.name for field in own),  # Spark tries only the cells that a query uses.
        remedies={**reading.remedies, COMMA_REMEDY: raw_record_has(comma) if decimals else FALSE},
        searches=search_for_skipped(fields, files.options, lambda schema: files.read(schema.fields)),
    )
    return replace(reading, file_schemas=partial(csv_schemas.declared, files, fields, own, unparsed, reading, guess))


def _read_guessed(
    files: CsvFiles, guessed: Mapping[str, Guess], text_columns: Collection[str], given: Mapping[str, str]
) -> Reading:
    fields = [known_as(name, guess.type, guess.known_as) for name, guess in guessed.items()]
    typed = [field for field in fields if field.dataType != _TEXT]
    twins = [field.name for field in typed if field.name.lower() in text_columns or guessed[field.name].is_untidy]
    kept = {field.name: field for field in typed if field.name in {*twins, *files.ending_lines(fields)}}
    as_written = {name: f"{HIDDEN_PREFIX}text_{place}" for place, name in enumerate(twins)}
    columns = {name: F.col(quoted(name)) for name in [*guessed, *(field.name for field in files.from_folders)]}
    columns |= {name: _typed(field, guessed[name], files.options) for name, field in kept.items()}
    columns |= {twin: F.col(quoted(name)).alias(twin) for name, twin in as_written.items()}
    doubtful = [name for name, guess in guessed.items() if guess.type == _TEXT and guess.may_be_undecoded]
    by_spark = [field for field in fields if guessed[field.name].is_sparks]
    return replace(
        _marked(files, fields, kept, list(columns.values()), _is_undecoded(files, doubtful), given),
        malformed=is_malformed([as_written.get(fields[0].name, fields[0].name)]),  # Guessed types fit every cell.
        as_written=as_written,
        missing_column_hint=f"; correct the name, {csv_header.REMEDY}" if files.has_header else "",
        searches=search_for_skipped(by_spark, files.options, lambda _: files.read(with_text(fields, guessed))),
        file_schemas=partial(csv_schemas.guessed, files, guessed),
    )


def _guesses(files: CsvFiles, *, is_small: bool) -> dict[str, Guess]:
    if files.options["inferschema"] != "true":
        return dict.fromkeys(files.names, Guess(_TEXT))
    rows, cells = csv_schemas.text_of(files)
    if is_small:  # One job, no shuffle.
        found = [*map(guess_from, kinds_in(rows.coalesce(1), cells, files.zone).values())]
    else:
        found = [*csv_types.guesses(rows, cells, files.zone).values()]
    if spelled := {name for option in files.options for name in SPELLED_BY.get(option, ())}:
        if len(files.parts) > 1:
            raise RuleError("its files' headers differ, so Spark cannot guess types by your formats; give it a schema")
        sparks = files.spark.read.load(files.path, "csv", **(files.options | {"enforceschema": "true"})).schema
        found = [
            replace(ours, type=theirs.dataType, public_type=None, is_sparks=True)
            if spelled & {ours.known_as.typeName(), theirs.dataType.typeName()} and theirs.dataType != ours.public_type
            else ours
            for ours, theirs in zip(found, sparks, strict=False)
        ]
    return dict(zip(files.names, found, strict=True))


def _marked(
    files: CsvFiles,
    fields: Sequence[StructField],
    as_text: Collection[str],
    columns: Sequence[Column],
    is_flawed: Sql,
    given: Mapping[str, str],
) -> Reading:
    """The columns, with Spark's mark and ours on the records that Spark took though it should not have."""
    texts = {field.name: _cell(field) for field in fields if field.dataType == _TEXT}
    is_multiline = files.options["multiline"] == "true"
    # One column of text may well hold its own name, and a header in another order changes what the later cells mean.
    is_header = _has_the_names(files, texts) if files.has_header and len(texts) == len(fields) else FALSE
    runs_on = (
        csv_quotes.runs_over_records(fields, files.separator) if is_multiline and "multiline" not in given else FALSE
    )
    frame = files.read(with_text(fields, as_text), with_repeated_headers=len(fields) == len(texts) == 1)
    as_csv = sql("to_csv(struct({}), map('sep', {}, 'escape', {}))", listed(map(_cell, fields)), files.separator, '"')
    is_flawed = any_of(is_flawed, is_header, runs_on)
    mark = (
        Sql(RAW_RECORD)
        if is_flawed is FALSE
        else sql(f"coalesce({RAW_RECORD}, IF({{}}, {{}}, NULL))", is_flawed, as_csv)
    )
    # These are columns, as a declared schema may leave out the cells that they test.
    hidden = {RAW_RECORD: mark}
    if is_multiline:
        hidden[_SUSPECT] = csv_quotes.may_hide_records(
            texts, files.ending_lines(fields), files.options.get("quote", '"')
        )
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
        may_hide_records=Sql(_SUSPECT) if is_multiline else FALSE,
        remedies=remedies,
    )


def _has_the_names(files: CsvFiles, cells: Mapping[str, Sql]) -> Sql:
    first, names = next(iter(cells.values())), listed(files.names)
    in_any_order = sql("sort_array(array({})) = sort_array(array({}))", listed(cells.values()), names)
    return all_of(sql("{} IN ({})", first, names), in_any_order)


def _cell(field: StructField) -> Sql:
    return Sql(quoted(field.name))


def _cast(text: Sql, kind: DataType) -> Sql:
    return sql("try_cast({} AS {})", text, Sql(kind.simpleString()))


def _typed(field: StructField, guess: Guess, options: Mapping[str, str]) -> Column:
    """Our own guess was made by casting, which is quicker than the reader's way. A cast knows no option timeZone."""
    text, is_cast = sql("trim({})", _cell(field)), not guess.is_sparks and guess.type != TimestampType()
    value = _cast(text, guess.type) if is_cast else parsed_cell(text, guess.type, options)
    return F.expr(value.text).alias(field.name, metadata=field.metadata)


def _is_undecoded(files: CsvFiles, texts: Collection[str]) -> Sql:
    if "encoding" in files.options or "charset" in files.options:
        return FALSE
    return any_of(*(sql("contains({}, {})", Sql(quoted(name)), UNDECODED) for name in texts))
