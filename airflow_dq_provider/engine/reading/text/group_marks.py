"""Finding decimals that Spark would misread because of a misplaced thousands separator, here called a mark.

Spark drops the locale's mark wherever it stands, so that 1,5 is read as 15 in the locale en-US.
"""

from collections.abc import Iterable, Mapping

from pyspark.sql.types import DecimalType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, sql
from airflow_dq_provider.engine.reading.files.nested_types import replaced, retyped, values_of
from airflow_dq_provider.engine.reading.text.text_files import parsed_cell


def has_a_stray_mark(text: Sql, options: Mapping[str, str], marks: str = ",.") -> Sql:
    """SQL that is true if the number in `text` has a thousands separator in the wrong place.

    In en-US that is true for 1,5 and false for 1,500. Groups of two digits may come before the last group, as in
    India's 1,00,000. Each character in `marks` is tested only if the locale in `options` ignores it in numbers.
    """

    def is_stray(mark: str) -> Sql:
        pattern = rf"[{mark}](?!(\d\d[{mark}])*\d{{3}}(?!\d))|^\D*(0|\d{{4,}})?[{mark}]"
        is_dropped = sql("{} <=> 15", parsed_cell(sql("{}", f"1{mark}5"), DecimalType(9, 1), options))
        return all_of(sql("{} RLIKE {}", text, pattern), is_dropped)

    return any_of(*map(is_stray, marks))


def stray_commas(fields: Iterable[StructField], options: Mapping[str, str]) -> tuple[StructType, Sql]:
    """A schema that reads the JSON fields' decimals as text, and SQL that finds a misplaced comma in that text.

    The SQL is true for a record with a decimal such as "1,5" whose comma the locale would drop. Points are not tested,
    because once read as text, the valid number 1.5 cannot be told from "1.5" in quotes.
    """
    alike = retyped(fields, lambda _, kind: DecimalType() if isinstance(kind, DecimalType) else kind)
    test = has_a_stray_mark(Sql("number"), options, ",")
    found = (sql("exists({}, number -> {})", values, test) for values in values_of(alike, DecimalType()).values())
    return replaced(alike, DecimalType(), StringType()), any_of(*found)
