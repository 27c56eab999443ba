"""Tests of how a task's arguments and trigger form select rules, and of task failures that need no Spark."""

from datetime import UTC, datetime

import pytest
from airflow.sdk import DAG

from airflow_dq_provider import selection_form
from airflow_dq_provider.operators.waves import DQPlanOperator
from airflow_dq_provider.rules.selection import Selection
from tests.airflow_side.tasks import NOON, RUN_ID, Task, fails_for_good, fails_to_retry
from tests.support import shop
from tests.support.databases import PASSWORD, free_port


def rendered(task):
    task.operator.render_template_fields(task.context)
    return task.operator


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, Selection()),
        ({"rule_level": 0}, Selection(levels=[0])),
        ({"rule_level": [1, "2"], "tables": "a, b"}, Selection(levels=[1, 2], tables=["a", "b"])),
        ({"rule_level": "{{ [1, 2] }}", "tags": "{{ ['a', 'b'] }}"}, Selection(levels=[1, 2], tags=["a", "b"])),
        ({"rule_ids": ["{{ ti.dag_id }}"], "owners": {"ann"}}, Selection(rule_ids=["shop"], owners=["ann"])),
    ],
)
def test_arguments_and_templates_select(arguments, expected):
    task = Task(**arguments)
    assert rendered(task).selection(task.context) == expected


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("value", [[], "", " , ", "{{ '' }}", "{{ [] }}", "{{ dag_run.conf.get('x') }}", [""]])
@pytest.mark.parametrize("name", ["rule_level", "tables"])
def test_an_empty_selection_never_widens(store, name, value, native):
    with fails_for_good("No rule selected|cannot be read"):
        Task(dag=DAG("shop", render_template_as_native_obj=native), **{name: value}).run()


def form(**conf):
    return Task(dag=DAG("shop", params=selection_form()), from_form=True, dag_run={"conf": conf})


def test_the_form_selects_rules(store):
    task = form(levels=["2"], tables=None)
    assert task.operator.selection(task.context) == Selection(levels=[2])


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        ({"levels": ["1", ""]}, ["order_id"]),
        ({"levels": ["1, 2"]}, ["order_id", "customer_id"]),
        ({"levels": [" 1 2,", "", 3]}, ["order_id", "customer_id", "amount"]),
        ({"levels": ["", ""], "tables": ["customers", ""]}, ["customer_id"]),
        ({"tables": ["orders, customers"], "rule_ids": ["amount, customer_id", " "]}, ["customer_id", "amount"]),
        ({"rule_ids": ["amount,order_id"]}, ["amount,order_id"]),
    ],
)
def test_the_form_takes_blank_lines_and_several_values_on_a_line(typed, chosen):
    task, book = form(**typed), shop.rule_book(shop.rule("amount,order_id", 4))
    assert [rule.rule_id for rule in task.operator.selection(task.context).apply(book)] == chosen


@pytest.mark.parametrize(("typed", "date"), [("2024-01-31", datetime(2024, 1, 31, tzinfo=UTC)), (" ", NOON)])
def test_the_form_takes_a_reference_date(store, typed, date):
    task = form(reference_date=typed)
    assert task.operator.request(task.context, task.operator.settings()).run.reference_date == date


def test_a_misspelt_field_of_the_form_is_refused(store):
    with fails_for_good("no field 'level'; did you mean 'levels'"):
        form(level=[2]).run()


def test_from_form_needs_a_dag_with_the_form(store):
    with fails_for_good("params=selection_form"):
        Task(from_form=True).run()


