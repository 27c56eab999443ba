"""Finding quotes in a CSV that are never closed. Spark silently reads the records after one into a single cell."""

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
    """The characters with which a CSV file separates, quotes and escapes its cells."""

    separator: str = r"[,;\t|]"  # A regular expression for the separator and any padding after it.
    quote: str = '"'
    escape: str = '"'


def may_hide_records(cells: Mapping[str, Sql], last_columns: Collection[str], quote: str) -> Sql:
    """SQL that is true for a record that an unclosed quote may have produced.

    Such a quote takes in the rest of the file, or everything up to the next quote. The cell then has a line break, and
    either still starts with the quote or is in one of `last_columns`.
    """
    return any_of(
        *(
            all_of(TRUE if name in last_columns else sql("startswith({}, {})", cell, quote), _has_a_line_break(cell))
            for name, cell in cells.items()
        )
    )


def unclosed_quotes(lines: DataFrame, dialect: Dialect) -> DataFrame:
    """A row for each unclosed quote, found by tracking whether each line of a file ends inside a quoted cell.

    A line can act on that state in three ways: set it regardless of the state before, keep it, or flip it. The state
    after a line therefore follows from the last line that set it and the number of flips since, which window functions
    can compute.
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
    # A quote in the middle of a cell's text is taken to open a new cell, not to close the open one. Such a line is read
    # as if it had started outside quotes.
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
    """SQL that is true where a stray quote was closed by a later one in its column, such as the inch mark of `5"`.

    That is valid CSV, so only the cell's content shows the fault. The content reads as the rest of one record, any
    number of whole records and the start of another, and it ends in a digit or a separator.
    """
    between = re.escape(separator)
    text = rf"(?:(?!{between})[^\n])*+"
    # If the first column is not text, a record starts with a number or a date.
    first_cell = "" if fields[0].dataType == StringType() else r" *-?\d[\d.:TZ+ -]*+"

    def more_cells(count: int) -> str:
        return f"(?:{between}{text}){{{count}}}"

    record = rf"(?:{first_cell or text}{more_cells(len(fields) - 1)}\n|\r?\n)"
    tests = []
    for place, field in enumerate(fields):
        # Prose can look like records that start with text. Such a table therefore needs at least three columns, and a
        # whole record inside the cell, before the cell counts as a fault.
        if field.dataType == StringType() and (first_cell or len(fields) > 2):
            records = f"{record}*+" if first_cell else f"{record}++"
            start = f"{first_cell or text}{more_cells(place)}"
            pattern = rf"^{text}{more_cells(len(fields) - place - 1)}\n{records}{start}(?<=\d|{between})\z"
            cell = Sql(quoted(field.name))
            tests.append(all_of(_has_a_line_break(cell), sql("{} RLIKE {}", cell, pattern)))
    return any_of(*tests)


def _has_a_line_break(cell: Sql) -> Sql:
    return sql("contains({}, {})", cell, "\n")
