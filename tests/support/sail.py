"""Fixtures for a session on Sail, the Spark-compatible engine that needs no Java. It can coexist with `spark`."""

import pytest

from airflow_dq_provider.engine.runtime.sail import start_sail
from airflow_dq_provider.engine.runtime.session import functions_for


@pytest.fixture(scope="session")
def sail():
    session = start_sail({})
    yield session
    session.stop()


@pytest.fixture(autouse=True)
def _functions_for_sail(request):
    """In a test that uses the fixture `sail` and not `spark`, make `pyspark.sql.functions` build columns for Sail.

    The code under test does this itself during a run. A test that uses both sessions, and builds columns of its own,
    must call `functions_for`.
    """
    if "sail" in request.fixturenames and "spark" not in request.fixturenames:
        with functions_for(request.getfixturevalue("sail")):
            yield
    else:
        yield
