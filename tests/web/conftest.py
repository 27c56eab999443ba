"""Fixtures for the page tests: Airflow's real API application in this process, with three DAGs, and browsers for it."""

import secrets
import shutil
import socket
from pathlib import Path
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect

from airflow_dq_provider.store import Store
from tests.support import shop
from tests.support.chromium import running_chromium
from tests.support.processes import ROOT
from tests.web.browsing import Browser

TWO_DAGS = """
from airflow.sdk import DAG, BaseOperator

sales, hr = DAG("sales"), DAG("hr")
for name in ("dq", "other"):
    BaseOperator(task_id=name, dag=sales)
"""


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


def _token(api, name, role):
    from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser

    return api.state.auth_manager.generate_jwt(SimpleAuthManagerUser(username=name, role=role))


@pytest.fixture
def login(api):
    return lambda name, role="user": Browser(api, _token(api, name, role))


@pytest.fixture(scope="package")
def served(api):
    """Serve Airflow's API application on loopback from a thread, for Chromium to reach, and give its address."""
    server = uvicorn.Server(uvicorn.Config(api, lifespan="off", log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="package")
def chromium():
    expect.set_options(timeout=30_000)
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def tab(api, served, chromium):
    """Give a function that opens a Chromium tab, logged in as the named user, or logged out if the name is None.

    The addresses that a test opens in the tab are relative to /dq/.
    """
    contexts = []

    def opened(name="editor", role="user", width=1280):
        context = chromium.new_context(base_url=f"{served}/dq/", viewport={"width": width, "height": 900})
        contexts.append(context)
        if name:
            context.add_cookies([{"name": "_token", "value": _token(api, name, role), "url": served}])
        return context.new_page()

    yield opened
    for context in contexts:
        context.close()


@pytest.fixture
def editor(login):
    return login("editor")


@pytest.fixture
def store_url(request):
    """Give the URL of a SQLite store. A test marked `on_both_databases` runs a second time on PostgreSQL."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


@pytest.fixture
def empty_store(store_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", store_url.replace("postgresql+psycopg:", "postgres:"))
    return Store(store_url)


@pytest.fixture
def store(empty_store):
    empty_store.import_rules(shop.rule_book(), by="importer")
    return empty_store


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__CONFIG", str(tmp_path / "dq.yaml"))
    return tmp_path / "dq.yaml"
