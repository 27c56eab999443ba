"""Airflow's own API application in this process, with its metadata database and three DAGs."""

import secrets
import shutil
from pathlib import Path

import pytest

from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.processes import ROOT
from tests.web.browsing import Browser

TWO_DAGS = "from airflow.sdk import DAG\nsales, hr = DAG('sales'), DAG('hr')\n"


@pytest.fixture(scope="package")
def api():
    from airflow import settings
    from airflow.api_fastapi.app import create_app, purge_cached_app
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
    from airflow.utils.db import initdb

    dags = Path(settings.DAGS_FOLDER)
    for place in (settings.SQL_ALCHEMY_CONN, settings.DAGS_FOLDER):
        assert "dq-airflow-" in place, "This would write to your own Airflow. Unset the AIRFLOW__ variables."
    dags.mkdir(exist_ok=True)
    shutil.copy(ROOT / "dags_examples/dq_ad_hoc.py", dags)
    (dags / "two.py").write_text(TWO_DAGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW__CORE__AUTH_MANAGER", "tests.web.auth.ByDagAuthManager")
        patch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", secrets.token_hex(32))
        patch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "false")
        initdb()
        DagBundlesManager().sync_bundles_to_db()
        sync_bag_to_db(BundleDagBag(dags, bundle_path=dags, bundle_name="dags-folder"), "dags-folder", None)
        yield create_app("core")
        purge_cached_app()


@pytest.fixture
def login(api):
    from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser

    def browser(name, role="user"):
        return Browser(api, api.state.auth_manager.generate_jwt(SimpleAuthManagerUser(username=name, role=role)))

    return browser


@pytest.fixture
def editor(login):
    return login("editor")


@pytest.fixture
def empty_store(sqlite_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", sqlite_url)
    return Store(sqlite_url)


@pytest.fixture
def store(empty_store):
    empty_store.import_rules(shop.rule_book(), by="importer")
    return empty_store


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__CONFIG", str(tmp_path / "dq.yaml"))
    return tmp_path / "dq.yaml"
