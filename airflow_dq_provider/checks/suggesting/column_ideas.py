"""The rules that `dqctl suggest` proposes for one column, from what it measured of that column."""

import math
from collections.abc import Iterator
from typing import Any

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.sql.columns import Kind
from airflow_dq_provider.checks.sql.value_sets import NULL_WORDS
from airflow_dq_provider.checks.suggesting.columns import MOST_MEMBERS, PATTERNS, ColumnProfile
from airflow_dq_provider.checks.suggesting.ideas import ENOUGH_ROWS, Idea, between, mostly, shown

_ROWS_FOR_EACH_MEMBER = 5
_LEAST_MATCHING_SHARE = 0.99
# A rule on a column's mean or spread is suggested only if every partition has at least this many finite values.
_FEWEST_FOR_A_MEAN = 10
_LOGICAL_TYPES = {
    Kind.INTEGER: "integer",
    Kind.DECIMAL: "number",
    Kind.FLOAT: "number",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "timestamp",
    Kind.LOCAL_TIMESTAMP: "timestamp",
}


def completeness(profiled: ColumnProfile) -> Iterator[Idea]:
    parts = profiled.parts
    nulls, rows = sum(part.nulls for part in parts), sum(part.rows for part in parts)
    if 2 * nulls < rows:
        worst = max(part.nulls / part.rows for part in parts)
        evidence = f"{nulls:,} of {rows:,} rows {'have a' if profiled.is_in_array else 'are'} null ({nulls / rows:.2%})"
        evidence += f", and {worst:.2%} in the worst partition." if nulls and len(parts) > 1 else "."
        kwargs = mostly((part.nulls, part.rows) for part in parts)
        yield Idea("not_null", "column_values_to_not_be_null", kwargs, evidence, not nulls and rows >= ENOUGH_ROWS)
    if profiled.has_null_words and 2 * profiled.null_words < profiled.values:
        kwargs = {"value_set": NULL_WORDS, **mostly((part.null_words, part.values) for part in parts)}
        evidence = (
            f"{profiled.null_words:,} of {profiled.values:,} values are a word for null, and the rest numbers. "
            "Better, give the source that word as its option nullValue, and suggest again."
        )
        yield Idea("has_number", "column_values_to_not_be_in_set", kwargs, evidence)


def guessed_type(profiled: ColumnProfile) -> Iterator[Idea]:
    """Suggest a rule that every value of a CSV or JSON column reads as its present type, such as a number.

    Such files declare no types, so a rule on the schema would depend on what is guessed from each delivery.
    """
    if profiled.values and (name := _LOGICAL_TYPES.get(profiled.column.kind)):
        name = "number" if name == "integer" and profiled.values < ENOUGH_ROWS else name
        evidence = f"All {profiled.values:,} values read as this type."
        yield Idea("type", "column_values_to_be_of_logical_type", {"types": [name]}, evidence)


def values(profiled: ColumnProfile) -> Iterator[Idea]:
    if members := _members(profiled):
        evidence = f"These are all {len(members)} of its values in {profiled.values:,} rows."
        yield Idea("in_set", "column_values_to_be_in_set", {"value_set": members}, evidence)
    elif profiled.holds_numbers:
        numbers = {"type": "comparison", "column": profiled.name, "operator": "NOT_IN", "parameter": NULL_WORDS}
        condition = {"row_condition": numbers} if profiled.has_null_words else {}
        yield from (idea._replace(kwargs=idea.kwargs | condition) for idea in _numbers(profiled))
    elif profiled.column.kind is Kind.TEXT:
        yield from _texts(profiled)
    if profiled.holds_moments and profiled.least and profiled.least.year > 1975:
        start = {"min_value": f"{profiled.least.year - 2}-01-01"}
        yield Idea("range", "column_values_to_be_between", start, f"The earliest is of {profiled.least.year}.")


def _members(profiled: ColumnProfile) -> list[Any] | None:
    members = profiled.members
    if not members or len(members) > min(MOST_MEMBERS, profiled.values / _ROWS_FOR_EACH_MEMBER):
        return None
    if profiled.holds_numbers:
        is_category = names.is_category(profiled.name) or members == [0, 1]
    else:
        is_category = not (profiled.holds_moments or names.is_identifier(profiled.name))
    if len(members) > 1 and all(part.distinct <= 1 for part in profiled.parts):
        # Each partition has just one value, which changes like a batch label, so no fixed set of values would hold.
        return None
    is_private = names.is_about_people(profiled.name) or names.look_personal(members)
    return members if is_category and not is_private and not _is_a_period(profiled) else None


