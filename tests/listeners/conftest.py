import pytest

from airflow_dq_provider.store import Store
from tests.listeners import runs, servers


@pytest.fixture(autouse=True)
def _nothing_heard():
    runs.HEARD.clear()
    runs.RELEASE.clear()
    yield
    runs.RELEASE.set()


@pytest.fixture
def inbox():
    with servers.smtp_server() as mails:
        yield mails


@pytest.fixture
def store(sqlite_url):
    return Store(sqlite_url)
