"""Checks that a column's values match a pattern, or have a certain length."""

from typing import Annotated, Literal

from pydantic import Field

from airflow_dq_provider.checks.base import Ranged, ValueCheck
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.columns import INT, Characters, Kind, Value
from airflow_dq_provider.checks.sql.patterns import Regex, is_like, matches
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, any_of, untrue

_COMBINE = {"any": any_of, "all": all_of}


class TextCheck(ValueCheck):
    reads_text = True


@register_check_config("expect_column_values_to_match_regex")
class MatchRegex(TextCheck):
    """A Java regular expression is found in each value. Anchor it with `^` and `$` to match the whole."""

    regex: Regex = "(?s).*"

    def passes(self, value: Value, table: Table) -> Sql:
        return matches(value, self.regex)


@register_check_config("expect_column_values_to_not_match_regex")
class NotMatchRegex(TextCheck):
    """The regular expression is found in no value."""

    regex: Regex

    def passes(self, value: Value, table: Table) -> Sql:
        return untrue(matches(value, self.regex))


@register_check_config("expect_column_values_to_match_regex_list")
class MatchRegexList(TextCheck):
    """Any, or all, of the regular expressions are found in each value."""

    regex_list: list[Regex] = Field(min_length=1)
    match_on: Literal["any", "all"] = "any"

    def passes(self, value: Value, table: Table) -> Sql:
        return _COMBINE[self.match_on](*(matches(value, regex) for regex in self.regex_list))


@register_check_config("expect_column_values_to_not_match_regex_list")
class NotMatchRegexList(TextCheck):
    """None of the regular expressions is found in any value."""

    regex_list: list[Regex] = Field(min_length=1)

    def passes(self, value: Value, table: Table) -> Sql:
        return untrue(any_of(*(matches(value, regex) for regex in self.regex_list)))


class LikeCheck(TextCheck):
    escape: Annotated[str, Field(min_length=1, max_length=1)] | None = None


@register_check_config("expect_column_values_to_match_like_pattern")
class MatchLike(LikeCheck):
    """Each whole value matches an SQL LIKE pattern."""

    like_pattern: str

    def passes(self, value: Value, table: Table) -> Sql:
        return is_like(value, self.like_pattern, self.escape)


@register_check_config("expect_column_values_to_not_match_like_pattern")
class NotMatchLike(MatchLike):
    """No value matches the LIKE pattern."""

    def passes(self, value: Value, table: Table) -> Sql:
        return untrue(super().passes(value, table))


@register_check_config("expect_column_values_to_match_like_pattern_list")
class MatchLikeList(LikeCheck):
    """Each value matches any, or all, of the LIKE patterns."""

    like_pattern_list: list[str] = Field(min_length=1)
    match_on: Literal["any", "all"] = "any"

    def passes(self, value: Value, table: Table) -> Sql:
        return _COMBINE[self.match_on](*(is_like(value, pattern, self.escape) for pattern in self.like_pattern_list))


@register_check_config("expect_column_values_to_not_match_like_pattern_list")
class NotMatchLikeList(LikeCheck):
    """No value matches any of the LIKE patterns."""

    like_pattern_list: list[str] = Field(min_length=1)

    def passes(self, value: Value, table: Table) -> Sql:
        return untrue(any_of(*(is_like(value, pattern, self.escape) for pattern in self.like_pattern_list)))


@register_check_config("expect_column_value_lengths_to_be_between")
class LengthBetween(Ranged, TextCheck):
    """Each value's number of characters, or an array's size, is in a range."""

    needs_a_bound = True
    # As in Great Expectations, a minimum above the maximum is accepted, and makes every value unexpected.
    needs_bounds_in_order = False

    def passes(self, value: Value, table: Table) -> Sql:
        return self.bounds.test(length_of(value), table.zone)


@register_check_config("expect_column_value_lengths_to_equal")
class LengthEqual(TextCheck):
    """Each value has exactly `value` characters, or each array exactly `value` elements."""

    value: int = Field(ge=0)

    def passes(self, value: Value, table: Table) -> Sql:
        return Bounds.exactly(self.value).test(length_of(value), table.zone)


def length_of(value: Value) -> Value:
    if value.kind in (Kind.ARRAY, Kind.MAP):
        return value.derived(INT, "size({})")
    if value.kind is Kind.BINARY:
        return value.derived(INT, "length({})")
    return Characters("length({})", (value.spelled(),), type=INT, label=value.label)
