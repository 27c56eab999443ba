"""Guessing a text file's types from all of its cells.

Spark's own guess changes values: it reads `01234` as 1234 and `12F` as 12.0, and rounds long amounts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from pyspark.sql import DataFrame, Row, types
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql.columns import MOST_DIGITS
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, listed, present, sql, untrue
from airflow_dq_provider.engine.reading.dataset import FILE
from airflow_dq_provider.engine.reading.text.skipped_hours import is_skipped
from airflow_dq_provider.engine.reading.text.text_files import UNDECODED, file_of_row

FIRST_ROWS = 1000


class _Cell(IntEnum):
    """The kinds into which a CSV cell is classified by its text. A column's type follows from its cells' kinds."""

    INT = auto()
    BIGINT = auto()
    FRACTION = auto()
    FLOAT = auto()  # A number with an exponent, NaN or an infinity, none of which is an exact decimal.
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()  # A date and time with no offset.
    # A time with no offset that never occurred in the zone, such as 02:30 on the day that summer time starts.
    SKIPPED = auto()
    INSTANT = auto()  # A date and time with an offset or a zone.
    UNDECODED = auto()
    TEXT = auto()


# The patterns below use [0-9] and not \d, because on Sail \d also matches the digits of other scripts.
_WHOLE, _DAY = r"^-?(0|[1-9][0-9]*)", r"^[0-9]{4}-[0-9][0-9]?-[0-9][0-9]?"
_PLAIN_NUMBER = r"^-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)"
IS_WHOLE = sql("cell RLIKE {}", rf"{_WHOLE}\z")
IS_PLAIN_NUMBER = sql("cell RLIKE {}", rf"{_PLAIN_NUMBER}\z")
IS_BOOLEAN = sql("cell RLIKE {}", r"^(?i:true|false)\z")
IS_DATE = sql("cell RLIKE {} AND try_cast(cell AS DATE) IS NOT NULL", rf"{_DAY}\z")
IS_TIMESTAMP = sql("cell RLIKE {} AND try_cast(cell AS TIMESTAMP) IS NOT NULL", rf"{_DAY}[T ][0-9][0-9]?:[0-9][0-9]")
_HAS_NO_OFFSET = sql("cell RLIKE {}", r"[T ][0-9:.]++\z")


def is_skipped_in(zone: str) -> Sql:
    return all_of(is_skipped(Sql("try_cast(cell AS TIMESTAMP_NTZ)"), zone), _HAS_NO_OFFSET)


# A placeholder in the SQL `_KIND` below, for the test of whether a time falls in the hour that summer time skips. That
# test depends on the source's time zone, so `_summaries` fills it in.
_IS_SKIPPED = Sql("<is skipped>")
_KIND = sql(
    f"""CASE
    WHEN {{}} THEN CASE
        WHEN octet_length(cell) < 10 OR try_cast(cell AS INT) IS NOT NULL THEN {_Cell.INT}
        WHEN try_cast(cell AS BIGINT) IS NOT NULL THEN {_Cell.BIGINT} ELSE {_Cell.FRACTION} END
    WHEN cell RLIKE {{}} THEN CASE
        WHEN {{}} THEN {_Cell.FRACTION}
        WHEN cell RLIKE {{}} THEN {_Cell.FLOAT}
        WHEN {{}} THEN {_Cell.BOOLEAN}
        WHEN {{}} THEN {_Cell.DATE}
        WHEN {{}} THEN CASE WHEN {{}} THEN {_Cell.SKIPPED} WHEN {{}} THEN {_Cell.TIMESTAMP} ELSE {_Cell.INSTANT} END
        WHEN contains(cell, {{}}) THEN {_Cell.UNDECODED} ELSE {_Cell.TEXT} END
    ELSE {_Cell.TEXT} END""",
    IS_WHOLE,
    # This cheap regex passes only cells that start like a number, a date or a boolean, or that have an undecoded byte.
    # Any other cell is text, with no further tests.
    rf"^([-.0-9]|NaN|Inf|(?i:true|false)\z|[^{UNDECODED}]*+{UNDECODED})",
    IS_PLAIN_NUMBER,
    rf"{_PLAIN_NUMBER}[eE][+-]?0*[12]?[0-9]?[0-9]\z|^(NaN|-?Inf(inity)?)\z|^-?[0-9]\.[0-9]+[eE][+-]?3[0-2][0-9]\z",
    IS_BOOLEAN,
    IS_DATE,
    IS_TIMESTAMP,
    _IS_SKIPPED,
    _HAS_NO_OFFSET,
    UNDECODED,
)
# True for a cell that looks like a double as a program prints it: up to 17 digits, most of them after the point, as in
# 48.053808600000004. Such a cell does not need a decimal type, despite its many digits.
IS_A_PRINTED_DOUBLE = sql(
    "(cell RLIKE {} OR cell RLIKE {} AND octet_length(cell) - IF(startswith(cell, '-'), 1, 0) <= 18)",
    r"^-?0\.0*[0-9]{1,17}\z",
    r"^-?[0-9]+\.[0-9]{10,}\z",
)
_DIGITS = "btrim(regexp_replace({}, '[eE].*|[-.]', ''), '0')"
_MEASURES = (
    "max(octet_length(padded) > octet_length(cell)) AS has_padding",
    # `is_long` says whether reading some cell as a double would lose digits. A double keeps any number of up to 15
    # digits, so only longer cells are tested.
    f"""max(kind <= {_Cell.FRACTION} AND octet_length(cell) > 15 AND NOT {IS_A_PRINTED_DOUBLE.text} AND
        (try_cast(cell AS DECIMAL(38, 20)) IS NULL OR
        {_DIGITS.format("cell")} != {_DIGITS.format("CAST(try_cast(cell AS DOUBLE) AS STRING)")})
    ) AS is_long""",
    f"max(kind = {_Cell.FRACTION} AND octet_length(cell) > 15 AND {IS_A_PRINTED_DOUBLE.text}) AS is_printed",
    f"max(octet_length(IF(kind = {_Cell.FRACTION}, substring_index(cell, '.', 1), cell))) AS digits",
    f"max(IF(kind = {_Cell.FRACTION} AND contains(cell, '.'), length(substring_index(cell, '.', -1)), 0)) AS scale",
)
# A decimal that is guessed for a column such as prices has room for at least this many digits before the point. A guess
# from the first rows then usually fits the larger values in later rows too.
_LEAST_WHOLE_DIGITS = 9
# The types that a column can get, in order of preference, each with the kinds of cell that it can hold. A column gets
# the first type that can hold all of its cells, or else is text. `guess_from` may then turn DOUBLE into a decimal.
_TYPES: list[tuple[set[_Cell], types.DataType]] = [
    (set(), types.StringType()),
    ({_Cell.INT}, types.IntegerType()),
    ({_Cell.INT, _Cell.BIGINT}, types.LongType()),
    ({_Cell.INT, _Cell.BIGINT, _Cell.FRACTION, _Cell.FLOAT}, types.DoubleType()),
    ({_Cell.BOOLEAN}, types.BooleanType()),
    ({_Cell.DATE}, types.DateType()),
    ({_Cell.DATE, _Cell.TIMESTAMP, _Cell.INSTANT}, types.TimestampType()),
    ({_Cell.DATE, _Cell.TIMESTAMP, _Cell.SKIPPED}, types.TimestampNTZType()),
]
# The reader options that change how values are spelled, such as dateFormat, each with the types that it affects. The
# guessing in this module ignores these options, so csv_files.py corrects the guess if a source sets one.
SPELLED_BY = {
    "dateformat": ("date", "timestamp"),
    "timestampformat": ("timestamp",),
    "timestampntzformat": ("timestamp_ntz",),
    "locale": ("decimal",),
    **dict.fromkeys(("nanvalue", "positiveinf", "negativeinf"), ("double",)),
}


@dataclass(frozen=True)
class Guess:
    """The type that was guessed for a column, and what else the guess found out about its cells."""

    type: types.DataType
    has_padding: bool = False  # Whether some cell of the column has spaces around its value.
    may_be_undecoded: bool = True
    # The type that schema rules and written outputs see, if it differs from `type`. A column of prices such as 0.10 has
    # an exact decimal as its `type`, for checks to compute with, and DOUBLE here.
    public_type: types.DataType | None = None
    # Whether the column has this type only because of a reader option such as dateFormat or locale. Its cells must then
    # be converted by a parser that is given the option, and not by a cast.
    needs_reader_options: bool = False
    has_long_numbers: bool = False  # Whether some cell has more digits than a double keeps.
    is_empty: bool = False  # Whether every cell is null.

    @property
    def shown_type(self) -> types.DataType:
        return self.public_type or self.type


# For each column's position, the kinds of cell that were found in it, such as whole numbers and dates. Each kind is a
# row of statistics, such as the most digits in a cell.
Kinds = dict[int, list[Row]]


def kinds_in(rows: DataFrame, cells: Mapping[int, Sql], zone: str, passing_over: Sql = FALSE) -> Kinds:
    """Find in one scan which kinds of cell (whole number, date, text, ...) each column has, with their statistics.

    Cells for which the SQL `passing_over` is true are left out. That SQL can refer to `cell`, the cell's text, and to
    `place`, the position of its column.
    """
    found: Kinds = {place: [] for place in cells}
    for row in _summaries(_cells(rows, cells, passing_over), zone) if cells else ():
        found[row.place].append(row)
    return found


def guesses_by_file(rows: DataFrame, cells: Mapping[int, Sql], zone: str) -> dict[tuple[str, int], Guess]:
    """Guess each column's type in each file separately. The keys are a file's URL and a column's position.

    A column that has only nulls in a file gets no guess for that file.
    """
    found = defaultdict(list)
    for row in _summaries(_cells(rows.withColumn(FILE, file_of_row(rows)), cells, FALSE, FILE), zone):
        found[row[FILE], row.place].append(row)
    return {key: guess_from(kinds) for key, kinds in found.items()}


def guesses_of_arrays(rows: DataFrame, arrays: Sequence[Sql]) -> list[Guess]:
    """Guess the types of several JSON fields of numbers, all in one scan.

    `arrays` has a SQL expression for each field, which gives that field's values in one row as an array of texts.
    """
    places = rows.selectExpr(f"posexplode(array({listed(arrays).text})) AS (place, cells)")
    found = _summaries(places.selectExpr("place", "explode(cells) AS cell").where("cell IS NOT NULL"), "UTC")
    return [guess_from([row for row in found if row.place == place]) for place in range(len(arrays))]


def _cells(rows: DataFrame, cells: Mapping[int, Sql], passing_over: Sql, *keys: str) -> DataFrame:
    return (
        rows.selectExpr(*keys, f"posexplode(array({listed(cells.values()).text})) AS (pos, cell)")
        .selectExpr(*keys, f"element_at(array({listed(cells).text}), pos + 1) AS place", "cell")
        .where(all_of(present(Sql("cell")), untrue(passing_over)).text)
    )


def _summaries(cells: DataFrame, zone: str) -> list[Row]:
    """Classify the texts in the column `cell` as whole numbers, dates and so on, and collect statistics on them.

    The result has a row for each kind of cell and each value of the frame's other columns, such as the file.
    """
    keys = [name for name in cells.columns if name != "cell"]
    kind = _KIND.rewritten({_IS_SKIPPED: is_skipped_in(zone)}.get)
    return (
        # Duplicate cells are removed before they are classified. That is cheaper than running the patterns on every
        # cell, and its shuffle spreads the remaining work over all cores.
        cells.distinct()
        .selectExpr(*keys, "cell AS padded", "trim(cell) AS cell")
        .selectExpr("*", f"{kind.text} AS kind")
        .groupBy(*keys, "kind")
        .agg(*map(F.expr, _MEASURES))
        .collect()
    )


def is_surely_text(found: list[Row]) -> bool:
    """Whether the kinds of cell found so far, such as a date and a number, already force their column to be text."""
    kinds = {row.kind for row in found}
    return not any(kinds <= held for held, _ in _TYPES)


def guess_from(found: list[Row]) -> Guess:
    kinds = {row.kind for row in found}
    data_type = next((data_type for held, data_type in _TYPES if kinds <= held), types.StringType())
    guess = Guess(data_type, any(row.has_padding for row in found), _Cell.UNDECODED in kinds, is_empty=not kinds)
    if data_type != types.DoubleType():
        return guess
    digits, scale = max(row.digits for row in found), max(row.scale for row in found)
    is_exact = _Cell.FLOAT not in kinds and digits + scale <= MOST_DIGITS
    if any(row.is_long for row in found):
        kept = types.DecimalType(digits + scale, scale) if is_exact else types.StringType()
        return replace(guess, type=kept, has_long_numbers=True)
    if not is_exact or any(row.is_printed for row in found):
        return guess
    precision = min(max(digits, _LEAST_WHOLE_DIGITS) + scale, MOST_DIGITS)
    return replace(guess, type=types.DecimalType(precision, scale), public_type=data_type)


def _has_at_most(size: int) -> Sql:
    return sql("octet_length(cell) <= {}", size)


_IS_USUAL: dict[types.DataType, Sql] = {
    types.IntegerType(): all_of(_has_at_most(9), IS_WHOLE),
    types.LongType(): all_of(_has_at_most(18), IS_WHOLE),
    types.DoubleType(): all_of(IS_PLAIN_NUMBER, any_of(_has_at_most(15), IS_A_PRINTED_DOUBLE)),
    types.BooleanType(): IS_BOOLEAN,
    types.DateType(): IS_DATE,
}


def _is_usual(guess: Guess, zone: str) -> Sql:
    """SQL that is true for a cell that clearly fits the type guessed so far for its column.

    The test is cheap, and lets the full scan skip the slower classification of such cells.
    """
    if guess.public_type and isinstance(kind := guess.type, types.DecimalType):
        fits = rf"^-?(0|[1-9][0-9]{{0,{kind.precision - kind.scale - 2}}})(\.[0-9]{{0,{kind.scale}}})?\z"
        return all_of(_has_at_most(15), sql("cell RLIKE {}", fits))
    if guess.type == types.TimestampType():
        return all_of(IS_TIMESTAMP, Sql("NOT endswith(cell, ' ')"), untrue(is_skipped_in(zone)))
    return _IS_USUAL.get(guess.type, FALSE)


def guesses(rows: DataFrame, cells: Mapping[int, Sql], zone: str) -> dict[int, Guess]:
    """Guess each column's type from all of its cells.

    A first guess is made from the first rows. A scan of all rows then examines only the cells that do not fit that
    guess, and corrects it. If the corrected type also depends on the cells that did fit, as a decimal's precision does,
    a last scan examines every cell of that column.
    """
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
    """Whether all of a column's cells must be examined again, because the full scan changed the guess of its type.

    The full scan guessed `later`, but skipped the cells that fitted `first`, the guess from the first rows. Those cells
    may not fit the new type. For example, if BIGINT became DOUBLE, some whole numbers may have more digits than a
    double keeps.
    """
    if first.shown_type == later.shown_type or first.shown_type == types.StringType():
        return False
    is_wider = first.type == types.LongType() and later.shown_type == types.DoubleType()
    return is_wider or isinstance(later.shown_type, types.DecimalType | types.TimestampNTZType)
