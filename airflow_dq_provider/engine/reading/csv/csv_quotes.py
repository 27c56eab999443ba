"""Finding a CSV's unclosed quotes. After such a quote, Spark silently reads the next records into a single cell."""

import re
from collections.abc import Collection, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import DateType, StringType, StructField, TimestampNTZType, TimestampType

from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, quoted, sql, untrue

NEVER_CLOSED = "open a quote and never close it, which hides the records after them; repair the file"
RUNS_ON_REMEDY = (
    "close the quote that takes in whole records, or if that cell is meant set the option multiLine to true"
)


def may_hide_records(cells: Mapping[str, Sql], last_columns: Collection[str], quote: str) -> Sql:
    """SQL that is true for a record that may have an unclosed quote.

    An unclosed quote makes one cell of the rest of the file, or of everything up to the next quote. So the SQL looks
    for a cell with a line break that either starts with the quote or is last in its record. `last_columns` names the
    columns that come last.
    """
    return any_of(
        *(
            all_of(TRUE if name in last_columns else sql("startswith({}, {})", cell, quote), _has_a_line_break(cell))
            for name, cell in cells.items()
        )
    )


def unclosed_quotes(lines: DataFrame, separator: str, quote: str, escape: str) -> DataFrame:
    """A frame with a row for each unclosed quote in `lines`, the raw lines of CSV files. Its `file` is the URL.

    `separator` is a regular expression for the separator and any padding after it.

    The query works out whether each line ends inside a quoted cell, which depends on whether the line started inside
    one. Each line is therefore tested under both assumptions. If the two answers agree, the line decides the state by
    itself. If not, it either keeps the previous state or flips it. Window functions then find the last deciding line,
    and count the flips since.
    """
    has_a_quote = sql("contains(value, {})", quote)
    quote, escape = re.escape(quote), re.escape(escape)
    inside = f"(?:[^{quote}]++|{quote}{quote})*+" if quote == escape else f"(?:[^{quote}{escape}]++|{escape}.?)*+"
    rest_of_cell = f"(?:(?!{separator}).)*+(?>{separator})"
    opens = rf"(?:(?:{quote}{inside}{quote}|(?!{quote})){rest_of_cell})*+{quote}{inside}\z"

    def has(pattern: str) -> Sql:
        return sql("value RLIKE {}", rf"(?s)^\uFEFF?{pattern}")

    stays_in = has(rf"{inside}\z")
    closes = has(rf"{inside}{quote}(?=\s*(?:{separator}|\z))")
    reopens = has(f"{inside}{quote}{rest_of_cell}{opens}")
    # `from_inside` says whether a line that starts inside a quoted cell also ends inside one. A quote closes that cell
    # only if a separator or the end of the line follows. A quote before other text probably opens a new cell, so such a
    # line is judged as if it had started outside quotes.
    from_inside = sql("IF({}, true, IF({}, {}, {}))", stays_in, closes, reopens, has(opens))
    in_order = "OVER (PARTITION BY file ORDER BY block, line)"
    return (
        lines.selectExpr(
            "value",
            "input_file_name() AS file",
            "input_file_block_start() AS block",
            "monotonically_increasing_id() AS line",
        )
        .where(has_a_quote.text)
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
            "file",
            f"cannot_close AND lag(ends_inside, 1, false) {in_order} AS is_cut_short",
            f"ends_inside AND lead(line) {in_order} IS NULL AS reaches_the_end",
        )
        .selectExpr("file", "explode(array(is_cut_short, reaches_the_end)) AS is_unclosed")
        .where("is_unclosed")
    )


