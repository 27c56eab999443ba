"""Tests of how many queries monitors take, and of the shortcut that summarises a tiny table on the driver."""

import logging
from datetime import UTC, datetime
from functools import partial

import pytest

from airflow_dq_provider.checks.monitoring import profiling
from airflow_dq_provider.checks.monitoring.columns import ColumnFilter
from airflow_dq_provider.engine.checking.by_partition import as_check
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.rounds import judge
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.settings.settings import Settings
from tests.monitors.shop import TODAY, orders

NOW = datetime(2024, 3, 7, tzinfo=UTC)
PLAN = profiling.Plan(ColumnFilter(), (), NOW, segment_columns=["country", "paid"], keys=["order_id"], latest_rows=300)


@pytest.fixture
def queries(caplog):
    """Give a function that lists the titles of the queries that have run."""
    caplog.set_level(logging.DEBUG, "airflow_dq_provider.plan")
    return lambda: [each.args[1] for each in caplog.records if each.name.endswith(".plan")]


def profile_of(frame, *, shortcuts):
    settings, rule = Settings(shortcuts=shortcuts), Rule(rule_id="r", table_name="t", expectation_type="profile")
    with run_settings(frame.sparkSession, settings):
        dataset = Tables(frame.sparkSession, settings, NOW, {"t": frame}).open("t")
        return judge(Measurer(dataset), {rule: as_check(partial(profiling.profiled, plan=PLAN))})[rule].observed_value


@pytest.mark.parametrize("engine", ["sail", "spark"])
def test_the_driver_finds_the_same_profile_as_the_queries(engine, request, queries):
    rows = request.getfixturevalue(engine).range(300).selectExpr("id % 280 AS n")
    frame = rows.selectExpr(
        "IF(n % 50 = 0, NULL, n) AS order_id",
        "IF(n % 7 = 0, NULL, IF(n % 3 = 0, 'DE', 'FR')) AS country",
        "n % 2 = 0 AS paid",
        "string(n) AS text",
        "IF(n % 11 = 0, NULL, CAST(n - 9 AS DECIMAL(9, 2))) AS amount",
        "double(split_part('NaN Infinity 1e308 0 1 -2.5', ' ', int(n % 6) + 1)) AS odd",
        "0 AS zero",
        "CAST(NULL AS INT) AS nothing",
        "IF(n = 0, TIMESTAMP'9999-12-31', timestamp_seconds(1709700000 + n)) AS at",
    )
    quick = profile_of(frame, shortcuts=True)
    assert queries() == ["fetch of few rows"]
    assert quick == profile_of(frame, shortcuts=False)
    assert (quick["repeats"], quick["newest"]) == ({"order_id": 19, "": 20}, {"at": 1709700279})


def test_a_daily_run_on_a_tiny_partition_takes_one_query(shop, queries):
    assert shop.check(TODAY, None, "--explain") == {}
    assert queries() == ["fetch of few rows"]


def test_a_partition_that_is_too_large_to_fetch_is_counted_in_full(shop):
    rows = orders(TODAY, 20_000)
    assert shop.check(TODAY, rows)["volume"].startswith(f"{len(rows):,} rows; expected about")


@pytest.mark.parametrize("days", [10, 40])
def test_a_first_run_takes_the_same_queries_however_many_earlier_partitions_there_are(new_shop, queries, days):
    new_shop.watch()
    new_shop.load_history(days)
    assert new_shop.check(TODAY, None, "--explain") == {}
    survey_of_one_day = ["shared scan", "counts of values"]
    of_all_days = ["shared scan", "grouping", "grouping", "sums of cells", "counts of values"]
    expected = [f"{title} by day" for title in (*survey_of_one_day, *of_all_days)]
    assert sorted(queries()) == sorted([*expected, "fetch of few rows"])
