"""Turning what `dqctl suggest` measured of a table into rules, whose limits let new data differ a little."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.suggesting import column_ideas
from airflow_dq_provider.checks.suggesting.columns import ColumnProfile
from airflow_dq_provider.checks.suggesting.ideas import Idea, between, mostly
from airflow_dq_provider.checks.suggesting.profile import Profile, Reference
from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.rules.rule import Rule, Severity, TableOptions

# The values of `rule_level` that suggested rules get.
ARRIVAL, COMPLETENESS, VALUES = 1, 2, 3
LEVELS = {ARRIVAL: "has the table arrived", COMPLETENESS: "completeness and keys", VALUES: "values"}

# A table whose newest date is older than this may no longer be loaded, so it gets no active rule on freshness.
_OLDEST_LIVE_DATA = timedelta(days=62)
_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
# The least and greatest tolerance of a suggested trend rule on the row count. 40% leaves room for a public holiday, and
# still fails a day that lost half of its rows. Row counts that need more than 75% are too irregular for a trend.
_LEAST_TOLERANCE, _GREATEST_TOLERANCE = 0.4, 0.75
# A trend rule is suggested only if this many partitions could be compared with the same weekday of earlier weeks.
_FEWEST_COMPARISONS = 7
# The names of the suggested rules that an empty partition would fail. A table with `allow_empty` gets none of them.
_FAIL_ON_NO_ROWS = ("has_rows", "volume", "volume_trend", "fresh", "mean", "spread")


@dataclass(frozen=True)
class Suggestion:
    rule: Rule
    evidence: str
    # Set for a rule that would not pass yet, such as a trend with no history. Such a rule is written out as a comment.
    is_offered: bool = False


@dataclass(frozen=True)
class SuggestedTable:
    name: str
    suggestions: Sequence[Suggestion] = ()
    # The table's partitioning, if the rules are meant to check one partition at a time.
    options: TableOptions | None = None
    note: str = ""  # A remark about the table's partitions, for the person who reads the suggested rules.
    error: DQError | None = None  # The error that prevented any suggestion for this table, if there was one.


def suggestions(profile: Profile) -> list[Suggestion]:
    def placed(level: int, column: str | None, idea: Idea) -> Suggestion:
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

    columns = [each for each in profile.columns if each.values]
    # A column with a foreign key gets no rule that lists its allowed values, if it already uses at least half of the
    # other table's values. Such a rule would add little, and would fail on each valid new value.
    looked_up = {each.column.name for each in profile.references if 2 * each.column.distinct >= each.target.distinct}
    ideas = [
        *((ARRIVAL, None, idea) for idea in (*_shape(profile), *_volume(profile))),
        *((ARRIVAL, *found) for found in (*_types(profile), *_freshness(profile))),
        *((COMPLETENESS, *found) for found in _keys(profile)),
        *((COMPLETENESS, each.column.name, _foreign_key(each)) for each in profile.references),
        *((COMPLETENESS, each.name, idea) for each in columns for idea in column_ideas.completeness(each)),
        *((VALUES, each.name, idea) for each in columns for idea in column_ideas.values(each)),
    ]
    may_be_empty = bool(profile.partitions and profile.partitions.options.allow_empty)
    return [
        placed(level, column, idea)
        for level, column, idea in ideas
        if idea.kwargs.get("mostly", 1) > 0
        if not (idea.name == "in_set" and column in looked_up) and not (may_be_empty and idea.name in _FAIL_ON_NO_ROWS)
    ]


def _shape(profile: Profile) -> Iterator[Idea]:
    columns = profile.newest.column_names
    present = {"column_set": columns, "exact_match": False}
    yield Idea("columns", "table_columns_to_match_set", present, f"It has these {len(columns)} columns.", True)


def _types(profile: Profile) -> Iterator[tuple[str | None, Idea]]:
    table = profile.newest
    if table.types_are_guessed:
        yield from ((each.name, idea) for each in profile.columns for idea in column_ideas.guessed_type(each))
        return
    # The suggested schema lists a struct's fields and not the struct's whole type, so that adding a field fails
    # nothing. Paths to a map's keys are left out, because keys are data and not schema.
    paths = [each.name for each in profile.columns if "['" not in each.name and table.find(each.name)]
    found = {path: table.steps_to(path)[-1].data_type.simpleString() for path in paths}
    if types := {path: name for path, name in found.items() if "struct<" not in name and "void" not in name}:
        kwargs = {"columns": types, "exact_match": False}
        yield None, Idea("types", "table_schema_to_match", kwargs, "Its columns and their fields have these types.")


def _volume(profile: Profile) -> Iterator[Idea]:
    least, most, check = min(profile.sizes), max(profile.sizes), "table_row_count_to_be_between"
    seen = f"A partition has {least:,} to {most:,} rows." if profile.partitions else f"It has {most:,} rows."
    # A rule with a minimum row count switches off the built-in check for an empty table. The `volume` rule below has a
    # minimum but only warns, so this critical rule is needed to keep failing an empty table.
    yield Idea("has_rows", check, {"min_value": 1}, seen, True)
    yield Idea("volume", check, between(least // 2, most * 2), f"{seen} Half to twice is allowed.")
    trend = {"metric": "row_count", "method": "seasonal"}
    changes = _changes_from_usual(profile)
    tolerance = max(math.ceil(25 * max(changes, default=0)) / 20, _LEAST_TOLERANCE)
    if len(changes) >= _FEWEST_COMPARISONS and tolerance <= _GREATEST_TOLERANCE:
        evidence = f"No partition was more than {max(changes):.0%} off the same time of the weeks before it."
        yield Idea("volume_trend", "metric_to_follow_trend", trend | {"tolerance": tolerance}, evidence)
    elif len(changes) < _FEWEST_COMPARISONS:
        advice = "For a table that is checked daily, this is sharper than a fixed range. It needs two weeks of history."
        yield Idea("volume_trend", "metric_to_follow_trend", trend | {"tolerance": 0.2}, advice, is_offered=True)


def _changes_from_usual(profile: Profile) -> list[float]:
    """How far each partition's row count is from the usual count, as a share: 0.2 means 20% off.

    The usual count is the median of up to six earlier partitions of the same weekday and time of day. A partition with
    fewer than two of those is left out.
    """
    if not profile.partitions or profile.partitions.period > _WEEK:
        return []
    changes, earlier = [], defaultdict[str, list[int]](list)
    for date, size in zip(profile.partitions.dates.values(), profile.sizes, strict=True):
        alike = earlier[f"{date.astimezone(profile.table.zone):%u %H:%M}"]
        if len(alike) >= 2:
            changes.append(abs(size / median(alike[-6:]) - 1))
        alike.append(size)
    return changes


def _freshness(profile: Profile) -> Iterator[tuple[str, Idea]]:
    dated = [each for each in profile.columns if each.holds_moments and not each.is_in_array and each.greatest]
    ages = {each.name: found for each in dated if (found := _ages(profile, each)) and min(found) > -2 * _DAY}
    if not ages:
        return
    name = max(ages, key=lambda name: (names.marks_arrival(name), -max(ages[name])))
    age, newest = max(ages[name]), next(each.greatest for each in dated if each.name == name)
    if age <= _OLDEST_LIVE_DATA:
        before = f"{max(age / timedelta(hours=1), 0):,.0f} hours before the reference date."
        evidence = f"The newest is of {newest:%Y-%m-%d}, {before}"
        evidence = f"The newest in a partition is at most {before}" if profile.partitions else evidence
        days = max(math.ceil(1.5 * age / _DAY) + 1, 2)
        yield name, Idea("fresh", "column_to_be_fresh", {"max_age": f"{days}d"}, evidence)
    elif not profile.partitions:
        evidence = f"The newest is of {newest:%Y-%m-%d}, {age.days:,} days before the reference date."
        evidence += " Use this if the table is still loaded."
        yield name, Idea("fresh", "column_to_be_fresh", {"max_age": "2d"}, evidence, is_offered=True)


def _ages(profile: Profile, column: ColumnProfile) -> list[timedelta]:
    """For each partition, the age of the column's newest value when the partition's period ends.

    Without partitions, it is the age at the reference date. The list is empty if a partition has no value.
    """
    if not all(part.greatest for part in column.parts):
        return []
    if not (partitions := profile.partitions):
        return [profile.table.reference_date - column.greatest]
    pairs = zip(reversed(partitions.dates.values()), reversed(column.parts), strict=False)
    return [date + partitions.period - part.greatest for date, part in pairs]


def _keys(profile: Profile) -> Iterator[tuple[str | None, Idea]]:
    for key in profile.keys:
        repeated, columns = sum(key.repeated), key.columns
        evidence = f"{repeated:,} of {profile.rows:,} rows share {'it' if len(columns) == 1 else 'these'} with another"
        evidence += " of their partition." if profile.partitions and not key.holds_across_partitions else "."
        kwargs = mostly(zip(key.repeated, profile.sizes, strict=True), room=0.001)
        kwargs |= {"among": "table"} if key.holds_across_partitions else {}
        is_critical = not repeated and any(map(names.is_identifier, columns))
        if len(columns) == 1:
            yield columns[0], Idea("unique", "column_values_to_be_unique", kwargs, evidence, is_critical)
        else:
            name = f"{'+'.join(columns)}.unique" if len(columns) == 2 else "unique"
            kwargs = {"column_list": columns, **kwargs}
            yield None, Idea(name, "compound_columns_to_be_unique", kwargs, evidence, is_critical)


def _foreign_key(reference: Reference) -> Idea:
    column, table_name, target, orphans = reference
    allowance = mostly(zip(orphans, (part.values for part in column.parts), strict=True), room=0.005)
    evidence = f"{column.values - sum(orphans):,} of {column.values:,} values are in {target.name} of {table_name}."
    kwargs = {"other_table": table_name, "other_column": target.name, **allowance}
    return Idea("foreign_key", "column_values_to_exist_in_table", kwargs, evidence)
