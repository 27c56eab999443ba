"""Turning the partition that a run checks into a condition on rows, or into the name of a folder."""

import re
from datetime import datetime
from pathlib import Path

from dateutil.relativedelta import relativedelta
from pyspark.sql import SparkSession

from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import MOMENTS, STRING, Kind, Value
from airflow_dq_provider.checks.sql.strftime import directives, follows_format
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, all_of, any_of, is_null, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS, among
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files.folder_columns import NULL_FOLDER
from airflow_dq_provider.engine.runtime.session import has_local_paths
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.settings.sources import partition_folder

# The texts that count as null in a partition column. Tools write them in place of a missing date: DuckDB has named such
# a folder `day=NULL`, and Python code that formats a missing value gives `None`, `NaT` or `nan`.
NULL_TEXTS = (*NULL_WORDS, "NaT", "nan")

_DAY = relativedelta(days=1)
_SPANS = {
    "S": relativedelta(seconds=1),
    "M": relativedelta(minutes=1),
    "H": relativedelta(hours=1),
    "dj": _DAY,
    "mbB": relativedelta(months=1),
    "Yy": relativedelta(years=1),
}
# Matches the letters of a strftime format whose values sort in time order, such as `Ymd` for %Y-%m-%d. Such a format
# has only numbers, with the largest unit first.
_LARGEST_FIRST = re.compile(r"[Yy](m(d(H(MS?)?)?)?|j(H(MS?)?)?|[UW])?|GV?")

# Globs for the values in folder names that are no date. Each applies to the strftime formats that its key matches. A
# glob lets Spark find such folders without listing the files of all the others.
_STARTS_WITH_A_NUMBER = "%[YyGmdjH]"
_NO_DATES = {
    _STARTS_WITH_A_NUMBER: ["[!0-9]*"],
    "%Y-%m": ["????-00*", "????-1[3-9]*", "????-[2-9][0-9]*"],
    "%Y-%m-%d": [f"????-{each}*" for each in ("??-00", "??-3[2-9]", "??-[4-9][0-9]", "02-3[01]", "0[469]-31", "11-31")],
}


def rows_in(partition: Partition, table: Table) -> Sql:
    """SQL that is true for the partition's rows.

    It uses plain comparisons, so that Spark and a metastore can skip the other partitions.
    """
    if partition.is_null:
        formats = ((table.plain_column(part.column), part.format) for part in partition.parts)
        no_dates = (_is_no_date(column.spelled(), spelling) for column, spelling in formats if column.kind is Kind.TEXT)
        return any_of(rows_with_a_null(partition, table), *no_dates)
    tests = []
    for part in partition.parts:
        column = table.plain_column(part.column)
        if column.kind in MOMENTS:
            start, span = period_of(part)
            test = Bounds(start, start + span, strict_high=True).test(column, table.zone)
        else:
            test = among(column, [part.value], table.zone)
        if test is FALSE:
            raise RuleError(f"{column.label} is {column.type.name}, so never {part.value!r}; correct partition_format")
        tests.append(test)
    return all_of(*tests)


def rows_with_a_null(partition: Partition, table: Table) -> Sql:
    """SQL that is true for the rows that have a null, or a word such as `NULL`, in one of the partition's columns."""
    columns = [table.plain_column(part.column) for part in partition.parts]
    texts = [column for column in columns if column.kind is Kind.TEXT]
    # Each word gets a comparison of its own. A format may skip files for an IN by the range from its least to its
    # greatest value, and this range would include every date.
    words = (among(column, [word], table.zone) for column in texts for word in NULL_TEXTS)
    return any_of(*map(is_null, columns), *words)


def _is_no_date(text: Value, spelling: str) -> Sql:
    """SQL that is true for text that the strftime format `spelling` gives for no date, such as `unknown`."""
    used = set(directives(spelling))
    if used.isdisjoint("Yy"):  # Without a year, 29 February would be judged as of 1900, which had none.
        fits = follows_format(text.derived(STRING, "concat('2000/', {})"), f"%Y/{spelling}")
    else:
        fits = follows_format(text, spelling)
    if not fits:  # SQL cannot parse this format, such as one with a week's number, so only its start is tested.
        return sql("(ascii({}) NOT BETWEEN 48 AND 57)", text) if re.match(_STARTS_WITH_A_NUMBER, spelling) else FALSE
    # Parsing accepts `2024-1-5`, but a run looks only for `2024-01-05`. Where all dates are equally long, the length
    # tells the two apart.
    if used.isdisjoint("ABz"):
        fits = all_of(fits, sql("(length({}) = {})", text, len(datetime.max.strftime(spelling))))  # noqa: DTZ901
    return untrue(fits)


