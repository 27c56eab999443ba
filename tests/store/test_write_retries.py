import pytest
from sqlalchemy import text

from airflow_dq_provider.common.errors import StoreError
from airflow_dq_provider.store.database import Database


@pytest.fixture
def database(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'dq.db'}")
    database.write(lambda connection: connection.execute(text("CREATE TABLE t (id INTEGER PRIMARY KEY)")))
    database.write(lambda connection: connection.execute(text("INSERT INTO t VALUES (1)")))
    return database


def test_a_write_that_lost_a_race_is_tried_again(database):
    ids = iter([1, 1, 2])
    assert (
        database.write(lambda connection: connection.scalar(text(f"INSERT INTO t VALUES ({next(ids)}) RETURNING id")))
        == 2
    )


@pytest.mark.parametrize(("statement", "tries"), [("INSERT INTO t VALUES (1)", 6), ("INSERT INTO other VALUES (1)", 1)])
def test_only_a_lost_race_is_tried_again_and_not_for_ever(database, statement, tries):
    calls = []
    with pytest.raises(StoreError, match="Cannot use the store"):
        database.write(lambda connection: calls.append(statement) or connection.execute(text(statement)))
    assert len(calls) == tries
