"""Writing values into Spark SQL, and looking at SQL that others wrote."""

from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate
from re import Match

from airflow_dq_provider.checks.guard import QUOTED_OR_COMMENT

Value = bool | int | float | Decimal | str | date


def literal(value: Value | None) -> str:
    """As a person would write it, since the rule is stored for people to edit."""
    match value:
        case None:
            return "NULL"
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case str():  # Spark fills in ${name} even between quotes.
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{") + "'"
    return str(value)


def code_of(sql: str) -> str:
    """The text at the same length, with strings and comments blanked and quoted names as `___`."""

    def blank(found: Match[str]) -> str:
        return ("_" if found[0].startswith("`") else " ") * len(found[0])

    return QUOTED_OR_COMMENT.sub(blank, sql)


def bracketed(sql: str) -> str:
    """SQL as one operand, which cannot reach out of its brackets."""
    depths = [0, *accumulate((char == "(") - (char == ")") for char in code_of(sql))]
    if min(depths) < 0 or depths[-1]:
        raise ValueError("the brackets of its SQL do not match; mend them")
    return f"({sql}\n)" if "--" in sql else f"({sql})"
