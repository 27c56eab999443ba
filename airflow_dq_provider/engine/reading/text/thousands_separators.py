"""Finding decimals that Spark would misread because of a misplaced thousands separator.

Spark drops the locale's thousands separator wherever it stands, so that 1,5 is read as 15 in the locale en-US.
"""

from collections.abc import Iterable, Mapping

from pyspark.sql.types import DecimalType, StringType, StructField, StructType

from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, sql
from airflow_dq_provider.engine.reading.files.nested_types import replaced, retyped, values_of
from airflow_dq_provider.engine.reading.text.text_files import parsed_cell


def has_a_stray_separator(text: Sql, options: Mapping[str, str], separators: str = ",.") -> Sql:
    """SQL that is true if the number in `text` has a thousands separator in the wrong place.

    In en-US that is true for 1,5 and false for 1,500. India's 1,00,000 is accepted too. Of the characters in
    `separators`, only those that the locale in `options` uses to group thousands are tested.
    """

    def is_stray(separator: str) -> Sql:
        pattern = rf"[{separator}](?!(\d\d[{separator}])*\d{{3}}(?!\d))|^\D*(0|\d{{4,}})?[{separator}]"
        is_dropped = sql("{} <=> 15", parsed_cell(sql("{}", f"1{separator}5"), DecimalType(9, 1), options))
        return all_of(sql("{} RLIKE {}", text, pattern), is_dropped)

    return any_of(*map(is_stray, separators))


def stray_commas(fields: Iterable[StructField], options: Mapping[str, str]) -> tuple[StructType, Sql]:
    """Prepare a search of JSON records for decimals such as "1,5", whose comma the locale would drop.

    Returns a schema that reads the decimals in `fields` as text, and SQL that is true for a record with such a comma. A
    misplaced point is not searched for: as text, the valid JSON number 1.5 looks the same as the string "1.5".
    """
    alike = retyped(fields, lambda _, kind: DecimalType() if isinstance(kind, DecimalType) else kind)
    test = has_a_stray_separator(Sql("number"), options, ",")
    found = (sql("exists({}, number -> {})", values, test) for values in values_of(alike, DecimalType()).values())
    return replaced(alike, DecimalType(), StringType()), any_of(*found)
