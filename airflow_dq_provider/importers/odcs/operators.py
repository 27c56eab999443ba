"""Reading the operators of an ODCS quality rule, such as `mustBeLessThan`, as one limit."""

import operator
from functools import reduce
from typing import Any

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.literals import read_number
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.clauses import Spec

# Each ODCS operator, as a template of the text that `Limit.parse` reads. ODCS defines `mustBeBetween` as
# `mustBeGreaterThan` together with `mustBeLessThan`, so it excludes both ends.
OPERATORS = {
    "mustBe": "= {}",
    "mustNotBe": "!= {}",
    "mustBeGreaterThan": "> {}",
    "mustBeGreaterOrEqualTo": ">= {}",
    "mustBeLessThan": "< {}",
    "mustBeLessOrEqualTo": "<= {}",
    "mustBeBetween": "> {} and < {}",
    "mustNotBeBetween": "<= {} or >= {}",
}


def limit_of(spec: Spec, unit: str = "") -> Limit:
    """The range of numbers that meet all the operators of an ODCS quality rule, such as `mustBeLessThan: 5`.

    `unit` is "%" if the numbers are percentages, and otherwise empty.
    """
    if not (limits := [_limit(name, spec[name], unit) for name in OPERATORS if name in spec]):
        raise Unsupported("it has no operator; add one, such as mustBe: 0")
    if not (limit := reduce(operator.and_, limits)).ranges:
        raise Unsupported("no number meets its operators; note that mustBeBetween excludes both ends")
    return limit


def _limit(name: str, given: Any, unit: str) -> Limit:
    values = given if isinstance(given, list) else [given]
    numbers = [read_number(int(each) if isinstance(each, bool) else each) for each in values]
    finite = [each for each in numbers if each is not None and each.is_finite() and abs(each.adjusted()) < 100]
    is_pair = name.endswith("Between")
    if len(finite) != len(numbers) or len(finite) != 1 + is_pair or finite != sorted(finite):
        raise Unsupported(
            f"{name} should be {'two numbers, the smaller first' if is_pair else 'a number or a boolean'}"
        )
    try:
        return Limit.parse(OPERATORS[name].format(*(f"{number:f}{unit}" for number in finite)))
    except ValueError as error:
        raise Unsupported(f"{name} {error}") from None
