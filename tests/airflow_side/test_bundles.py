"""Tests of a DAG that lies in the folder where Airflow checks out one version of a git DAG bundle.

Each version has its own folder, so no output, checkpoint or results store may be kept there.
"""

import json
import shutil

import pytest
from airflow.dag_processing.bundles.base import get_bundle_version_path
from airflow.sdk import DAG
from airflow.sdk.exceptions import TaskDeferred

from airflow_dq_provider import DQStreamOperator, DQVerdictSensor
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.triggers.verdict import VerdictQuery
from airflow_dq_provider.web.page_request import Site
from tests.airflow_side.tasks import NOON, Task, fails_for_good
from tests.support import shop
from tests.support.databases import PASSWORD


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    listed = [{"name": "repo", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": {}}]
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", json.dumps(listed))
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", str(tmp_path))
    (folder := get_bundle_version_path("repo", "1a2b3c")).mkdir(parents=True)
    shop.lay_out(folder)
    return folder


def task_in(folder, settings, *operator, **arguments):
    (folder / "dq.yaml").write_text(settings)
    dag = DAG("shop")
    dag.fileloc = str(folder / "dag.py")
    return Task(*operator, dag=dag, **arguments)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("sources: {orders: {path: orders.csv, clean: out}}", "sources.orders.clean"),
        ("sources: {orders: {path: orders.csv, clean: '${PLACE}/${ONLY_THERE}'}}", "sources.orders.clean"),
        ("sources: {orders: {path: orders.csv, quarantine: {path: ../out}}}", "sources.orders.quarantine"),
        ("sources: {orders: {path: orders.csv, clean: 'file://BUNDLE/out'}}", "sources.orders.clean"),
        ("samples: {enabled: true, path: 'samples/${ONLY_THERE}'}", "samples.path"),
    ],
)
def test_no_output_is_written_into_a_bundle(bundle, store, settings, key):
    with fails_for_good(f"{key} leads into a DAG bundle.*absolute path"):
        task_in(bundle, settings.replace("BUNDLE", str(bundle)), variables={"PLACE": "here"}).run()


def test_no_checkpoint_or_store_is_kept_in_a_bundle(bundle, store):
    for settings, arguments in [("streaming: {checkpoint_dir: place}", {}), ("", {"checkpoint_dir": bundle / "place"})]:
        with fails_for_good("checkpoint_dir leads into a DAG bundle"):
            task_in(bundle, settings, DQStreamOperator, **arguments).run()
    with fails_for_good("SQLite store leads into a DAG bundle"):
        task_in(bundle, "store: sqlite:///dq.db", dq_conn_id=None).run()
    assert not (bundle / "dq.db").exists()


@pytest.mark.parametrize("clean", ["/lake/clean", "s3a://lake/clean", "${ONLY_THERE}/clean", "link/clean"])
def test_a_task_in_a_bundle_may_read_from_it_and_write_elsewhere(bundle, store, tmp_path, clean):
    (bundle / "link").symlink_to(tmp_path / "volume")
    task = task_in(bundle, f"sources: {{orders: {{path: orders.csv, clean: '{clean}'}}}}")
    assert task.operator.launcher(task.context, task.operator.settings())


def test_a_plain_folder_beside_the_bundles_keeps_its_relative_paths(bundle, tmp_path):
    task = task_in(tmp_path, "store: sqlite:///dq.db\nsources: {t: {path: t.csv, clean: out}}", dq_conn_id=None)
    settings = task.operator.settings()
    assert task.operator.launcher(task.context, settings)
    assert settings.store_settings.sqlite_file == str(tmp_path / "dq.db")


@pytest.mark.parametrize("dq_conn_id", ["dq_default", None])
def test_the_triggerer_needs_no_file_of_the_bundle(bundle, store, sqlite_url, dq_conn_id):
    url = f"postgresql://dq:{PASSWORD}@unused/dq" if dq_conn_id else sqlite_url
    settings = f"store: {url}\nsources: {{orders: {{format: jdbc, options: {{password: {PASSWORD}}}}}}}"
    with pytest.raises(TaskDeferred) as deferred:
        task_in(bundle, settings, DQVerdictSensor, deferrable=True, dq_conn_id=dq_conn_id).run()
    shutil.rmtree(bundle)
    shop.record(store, {"amount": "failed"}, reference_date=NOON)

    query = VerdictQuery.model_validate_json(deferred.value.trigger.query)
    assert query.failed_rules(query.read_rules()) == ["amount"]
    assert PASSWORD not in deferred.value.trigger.query


def test_a_written_password_is_never_sent_to_the_triggerer(bundle, tmp_path):
    settings = f"store: postgresql://dq:{PASSWORD}@unused/dq"
    with fails_for_good("triggerer cannot read"):
        task_in(bundle, settings, DQVerdictSensor, deferrable=True, dq_conn_id=None).run()
    task = task_in(tmp_path, settings, DQVerdictSensor, dq_conn_id=None)
    query = task.operator._query(task.context).for_the_triggerer()
    assert (query.config, query.document) == (tmp_path / "dq.yaml", None)


def test_the_pages_do_not_guess_the_settings_of_a_bundle(bundle, store, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"bundle 'repo'.*\[dq\] config"):
        Site()
    (tmp_path / "copy.yaml").write_text("time_zone: Europe/Paris")
    monkeypatch.setenv("AIRFLOW__DQ__CONFIG", str(tmp_path / "copy.yaml"))
    assert Site().zone.key == "Europe/Paris"