def test_from_form_refuses_an_argument_that_the_form_also_sets():
    with pytest.raises(ValueError, match="form picks the tables"):
        Task(from_form=True, tables="orders")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule_level": [1, 9]}, "no enabled rule has rule_level 9"),
        ({"rule_level": 2, "tables": ["orders"]}, "none matches all of"),
        ({"spark_conn_id": "spark_prod"}, "'spark_prod' does not exist"),
    ],
)
def test_a_run_that_cannot_check_is_red_in_the_task_and_the_store(store, arguments, message):
    shop.record(store, {"order_id": "passed"}, run_id=RUN_ID)
    with fails_for_good(message):
        Task(fail_on="never", **arguments).run()
    report = store.read_report(RUN_ID)
    assert (report.success, report.results, report.run.attempt) == (False, [], 2)
    assert message in report.run.error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": "absent.yaml"}, "Cannot read .*absent.yaml"),
        ({"fail_on": "sometimes"}, "use one of: critical, any, never"),
        ({"reference_date": "yesterday"}, "not an ISO date"),
        ({"dq_conn_id": "dq_prod"}, "'dq_prod' does not exist"),
    ],
)
def test_bad_arguments_are_not_retried(store, arguments, message):
    with fails_for_good(message):
        Task(**arguments).run()


def test_a_store_without_rules_is_red(monkeypatch, sqlite_url):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", sqlite_url)
    with fails_for_good("there are no rules"):
        Task().run()


def test_an_unreachable_store_is_retried(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", f"postgres://dq:{PASSWORD}@127.0.0.1:{free_port()}/dq")
    with fails_to_retry(r"Cannot use the store at .*:\*\*\*@127.0.0.1"):
        Task().run()


def test_settings_are_found_beside_the_dag_file(tmp_path):
    dag = DAG("shop")
    dag.fileloc = str(tmp_path / "shop.py")
    operator = Task(dag=dag).operator
    assert operator.settings_file() is None
    assert shop.lay_out(tmp_path) == operator.settings_file()
    operator.config = "settings/prod.yaml"
    assert operator.settings_file() == tmp_path / "settings/prod.yaml"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"dag_run": {"run_after": datetime(2025, 4, 1, tzinfo=UTC)}}, NOON),
        ({"dag_run": {"logical_date": None}}, NOON),
        ({"reference_date": "{{ dag_run.logical_date.date() }}"}, datetime(2025, 3, 1, 15, tzinfo=UTC)),
        ({"reference_date": datetime(2025, 1, 1, tzinfo=UTC)}, datetime(2025, 1, 1, tzinfo=UTC)),
    ],
)
def test_the_reference_date_is_the_dag_runs_unless_the_task_gives_one(store, config, arguments, expected):
    config.write_text("time_zone: Asia/Tokyo")
    with fails_for_good("rule_level 9"):
        Task(rule_level=9, config=config, **arguments).run()
    assert store.read_report(RUN_ID).run.reference_date == expected


def test_long_names_keep_distinct_run_ids(store):
    for task_id in ("a", "b"):
        task = Task(rule_level=9)
        task.context["ti"].run_id, task.context["ti"].task_id = "r" * 250, task_id
        with fails_for_good("rule_level 9"):
            task.run()
    assert [len(run.run_id) for run in store.recent_runs(5)] == [255, 255]


@pytest.mark.parametrize(
    ("depends_on", "sequential", "message"),
    [
        ({1: [2], 2: [1]}, False, "in a cycle"),
        ({1: [2]}, True, "in a cycle"),
        ({3: [7]}, False, "7, which has no rule"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(store, depends_on, sequential, message):
    store.import_rules(shop.rule_book(depends_on=depends_on))
    with fails_for_good(message):
        Task(DQPlanOperator, wave_task_ids="abc", run_prefix="", sequential=sequential).run()


def test_a_plan_leaves_out_levels_that_are_not_selected(store):
    store.import_rules(shop.rule_book(depends_on={3: [2]}))
    for sequential, expected in ((False, [[1, 3]]), (True, [[1], [3]])):
        plan = Task(DQPlanOperator, wave_task_ids="abc", run_prefix="", sequential=sequential, tables="orders").run()
        assert [[planned["level"] for planned in wave] for wave in plan] == expected


@pytest.mark.parametrize(
    "connection",
    ["sc://127.0.0.1:1", "spark-connect://127.0.0.1:1", '{"conn_type": "spark", "host": "sc://127.0.0.1"}'],
)
def test_a_connect_server_takes_no_submit_options(store, monkeypatch, connection):
    monkeypatch.setenv("AIRFLOW_CONN_SERVER", connection)
    with fails_for_good("jars cannot apply"):
        Task(spark_conn_id="server", jars="/a.jar").run()
