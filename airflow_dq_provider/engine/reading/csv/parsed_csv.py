"""Presenting cells that were parsed in Python, from a workbook or from a CSV on Sail, as `CsvFiles`.

The code that guesses the types of a CSV that Spark has read then works on these cells too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from airflow_dq_provider.engine.reading.csv.csv_records import CsvFiles, Part, of_parts
from airflow_dq_provider.engine.reading.dataset import FILE
from airflow_dq_provider.engine.reading.files.fetched_files import frame_of, positions
from airflow_dq_provider.engine.reading.files.folder_columns import folder_columns
from airflow_dq_provider.engine.reading.text.text_files import POSITION
from airflow_dq_provider.settings.sources import Source


@dataclass(frozen=True)
class Sheet:
    """The header and text cells of one file that was parsed in Python: a workbook's sheet, or a CSV file on Sail."""

    url: str
    header: list[str]  # The header's names, with `_c0` and so on for empty cells, as in Spark.
    options: dict[str, str]
    columns: Sequence[Any]  # The data, column by column: each a list or Arrow array of text and nulls.
    is_multiline: bool = False  # Whether a quoted cell has a line break.


def as_csv_files(spark: SparkSession, source: Source, sheets: Iterable[Sheet]) -> CsvFiles | None:
    """Make `CsvFiles` of files that were parsed in Python, with one DataFrame for each distinct header.

    None if `sheets` is empty.
    """
    by_header: dict[tuple[str, ...], list[Sheet]] = {}
    for sheet in sheets:
        by_header.setdefault(tuple(sheet.header), []).append(sheet)
    every = [sheet for alike in by_header.values() for sheet in alike]
    folders = folder_columns(source, [sheet.url for sheet in every])
    multiline = {"multiline": str(any(sheet.is_multiline for sheet in every)).lower()}
    # `constants` are the extra columns that have one value for a whole file: the partition columns, and the file's URL.
    # The URL makes every row larger, so it is left out if there is only one file.
    constants = [*(field.name for field in folders.fields), *([FILE] if len(every) > 1 else [])]
    places = {url: place for place, url in enumerate(sorted(sheet.url for sheet in every))}

    def columns_of(sheet: Sheet) -> list[Any]:
        count, values = len(sheet.columns[0]), [*folders.values[sheet.url], sheet.url][: len(constants)]
        return [*sheet.columns, *([value] * count for value in values), positions(places[sheet.url], count)]

    parts = []
    for header, alike in by_header.items():
        names = [*(f"{FILE}_cell_{place}" for place in range(len(header))), *constants]
        schema = StructType([*(StructField(name, StringType()) for name in names), POSITION])
        cells = frame_of(spark, schema, [*map(columns_of, alike)])
        parts.append(
            Part(tuple(sheet.url for sheet in alike), [*header], alike[0].options | multiline, {}, cells=cells)
        )
    return of_parts(spark, source, parts, folders.fields)
