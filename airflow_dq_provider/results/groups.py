"""The groups of a rule with `group_by`: a group's result, and the words that name a group."""

import re
from decimal import Decimal
from typing import Any

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses `typing.TypedDict`.

from airflow_dq_provider.common import exact_json

MOST_GROUPS = 1000  # The most groups that are reported for one result of a rule with `group_by`.
# A trend rule with `group_by` has a separate history for each group. The keys of these histories start with this
# prefix, which tells the store to read them from `dq_groups` and not from `dq_results`.
GROUP_SERIES = "group:"

_LONGEST_VALUE = 60
_PLAIN_TEXT = re.compile(r"(?!null$)[\w.:+/@-]+(?: [\w.:+/@-]+)*", re.IGNORECASE)

GroupKey = dict[str, Any]  # The group's value in each column of `group_by`.


class Group(TypedDict):
    """The result of a `group_by` rule for one group of rows. Fields that `Result` also has mean the same here."""

    key: GroupKey
    status: str
    element_count: int | None
    unexpected_count: int | None
    observed_value: Any
    row_count: int  # The number of the group's rows that meet the rule's `row_condition`.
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
    """A value of a `group_by` column as text, such that 7, "7" and 7.0 all give "7".

    A group thus keeps its identity if the type that is guessed for the column changes.
    """
    if isinstance(value, float | Decimal):
        digits = f"{Decimal(str(value)):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return value if value is None or isinstance(value, str) else exact_json.dumps(value)
