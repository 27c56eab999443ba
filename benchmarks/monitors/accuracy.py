"""Count the planted incidents that the monitors catch, and the days with no planted fault on which they alarm.

To get through a year in minutes, each day's statistics (its profile) are measured once for each incident, and the
monitors then judge those profiles without Spark. `by_real_runs` checks a sample of the days with full runs instead.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from pyspark.sql import SparkSession

from airflow_dq_provider import validate
from airflow_dq_provider.checks.monitoring.baselines import DAY, TableHistory
from airflow_dq_provider.checks.monitoring.columns import ColumnFilter
from airflow_dq_provider.checks.monitoring.findings import Case
from airflow_dq_provider.checks.monitoring.incidents import Verdicts
from airflow_dq_provider.checks.monitoring.profiling import Plan, profiled, surveyed
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.engine.checking.by_partition import measure_partitions
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.results.profiles import HISTORY_LENGTH, Profile, ProfiledSlice, empty_profile
from airflow_dq_provider.rules.monitors import Monitor
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Severity, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from benchmarks.monitors.tables import PARTITION_COLUMN, DailyTable, incidents, write_day

UNTOUCHED = "untouched"

# The days' profiles are keyed by the kind of incident that was planted (or `UNTOUCHED`), and then by day.
Profiles = Mapping[str, Mapping[date, Profile]]


@dataclass
class Tally:
    """Counts, for each kind of incident, the days on which it was planted, caught, and caught by just one monitor."""

    days: Counter[str] = field(default_factory=Counter)
    alarms: Counter[str] = field(default_factory=Counter)
    single_alarms: Counter[str] = field(default_factory=Counter)
    # There is a line here for each false alarm and each missed incident.
    notes: list[str] = field(default_factory=list)

    def add(self, day: date, found: Mapping[str, Mapping[str, str]]) -> None:
        """Count one day. `found` holds the failed monitors' messages for each incident, and for the untouched day.

        An incident counts as caught only if it gets a message that the untouched day does not also get.
        """
        for kind, messages in found.items():
            is_new = kind == UNTOUCHED or not set(messages.values()) <= set(found[UNTOUCHED].values())
            self.days[kind] += 1
            self.alarms[kind] += bool(messages) and is_new
            self.single_alarms[kind] += len(messages) == 1 and is_new
            if (kind == UNTOUCHED and messages) or not is_new:
                self.notes.append(f"{day} {kind}: {dict(messages) if is_new else 'missed'}")


def profiles_of(spark: SparkSession, table: DailyTable, planted_days: Sequence[date], folder: Path) -> Profiles:
    table.write(folder / UNTOUCHED)
    # Days with the same kind of planted incident and the same column types are written as one table, so that Spark can
    # profile all of them together.
    versions = defaultdict(list, {(UNTOUCHED, UNTOUCHED): [*table.days]})
    for day in planted_days:
        for kind, rows in incidents(table, day).items():
            name = digest([kind, str(rows.dtypes)])
            write_day(folder / name, day, rows)
            versions[kind, name].append(day)
    settings = Settings().with_tables({name: str(folder / name) for _, name in versions})
    partitions = {day: Partition(PARTITION_COLUMN, "%Y-%m-%d", str(day)) for day in table.days}
    first, end = partitions[planted_days[0]], _start_of(max(table.days)) + 2 * DAY
    with run_settings(spark, settings):
        tables = Tables(spark, settings, end, {}, lambda _: first)
        survey = partial(surveyed, plan=Plan(ColumnFilter(), [PARTITION_COLUMN], end))
        plan = measure_partitions(tables, UNTOUCHED, [first], {0: survey})[0][first]
        profiles: dict[str, dict[date, Profile]] = defaultdict(dict)
        for (kind, name), days in versions.items():
            wanted = [partitions[day] for day in days]
            found = measure_partitions(tables, name, wanted, {0: partial(profiled, plan=plan)})[0]
            profiles[kind] |= {day: found[partitions[day]] for day in days}
    return profiles


def replayed(profiles: Profiles, days: Sequence[date], *, is_daily_run: bool) -> Tally:
    """Have the monitors judge the given profiles of each day, without Spark, and count their alarms.

    Each day is judged as by a first run. With `is_daily_run`, the monitors also know what they found on earlier days.
    """
    tally, untouched = Tally(), profiles[UNTOUCHED]
    findings: dict[date, dict[str, list[str]]] = {}
    for day in days:
        before = (day - DAY * back for back in range(HISTORY_LENGTH, 0, -1))
        history = [
            ProfiledSlice("", "", _start_of(each), untouched.get(each, empty_profile()), findings.get(each))
            for each in before
            if each >= min(untouched)
        ]
        earlier = TableHistory(history, _start_of(day), DAY, frozenset())
        versions = {kind: each[day] for kind, each in profiles.items() if day in each} or {UNTOUCHED: empty_profile()}
        verdicts = {kind: _judged(profile, day, earlier) for kind, profile in versions.items()}
        tally.add(day, {kind: dict(_failures(each)) for kind, each in verdicts.items()})
        if is_daily_run:
            findings[day] = {monitor.value: verdicts[UNTOUCHED].subjects(monitor) for monitor in Monitor}
    return tally


def _judged(profile: Profile, day: date, earlier: TableHistory) -> Verdicts:
    case = Case(profile, _start_of(day), earlier, ZoneInfo("UTC"), PARTITION_COLUMN.__ne__, partition=str(day))
    return Verdicts.of(case, dict.fromkeys(Monitor, Severity.WARNING))


def _failures(verdicts: Verdicts) -> Iterator[tuple[str, str]]:
    for monitor in verdicts.reported:
        yield monitor.value, verdicts.outcome(monitor).message or ""


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def by_real_runs(spark: SparkSession, table: DailyTable, days: Sequence[date], folder: Path) -> Tally:
    """Plant each incident in each of `days`, check it with `validate`, and count the alarms.

    `validate` has no store here, so every check is like a table's first run.
    """
    table.write(folder)
    book, tally = (
        RuleBook(tables=[TableOptions(table_name="t", partition_column=PARTITION_COLUMN, monitor=True)]),
        Tally(),
    )
    for day in days:
        found = {}
        for kind, rows in (incidents(table, day) | {UNTOUCHED: table.days[day]}).items():
            write_day(folder, day, rows)
            results = validate(book, {"t": folder}, spark=spark, reference_date=day).results
            assert all(each.status != "error" for each in results), results
            found[kind] = {each.rule_id: each.message or "" for each in results if each.success is False}
        tally.add(day, found)
    return tally
