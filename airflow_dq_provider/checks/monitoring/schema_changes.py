"""The monitor of a table's schema, which reports columns that were added, removed, renamed, retyped or moved."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

from airflow_dq_provider.checks.monitoring.baselines import Baseline
from airflow_dq_provider.checks.monitoring.columns import is_mostly_numbers
from airflow_dq_provider.checks.monitoring.findings import Case, Finding
from airflow_dq_provider.results.profiles import SEVERAL_TYPES, Profile
from airflow_dq_provider.rules.monitors import Monitor

_NUMBER_TYPES = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")
# pandas, pyarrow and DuckDB take a column's type from its values. On a day when all are null, it gets one of these.
_TYPES_OF_NULLS = ("void", "int", "double")
# A removed and an added column of the same type count as one renamed column if their names are at least this similar,
# on difflib's scale from 0 to 1.
_LEAST_NAME_SIMILARITY = 0.6
_RECENT_SLICES = 3


def schema_changes(case: Case) -> list[Finding]:
    if case.names_may_be_cells and not case.today["types"]:
        return case.judged(Monitor.SCHEMA, "", _lost_header)
    recent = [each.profile["types"] for each in case.earlier.slices if each.profile["types"]]
    today = case.today["types"]
    names = dict.fromkeys([*today, *(name for types in recent for name in types)])
    found = [
        each
        for name in filter(case.is_watched, names)
        for each in case.judged(Monitor.SCHEMA, name, partial(_change, case, name))
    ]
    if case.names_may_be_cells and sum(each.details["change"] == "added" for each in found) > len(today) / 2:
        # If most columns of a CSV file seem new, it has probably lost its header, and the new names are cells of data.
        # They are not reported, so that no data leaks into a message.
        found = [each for each in found if each.details["change"] != "added"]
    # Where all partitions share one schema, as in Delta, a renamed column stays in the table and merely turns null.
    # Such a column is reported here only as one half of a rename, and is otherwise left to the monitor `nulls`.
    empty = [name for name in case.today["nulls"] if not _has_values(name, case.today)] if found else []
    emptied = [each for name in empty for each in case.judged(Monitor.SCHEMA, name, partial(_emptied, case, name))]
    before = next((types for types in reversed(recent) if types != today), today)
    return [each for each in _with_renames([*found, *emptied], today, before) if each not in emptied]


def _lost_header(baseline: Baseline) -> Finding | None:
    if baseline.with_rows and not baseline.with_rows[-1].profile["types"] and baseline.new_level_age is not None:
        return None
    message = (
        "the first line of a CSV file looks like data, so no column is watched; restore its header, or set the option "
        "header: false. If the line is its header, rename the columns that look like values"
    )
    return Finding(Monitor.SCHEMA, "", message, {"change": "removed"}, stands_alone=True)


def _has_values(name: str, profile: Profile) -> bool:
    return profile["nulls"].get(name, profile["sampled_rows"]) < profile["sampled_rows"]


def _emptied(case: Case, name: str, baseline: Baseline) -> Finding | None:
    """Describe a column that is wholly null today as removed, if it had values in each of the latest slices."""
    latest = baseline.since_accepted[-_RECENT_SLICES:]
    if not latest or not all(_has_values(name, each.profile) for each in latest):
        return None
    details = {"change": "removed", "old_type": case.today["types"][name], "new_type": None}
    return Finding(Monitor.SCHEMA, name, "", details, stands_alone=True)


def _is_newly_filled(name: str, today: Profile, baseline: Baseline) -> bool:
    """Whether a column has a value in most rows today, and had none in any earlier partition or run.

    That is how a new column looks where all partitions share one schema, as in Delta.
    """
    earlier = [each.profile for each in baseline.with_rows if name in each.profile["nulls"]]
    is_filled = today["nulls"].get(name, today["sampled_rows"]) < today["sampled_rows"] / 2
    return is_filled and len(earlier) >= _RECENT_SLICES and not any(_has_values(name, each) for each in earlier)


def _change(case: Case, name: str, baseline: Baseline) -> Finding | None:
    if not (last := next((each.profile for each in reversed(baseline.with_rows) if each.profile["types"]), None)):
        return None
    today = case.today
    real_type = _last_real_type(name, baseline)
    old, new = last["types"].get(name) and (real_type or last["types"][name]), today["types"].get(name)
    found = []
    if old != new == SEVERAL_TYPES:
        found.append(("retyped", f"column {name} has different types in different files, so it cannot be read"))
    elif old and _is_newly_filled(name, today, baseline):
        found.append(("added", f"column {name} ({new}) was added, or has values for the first time"))
    elif old != new and not (case.types_are_guessed and _may_be_a_guess(name, today, last, baseline)):
        if not (old and new):
            change = "removed" if old else "added"
            found.append((change, f"column {name} ({old or new}) was {change}"))
        elif real_type and (new not in _TYPES_OF_NULLS or _has_values(name, today)):
            found.append(("retyped", f"column {name} was retyped from {old} to {new}"))
    if old and new and "moved" in case.schema_changes:
        before, now = ([*profile["types"]].index(name) + 1 for profile in (last, today))
        found += [("moved", f"column {name} moved from place {before} to {now}")] * (before != now)
    for change, message in found:
        if change in case.schema_changes:
            details = {"change": change, "old_type": old, "new_type": new}
            return Finding(Monitor.SCHEMA, name, message, details, stands_alone=True)
    return None


def _last_real_type(name: str, baseline: Baseline) -> str | None:
    """A column's latest earlier type that is not just what its writer chose for a column of nulls, or None."""
    profiles = [each.profile for each in baseline.with_rows]
    # Old partitions that a first run measured have no types, except the newest, which gets the commonest ones of the
    # last few. Those types may come from any of these partitions.
    lenders = [each for each in profiles[-_RECENT_SLICES:] if not each["types"]]
    for profile in reversed(profiles):
        found = profile["types"].get(name)
        has_values = all(_has_values(name, each) for each in (profile, *lenders))
        if found and (found not in _TYPES_OF_NULLS or has_values):
            return found
    return None


