"""Writing values and other people's expressions into Spark SQL."""

from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate

from airflow_dq_provider.checks.sql.tokens import tokens_of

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


def bracketed(sql: str) -> str:
    """SQL as one operand, which cannot reach out of its brackets."""
    depths = [0, *accumulate((token.word == "(") - (token.word == ")") for token in tokens_of(sql))]
    if min(depths) < 0 or depths[-1]:
        raise ValueError("the brackets of its SQL do not match; mend them")
    return f"({sql}\n)" if "--" in sql else f"({sql})"
