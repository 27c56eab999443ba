"""Tests of the Databricks, EMR and Dataproc operators that need none of those vendors' Airflow providers.

The tests that do need the providers are in tests/clouds.
"""

import json
import sys

import pytest
from airflow.sdk import DAG

from airflow_dq_provider import (
    DQDatabricksOperator,
    DQDataprocOperator,
    DQEmrServerlessOperator,
    DQTaskGroup,
    dags_from_yaml,
)
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.runner.secret_sources import read_secrets
from tests.airflow_side.tasks import Task, fails_for_good

SHARED = {"staging": "{{ ti.dag_id }}", "secret": "dq"}
CLOUDS = [
    ("databricks", "databricks", DQDatabricksOperator, SHARED),
    ("emr_serverless", "amazon", DQEmrServerlessOperator, {**SHARED, "application_id": "a", "execution_role_arn": "r"}),
    ("dataproc", "google", DQDataprocOperator, {**SHARED, "region": "r"}),
]
on_each_cloud = pytest.mark.parametrize(("name", "extra", "operator", "arguments"), CLOUDS)


@on_each_cloud
def test_a_missing_provider_is_named_with_its_extra(store, monkeypatch, name, extra, operator, arguments):
    monkeypatch.setitem(sys.modules, f"airflow.providers.{extra}", None)
    with fails_for_good(rf"Install airflow-dq-provider\[{extra}\]"):
        Task(operator, **arguments).run()


@on_each_cloud
def test_a_group_and_a_schedule_take_the_operator(tmp_path, name, extra, operator, arguments):
    with DAG("shop"):
        stages = DQTaskGroup("stages", stages=[1], operator=operator, deferrable=True, **arguments)
    (tmp_path / "s.yaml").write_text(
        json.dumps({"dags": {"a": {"cloud": name, "task_per_level": True, "options": arguments}}})
    )
    wave = dags_from_yaml(tmp_path / "s.yaml")["a"].get_task("dq.wave_1")
    assert wave.operator_class is operator
    assert [link.name for link in wave.operator_extra_links] == ["Data Quality", "Spark job"]
    level = stages.get_child_by_label("level_1")
    level.render_template_fields(Task().context)
    assert (level.service_fields["staging"], level.deferrable) == ("shop", True)


def test_a_schedule_with_a_mistaken_cloud_is_refused(tmp_path):
    (tmp_path / "s.yaml").write_text("""
dags:
  a: {cloud: emr}
  b: {cloud: dataproc, spark_conn_id: yarn}
  c: {cloud: dataproc, options: {staging: x, secret: y}}
  d: {cloud: databricks, options: {staging: x, secret: y, existing_cluster_id: z, new_cluster: {num_workers: 1}}}
""")
    with pytest.raises(UsageError, match=r"(?s)'emr_serverless'.*only one of cloud.*'region'.*not both"):
        dags_from_yaml(tmp_path / "s.yaml")


@pytest.mark.parametrize("text", ["postgresql://dq:hidden@db/dq", '["hidden"]', '"hidden"', ""])
def test_secrets_that_are_no_json_object_are_refused_and_not_quoted(write, text):
    with pytest.raises(UsageError, match="should be a JSON object") as caught:
        read_secrets(write("secrets", text))
    assert "hidden" not in str(caught.value)


def test_a_secret_that_is_a_number_becomes_text(write):
    assert read_secrets(write("secrets", '{"PORT": 5432}')) == {"PORT": "5432"}