def folders_of(partition: Partition) -> list[str]:
    """A list with the partition's folder under a table's path, such as ["year=2024/month=01"].

    For the null partition (the rows with a null, or with text that is no date, in a partition column), the list has one
    glob for each partition column, since any of them could be the null one.
    """
    parts = partition.parts
    if not partition.is_null:
        return ["/".join(partition_folder(part.column, part.value) for part in parts)]
    return ["*/" * depth + f"{{{','.join(_folders_of_no_date(part))}}}" for depth, part in enumerate(parts)]


def _folders_of_no_date(part: Partition) -> list[str]:
    globs = [glob for start, some in _NO_DATES.items() if re.match(start, part.format) for glob in some]
    words = [partition_folder(part.column, text) for text in (NULL_FOLDER, *NULL_TEXTS)]
    return [*words, *(partition_folder(part.column, "") + glob for glob in globs)]


def is_missing_here(spark: SparkSession, table_path: str, folder: str) -> bool:
    """Whether a table is on this machine and lacks `folder`, one of the names or globs that `folders_of` gives.

    Spark takes far longer than Python to find that a folder is missing, and logs a stack trace. That case is common:
    many tables have no partition folders, and most have none for the null partition.
    """
    root = Path(table_path)
    if not (has_local_paths(spark) and root.is_absolute() and root.is_dir()):
        return False
    # Python's globs have no `{a,b}`, so each choice is tried by itself.
    start, _, choices = folder.removesuffix("}").partition("{")
    return not any(any(root.glob(start + choice)) for choice in choices.split(","))


def rows_before(partition: Partition, table: Table) -> Sql | None:
    """The SQL test for the rows of partitions before this one.

    The result is None if the partition values do not sort by time, as with the text `31/01/2024`.
    """
    # Rows whose partition column is null are treated as the latest, so all other rows come before them.
    if partition.is_null:
        return untrue(rows_in(partition, table))
    parts = sorted(partition.parts, key=lambda part: "YyGmdjHMS".find(directives(part.format)[0]))
    columns = [table.plain_column(part.column) for part in parts]
    used = "".join(directive for part in parts for directive in directives(part.format))
    if not any(column.kind in MOMENTS for column in columns) and not _LARGEST_FIRST.fullmatch(used):
        return None
    before = FALSE
    for part, column in zip(reversed(parts), reversed(columns), strict=True):
        if column.kind in MOMENTS:
            is_less = Bounds(None, period_of(part)[0], strict_high=True).test(column, table.zone)
        elif part.value.isdecimal():
            # Digits are compared as numbers, so that month 9 is before month 10 whether or not it is written as 09.
            is_less = sql("(try_cast({} AS BIGINT) < {})", column, int(part.value))
        else:
            is_less = sql("({} < {})", column.as_text(), part.value)
        before = any_of(is_less, all_of(rows_in(part, table), before))
    return before


def output_folder(partition: Partition, table: Table) -> tuple[str, list[str]]:
    """The folder, such as `day=2024-01-31`, in which to write this partition's rows in an output.

    Also returns the columns whose exact values a reader can get back from that folder's name.
    """
    names, implied = [], []
    for part in partition.parts:
        column = table.plain_column(part.column)
        is_one_day = column.kind is Kind.DATE and period_of(part)[1] == _DAY
        if len(column.path) == 1 and (is_one_day or column.kind not in MOMENTS):
            names.append(partition_folder(column.path[0], str(period_of(part)[0].date()) if is_one_day else part.value))
            implied.append(column.path[0])
        else:
            # The column is nested, or has many values in one partition, as a timestamp has in a day. The folder is then
            # named `dq_<column>`, so that readers do not take its value for the column's.
            names.append(partition_folder(f"dq_{column.path[-1]}", part.value))
    return "/".join(names), implied


def period_of(part: Partition) -> tuple[datetime, relativedelta]:
    """The start and length of the period that a partition's value names, such as one month for `2024-01`."""
    used = set(directives(part.format))
    if used.isdisjoint("Yy") or not used <= set("".join(_SPANS)):
        raise RuleError(f"partition_format {part.format!r} names no period of {part.column!r}; use one like %Y-%m-%d")
    span = next(span for letters, span in _SPANS.items() if not used.isdisjoint(letters))
    return datetime.strptime(part.value, part.format), span  # noqa: DTZ007
