from pathlib import Path

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.common.errors import UsageError
from tests.support import shop


@pytest.mark.parametrize("rules", ["rules.yaml", Path("rules.yaml"), shop.rule("id"), None])
def test_rules_that_are_no_list_are_refused_with_a_remedy(rules):
    with pytest.raises(UsageError, match="load_rules"):
        validate(rules)


@pytest.mark.parametrize("tables", ["orders.csv", ["orders.csv"], {"orders": [{"id": 1}]}])
def test_tables_that_are_no_frames_or_paths_by_name_are_refused_with_a_remedy(tables):
    with pytest.raises(UsageError, match="a Spark DataFrame or a path"):
        validate([shop.rule("id")], tables)
