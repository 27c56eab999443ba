"""The groups of a rule with `group_by`: a group's result, and the words that name a group."""

import re
from decimal import Decimal
from typing import Any

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses that of `typing`.

from airflow_dq_provider.common import exact_json

MOST_GROUPS = 1000  # The most groups that a result holds.
# Each group of a trend rule has a history of its own, which is stored in `dq_groups`. The keys of such histories start
# with this prefix, which tells them from those in `dq_results`.
GROUP_SERIES = "group:"

_LONGEST_VALUE = 60
_PLAIN_TEXT = re.compile(r"(?!null$)[\w.:+/@-]+(?: [\w.:+/@-]+)*", re.IGNORECASE)

GroupKey = dict[str, Any]  # The group's value in each column of `group_by`.


class Group(TypedDict):
    """One group's result. The fields that `Result` also has mean the same here."""

    key: GroupKey
    status: str
    element_count: int | None
    unexpected_count: int | None
    observed_value: Any
    row_count: int  # The group's rows that meet the rule's `row_condition`.
    unexpected_percent: float
    missing_count: int | None
    message: str | None
    metric_value: float | None
    expected_min: float | None
    expected_max: float | None
    is_warning_only: bool
    # The key of the group's history in the store. Only the groups of a trend rule have a history.
    series_key: str | None


def label_of(key: GroupKey) -> str:
    """A group's key as text for a message, such as `country = DE, app = null`."""
    return ", ".join(equation(name, value, _LONGEST_VALUE) for name, value in key.items())


def equation(column: str, value: Any, longest: int) -> str:
    """One column and its value as text, such as `country = DE`.

    Text that could be misread is quoted, and a value of over `longest` characters is cut.
    """
    text = value if isinstance(value, str) and _PLAIN_TEXT.fullmatch(value) else exact_json.dumps(value)
    return f"{column} = {text if len(text) <= longest else f'{text[:longest]}…'}"


def as_text(value: Any) -> str | None:
    """A key's value in a form that stays the same if the column's guessed type changes, as from 7 to "7" or 7.0."""
    if isinstance(value, float | Decimal):
        digits = f"{Decimal(str(value)):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return value if value is None or isinstance(value, str) else exact_json.dumps(value)
