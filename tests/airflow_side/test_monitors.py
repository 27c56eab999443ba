"""Tests of Airflow tasks whose store has no rules, and only tables with automatic monitors (`monitor: true`)."""

import pytest

from airflow_dq_provider import DQVerdictSensor
from airflow_dq_provider.operators.waves import DQPlanOperator
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.airflow_side.tasks import Task
from tests.lakehouse.lake import sharing


@pytest.fixture
def watched_catalog(sail, sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", sqlite_url)
    monkeypatch.setenv("AIRFLOW_CONN_SAIL", '{"conn_type": "spark", "host": "sail"}')
    Store(sqlite_url).import_rules(RuleBook(tables=[TableOptions(table_name="watched_*", monitor=True)]))
    sail.range(3).write.parquet(f"{tmp_path}/t")
    sail.sql(f"CREATE TABLE watched_t (id BIGINT) USING parquet LOCATION '{tmp_path}/t'").collect()
    with sharing(sail):
        yield
    sail.sql("DROP TABLE watched_t").collect()


def test_a_task_group_gives_monitors_a_task(watched_catalog):
    [[planned]] = Task(DQPlanOperator, wave_task_ids="abc", run_prefix="", sequential=False).run()
    assert planned["level"] == 1


def test_a_sensor_waits_until_a_task_has_monitored_the_tables_of_the_catalog(watched_catalog):
    sensor = Task(DQVerdictSensor)
    assert not sensor.operator.poke(sensor.context)
    Task(rule_level=1, spark_conn_id="sail").run()
    assert sensor.operator.poke(sensor.context)
