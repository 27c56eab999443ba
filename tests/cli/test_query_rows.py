"""Tests that the rows found by a rule that is a whole SQL query appear in `dqctl rows` and in stored samples."""

import json

import pytest
import yaml

from airflow_dq_provider.engine.runtime import session
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl

PAIRS = "SELECT a.id, b.id, a.paid AS `paid.in full` FROM {batch} a JOIN {batch} b ON a.id = b.id + 1 WHERE b.paid > 5"
UNSHOWABLE = "SELECT CAST(shop AS INT) AS number FROM {batch}"
RULES = [
    {
        "rule_id": "cast",
        "expectation_type": "unexpected_rows_expectation",
        "kwargs": {"unexpected_rows_query": UNSHOWABLE},
    },
    {"rule_id": "pairs", "expectation_type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": PAIRS}},
    {
        "rule_id": "same",
        "expectation_type": "expect_query_results_to_match_comparison",
        "kwargs": {
            "base_query": "SELECT shop, paid FROM {batch}",
            "comparison_data_source_name": "ledger",
            "comparison_query": "SELECT branch, amount FROM {batch}",
        },
    },
]
SETTINGS = "{sources: {t: t.csv, ledger: ledger.csv}, allow_sql_queries: true, samples: {enabled: true}}"


@pytest.mark.parametrize("engine", [pytest.param("spark", marks=pytest.mark.spark), "sail"])
def test_the_rows_of_one_query_and_the_rows_in_which_two_differ(engine, request, write, tmp_path, monkeypatch):
    running = request.getfixturevalue(engine)
    monkeypatch.setattr(session.SparkSession, "getActiveSession", lambda: running)
    monkeypatch.chdir(tmp_path)
    write("dq.yaml", SETTINGS)
    write("rules.yaml", yaml.safe_dump([{"table_name": "t", **each} for each in RULES]))
    write("t.csv", "id,shop,paid\n1,a,9\n2,b,\n3,c,1\n4,c,1\n5,d,2\n")
    write("ledger.csv", "branch,amount\na,9\nb,\nc,1\nd,3\n")
    assert "dqctl rows one pairs" in dqctl("run", "--rules", "rules.yaml", "--run-id", "one", status=1)

    expected = {
        "pairs": [{"id": 2, "id_2": 1, "paid.in full": None}],
        "same": [
            {"dq_difference": "only_here", "shop": "c", "paid": 1},
            {"dq_difference": "only_here", "shop": "d", "paid": 2},
            {"dq_difference": "only_there", "shop": "d", "paid": 3},
        ],
    }
    samples = Store("sqlite:///dq.db").read_samples("one")
    assert {each.rule_id for each in samples} == set(expected)
    for rule_id, count in (("pairs", 1), ("same", 2)):
        found = json.loads(dqctl("rows", "one", rule_id, "--format", "json"))
        assert (found["unexpected_count"], sorted(found["rows"], key=str)) == (count, expected[rule_id])
        assert sorted((each.row_data for each in samples if each.rule_id == rule_id), key=str) == expected[rule_id]
