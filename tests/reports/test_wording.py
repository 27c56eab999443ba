import pytest

from airflow_dq_provider.reports import wording
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import Rule
from tests.support.shop import rule

ROWS = {"unexpected_count": 2, "element_count": 1000}


@pytest.mark.parametrize(
    ("found", "on_the_console", "in_an_alert"),
    [
        ({"message": "rule 'a': no such column", **ROWS}, "no such column", "no such column"),
        (ROWS, "2 unexpected in 1,000 rows", "unexpected in 2 of 1,000 rows"),
        ({"observed_value": 1.5}, "1.5", "observed 1.5"),
        ({"observed_value": 1.5, **ROWS}, "1.5", "unexpected in 2 of 1,000 rows"),
        ({}, "", ""),
    ],
)
def test_a_failure_is_put_into_words_for_the_console_and_for_alerts(found, on_the_console, in_an_alert):
    result = result_of(Run(), Rule.from_row(rule("a")), Status.FAILED, **found)
    assert (wording.console_finding(result), wording.alert_finding(result)) == (on_the_console, in_an_alert)
