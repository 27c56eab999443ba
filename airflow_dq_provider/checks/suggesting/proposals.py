"""The rules that a profile supports. Each leaves room for the next delivery to differ a little from this one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any, NamedTuple

from airflow_dq_provider.checks.sql.columns import Kind
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS
from airflow_dq_provider.checks.suggesting import names
from airflow_dq_provider.checks.suggesting.profile import MOST_MEMBERS, PATTERNS, ColumnProfile, Profile
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import Rule, Severity

ARRIVAL, COMPLETENESS, VALUES = 1, 2, 3
LEVELS = {ARRIVAL: "has the table arrived", COMPLETENESS: "completeness and keys", VALUES: "values"}

_ENOUGH_ROWS = 30  # To tell anything from how values are spread.
_ROWS_FOR_EACH_MEMBER = 5
_LEAST_MATCHING_SHARE = 0.99
_OLDEST_LIVE_DATA = timedelta(days=62)
_MOST_TO_ROUND = 10**15


class _Idea(NamedTuple):
    name: str
    check: str
    kwargs: dict[str, Any]
    evidence: str
    is_critical: bool = False
    is_offered: bool = False


@dataclass(frozen=True)
class Suggestion:
    rule: Rule
    evidence: str
    is_offered: bool = False  # It cannot pass on this data alone, so it is written as a comment.


def suggestions(profile: Profile) -> list[Suggestion]:
    def placed(level: int, column: str | None, idea: _Idea) -> Suggestion:
        row = {
            "rule_id": ".".join(filter(None, [profile.table.name, column, idea.name])),
            "rule_level": level,
            "table_name": profile.table.name,
            "column_name": column,
            "expectation_type": f"expect_{idea.check}",
            "kwargs": idea.kwargs,
            "severity": Severity.CRITICAL if idea.is_critical else Severity.WARNING,
        }
        return Suggestion(Rule.from_row(row), idea.evidence, idea.is_offered)

    return [
        *(placed(ARRIVAL, None, idea) for idea in _shape(profile)),
        *(placed(ARRIVAL, *found) for found in _freshness(profile)),
        *(placed(COMPLETENESS, *found) for found in _keys(profile)),
        *(placed(COMPLETENESS, each.name, idea) for each in profile.columns for idea in _completeness(each)),
        *(placed(VALUES, each.name, idea) for each in profile.columns if each.values for idea in _values(each)),
    ]


def _shape(profile: Profile) -> Iterator[_Idea]:
    columns, rows = profile.table.column_names, profile.rows
    present = {"column_set": columns, "exact_match": False}
    yield _Idea("columns", "table_columns_to_match_set", present, f"It has these {len(columns)} columns.", True)
    # A range of rows also decides whether the table may be empty, and that must not be a mere warning.
    yield _Idea("has_rows", "table_row_count_to_be_between", {"min_value": 1}, f"It has {rows:,} rows.", True)
    volume = _between(rows // 2, rows * 2)
    yield _Idea("volume", "table_row_count_to_be_between", volume, f"It has {rows:,} rows. Half to twice is allowed.")
    trend = {"metric": "row_count", "method": "seasonal", "tolerance": 0.2}
    advice = "For a table that is checked daily, this is sharper than a fixed range. It needs two weeks of history."
    yield _Idea("volume_trend", "metric_to_follow_trend", trend, advice, is_offered=True)


def _freshness(profile: Profile) -> Iterator[tuple[str, _Idea]]:
    now = profile.table.reference_date
    dated = [each for each in profile.columns if each.holds_moments and each.greatest]
    if not (past := [each for each in dated if each.greatest < now + timedelta(days=2)]):
        return
    newest = max(past, key=lambda each: (names.marks_arrival(each.name), each.greatest))
    age, evidence = now - newest.greatest, f"The newest is of {newest.greatest:%Y-%m-%d}"
    if age > _OLDEST_LIVE_DATA:
        evidence += f", {age.days:,} days before the reference date. Use this if the table is still loaded."
        yield newest.name, _Idea("fresh", "column_to_be_fresh", {"max_age": "2d"}, evidence, is_offered=True)
    else:
        days = max(math.ceil(1.5 * age / timedelta(days=1)) + 1, 2)
        evidence += f", {max(age / timedelta(hours=1), 0):,.0f} hours before the reference date."
        yield newest.name, _Idea("fresh", "column_to_be_fresh", {"max_age": f"{days}d"}, evidence)


def _keys(profile: Profile) -> Iterator[tuple[str | None, _Idea]]:
    for key, repeated in profile.keys.items():
        evidence = f"{repeated:,} of {profile.rows:,} rows share {'it' if len(key) == 1 else 'these'} with another."
        kwargs = _mostly(repeated, profile.rows, room=0.001)
        is_critical = not repeated and any(map(names.is_identifier, key))
        if len(key) == 1:
            yield key[0], _Idea("unique", "column_values_to_be_unique", kwargs, evidence, is_critical)
        else:
            name, kwargs = f"{'+'.join(key)}.unique" if len(key) == 2 else "unique", {"column_list": key, **kwargs}
            yield None, _Idea(name, "compound_columns_to_be_unique", kwargs, evidence, is_critical)


def _completeness(each: ColumnProfile) -> Iterator[_Idea]:
    rows = each.nulls + each.values
    if each.values:
        evidence = f"{each.nulls:,} of {rows:,} rows are null ({each.nulls / rows:.2%})."
        kwargs, is_critical = _mostly(each.nulls, rows), not each.nulls and rows >= _ENOUGH_ROWS
        if kwargs.get("mostly", 1) > 0:
            yield _Idea("not_null", "column_values_to_not_be_null", kwargs, evidence, is_critical)
    if each.has_null_words and (kwargs := _mostly(each.null_words, each.values))["mostly"] > 0:
        evidence = (
            f"{each.null_words:,} of {each.values:,} values are a word for null, and the rest numbers. "
            "Better, give the source that word as its option nullValue, and suggest again."
        )
        yield _Idea("has_number", "column_values_to_not_be_in_set", {"value_set": NULL_WORDS, **kwargs}, evidence)


def _mostly(bad: int, rows: int, room: float = 0.02) -> dict[str, Any]:
    """The share of bad rows may triple, or rise by `room`, but by no more than 15 points. Chance comes on top."""
    share = bad / rows
    allowed = share + min(max(2 * share, room), 0.15) + 3 * math.sqrt(share * (1 - share) / rows)
    return {"mostly": math.floor((1 - allowed) * 1000) / 1000} if bad else {}


def _values(each: ColumnProfile) -> Iterator[_Idea]:
    if members := _members(each):
        evidence = f"These are all {len(members)} of its values in {each.values:,} rows."
        yield _Idea("in_set", "column_values_to_be_in_set", {"value_set": members}, evidence)
    elif each.holds_numbers:
        numbers = {"type": "comparison", "column": each.name, "operator": "NOT_IN", "parameter": NULL_WORDS}
        condition = {"row_condition": numbers} if each.has_null_words else {}
        yield from (idea._replace(kwargs=idea.kwargs | condition) for idea in _numbers(each))
    elif each.column.kind is Kind.TEXT:
        yield from _texts(each)
    if each.holds_moments and each.least and each.least.year > 1975:
        start = {"min_value": f"{each.least.year - 2}-01-01"}
        yield _Idea("range", "column_values_to_be_between", start, f"The earliest is of {each.least.year}.")


def _members(each: ColumnProfile) -> list[Any] | None:
    members = each.members
    if not members or len(members) > min(MOST_MEMBERS, each.values / _ROWS_FOR_EACH_MEMBER):
        return None
    if each.holds_numbers:
        is_category = names.is_category(each.name) or members == [0, 1]
    else:
        is_category = not (each.holds_moments or names.is_identifier(each.name))
    is_private = names.is_about_people(each.name) or names.look_personal(members)
    return members if is_category and not is_private and not _is_a_period(each) else None


def _is_a_period(each: ColumnProfile) -> bool:
    return names.moves_with_time(each.name) or names.calendar_range(each.name) is not None


def _texts(each: ColumnProfile) -> Iterator[_Idea]:
    if each.values < _ENOUGH_ROWS:
        return
    fitting = [name for name, count in each.matching.items() if count >= _LEAST_MATCHING_SHARE * each.values]
    if fitting:
        name = max(fitting, key=each.matching.__getitem__)
        kwargs = {"regex": PATTERNS[name], **_mostly(each.values - each.matching[name], each.values, room=0.005)}
        evidence = f"{each.matching[name]:,} of {each.values:,} values have this form: {name}."
        yield _Idea("pattern", "column_values_to_match_regex", kwargs, evidence)
    if each.shortest == each.longest and each.distinct > 1:
        evidence = f"All {each.values:,} values have {each.longest} characters."
        yield _Idea("length", "column_value_lengths_to_equal", {"value": each.longest}, evidence)
    else:
        evidence = f"Values have {each.shortest:,} to {each.longest:,} characters."
        lengths = _between(min(each.shortest, 1), max(2 * each.longest, 10))
        yield _Idea("length", "column_value_lengths_to_be_between", lengths, evidence)


def _numbers(each: ColumnProfile) -> Iterator[_Idea]:
    if not each.finite:
        return
    least, greatest, check = each.least, each.greatest, "column_values_to_be_between"
    count = each.numbers if each.has_null_words else each.values
    mostly = _mostly(count - each.finite, count)
    odd = f" {count - each.finite:,} are NaN or infinite." if mostly else ""
    seen = f"Values run from {_shown(least)} to {_shown(greatest)}.{odd}"
    calendar = names.calendar_range(each.name)
    if calendar and calendar[0] <= least and greatest <= calendar[1]:
        yield _Idea("range", check, _between(*calendar, digits=3), f"{seen} Its name says how far they can go.")
    elif names.is_identifier(each.name) or _is_a_period(each) or least == greatest or count < _ENOUGH_ROWS:
        # These grow, or have shown too little of themselves.
        if least >= 0:
            yield _Idea("range", check, {"min_value": 0, **mostly}, f"None of {count:,} values is negative.{odd}")
    elif mostly.get("mostly", 1) > 0:
        room = greatest - least
        low, high = least - room, greatest + room
        kwargs = _between(max(low, 0) if least >= 0 else low, min(high, 0) if greatest <= 0 else high)
        if least >= 0 and 0.5 < greatest <= 1:
            kwargs["max_value"] = 1
        yield _Idea("range", check, kwargs | mostly, seen)
        yield from () if mostly else _scale(each)


def _scale(each: ColumnProfile) -> Iterator[_Idea]:
    """A change of unit may leave every value in its range, but moves the mean, or the spread around a mean of 0."""
    mean, stdev = each.mean or 0.0, each.stdev or 0.0
    evidence = f"The mean is {_shown(mean)}, and the standard deviation {_shown(stdev)}."
    room = max(abs(mean) / 4, 6 * stdev / math.sqrt(each.finite))
    if stdev < 2 * abs(mean) and room < abs(mean):
        yield _Idea("mean", "column_mean_to_be_between", _between(mean - room, mean + room, digits=3), evidence)
    else:
        yield _Idea("spread", "column_stdev_to_be_between", _between(stdev / 3, stdev * 3), evidence)


def _between(low: float, high: float, digits: int = 2) -> dict[str, Any]:
    return {"min_value": _rounded(low, digits, ROUND_FLOOR), "max_value": _rounded(high, digits, ROUND_CEILING)}


def _rounded(number: float, digits: int, rounding: str) -> int | float | Decimal:
    rounded = Context(digits, rounding).create_decimal(str(number))
    return (
        int(rounded) if rounded == int(rounded) and abs(rounded) < _MOST_TO_ROUND else exact_json.number(str(rounded))
    )


def _shown(number: float) -> str:
    """Rounded, so that no cell is copied."""
    rounded = _rounded(number, 3, ROUND_HALF_EVEN)
    return f"{'about ' * (rounded != number)}{rounded:,}"
