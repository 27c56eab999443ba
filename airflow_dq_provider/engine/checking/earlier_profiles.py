"""Giving a table's monitors a history to compare with, by profiling earlier partitions that have no stored profile.

A profile is a summary of a partition's data, such as its numbers of rows and nulls.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import partial
from statistics import median_low
from typing import Self
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.monitoring.baselines import DAY
from airflow_dq_provider.checks.monitoring.columns import column_types, lacks_header
from airflow_dq_provider.checks.monitoring.profiling import Plan, profiled, row_count, surveyed
from airflow_dq_provider.common.durations import shifted
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.by_partition import measure_partitions
from airflow_dq_provider.engine.reading.partitions import period_of
from airflow_dq_provider.engine.reading.several_partitions import has_other_partitions, without_absent_folders
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.profiles import HISTORY_LENGTH, Profile, ProfiledSlice, empty_profile
from airflow_dq_provider.rules.partitions import Partition, earlier_partitions
from airflow_dq_provider.rules.rule import TableOptions

# Until this many of a table's partitions have a stored profile (a summary of their data), each run also looks for
# partitions older than all of those, because they may have been backfilled since.
_PROFILES_TO_STOP_LOOKING_BACK = 14
# A first run takes the commonest schema among this many of the latest partitions as the table's usual one.
_SCHEMAS_COMPARED = 3


@dataclass(frozen=True)
class Timeline:
    """The point in time that the checked data belongs to, and the earlier partitions that monitors compare it with."""

    moment: datetime
    # The time from one earlier partition to the next. It is None if the table has no earlier partitions to read, in
    # which case its history builds up run by run.
    step: timedelta | None = None
    # The earlier partitions, newest first, each keyed by the moment at which its period begins.
    earlier: Mapping[datetime, Partition] | None = None

    @classmethod
    def of(cls, options: TableOptions, partition: Partition | None, reference_date: datetime, time_zone: str) -> Self:
        """Choose the earlier partitions to compare with.

        A partition of a day or less is compared with the same time on earlier days, such as 09:00 with 09:00, because
        traffic varies over a day. A longer partition, such as a month, is compared with those just before it.
        """
        if not partition or set(partition.format).isdisjoint("YyGF"):
            return cls(reference_date)
        local = reference_date.astimezone(ZoneInfo(time_zone))
        dates = [local - DAY * back for back in range(1, HISTORY_LENGTH + 1)]
        partitions = [Partition.of(options, date, time_zone) for date in dates]
        if len({partition, *partitions}) <= HISTORY_LENGTH:
            dated = earlier_partitions(options, reference_date, time_zone)[:HISTORY_LENGTH]
            dates, partitions = [each.reference_date for each in dated], [each.partition for each in dated]
        start = partial(_start_of, options, ZoneInfo(time_zone))
        earlier = {start(each, date): each for each, date in zip(partitions, dates, strict=True) if each}
        moment = start(partition, reference_date)
        return cls(moment, (moment - min(earlier)) / len(earlier), earlier) if earlier else cls(moment)


def _start_of(options: TableOptions, zone: ZoneInfo, partition: Partition, reference_date: datetime) -> datetime:
    """The time, in UTC, at which a partition's period begins, such as midnight for a day.

    It does not depend on the time of day of the run that checks the partition.
    """
    with suppress(RuleError, ValueError):
        return period_of(partition)[0].replace(tzinfo=zone).astimezone(UTC)
    # The partition's value cannot be parsed as a date, as with a week number. So its start is found by going back a day
    # at a time, for as long as the formatted value stays the same.
    day = shifted(reference_date.astimezone(zone), options.partition_offset)
    while (day - DAY).strftime(partition.format) == partition.value:
        day -= DAY
    return datetime.combine(day.date(), time(), zone).astimezone(UTC)


def missing_profiles(
    tables: Tables, name: str, timeline: Timeline, stored: Sequence[ProfiledSlice], plan: Plan
) -> dict[datetime, Profile]:
    """Profile (summarise) the earlier partitions that have no stored profile, and return them by their start time.

    The partitions share their Spark queries. One with no rows gets an empty profile, unless it is from before the
    table's first rows.
    """
    known = {each.moment for each in stored}
    wanted = {
        moment: partition
        for moment, partition in (timeline.earlier or {}).items()
        if moment not in known and (len(known) < _PROFILES_TO_STOP_LOOKING_BACK or moment > min(known))
    }
    if not wanted or not has_other_partitions(tables, name):
        return {}
    filled = [each.profile for each in stored if each.profile["rows"]]
    plan = plan.following(filled) if filled else plan
    readable = _with_headers(tables, name, [*wanted.values()])
    rows = measure_partitions(tables, name, readable, {"rows": partial(row_count, plan=plan)})["rows"]
    found: dict[Partition, Profile] = {}
    if rows:
        usual_rows = median_low(rows.values())
        plan = plan if filled else _surveyed(tables, name, plan, wanted, rows, usual_rows)
        asker = partial(profiled, plan=plan, usual_rows=usual_rows)
        found = measure_partitions(tables, name, readable, {"profiles": asker})["profiles"]
    # The earlier partitions were read together under one merged schema, which does not show each one's own columns. So
    # the column types are removed from their profiles.
    measured = {moment: found[each] | {"types": {}} for moment, each in wanted.items() if each in found}
    if measured and not filled:
        measured[max(measured)]["types"] = _usual_schema(tables, name, [wanted[each] for each in measured])
    first = min([*measured, *(each.moment for each in stored if each.profile["rows"])], default=timeline.moment)
    return {
        moment: empty_profile() for moment, each in wanted.items() if moment > first and each not in rows
    } | measured


def _with_headers(tables: Tables, name: str, partitions: list[Partition]) -> list[Partition]:
    """Leave out the partitions whose CSV files lack their header, as the others are read together with them."""

    def have_headers(some: list[Partition]) -> bool:
        with suppress(RuleError):
            return not some or not lacks_header(tables.open_partitions(name, some).table)
        return True

    if not tables.open(name).table.names_may_be_cells:
        return partitions
    present = without_absent_folders(tables, name, partitions)
    return present if have_headers(present) else [each for each in present if have_headers([each])]


def _surveyed(
    tables: Tables,
    name: str,
    plan: Plan,
    wanted: Mapping[datetime, Partition],
    rows: Mapping[Partition, int],
    usual: int,
) -> Plan:
    """Return `plan` with its choice of what monitors measure, such as which columns are keys, made from the data.

    The choice is made on the latest partition that has 1 to 1.5 times the `usual` number of rows. A partition that is
    half empty or was loaded twice would mislead it.
    """
    ordinary = next(each for each in wanted.values() if usual <= rows.get(each, 0) <= 1.5 * usual)
    found = measure_partitions(tables, name, [ordinary], {"survey": partial(surveyed, plan=plan)})
    return found["survey"].get(ordinary, plan)


def _usual_schema(tables: Tables, name: str, partitions: Sequence[Partition]) -> dict[str, str]:
    """The commonest schema among the latest few partitions, with which today's schema is then compared.

    Using just the latest partition would take a broken schema for the right one.
    """
    schemas: Counter[tuple[tuple[str, str], ...]] = Counter()
    for partition in partitions[:_SCHEMAS_COMPARED]:
        with suppress(RuleError):
            schemas[tuple(column_types(tables.open_partitions(name, [partition]).table).items())] += 1
    return dict(schemas.most_common(1)[0][0]) if schemas else {}
