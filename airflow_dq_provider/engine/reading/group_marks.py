"""Commas and points that Spark drops from a decimal, because its locale groups digits with them.

Spark drops such a mark wherever it stands, so that 1,5 is 15 in the locale en-US.
"""

from collections.abc import Iterable, Mapping

from pyspark.sql.types import DecimalType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, sql
from airflow_dq_provider.engine.reading.nested_types import replaced, retyped, values_of
from airflow_dq_provider.engine.reading.text_files import parsed_cell


def has_a_stray_mark(text: Sql, options: Mapping[str, str], marks: str = ",.") -> Sql:
    """SQL that is true for a number in which the locale would drop one of `marks` that groups no thousands.

    Groups of two digits may come before the last group, as in India's 1,00,000.
    """

    def is_stray(mark: str) -> Sql:
        pattern = rf"[{mark}](?!(\d\d[{mark}])*\d{{3}}(?!\d))|^\D*(0|\d{{4,}})?[{mark}]"
        is_dropped = sql("{} <=> 15", parsed_cell(sql("{}", f"1{mark}5"), DecimalType(9, 1), options))
        return all_of(sql("{} RLIKE {}", text, pattern), is_dropped)

    return any_of(*map(is_stray, marks))


def stray_commas(fields: Iterable[StructField], options: Mapping[str, str]) -> tuple[StructType, Sql]:
    """The JSON fields with their decimals as text, and SQL on those that is true for a record with a stray comma.

    Points are not tested, because as text the sound number 1.5 cannot be told from "1.5" in quotes.
    """
    alike = retyped(fields, lambda _, kind: DecimalType() if isinstance(kind, DecimalType) else kind)
    test = has_a_stray_mark(Sql("number"), options, ",")
    found = (sql("exists({}, number -> {})", values, test) for values in values_of(alike, DecimalType()).values())
    return replaced(alike, DecimalType(), StringType()), any_of(*found)
