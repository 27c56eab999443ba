"""Tests of the tasks and dependencies that `DQTaskGroup`, the example DAGs and YAML schedule files produce."""

import json
import runpy
import sys
from datetime import timedelta

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, TaskGroup

from airflow_dq_provider import DQCdeOperator, DQTaskGroup, dags_from_yaml
from airflow_dq_provider.common.errors import UsageError
from tests.support.processes import ROOT, run

EXAMPLES = ROOT / "dags_examples"


def upstreams(dag):
    return {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}


def between_two_tasks(**arguments):
    with DAG("shop") as dag:
        EmptyOperator(task_id="before") >> DQTaskGroup(**arguments) >> EmptyOperator(task_id="after")
    return dag


def test_stages_are_tasks_in_order():
    dag = between_two_tasks(stages=[[1, 2], 3], tables="orders", retries=2, trigger_rule="none_failed", tooltip="t")
    assert upstreams(dag) == {
        "before": [],
        "dq.level_1": ["before"],
        "dq.level_2": ["before"],
        "dq.level_3": ["dq.level_1", "dq.level_2"],
        "after": ["dq.level_3"],
    }
    last = dag.get_task("dq.level_3")
    assert (last.rule_level, last.tables, last.retries, last.trigger_rule) == (3, "orders", 2, "all_success")
    assert dag.get_task("dq.level_1").trigger_rule == "none_failed"


@pytest.mark.parametrize("stages", [None, [[1, 2]]])
def test_only_the_verdict_leads_out_of_a_group_that_publishes(stages):
    dag = between_two_tasks(stages=stages, publish_assets=True, outlets=[Asset("shop")], pool="spark")
    assert upstreams(dag)["after"] == ["dq.verdict"]
    assert [task.task_id for task in dag.tasks if Asset("shop") in task.outlets] == ["dq.verdict"]
    assert {task.task_id.split("_")[0] for task in dag.tasks if task.pool == "spark"} == {
        "dq.level" if stages else "dq.wave"
    }


def test_a_nested_group_plans_with_its_full_task_ids():
    dag = DAG("shop")
    DQTaskGroup("dq", dag=dag, parent_group=TaskGroup("outer", dag=dag), max_waves=2)
    assert dag.get_task("outer.dq.plan").wave_task_ids == ["outer.dq.wave_1", "outer.dq.wave_2"]
    assert upstreams(dag)["outer.dq.wave_2"] == ["outer.dq.pick_wave_2", "outer.dq.wave_1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stages": []}, "each level once"),
        ({"stages": [[1], []]}, "each level once"),
        ({"stages": [[1], [1]]}, "each level once"),
        ({"stages": "1,2"}, "each level once"),
        ({"stages": [[1]], "rule_level": 2}, "Leave out rule_level"),
        ({"stages": [[1]], "table": "orders"}, "table"),
        ({"table": "orders"}, "table"),
    ],
)
def test_a_wrong_group_is_refused_when_parsed(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        between_two_tasks(**arguments)


def test_yaml_gives_the_four_example_dags():
    def outline(dags):
        return {dag.dag_id: (dag.schedule, upstreams(dag), list(dag.params)) for dag in dags if isinstance(dag, DAG)}

    in_python = outline(runpy.run_path(str(path))["dag"] for path in EXAMPLES.glob("*.py"))
    assert in_python.pop("dq_stream") == ("*/10 * * * *", {"dq": []}, [])
    assert in_python == outline(runpy.run_path(str(EXAMPLES / "from_yaml/dq_schedules.py")).values())
    assert {dag_id: schedule for dag_id, (schedule, *_) in in_python.items()} == {
        "dq_all_rules": "0 6 * * *",
        "dq_parallel_levels": "0 8 * * *",
        "dq_staged_levels": "0 12 * * *",
        "dq_ad_hoc": None,
    }


@pytest.fixture
def dags(tmp_path):
    (tmp_path / "s.yaml").write_text("""
defaults: {owner: finance, config: prod.yaml}
dags:
  sales: {assets: [sales], levels: "1, 2", pool: spark, timeout_minutes: 30, options: {executor_cores: 2}}
  cloud: {cron: "@daily", time_zone: Europe/Paris, cde_job: dq, task_per_level: true, sequential: true}
""")
    return dags_from_yaml(tmp_path / "s.yaml", owner="nobody", retries=3)


def test_a_schedule_sets_its_task_and_the_files_defaults_win(dags, tmp_path):
    task = dags["sales"].get_task("dq")
    assert dags["sales"].schedule == [Asset("sales")]
    assert (task.rule_level, task.owner, task.pool, task.retries) == ([1, 2], "finance", "spark", 3)
    assert (task.execution_timeout, task.submit_options) == (timedelta(minutes=30), {"executor_cores": 2})
    assert task.config == str(tmp_path / "prod.yaml")


def test_a_schedule_can_be_a_group_of_cde_tasks_in_its_own_time_zone(dags):
    assert dags["cloud"].get_task("dq.wave_1").operator_class is DQCdeOperator
    assert dags["cloud"].get_task("dq.plan").sequential
    assert dags["cloud"].timezone.name == "Europe/Paris"


def test_every_mistake_of_a_schedule_file_is_named(tmp_path):
    (tmp_path / "s.yaml").write_text("""
default: {}
dags:
  a: {cron: "61 * * * *", level: 1}
  b: {levels: [], tables: }
  c: {cron: "@daily", assets: [x]}
  d: {time_zone: Mars/Olympus}
  e f: {}
  h: cron:daily
  g: {options: {tabel: x}}
""")
    with pytest.raises(UsageError) as caught:
        dags_from_yaml(tmp_path / "s.yaml")
    for part in ("'defaults'?", "not a cron", "'levels'?", "levels: is empty", "'b': tables", "not both", "Mars"):
        assert part in str(caught.value)
    assert "DAG 'e f'" in str(caught.value)
    assert "space after each colon" in str(caught.value)
    assert "tabel" in str(caught.value)


PARSE = """
import json, sys
from airflow_dq_provider import DQVerdictSensor, dags_from_yaml
opened = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "sqlite3.connect") and opened.append(event))
dags = dags_from_yaml(sys.argv[1])
print(json.dumps([len(dags), opened, [name for name in ("pyspark", "psycopg", "kubernetes") if name in sys.modules]]))
"""


@pytest.mark.slow
def test_parsing_opens_no_connection_and_imports_no_spark(tmp_path, store):
    cloud = {"cloud": "dataproc", "options": {"region": "r", "staging": "gs://lake", "secret": "dq"}}
    kinds = ({}, {"stages": [[1, 2], [3]]}, {"task_per_level": True}, {"cde_job": "dq"}, cloud)
    dags = {f"dq_{number}": {"cron": "0 6 * * *", **kinds[number % 5]} for number in range(100)}
    (tmp_path / "s.yaml").write_text(json.dumps({"dags": dags}))
    assert json.loads(run(sys.executable, "-c", PARSE, tmp_path / "s.yaml").stdout.splitlines()[-1]) == [100, [], []]
