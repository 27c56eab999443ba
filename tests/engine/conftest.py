import pytest

from airflow_dq_provider.engine.runtime.session import functions_for


@pytest.fixture(params=[pytest.param("spark", marks=pytest.mark.spark), "sail"])
def engine(request):
    """Give a Spark session, so that the test runs twice: once on JVM Spark, and once on Sail."""
    with functions_for(session := request.getfixturevalue(request.param)):
        yield session
