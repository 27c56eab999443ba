"""Writing values, and expressions from other tools' rules, safely into Spark SQL."""

from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate

from airflow_dq_provider.common.sql_tokens import tokens_of

Value = bool | int | float | Decimal | str | date


def literal(value: Value | None) -> str:
    """The value as a Spark SQL literal, in a readable form, since people will edit the imported rule."""
    match value:
        case None:
            return "NULL"
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case str():  # Spark substitutes ${name} even inside a string literal, so the $ is escaped.
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{") + "'"
    return str(value)


def bracketed(sql: str) -> str:
    """Wrap SQL in brackets so that it can be used as one operand of a larger expression.

    Raises ValueError for SQL with unbalanced brackets, such as `1) OR (true`, which would break out of them.
    """
    depths = [0, *accumulate((token.word == "(") - (token.word == ")") for token in tokens_of(sql))]
    if min(depths) < 0 or depths[-1]:
        raise ValueError("the brackets of its SQL do not match; mend them")
    return f"({sql}\n)" if "--" in sql else f"({sql})"
