"""Fixtures for tests that run the real operators and hooks inside the pytest process.

Only the task's context is faked. The tests in tests/end_to_end get their context from a real Airflow.
"""

import pytest

from airflow_dq_provider.store import Store
from tests.support import shop


@pytest.fixture
def config(tmp_path):
    return shop.lay_out(tmp_path)


@pytest.fixture
def task_log(capfd):
    """Give a function that returns all that the test has printed or logged so far.

    The function keeps what it has read, because pytest's `capfd` hands out each piece of output only once.
    """
    parts = []

    def read():
        parts.extend(capfd.readouterr())
        return "".join(parts)

    return read


@pytest.fixture
def store(sqlite_url, monkeypatch):
    return _connected(sqlite_url, monkeypatch)


@pytest.fixture
def server_store(postgres_url, monkeypatch):
    return _connected(postgres_url.replace("+psycopg", ""), monkeypatch)


def _connected(url, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DQ_DEFAULT", url)
    store = Store(url)
    store.import_rules(shop.rule_book())
    return store
