import pytest

from tests.support.warehouse import POSITIVE, UNIQUE, Warehouse


@pytest.fixture
def warehouse(spark, tmp_path):
    """With no rules and no rows yet."""
    return Warehouse(tmp_path)


@pytest.fixture
def published(warehouse):
    """The ids 1 and 2 are in the clean output, by the rules `positive`, which drops, and `unique`."""
    warehouse.set_rules(POSITIVE, UNIQUE)
    warehouse.deliver(1, 2)
    warehouse.run("--run-id", "first")
    return warehouse
