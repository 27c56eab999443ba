"""Finding the schema of each CSV file on its own: the names in its header, and the types of its cells."""

from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType, StructField

from airflow_dq_provider.checks.sql.table import Detail, FileSchema
from airflow_dq_provider.checks.sql.tree import Sql, quoted
from airflow_dq_provider.engine.reading.csv import csv_header
from airflow_dq_provider.engine.reading.csv.csv_records import CsvFiles
from airflow_dq_provider.engine.reading.csv.csv_types import Guess, guesses_by_file
from airflow_dq_provider.engine.reading.dataset import RAW_RECORD, Reading
from airflow_dq_provider.engine.reading.files.file_schemas import grouped, with_folders
from airflow_dq_provider.engine.reading.text.text_files import file_of_row, with_text

Guessing = Callable[[], Mapping[str, Guess]]
# The columns whose type in one file differs from their type in the whole table. The key is the file's URL and the
# column's position, and the value is the type in that file.
Exceptions = Mapping[tuple[str, int], DataType]


def text_of(files: CsvFiles) -> tuple[DataFrame, dict[int, Sql]]:
    """Read the well-formed records as text. Returns them, and the SQL for each column by its position."""
    rows = files.read([StructField(name, StringType()) for name in files.names]).where(f"{RAW_RECORD} IS NULL")
    return rows, {place: Sql(quoted(name)) for place, name in enumerate(files.names)}


def guessed(files: CsvFiles, guesses: Mapping[str, Guess], detail: Detail) -> list[FileSchema]:
    """The schema of each CSV file, for a source that declares no schema.

    A file's columns get the types that were guessed for the whole table (`guesses`), unless `detail` asks for each
    file's types to be guessed from that file alone.
    """
    fields = [StructField(name, guess.shown_type) for name, guess in guesses.items()]
    if detail is not Detail.TYPES_OF_EACH_ALONE or files.options["inferschema"] != "true":
        return _schemas(files, fields, {})
    is_ours = [not guess.needs_reader_options for guess in guesses.values()]
    by_file = guesses_by_file(*text_of(files), files.zone)
    return _schemas(files, fields, {key: guess.shown_type for key, guess in by_file.items() if is_ours[key[1]]})


def declared(
    files: CsvFiles,
    fields: Sequence[StructField],
    declared_fields: Sequence[StructField],
    unparsed: Mapping[str, Sql],
    reading: Reading,
    guess: Guessing,
    detail: Detail,
) -> list[FileSchema]:
    """The schema of each CSV file, for a source that declares a schema.

    A declared column has its declared type in a file where all its cells parse as that type, and is text in any other
    file. `fields` are all the columns in the headers, and `declared_fields` those that the schema names; the rest get
    guessed types. `unparsed` maps a column's name to SQL that is true for a cell that does not parse.
    """
    if detail is Detail.NAMES:
        return _schemas(files, fields, {})
    exceptions: dict[tuple[str, int], DataType] = {}
    if unparsed and not reading.frame.where(reading.malformed.text).isEmpty():
        places = {field.name: place for place, field in enumerate(fields)}
        rows = files.read(with_text(fields, places)).where(f"{RAW_RECORD} IS NULL")
        by_file = rows.select(
            file_of_row(rows).alias("url"), F.array(*(F.expr(each.text) for each in unparsed.values()))
        )
        for url, faults in by_file.distinct().collect():
            exceptions |= {
                (url, places[name]): StringType() for name, fault in zip(unparsed, faults, strict=True) if fault
            }
    typed = [
        field if field in declared_fields else StructField(field.name, guess()[field.name].shown_type)
        for field in fields
    ]
    return _schemas(files, typed, exceptions)


def _schemas(files: CsvFiles, fields: Sequence[StructField], exceptions: Exceptions) -> list[FileSchema]:
    found = []
    for part in files.parts:
        names = csv_header.column_names(part.header) if files.has_header else [field.name for field in fields]
        places = part.places or range(len(names))
        usual = [fields[place].dataType if place < len(fields) else StringType() for place in places]
        types = {url: tuple(map(exceptions.get, [(url, place) for place in places], usual)) for url in part.urls}
        for urls in grouped(types):
            found.append(FileSchema(urls, with_folders(map(StructField, names, types[urls[0]]), files.from_folders)))
    return found
