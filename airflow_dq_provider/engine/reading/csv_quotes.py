"""Finding a CSV's quotes that are never closed. Spark takes all that follows one into a cell, and says nothing."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField

from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, any_of, quoted, sql

NEVER_CLOSED = "open a quote and never close it, which hides the records after them; repair the file"
RUNS_ON_REMEDY = (
    "close the quote that takes in whole records, or if that cell is meant set the option multiLine to true"
)


@dataclass(frozen=True)
class Dialect:
    separator: str = r"[,;\t|]"  # As a pattern, with any padding after it.
    quote: str = '"'
    escape: str = '"'


def may_hide_records(cells: Mapping[str, Sql], last: Collection[str], quote: str) -> Sql:
    """An unclosed quote takes in the rest of the file, or all up to the next quote, and then stays in the cell."""
    return any_of(
        *(
            all_of(TRUE if name in last else sql("startswith({}, {})", cell, quote), _has_a_line_break(cell))
            for name, cell in cells.items()
        )
    )


def unclosed_quotes(lines: DataFrame, dialect: Dialect) -> DataFrame:
    """A row for each, found by following each file's lines in and out of quoted cells.

    Where a line ends is the same wherever it starts, or the same as its start, or the opposite. So whether it ends
    inside a cell follows from the last line of the first kind, and the number of the third kind since.
    """
    quote, escape, separator = re.escape(dialect.quote), re.escape(dialect.escape), dialect.separator
    inside = f"(?:[^{quote}]++|{quote}{quote})*+" if quote == escape else f"(?:[^{quote}{escape}]++|{escape}.?)*+"
    rest_of_cell = f"(?:(?!{separator}).)*+(?>{separator})"
    opens = rf"(?:(?:{quote}{inside}{quote}|(?!{quote})){rest_of_cell})*+{quote}{inside}\z"

    def has(pattern: str) -> Sql:
        return sql("value RLIKE {}", rf"(?s)^\uFEFF?{pattern}")

    stays_in = has(rf"{inside}\z")
    closes = has(rf"{inside}{quote}(?=\s*(?:{separator}|\z))")
    reopens = has(f"{inside}{quote}{rest_of_cell}{opens}")
    # A quote that would end the cell in mid-text opens another, so the line is then read as if it started outside.
    from_inside = sql("IF({}, true, IF({}, {}, {}))", stays_in, closes, reopens, has(opens))
    in_order = "OVER (PARTITION BY file ORDER BY block, line)"
    return (
        lines.selectExpr(
            "value",
            "input_file_name() AS file",
            "input_file_block_start() AS block",
            "monotonically_increasing_id() AS line",
        )
        .where(sql("contains(value, {})", dialect.quote).text)
        .selectExpr(
            *("file", "block", "line"),
            f"{has(opens).text} AS from_outside",
            f"{from_inside.text} AS from_inside",
            f"NOT {any_of(stays_in, closes).text} AS cannot_close",
        )
        .selectExpr("*", f"count_if(from_outside AND NOT from_inside) {in_order} % 2 = 1 AS flipped")
        .selectExpr(
            "*",
            f"coalesce(last(IF(from_outside = from_inside, from_outside != flipped, NULL), true) {in_order}, false)"
            " != flipped AS ends_inside",
        )
        .selectExpr(
            f"cannot_close AND lag(ends_inside, 1, false) {in_order} AS is_cut_short",
            f"ends_inside AND lead(line) {in_order} IS NULL AS reaches_the_end",
        )
        .selectExpr("explode(array(is_cut_short, reaches_the_end)) AS is_unclosed")
        .where("is_unclosed")
    )


def runs_over_records(fields: Sequence[StructField], separator: str) -> Sql:
    """True where a stray quote was closed by another in its column, such as that of `5"`. That is valid CSV.

    The cell gives it away. It reads as the rest of a record, any whole records, and the start of one, and it ends in a
    digit or a separator.
    """
    between = re.escape(separator)
    text = rf"(?:(?!{between})[^\n])*+"
    first_cell = "" if fields[0].dataType == StringType() else r" *-?\d[\d.:TZ+ -]*+"  # A number or a date.

    def more_cells(count: int) -> str:
        return f"(?:{between}{text}){{{count}}}"

    record = rf"(?:{first_cell or text}{more_cells(len(fields) - 1)}\n|\r?\n)"
    tests = []
    for place, field in enumerate(fields):
        # If records start with text, it takes a whole record in the cell and three columns to be sure.
        if field.dataType == StringType() and (first_cell or len(fields) > 2):
            records = f"{record}*+" if first_cell else f"{record}++"
            start = f"{first_cell or text}{more_cells(place)}"
            pattern = rf"^{text}{more_cells(len(fields) - place - 1)}\n{records}{start}(?<=\d|{between})\z"
            cell = Sql(quoted(field.name))
            tests.append(all_of(_has_a_line_break(cell), sql("{} RLIKE {}", cell, pattern)))
    return any_of(*tests)


def _has_a_line_break(cell: Sql) -> Sql:
    return sql("contains({}, {})", cell, "\n")