def runs_over_records(fields: Sequence[StructField], separator: str, *, is_padded: bool) -> Sql:
    """SQL that is true for a record in which a stray quote has swallowed other records.

    For example, the two lines `1,"pipe` and `2,bolt 5"` are valid CSV for one record, whose second cell has two lines.
    Only that cell's text shows the fault: it looks like the end of one record and the start of another, perhaps with
    whole records between, and it ends in a digit or a separator. An address of several lines can look the same. So the
    cell must also hold a whole record, or its last line must start like the record itself, as `2` follows `1` here.

    `is_padded` says that the file has a space after each separator.
    """
    if len(fields) < 2:
        return FALSE
    between = re.escape(separator)
    # `text` matches one cell: anything up to the next separator or line break. Lookahead is used only for a separator
    # of several characters, because Sail's patterns have no lookahead. Sail accepts no such separator anyway.
    text = rf"[^{between}\n]*+" if len(separator) == 1 else rf"(?:(?!{between})[^\n])*+"
    has_text_key = fields[0].dataType == StringType()
    # The pattern for a record's first cell. If the first column is not text, that cell must look like a number or a
    # date.
    first_cell = text if has_text_key else r" *-?\d[\d.:/TZ+ -]*+"

    def more_cells(count: int) -> str:
        return f"(?:{between}{text}){{{count}}}"

    records = rf"(?:{first_cell}{more_cells(len(fields) - 1)}\n|\r?\n)*+"
    tests = []
    for place, field in enumerate(fields):
        if field.dataType != StringType():
            continue
        cell = Sql(quoted(field.name))
        rest, start = text + more_cells(len(fields) - place - 1), first_cell + more_cells(place)
        reads_as_records = all_of(
            _matches(cell, rf"^{rest}\n{records}{start}\z"), _matches(cell, rf"(?:\d|{between})\z")
        )
        # Tell swallowed records from prose of several lines. Prose has a space after its commas, so a separator with no
        # space after it suggests a record. The test is skipped if the file itself has a space after each separator.
        line_start = r"\n" if place else r"(?:^|\n)"
        is_no_prose = TRUE if is_padded else _matches(cell, rf"{line_start}{text}{between}(?:[^ ]|\z)")
        own_key = sql("substring_index(CAST({} AS STRING), {}, 1)", Sql(quoted(fields[0].name)), separator)
        last_key = sql("trim(substring_index(substring_index({}, {}, -1), {}, 1))", cell, "\n", separator)
        has_a_record = _matches(cell, r"\n(?:[^\r\n]|\r[^\n])[^\n]*+\n")
        if has_text_key and len(fields) == 2:
            # In a table of two text columns, any line of prose with one separator looks like a record, so more evidence
            # is needed. If the record's first cell has a digit, as in `A1`, the last line of the quoted cell must start
            # with a value that has one too.
            has_a_record = all_of(has_a_record, any_of(untrue(_matches(own_key, r"\d")), _matches(last_key, r"\d")))
        is_evident = any_of(has_a_record, _are_neighbours(own_key, last_key, fields[0]))
        # IF keeps Spark from running the costly patterns on a cell with no line break, which cannot hold other records.
        tests.append(
            sql("IF({}, {}, false)", _has_a_line_break(cell), all_of(reads_as_records, is_no_prose, is_evident))
        )
    return any_of(*tests)


def _are_neighbours(key: Sql, other: Sql, column: StructField) -> Sql:
    """SQL that is true if `key` and `other` look like the first cells of two neighbouring records.

    Examples are 1041 and 1042, or B12 and B13. In a column of dates, any two dates qualify.
    """
    if isinstance(column.dataType, DateType | TimestampType | TimestampNTZType):
        return _matches(other, r"^\d+[-/.]\d+[-/.]\d")

    def shape(text: Sql) -> Sql:
        """SQL that reduces a value to a pattern, to compare it with others: B12 and C7 both become A9.

        Each number or hexadecimal id becomes 9, and each capital letter becomes A.
        """
        numbered = sql("regexp_replace({}, {}, '9')", text, r"[0-9a-fA-F]{8}[0-9a-fA-F-]*+|\d++")
        return sql("regexp_replace({}, {}, 'A')", numbered, r"\p{Lu}")

    # All whole numbers have the same pattern, so a house number in an address would pass for a record's id. Two whole
    # numbers therefore count as neighbouring ids only if they differ by at most 1, or if both have the same number of
    # digits, four or more.
    are_close = any_of(
        sql("abs(try_cast({} AS DOUBLE) - try_cast({} AS DOUBLE)) <= 1", key, other),
        all_of(sql("length({}) > 3", key), sql("length({}) = length({})", key, other)),
    )
    return all_of(sql("{} = {}", shape(key), shape(other)), any_of(untrue(_matches(key, r"^\d+\z")), are_close))


def _matches(text: Sql, pattern: str) -> Sql:
    return sql("{} RLIKE {}", text, pattern)


def _has_a_line_break(cell: Sql) -> Sql:
    return sql("contains({}, {})", cell, "\n")
