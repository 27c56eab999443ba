"""The kwargs about groups, such as `group_by`, which a rule gives beside its check's own kwargs."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from airflow_dq_provider.checks.base import CheckConfig, Conditional, OneOrMore
from airflow_dq_provider.common.errors import RuleError

MOST_COLUMNS = 20


class GroupBy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    group_by: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMore]
    min_group_size: int = Field(0, ge=0)
    allow_no_groups: bool = False

    @field_validator("group_by")
    @classmethod
    def _names_each_column_once(cls, names: list[str]) -> list[str]:
        if not 1 <= len(names) <= MOST_COLUMNS:
            raise ValueError(f"should name 1 to {MOST_COLUMNS} columns, such as [country]")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"names {repeated[0]!r} twice; keep one")
        return names


def kwargs_for_groups(check: type[CheckConfig]) -> list[str]:
    """The names of the kwargs that control grouping, such as `group_by`, and that are not passed to `check`.

    If a user's own check has a field with one of these names, the list is empty. The kwarg then goes to that check, and
    the check cannot be grouped.
    """
    return [*GroupBy.model_fields] if GroupBy.model_fields.keys().isdisjoint(check.model_fields) else []


def why_no_groups(check: type[CheckConfig]) -> str:
    """The error message for using `group_by` with this check, or an empty string if the check supports groups."""
    if check.refuses_groups or issubclass(check, Conditional):
        return check.refuses_groups
    return "this check does not judge a table's rows; remove it"


def group_by_of(check: type[CheckConfig], kwargs: Mapping[str, Any]) -> GroupBy | None:
    """How a rule groups its rows, or None if it does not. Raises RuleError or pydantic's ValidationError."""
    given = {key: kwargs[key] for key in kwargs_for_groups(check) if kwargs.get(key) is not None}
    if given and (reason := why_no_groups(check)):
        raise RuleError(f"{next(iter(given))}: {reason}")
    return GroupBy.model_validate(given) if given else None
