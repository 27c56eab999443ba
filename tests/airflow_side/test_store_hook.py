import json

import pytest
from airflow.providers_manager import ProvidersManager
from airflow.sdk import BaseHook
from sqlalchemy import make_url

from airflow_dq_provider import DQStoreHook
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.provider_info import get_provider_info
from tests.support.databases import PASSWORD, free_port


@pytest.fixture
def hook_of(monkeypatch):
    def make(connection):
        text = connection if isinstance(connection, str) else json.dumps(connection)
        monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", text)
        return DQStoreHook()

    return make


def test_airflow_lists_the_provider_and_its_forms():
    manager = ProvidersManager()
    assert manager.providers["airflow-dq-provider"].data["name"] == "Data quality"
    assert {"extra__dq__auto_migrate", "extra__dq_cde__ca_cert_path"} <= set(manager.connection_form_widgets)
    assert manager.field_behaviours["dq"]["hidden_fields"] == ["port", "schema"]


def test_every_module_that_the_provider_lists_can_be_imported():
    for kind in ("hooks", "operators", "sensors", "triggers"):
        for entry in get_provider_info()[kind]:
            assert __import__(*entry["python-modules"])


@pytest.mark.parametrize(
    ("connection", "url"),
    [
        ({"conn_type": "sqlite", "host": "/data/dq.db"}, "sqlite:////data/dq.db"),
        ("sqlite:////data/dq.db", "sqlite:////data/dq.db"),
        ("sqlite://%2Fdata%2Fdq.db", "sqlite:////data/dq.db"),
        ({"conn_type": "dq", "host": " sqlite:////data/dq.db "}, "sqlite:////data/dq.db"),
        (
            "postgres://u:p%40%24%7Bx%7D@db:6432/dq?sslmode=require",
            "postgres://u:p%40%24%7Bx%7D@db:6432/dq?sslmode=require",
        ),
        ({"conn_type": "postgres", "host": "db", "schema": "dq", "extra": {"cursor": "x"}}, "postgres://db/dq"),
        ({"conn_type": "mysql", "host": "db", "extra": {"ssl": {"ca": "ca.pem"}}}, "mysql://db?ssl_ca=ca.pem"),
        ({"conn_type": "dq", "host": "mariadb://db/dq", "login": "u", "password": "a/b"}, "mariadb://u:a%2Fb@db/dq"),
    ],
)
def test_each_kind_of_connection_gives_its_url(hook_of, connection, url):
    assert make_url(hook_of(connection).get_settings().url) == make_url(url)


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ("http://db/dq", "has the type 'http'"),
        ({"conn_type": "dq", "host": "db"}, "should be a database URL"),
        ({"conn_type": "sqlite"}, "Name a file"),
        ("mysql://db/dq?ssl_mode=REQUIRED", "ssl_ca"),
    ],
)
def test_an_unusable_connection_says_why(hook_of, connection, message):
    with pytest.raises(UsageError, match=message):
        hook_of(connection).get_conn()


def test_the_form_reaches_a_real_database(hook_of, database_url):
    url = make_url(database_url)
    host = url._replace(username=None, password=None).render_as_string()
    hook_of({"conn_type": "dq", "host": host, "login": url.username, "password": url.password})
    assert BaseHook.get_hook("dq_default").test_connection() == (True, "The store has 0 rules.")


def test_a_failed_connection_test_holds_no_password(hook_of):
    works, message = hook_of(f"postgres://dq:{PASSWORD}@127.0.0.1:{free_port()}/dq").test_connection()
    assert not works
    assert "Cannot use the store" in message
    assert PASSWORD not in message


def test_the_connections_url_wins_but_the_settings_can_stop_migration(hook_of, tmp_path):
    config = tmp_path / "dq.yaml"
    config.write_text("store: {url: 'postgresql://dq:${NOT_SET}@db/dq', auto_migrate: false}")
    hook_of("sqlite:////data/dq.db")
    chosen = TaskSettings.read(config, "dq_default", {}).store_settings
    assert (chosen.url, chosen.auto_migrate) == ("sqlite:////data/dq.db", False)


def test_migration_is_on_unless_the_connection_stops_it(hook_of):
    hook_of("sqlite:////data/dq.db")
    assert TaskSettings.read(None, "dq_default", {}).store_settings.auto_migrate
    hook_of({"conn_type": "dq", "host": "sqlite:////data/dq.db", "extra": {"auto_migrate": False}})
    assert not TaskSettings.read(None, "dq_default", {}).store_settings.auto_migrate


def test_only_the_default_connection_may_be_absent_and_only_for_a_named_store(tmp_path):
    config = tmp_path / "dq.yaml"
    config.write_text("store: sqlite:///here.db")
    assert TaskSettings.read(config, "dq_default", {}).store_settings.url == f"sqlite:///{tmp_path}/here.db"
    with pytest.raises(UsageError, match="'dq_prod' does not exist"):
        TaskSettings.read(config, "dq_prod", {})
    for text in ("", "store: null", "store: {auto_migrate: true}"):
        config.write_text(text)
        with pytest.raises(UsageError, match="There is no store"):
            TaskSettings.read(config, "dq_default", {})
