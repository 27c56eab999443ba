"""Replacing `now()` and similar calls in a rule's SQL with a fixed time.

Spark reads the clock anew for each query, so a row could otherwise be written both as a good row and as a dropped row.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from airflow_dq_provider.common.sql_tokens import spliced, tokens_of, words_of

_SQL_KEYS = ("expression", "row_condition", "other_row_condition", "sql", "pass_through_filter", "conditions")
_READINGS = {
    "now": "{}",
    "current_timestamp": "{}",
    "localtimestamp": "CAST({} AS TIMESTAMP_NTZ)",
    "unix_timestamp": "unix_seconds({})",
    "curdate": "CAST({} AS DATE)",
    "current_date": "CAST({} AS DATE)",
}
_NEED_NO_BRACKETS = ("current_timestamp", "current_date")


def stopped_at(moment: datetime, kwargs: Any, column_names: Collection[str], more_keys: Collection[str] = ()) -> Any:
    """A rule's kwargs, or one SQL text, with calls such as `now()` replaced by the fixed time `moment`.

    Only the kwargs that hold SQL are changed: those in `_SQL_KEYS` and in `more_keys`. A bare word such as
    `current_date` is left alone if it is one of `column_names`.
    """
    if isinstance(kwargs, dict):
        keys = {*_SQL_KEYS, *more_keys}
        return {key: stopped_at(moment, item, column_names) if key in keys else item for key, item in kwargs.items()}
    if isinstance(kwargs, list):
        return [stopped_at(moment, item, column_names) for item in kwargs]
    if isinstance(kwargs, str) and any(name in kwargs.lower() for name in _READINGS):
        # SQL that cannot be split into tokens is left unchanged. It may be a condition in Great Expectations' form.
        with suppress(ValueError):
            return spliced(kwargs, _fixed_readings(kwargs, moment, {name.lower() for name in column_names}))
    return kwargs


def _fixed_readings(sql: str, moment: datetime, columns: set[str]) -> Iterator[tuple[int, int, str]]:
    tokens = tokens_of(sql)
    words = words_of(tokens)
    for index, token in enumerate(tokens):
        if (name := token.word.lower()) not in _READINGS or words[index - 1] == ".":
            continue
        fixed = _READINGS[name].format(f"TIMESTAMP '{moment.isoformat()}'")
        if words[index + 1 : index + 3] == ["(", ")"]:
            yield token.start, tokens[index + 2].end, fixed
        elif name in _NEED_NO_BRACKETS and name not in columns and words[index + 1] not in ("(", "."):
            yield token.start, token.end, fixed
