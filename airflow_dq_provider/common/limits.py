"""How large input may be. Each limit is far above real use, and input past it is refused before it costs much."""

from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.common.errors import UsageError

MAX_FILE_BYTES = 32 * 2**20  # Of a YAML file also with its aliases written out.
MAX_UNPACKED_BYTES = 2 * MAX_FILE_BYTES  # Of a workbook.
MAX_FILE_VALUES = 3_000_000  # The keys and values of a YAML file, or the cells of a workbook.
MAX_FILE_ROWS = 2**20  # Of a CSV file, empty ones too: as many as a spreadsheet has.
MAX_NESTING = 64
MAX_RULES = 100_000
MAX_LIST_LENGTH = 1_000_000
MAX_TEXT_LENGTH = 100_000  # Of an expression, a query, a pattern or any other text in kwargs.


def require_few_enough_rules(count: int, origin: str) -> None:
    if count > MAX_RULES:
        raise UsageError(
            f"{origin} has {count:,} rules, and the limit is {MAX_RULES:,}. Divide them among several stores."
        )


def require_modest_kwargs(kwargs: Mapping[str, Any]) -> None:
    for key, value in kwargs.items():
        if excess := _excess(value, depth=1):
            raise ValueError(f"{key} {excess}")


def _excess(value: Any, depth: int) -> str | None:
    if isinstance(value, str) and len(value) > MAX_TEXT_LENGTH:
        return f"has a text of {len(value):,} characters, and the limit is {MAX_TEXT_LENGTH:,}; split the rule"
    if not isinstance(value, (dict, list, tuple, set, frozenset, range)):
        return None
    if depth > MAX_NESTING:
        return f"is nested more than {MAX_NESTING} deep; flatten it"
    if len(value) > MAX_LIST_LENGTH:
        return (
            f"has {len(value):,} values, and the limit is {MAX_LIST_LENGTH:,}; "
            "keep them in a table, and use expect_column_values_to_exist_in_table"
        )
    items: Any = value.values() if isinstance(value, dict) else value
    kinds = set(map(type, items))  # A large value set is worth not walking.
    if kinds <= {int, float}:
        return None
    suspects = [max(items, key=len)] if kinds == {str} else items
    return next(filter(None, (_excess(item, depth + 1) for item in suspects)), None)
