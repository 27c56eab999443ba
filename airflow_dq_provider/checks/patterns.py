"""Regular expressions and LIKE patterns."""

import re
import warnings
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from airflow_dq_provider.checks.columns import Value
from airflow_dq_provider.checks.sql import Sql, literal, sql

_FAULTS_IN_JAVA_TOO = ("unterminated character set", "missing ), unterminated", "unbalanced paren", "nothing to repeat")
_READ_OTHERWISE_BY_JAVA = re.compile(r"\\[Qc]|\(\?[a-zA-Z-]*x|\[[^\]]*\[|[\^$bB][*+?{]|^\{")


@dataclass(frozen=True, kw_only=True)
class Pattern(Sql):
    """The Java regular expression is found somewhere in `args[0]`."""

    regex: str


def matches(value: Value, regex: str) -> Sql:
    return Pattern("({} RLIKE {})", (value.as_text(), literal(regex)), regex=regex)


def is_like(value: Value, pattern: str, escape: str | None) -> Sql:
    """Without `escape` no character escapes, as in standard SQL."""
    escaped = f"{re.escape(escape)}(.?)" if escape else "(?!)(.)"

    def for_spark(found: re.Match[str]) -> str:
        character = found[1] or found[0]
        return "\\" + character if character in "%_\\" else character

    return sql("({} LIKE {})", value.as_text(), re.sub(rf"{escaped}|\\", for_spark, pattern, flags=re.DOTALL))


def _plausible(regex: str) -> str:
    """Only Java knows its own syntax, so refuse no more than what is wrong in both languages."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(regex)
    except re.error as error:
        if error.msg.startswith(_FAULTS_IN_JAVA_TOO) and not _READ_OTHERWISE_BY_JAVA.search(regex):
            raise ValueError(f"is not a regular expression ({error}); correct it") from None
    except (OverflowError, RecursionError):
        pass
    return regex


Regex = Annotated[str, AfterValidator(_plausible)]
