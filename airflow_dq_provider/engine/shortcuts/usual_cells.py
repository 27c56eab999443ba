"""Guessing a large CSV's types from its first rows, and then from only those cells that could change the guess."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import (
    BooleanType,
    DataType,
    DateType,
    DecimalType,
    DoubleType,
    IntegerType,
    LongType,
    TimestampType,
)

from airflow_dq_provider.checks.sql import Sql, all_of, any_of, listed, sql
from airflow_dq_provider.engine.reading import csv_types
from airflow_dq_provider.engine.reading.csv_types import Guess, guess_from, is_surely_text, kinds_in

FIRST_ROWS = 1000


def _has_at_most(size: int) -> Sql:
    return sql("octet_length(cell) <= {}", size)


# A cell that leaves a column of the type as it is.
_IS_USUAL: dict[DataType, Sql] = {
    IntegerType(): all_of(_has_at_most(9), csv_types.IS_WHOLE),
    LongType(): all_of(_has_at_most(18), csv_types.IS_WHOLE),
    DoubleType(): all_of(csv_types.IS_PLAIN_NUMBER, any_of(_has_at_most(15), csv_types.IS_A_PRINTED_DOUBLE)),
    BooleanType(): csv_types.IS_BOOLEAN,
    DateType(): csv_types.IS_DATE,
    TimestampType(): all_of(csv_types.IS_TIMESTAMP, Sql("NOT endswith(cell, ' ')")),
}


def guesses(rows: DataFrame, cells: Mapping[int, Sql]) -> dict[int, Guess]:
    first = kinds_in(rows.coalesce(1).limit(FIRST_ROWS), cells)
    guessed = {place: guess_from(found) for place, found in first.items()}
    undecided = {place: cell for place, cell in cells.items() if not is_surely_text(first[place])}
    places_of: dict[DataType, list[int]] = defaultdict(list)
    for place in undecided:
        places_of[guessed[place].type].append(place)
    is_usual = any_of(
        *(
            all_of(sql("place IN ({})", listed(places_of[data_type])), test)
            for data_type, test in _IS_USUAL.items()
            if data_type in places_of
        )
    )
    later = {place: guess_from(first[place] + rest) for place, rest in kinds_in(rows, undecided, is_usual).items()}
    again = {place: cells[place] for place in later if _needs_every_digit(guessed[place].type, later[place].type)}
    exact = {place: guess_from(found) for place, found in kinds_in(rows, again).items()}
    return {place: replace(guess, may_be_undecoded=True) for place, guess in guessed.items()} | later | exact


def _needs_every_digit(first: DataType, later: DataType) -> bool:
    """The cells that were passed over could widen a decimal, or be too long for a double."""
    return (first in _IS_USUAL and isinstance(later, DecimalType)) or (first, later) == (LongType(), DoubleType())
