"""Writing values, and expressions from other tools' rules, safely into Spark SQL."""

from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate

from airflow_dq_provider.common.sql_tokens import Token, tokens_of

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
    depths = [0, *_bracket_depths(tokens_of(sql))]
    if min(depths) < 0 or depths[-1]:
        raise ValueError("the brackets of its SQL do not match; mend them")
    return f"({sql}\n)" if "--" in sql else f"({sql})"


def all_of(*conditions: str | None) -> str | None:
    """Join with AND the SQL conditions that are given. Returns None if none is."""
    given = [each for each in conditions if each]
    return " AND ".join(map(bracketed, given)) if len(given) > 1 else next(iter(given), None)


def outer_words(tokens: list[Token]) -> list[str]:
    """The word of each SQL token, with "" for tokens inside brackets, so that a search finds only top-level keywords.

    For example, `SELECT f(a) FROM t` gives `["SELECT", "F", "", "", ")", "FROM", "T"]`.
    """
    return ["" if depth else token.word for token, depth in zip(tokens, _bracket_depths(tokens), strict=True)]


def _bracket_depths(tokens: list[Token]) -> list[int]:
    return [*accumulate((token.word in ("(", "[")) - (token.word in (")", "]")) for token in tokens)]
