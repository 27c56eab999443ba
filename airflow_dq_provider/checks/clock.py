"""Stopping the clock in a rule's SQL. Spark reads it anew for each query, so two outputs could both get a row."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from airflow_dq_provider.checks.guard import QUOTED_OR_COMMENT

_SQL_KEYS = ("expression", "row_condition", "other_row_condition", "sql", "pass_through_filter", "conditions")
_READINGS = {
    "now": "{}",
    "current_timestamp": "{}",
    "localtimestamp": "CAST({} AS TIMESTAMP_NTZ)",
    "unix_timestamp": "unix_seconds({})",
    "curdate": "CAST({} AS DATE)",
    "current_date": "CAST({} AS DATE)",
}
_CLOCK = re.compile(
    rf"{QUOTED_OR_COMMENT.pattern}|(?<![\w.])"
    rf"(?:(?P<call>{'|'.join(_READINGS)})\s*\(\s*\)|(?P<bare>current_timestamp|current_date)(?![\w.(]))",
    re.IGNORECASE | re.DOTALL,
)


def stopped_at(moment: datetime, kwargs: Any, column_names: Collection[str]) -> Any:
    columns = {name.lower() for name in column_names}

    def reading(found: re.Match[str]) -> str:
        name = (found["call"] or found["bare"] or "").lower()
        if not name or (found["bare"] and name in columns):
            return found[0]
        return _READINGS[name].format(f"TIMESTAMP '{moment.isoformat()}'")

    def stopped(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: stopped(item) if key in _SQL_KEYS else item for key, item in value.items()}
        if isinstance(value, list):
            return list(map(stopped, value))
        return _CLOCK.sub(reading, value) if isinstance(value, str) else value

    return stopped(kwargs)
