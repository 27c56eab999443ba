import pytest

from tests.support.warehouse import POSITIVE, UNIQUE, Warehouse


@pytest.fixture
def warehouse(spark, tmp_path):
    """Give a test project with clean and quarantine outputs, which has no rules and no source rows yet."""
    return Warehouse(tmp_path)


@pytest.fixture
def published(warehouse):
    """Give a test project whose first run has passed, and has written the ids 1 and 2 to the clean output.

    It has two rules: `positive` drops rows with a negative `v`, and `unique` fails on a repeated id.
    """
    warehouse.set_rules(POSITIVE, UNIQUE)
    warehouse.deliver(1, 2)
    warehouse.run("--run-id", "first")
    return warehouse
