"""The expressions by which checks sort a column, which for text may mean parsing it first.

A file's column of numbers is read as text if one cell holds a word. Sorted as text, 10 would come before 9.
"""

from airflow_dq_provider.checks.measures.kinds import Aggregate, Asking, Count
from airflow_dq_provider.checks.sql.columns import DOUBLE, ORDERED, TIMESTAMP, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import with_one_nan
from airflow_dq_provider.checks.sql.numeric_text import exact_key
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.tree import Sql, all_of, only, present, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import has_real_text
from airflow_dq_provider.common.errors import RuleError

_HEX_ID = r"^\p{XDigit}{8}-?(?:\p{XDigit}{4}-?){3}\p{XDigit}{12,}\z"
# Matches text with several numbers that still sorts correctly, because the largest unit comes first, as in 2024/01/31
# or 08:30:00.
_LARGEST_FIRST = r"^(?:\D*\d{4}(?:[-/._ :TQW]{1,2}\d+){1,7}|\d\d:\d\d(?::\d\d)?(?:\.\d+)?)\z"
_NAMES_A_TIME = (
    r"(?i)(?:^|[^a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|[ap]m)"
    r"(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber|(?:s|nes|rs|ur)?day)?(?:[^a-z]|\z)"
)


def sort_key(column: Value, rows: Sql) -> Asking[Sql]:
    """The expression to sort a column by, which is usually the column itself.

    A text column in which at least half of the values are numbers, or ISO dates, is parsed. Its other values become
    NULL.
    """
    if column.kind is not Kind.TEXT:
        return with_one_nan(column)
    moment = column.cast(TIMESTAMP)
    values, numbers, moments = yield (
        Count(all_of(rows, has_real_text(column))),
        Count(all_of(rows, present(column.cast(DOUBLE)))),
        Count(all_of(rows, present(moment))),
    )
    if 2 * numbers >= values:
        return exact_key(column)
    return moment if 2 * moments >= values else column


def row_order(column: Value, rows: Sql, kwarg: str = "order_by") -> Asking[Sql]:
    """The expression to sort by for a column that a rule names in `kwarg`, such as `order_by`.

    Text that is neither numbers nor ISO dates is sorted alphabetically if that is safe, as for words and for codes of
    one width such as ORD-0042. For other text, such as 12/31/2023, RuleError is raised.
    """
    column.require(*ORDERED, Kind.TEXT, Kind.BOOLEAN, Kind.BINARY, needs="values that have an order, for order_by")
    key = yield from sort_key(column, rows)
    if key is not column or column.kind is not Kind.TEXT:
        return key
    texts = all_of(rows, has_real_text(column), untrue(matches(column, _HEX_ID)))
    numbered = all_of(texts, matches(column, r"\d"))
    length = only(sql("length({})", column.spelled()), numbered)
    values, times, several_numbers, widths_differ = yield (
        Count(texts),
        Count(all_of(texts, matches(column, _NAMES_A_TIME))),
        Count(all_of(texts, matches(column, r"\d\D+\d"), untrue(matches(column, _LARGEST_FIRST)))),
        Aggregate(sql("min({0}) < max({0})", length)),
    )
    if several_numbers or widths_differ or 2 * times > values:
        raise RuleError(
            f"{kwarg}: {column.label} is text with numbers or dates in it, which the alphabet would put in a wrong "
            "order; give the source a schema and a format for it, or parse it in a query"
        )
    return column
