"""Tests of the thresholds at which monitors alarm. They use made-up daily statistics (profiles), and need no Spark."""

from datetime import UTC, datetime
from random import Random
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.monitoring.baselines import DAY, TableHistory
from airflow_dq_provider.checks.monitoring.findings import Case
from airflow_dq_provider.checks.monitoring.incidents import Verdicts
from airflow_dq_provider.results.profiles import ProfiledSlice, empty_profile
from airflow_dq_provider.rules.monitors import Monitor
from airflow_dq_provider.rules.rule import Severity

START = datetime(2024, 1, 1, tzinfo=UTC)


def profile(rows=1000, **parts):
    return empty_profile() | {"rows": rows, "sampled_rows": rows} | parts


def alarms(profiles, *, after, severity=Severity.WARNING, partition="a day"):
    """Judge daily profiles in order, and return for each the names of the monitors that alarm, as one string.

    The first `after` profiles are not judged, and only serve as history.
    """
    history, failed = [], []
    critical = frozenset(Monitor if severity is Severity.CRITICAL else ())
    for number, today in enumerate(profiles):
        moment, findings = START + number * DAY, None
        if number >= after:
            case = Case(today, moment, TableHistory(history, moment, DAY, critical), ZoneInfo("UTC"), bool, partition)
            verdicts = Verdicts.of(case, dict.fromkeys(Monitor, severity))
            findings = {monitor: verdicts.subjects(monitor) for monitor in Monitor}
            failed.append(" ".join(verdicts.reported))
        history.append(ProfiledSlice("", "t", moment, today, findings))
    return failed


def test_half_a_column_going_null_is_found_although_its_nulls_vary_widely_and_did_so_before():
    nulls = [3, 20, 110, 8, 0, 45, 15, 70, 2, 12, 550, 25, 5, 90] * 2
    assert alarms([profile(nulls={"c": each}) for each in [*nulls, 500]], after=28) == ["nulls"]


def test_a_lasting_change_becomes_normal_for_a_warning_and_never_for_a_critical_monitor():
    days = [profile(1000)] * 28 + [profile(400)] * 70
    assert alarms(days, after=28) == ["volume"] * 4 + [""] * 66
    assert alarms(days, after=28, severity=Severity.CRITICAL) == ["volume"] * 70


def test_empty_weekends_are_usual_and_an_empty_weekday_is_not():
    week = [profile(1000)] * 5 + [empty_profile()] * 2
    assert alarms([*week * 4, empty_profile()], after=26) == ["", "", "freshness"]


def test_steady_growth_is_no_alarm():
    assert set(alarms([profile(round(1000 * 1.04**day)) for day in range(40)], after=15)) == {""}


def test_a_growing_table_with_no_partitions_is_stale_when_no_rows_are_added():
    days = [profile(10**6 + 1000 * day) for day in range(15)]
    assert alarms([*days, days[-1]], after=14, partition=None) == ["", "freshness"]


def test_a_table_of_500_noisy_columns_rarely_alarms():
    random = Random(1)
    shares = [random.choice([0.001, 0.01, 0.1, 0.5]) for _ in range(500)]

    def nulls(share):
        return max(round(random.gauss(1000 * share, (1000 * share * (1 - share)) ** 0.5)), 0)

    days = [profile(nulls={f"c{place}": nulls(share) for place, share in enumerate(shares)}) for _ in range(48)]
    assert sum(map(bool, alarms(days, after=28))) <= 1


def test_a_small_segment_whose_numbers_are_all_zero_is_found():
    def day(zeros):
        small = {"rows": 5, "nulls": {}, "sizes": {} if zeros else {"c": [2000, 100]}}
        return profile(nulls={"c": 0}, sizes={"c": [1000 - zeros, 2000, 100]}, segments={"shop": {"a": small}})

    assert alarms([day(0)] * 15 + [day(5)], after=14) == ["", "scale"]