def _may_be_a_guess(name: str, today: Profile, last: Profile, baseline: Baseline) -> bool:
    """Whether a column's change may be no real change, because the schema of CSV and JSON files is guessed.

    A column may be guessed as integers one day and doubles the next, or as text on a day with a cell such as `NA`. A
    column of nulls has no real type, and a rare JSON key is present only on some days.
    """
    old, new = last["types"].get(name), today["types"].get(name)
    has_values = partial(_has_values, name)
    if old and new:
        are_numbers = old.startswith(_NUMBER_TYPES) and new.startswith(_NUMBER_TYPES)
        was_text = any(each.profile["types"].get(name) == "string" for each in baseline.with_rows)
        is_text_on_some_days = was_text and is_mostly_numbers(name, today) and is_mostly_numbers(name, last)
        return are_numbers or is_text_on_some_days or not (has_values(today) and has_values(last))
    earlier = [has_values(each.profile) for each in baseline.since_accepted]
    return any(earlier) if new else any(earlier) and not all(earlier[earlier.index(True) :])


def _with_renames(found: list[Finding], today: Mapping[str, str], before: Mapping[str, str]) -> list[Finding]:
    """Report a removed and an added column of the same type as one renamed column, where that is likely.

    It is likely if they are the only such columns, have the same position, or have similar names.
    """
    removed, added = ([each for each in found if each.details["change"] == change] for change in ("removed", "added"))
    places = {name: place for types in (before, today) for place, name in enumerate(types)}
    renamed: dict[str, str] = {}
    for old in removed:
        for new in added:
            if new.column in renamed.values() or old.details["old_type"] != new.details["new_type"]:
                continue
            is_alike = SequenceMatcher(None, old.column.lower(), new.column.lower()).ratio() >= _LEAST_NAME_SIMILARITY
            if len(removed) == len(added) == 1 or places.get(old.column) == places[new.column] or is_alike:
                renamed[old.column] = new.column
                break
    return [_as_renamed(each, renamed) for each in found]


def _as_renamed(found: Finding, renamed: Mapping[str, str]) -> Finding:
    if found.column in renamed.values():
        # The rename is reported under the column's old name. An empty message keeps the new name from being reported as
        # well.
        return replace(found, message="")
    if new := renamed.get(found.column):
        details = {**found.details, "change": "renamed", "new_name": new, "new_type": found.details["old_type"]}
        return replace(found, message=f"column {found.column} was renamed to {new}", details=details)
    return found
