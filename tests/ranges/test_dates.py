"""Tests of which reference dates get a run when a user asks for a range of dates with `--from` and `--to`."""

from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import Request, new_run
from airflow_dq_provider.settings.moments import read_range
from airflow_dq_provider.settings.settings import Settings
from tests.support import shop

BERLIN = Settings(time_zone="Europe/Berlin")
FORMATS = {"hourly": "%Y-%m-%d %H", "daily": "%Y-%m-%d", "weekly": "%G-%V", "monthly": "%Y-%m"}


def dates(first, last, *tables, settings=BERLIN):
    options = [TableOptions(table_name=name, partition_column="p", partition_format=f) for name, f in FORMATS.items()]
    rules = RuleBook([shop.rule(name, table=name) for name in tables], tables=options)
    found = Request(new_run(settings, **read_range(first, last, settings)), settings).dates_in_range(rules)
    return {f"{date.astimezone(ZoneInfo(settings.time_zone)):%m-%d %H}": keys for date, keys in found.items()}


@pytest.mark.parametrize(
    ("table", "first", "last", "expected"),
    [
        ("daily", "2024-02-28", "2024-03-01", ["02-28 00", "02-29 00", "03-01 00"]),
        ("daily", "2024-02-28", "2024-02-28", ["02-28 00"]),
        ("daily", "2024-03-30T06:00", "2024-04-01", ["03-30 06", "03-31 06", "04-01 06"]),
        ("daily", "2024-01-01T06:00", "2024-01-02T03:00", ["01-01 06", "01-02 03"]),
        ("whole", "2024-01-01", "2024-01-02", ["01-01 00", "01-02 00"]),
        ("hourly", "2024-01-01T22:00", "2024-01-02T00:00", ["01-01 22", "01-01 23", "01-02 00"]),
        ("hourly", "2024-03-31T01:00", "2024-03-31T04:00", ["03-31 01", "03-31 03", "03-31 04"]),
        ("weekly", "2024-01-05", "2024-01-15", ["01-05 00", "01-12 00", "01-15 00"]),
        ("monthly", "2024-01-31", "2024-04-10", ["01-31 00", "02-29 00", "03-31 00", "04-10 00"]),
        ("monthly", "2024-01-01", "2024-02-29", ["01-01 00", "02-01 00"]),
    ],
)
def test_each_partition_from_the_first_to_the_last_has_one_run(table, first, last, expected):
    assert [*dates(first, last, table)] == expected


def test_a_last_date_with_no_time_includes_all_of_its_hours():
    assert len(dates("2024-01-01", "2024-01-02", "hourly")) == 48


def test_tables_of_different_periods_share_runs_and_none_is_checked_twice():
    found = dates("2024-01-31", "2024-02-01", "hourly", "daily", "monthly")
    everything = {"hourly", "daily", "monthly"}
    assert {date: keys for date, keys in found.items() if keys != {"hourly"}} == {
        "01-31 00": everything,
        "02-01 00": everything,
    }


def test_the_dates_may_be_in_the_format_of_the_settings():
    settings = Settings(reference_date_format="%d.%m.%Y")
    assert len(dates("30.01.2024", "31.01.2024", "hourly", settings=settings)) == 48


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("2024-01-02", "2024-01-01", "Swap the dates"),
        ("2024-01-02", None, "needs both"),
        ("2024-01-02", "soon", "not an ISO date"),
        ("0001-01-01", "9999-12-31", "end of the calendar"),
        ("2000-01-01", "2999-12-31", "more than 1,000 runs.* can end before 2002-09-27"),
    ],
)
def test_a_bad_range_is_refused(first, last, message):
    with pytest.raises(UsageError, match=message):
        dates(first, last, "daily")