def _is_a_period(profiled: ColumnProfile) -> bool:
    return names.moves_with_time(profiled.name) or names.calendar_range(profiled.name) is not None


def _texts(profiled: ColumnProfile) -> Iterator[Idea]:
    if profiled.values < ENOUGH_ROWS:
        return
    name = min(profiled.unmatched, key=profiled.unmatched.__getitem__)
    if (matching := profiled.values - profiled.unmatched[name]) >= _LEAST_MATCHING_SHARE * profiled.values:
        allowance = mostly(((part.unmatched[name], part.values) for part in profiled.parts), room=0.005)
        evidence = f"{matching:,} of {profiled.values:,} values have this form: {name}."
        yield Idea("pattern", "column_values_to_match_regex", {"regex": PATTERNS[name], **allowance}, evidence)
    if profiled.shortest == profiled.longest and profiled.distinct > 1:
        evidence = f"All {profiled.values:,} values have {profiled.longest} characters."
        yield Idea("length", "column_value_lengths_to_equal", {"value": profiled.longest}, evidence)
    else:
        evidence = f"Values have {profiled.shortest:,} to {profiled.longest:,} characters."
        lengths = between(min(profiled.shortest, 1), max(2 * profiled.longest, 10))
        yield Idea("length", "column_value_lengths_to_be_between", lengths, evidence)


def _numbers(profiled: ColumnProfile) -> Iterator[Idea]:
    if not (count := profiled.finite):
        return
    least, greatest, check = profiled.least, profiled.greatest, "column_values_to_be_between"
    allowance = mostly((part.not_finite, part.values - part.null_words) for part in profiled.parts)
    odd = f" {profiled.not_finite:,} are NaN or infinite." if allowance else ""
    seen = f"Values run from {shown(least)} to {shown(greatest)}.{odd}"
    calendar = names.calendar_range(profiled.name)
    if calendar and calendar[0] <= least and greatest <= calendar[1]:
        yield Idea(
            "range", check, between(*calendar, digits=3) | allowance, f"{seen} Its name says how far they can go."
        )
    elif names.is_identifier(profiled.name) or _is_a_period(profiled) or least == greatest or count < ENOUGH_ROWS:
        # No upper bound is suggested here. Identifiers and periods, such as years, keep growing, and a column with few
        # or equal values does not show its range.
        if least >= 0:
            yield Idea("range", check, {"min_value": 0, **allowance}, f"None of {count:,} values is negative.{odd}")
    else:
        room = greatest - least
        low, high = least - room, greatest + room
        kwargs = between(max(low, 0) if least >= 0 else low, min(high, 0) if greatest <= 0 else high)
        if least >= 0 and 0.5 < greatest <= 1:
            kwargs["max_value"] = 1
        yield Idea("range", check, kwargs | allowance, seen)
        yield from () if allowance else _scale(profiled)


def _scale(profiled: ColumnProfile) -> Iterator[Idea]:
    """Suggest a rule on the column's mean, or on its standard deviation if the mean is small or unsteady.

    Such a rule catches a change of unit, which may leave every value inside its range.
    """
    if (fewest := min(part.finite for part in profiled.parts)) < _FEWEST_FOR_A_MEAN:
        return
    means, stdevs = (sorted(vars(part)[name] or 0.0 for part in profiled.parts) for name in ("mean", "stdev"))
    mean, stdev = profiled.mean or 0.0, profiled.stdev or 0.0
    evidence = f"The mean is {shown(mean)}, and the standard deviation {shown(stdev)}."
    room, sizes = max(abs(mean) / 4, 6 * stdev / math.sqrt(fewest)), sorted(map(abs, means))
    if stdev < 2 * abs(mean) and room < sizes[0] and means[0] * means[-1] > 0:
        # The suggested range leaves room for a new partition's mean. If the known means differ by a factor of 2, it
        # reaches at least from half the smallest to twice the largest.
        factor = sizes[-1] / sizes[0]
        ends = min(sizes[0] - room, sizes[0] / factor), max(sizes[-1] + room, sizes[-1] * factor)
        low, high = sorted(math.copysign(end, mean) for end in ends)
        yield Idea("mean", "column_mean_to_be_between", between(low, high, digits=3), evidence)
    elif stdevs[-1]:
        yield Idea("spread", "column_stdev_to_be_between", between(stdevs[0] / 3, stdevs[-1] * 3), evidence)
