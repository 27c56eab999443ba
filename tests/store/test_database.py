import socket
import sqlite3
import sys
import traceback
from contextlib import closing

import pytest

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.store import Store
from tests.support.databases import PASSWORD, free_port


def failure(kind, url):
    with pytest.raises(kind) as caught:
        Store(url).read_rules()
    assert "canary" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("dq.db", "malformed"),
        (f"postgresql://dq:{PASSWORD}", "malformed"),
        (f"postgresql://dq:x@{PASSWORD}@127.0.0.1/dq", "%40"),
        (f"postgresql+nothing://dq:{PASSWORD}@127.0.0.1/dq", "malformed"),
        (f"oracle://dq:{PASSWORD}@127.0.0.1/dq", "cannot be 'oracle'"),
        ("sqlite://", "Name a file"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(url, cause):
    assert cause in failure(UsageError, url)


@pytest.mark.parametrize(("extra", "module"), [("postgres", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_names_its_extra(extra, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"airflow-dq-provider[{extra}]" in failure(UsageError, f"{extra}://127.0.0.1/dq")


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "mysql", "mariadb"])
def test_a_server_that_is_down_is_reported_without_the_password(scheme):
    url = f"{scheme}://dq:{PASSWORD}@127.0.0.1:{free_port()}/dq?password={PASSWORD}"
    assert "Connection refused" in failure(StoreError, url)


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://dq@127.0.0.1:{silent.getsockname()[1]}/dq?connect_timeout=2"
        assert "timeout" in failure(StoreError, url)


@pytest.mark.slow
def test_a_wrong_password_is_reported_as_a_refused_login(postgres_url, mariadb_url):
    assert "authentication failed" in failure(StoreError, postgres_url.replace(PASSWORD, "canary"))
    assert "Access denied" in failure(StoreError, mariadb_url.replace(PASSWORD, "canary"))


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "rules.csv").write_text("rule_id,table_name\n")
    assert "not a database" in failure(StoreError, f"sqlite:///{tmp_path}/rules.csv")
    assert (tmp_path / "rules.csv").read_text() == "rule_id,table_name\n"


def test_a_sqlite_file_in_a_missing_folder_is_explained(tmp_path):
    assert "folder exists" in failure(StoreError, f"sqlite:///{tmp_path}/absent/dq.db")


def test_a_locked_sqlite_file_is_not_blamed_on_its_folder(tmp_path):
    with closing(sqlite3.connect(tmp_path / "dq.db")) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        assert "no other program keeps a transaction" in failure(StoreError, f"sqlite:///{tmp_path}/dq.db?timeout=0.1")
