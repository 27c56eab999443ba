"""Ending a rule's scan at a row that cannot be judged correctly. The rule's result is then an error with a remedy."""

from enum import Enum

from airflow_dq_provider.checks.sql.tree import Sql, sql

USE_JAVA = "run this rule on Spark with Java"


class Refusal(Enum):
    """The errors that a check's SQL can raise on a row that it cannot judge correctly.

    The SQL raises the member's name. The engine finds that name in Spark's error, and shows the user the member's
    value.
    """

    DQ_REGEX_TOO_DEEP = (
        "a regular expression repeats a group more often on some long value than Java's stack allows; "
        "repeat a class, as in [ab]*, or make the group possessive, as in (a|b)*+"
    )
    DQ_TEXT_WITHOUT_ORDER = (
        "row_condition: it compares text that is neither a plain number nor an ISO date; "
        "write the condition in Spark SQL, and parse the text there, as with to_date or to_number"
    )
    DQ_SAIL_NUMBER = (
        "Sail cannot give Spark's answer for some number, such as the text 1d, or a sum of "
        f"more than 38 digits; leave such rows out with a row_condition, or {USE_JAVA}"
    )
    DQ_SAIL_FAR_TIME = (
        f"Sail cannot give Spark's answer for a time after 2099 outside UTC; set time_zone to UTC, or {USE_JAVA}"
    )
    DQ_SAIL_WORD_BOUNDARY = (
        r"Sail cannot give Spark's answer for \b in text with letters beyond ASCII; "
        f"write a class for it, or {USE_JAVA}"
    )
    DQ_TYPE_THAT_SPARK_LACKS = (
        "it uses a Parquet column of a type that Spark lacks, such as FLOAT16, UUID or TIME; "
        "write that column in another type, or declare a schema without it"
    )

    @property
    def test(self) -> Sql:
        """SQL that raises this error, typed as a boolean so that it can replace a row's test."""
        return sql("CAST(raise_error({}) AS BOOLEAN)", self.name)
