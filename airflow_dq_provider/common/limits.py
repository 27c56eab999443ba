"""Limits on the size of rule files and rules, so that a huge input is refused with a message that says why."""

from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.common.errors import UsageError

# The largest rule file or settings file. A YAML file must also fit this limit with its aliases expanded.
MAX_FILE_BYTES = 32 * 2**20
# dbt's manifest.json may be larger than other rule files, because it also holds all of a project's SQL and
# documentation.
MAX_MANIFEST_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 2 * MAX_FILE_BYTES  # The most that an xlsx workbook may hold once it is unzipped.
MAX_FILE_VALUES = 3_000_000  # The most keys and values in a YAML file, or cells in a workbook.
MAX_FILE_ROWS = 2**20  # The most rows in a CSV rule file, empty rows included. Excel has the same limit.
MAX_NESTING = 64
MAX_RULES = 100_000
# The most runs that one range of dates may start, and the most earlier partitions that the table option `lookback` may
# check again.
MAX_RUNS = 1_000
MAX_LIST_LENGTH = 1_000_000
MAX_TEXT_LENGTH = 100_000  # The most characters in any one text in a rule's kwargs, such as a query or a pattern.


def require_few_enough_rules(count: int, origin: str) -> None:
    if count > MAX_RULES:
        raise UsageError(
            f"{origin} has {count:,} rules, and the limit is {MAX_RULES:,}. Divide them among several stores."
        )


def require_modest_kwargs(kwargs: Mapping[str, Any]) -> None:
    for key, value in kwargs.items():
        if excess := _exceeded_limit(value, depth=1):
            raise ValueError(f"{key} {excess}")


def _exceeded_limit(value: Any, depth: int) -> str | None:
    """Describe the first size limit that a kwarg's value exceeds, or return None if it exceeds none.

    The text is made to follow the kwarg's name in an error, as in "is nested more than 64 deep; flatten it".
    """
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
    # Collecting the items' types first avoids a recursive call for each item of a long list of numbers or texts.
    kinds = set(map(type, items))
    if kinds <= {int, float}:
        return None
    suspects = [max(items, key=len)] if kinds == {str} else items
    return next(filter(None, (_exceeded_limit(item, depth + 1) for item in suspects)), None)
