from decimal import Decimal

import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.checks.shown_values import shown_beside
from tests.support.checking import frame, rule


@pytest.mark.parametrize(
    ("observed", "limit", "shown"),
    [
        (27.859060402684563, "15", "27.8591"),
        (1234567.891, "15", "1234568"),
        (0.000012345678, "15", "0.0000123457"),
        (15.0000001, "15", "15.0000001"),
        (0.30000000000000004, "0.3", "0.30000000000000004"),
        (1234567.6, "1234567.8", "1234567.6"),
        (Decimal("12345.6789"), "15", "12345.6789"),
        (2**60 + 1, "15", "1152921504606846977"),
        (float("inf"), "15", "Infinity"),
    ],
)
def test_a_float_is_rounded_unless_that_hides_its_side_of_a_limit(observed, limit, shown):
    assert str(shown_beside(observed, [None, Decimal(limit)])) == shown


def test_the_message_is_rounded_and_the_observed_value_is_not(sail):
    rules = [rule("column_mean_to_be_between", "x", **limit) for limit in ({"max_value": 1}, {"must_be": "< 1"})]
    results = validate(rules, tables={"t": frame(sail, "x double", [(1.0,), (1.0,), (2.0,)])}, spark=sail).results
    assert [each.observed_value for each in results] == [pytest.approx(4 / 3, abs=1e-15)] * 2
    assert all("observed 1.33333;" in each.message for each in results)
