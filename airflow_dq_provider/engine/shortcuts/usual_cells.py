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
    StringType,
    TimestampNTZType,
    TimestampType,
)

from airflow_dq_provider.checks.sql import FALSE, Sql, all_of, any_of, listed, sql, untrue
from airflow_dq_provider.engine.reading import csv_types
from airflow_dq_provider.engine.reading.csv_types import Guess, guess_from, is_surely_text, kinds_in

FIRST_ROWS = 1000


def _has_at_most(size: int) -> Sql:
    return sql("octet_length(cell) <= {}", size)


_IS_USUAL: dict[DataType, Sql] = {
    IntegerType(): all_of(_has_at_most(9), csv_types.IS_WHOLE),
    LongType(): all_of(_has_at_most(18), csv_types.IS_WHOLE),
    DoubleType(): all_of(csv_types.IS_PLAIN_NUMBER, any_of(_has_at_most(15), csv_types.IS_A_PRINTED_DOUBLE)),
    BooleanType(): csv_types.IS_BOOLEAN,
    DateType(): csv_types.IS_DATE,
}


def _is_usual(guess: Guess, zone: str) -> Sql:
    """True for a cell that leaves a column's guess as it is."""
    if guess.public_type and isinstance(kind := guess.type, DecimalType):
        fits = rf"^-?(0|[1-9]\d{{0,{kind.precision - kind.scale - 2}}})(\.\d{{0,{kind.scale}}})?\z"
        return all_of(_has_at_most(15), sql("cell RLIKE {}", fits))
    if guess.type == TimestampType():
        return all_of(csv_types.IS_TIMESTAMP, Sql("NOT endswith(cell, ' ')"), untrue(csv_types.is_skipped_in(zone)))
    return _IS_USUAL.get(guess.type, FALSE)


def guesses(rows: DataFrame, cells: Mapping[int, Sql], zone: str) -> dict[int, Guess]:
    first = kinds_in(rows.coalesce(1).limit(FIRST_ROWS), cells, zone)
    guessed = {place: guess_from(found) for place, found in first.items()}
    undecided = {place: cell for place, cell in cells.items() if not is_surely_text(first[place])}
    places_of: dict[Sql, list[int]] = defaultdict(list)
    for place in undecided:
        places_of[_is_usual(guessed[place], zone)].append(place)
    is_usual = any_of(*(all_of(sql("place IN ({})", listed(places)), test) for test, places in places_of.items()))
    rest = kinds_in(rows, undecided, zone, is_usual)
    later = {place: guess_from(first[place] + found) for place, found in rest.items()}
    again = {place: cells[place] for place in later if _needs_every_cell(guessed[place], later[place])}
    exact = {place: guess_from(found) for place, found in kinds_in(rows, again, zone).items()}
    return {place: replace(guess, may_be_undecoded=True) for place, guess in guessed.items()} | later | exact


def _needs_every_cell(first: Guess, later: Guess) -> bool:
    """The cells that were passed over could widen a decimal, be too long for a double, or have offsets."""
    if first.known_as == later.known_as or first.known_as == StringType():
        return False
    is_wider = first.type == LongType() and later.known_as == DoubleType()
    return is_wider or isinstance(later.known_as, DecimalType | TimestampNTZType)
