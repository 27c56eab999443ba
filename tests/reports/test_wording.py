from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.checks.base import Allowance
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


@pytest.mark.parametrize(
    ("kwargs", "found", "observed", "expected", "lines"),
    [
        ({"min_value": 1, "strict_min": True}, {"observed_value": 1, "expected_min": 1}, "1", "above 1", 1),
        ({"max_value": 1}, {"observed_value": 1.0000001, "expected_max": 1}, "1.0000001", "at most 1", 1),
        (
            {"max_value": "2024-01-01"},
            {"observed_value": "2024-01-04T05:00"},
            "2024-01-04T05:00",
            "at most 2024-01-01",
            0,
        ),
        ({"must_be": "< 2 or > 6"}, {"observed_value": 4}, "4", "< 2 or > 6", 2),
        ({"must_be": "< 1"}, ROWS, "2 unexpected", "unexpected < 1", 1),
        (
            {"must_be": "< 0.1%"},
            {**ROWS, "missing_count": 500, "unexpected_percent": 0.4},
            "2 unexpected (0.2%)",
            "unexpected < 0.1%",
            1,
        ),
        ({"mostly": 0.999}, {**ROWS, "unexpected_percent": 0.2}, "2 unexpected (0.2%)", "at most 0.1% unexpected", 1),
        ({"mostly": {"$PARAMETER": "m"}}, ROWS, "2 unexpected", 'mostly {"$PARAMETER": "m"}', 0),
    ],
)
def test_a_failure_shows_the_limit_that_it_broke_in_words_and_in_its_chart(kwargs, found, observed, expected, lines):
    value = found.get("observed_value")
    found = {**found, "metric_value": None if isinstance(value, str) else value}
    result = result_of(Run(), Rule.from_row(rule("a", kwargs=kwargs)), Status.FAILED, **found)
    assert (wording.observed(result), wording.expected(result)) == (observed, expected)
    assert history_chart([result], ZoneInfo("UTC")).limits.count("M") == lines


def test_a_share_that_is_only_just_too_large_does_not_read_as_the_limit():
    outcome = Allowance(mostly=0.99).share_outcome(elements=1_000_000, missing=0, unexpected=10_001)
    assert outcome.message.endswith("(1.0001%); mostly allows 1%")
    counts = {"unexpected_count": 10_001, "element_count": 1_000_000, "unexpected_percent": outcome.unexpected_percent}
    result = result_of(Run(), Rule.from_row(rule("a", kwargs={"mostly": 0.99})), Status.FAILED, **counts)
    assert (wording.observed(result), wording.expected(result)) == (
        "10,001 unexpected (1.0001%)",
        "at most 1% unexpected",
    )


def test_a_result_that_broke_only_its_warning_limit_says_so_in_words_and_on_the_chart():
    two_limits = Rule.from_row(rule("a", kwargs={"mostly": 0.9, "warn": {"mostly": 0.999}}))
    result = result_of(Run(), two_limits, Status.FAILED, is_warning_only=True, **ROWS)
    assert wording.expected(result) == "at most 10% unexpected; warn: at most 0.1% unexpected"
    assert [mark.status for mark in history_chart([result], ZoneInfo("UTC")).marks] == ["warning"]
