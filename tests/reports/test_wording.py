from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.reports import wording
from airflow_dq_provider.reports.charts import history_chart
from airflow_dq_provider.results.health import worst_first
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import Rule
from tests.support.shop import rule

ROWS = {"unexpected_count": 2, "element_count": 1000}


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ({"message": "rule 'a': no such column", **ROWS}, "no such column"),
        (ROWS, "2 unexpected in 1,000 rows"),
        ({"observed_value": 1.5}, "observed 1.5"),
        ({"observed_value": "x" * 500}, f'observed "{"x" * 199}…'),
        ({"observed_value": 1.5, **ROWS}, "2 unexpected in 1,000 rows"),
        ({}, ""),
    ],
)
def test_a_result_is_put_into_words(found, words):
    assert wording.finding(result_of(Run(), Rule.from_row(rule("a")), Status.FAILED, **found)) == words


def test_a_failure_with_a_count_and_no_share_is_not_taken_for_none_bad():
    def failure(rule_id, **found):
        return result_of(Run(), Rule.from_row(rule(rule_id)), Status.FAILED, **found)

    few, counted = failure("a", unexpected_percent=0.2, **ROWS), failure("b", unexpected_count=70)
    assert sorted([few, counted], key=worst_first) == [counted, few]
    assert history_chart([counted], ZoneInfo("UTC")).caption == "Unexpected count"
