"""Tests of the kwargs `must_be` and `count_distinct`, and of how importers turn other tools' limits into kwargs."""

import operator
import random
from fractions import Fraction

import pytest

from airflow_dq_provider import Rule
from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.registry import config_of, problems_of, warning_rule
from airflow_dq_provider.importers.limits import count_limits, value_limits
from tests.support.checking import frame, mismatches, rule

NOT_NULL, UNIQUE = "column_values_to_not_be_null", "column_values_to_be_unique"
IN_SET, COMPOUND = "column_values_to_be_in_set", "compound_columns_to_be_unique"
PASSES, FAILS = {"status": "passed"}, {"status": "failed", "severity": "critical"}
WARNS = {"status": "failed", "severity": "warning"}
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_each_limit_decides_at_its_edge(request, engine):
    session = request.getfixturevalue(engine)
    letters = ["a", "a", "a", "b", "b", "c", "d", "e", None, None]
    rows = [(letter, n, n % 2, [letter, letter]) for n, letter in enumerate(letters)]
    tables = {
        "t": frame(session, "s STRING, n INT, odd INT, pair ARRAY<STRING>", rows),
        "known": frame(session, "s STRING", [("c",), ("d",), ("e",)]),
    }
    distinct, query = {"count_distinct": True}, {"unexpected_rows_query": "SELECT * FROM {batch} WHERE n > 7"}
    cases = [
        (rule(NOT_NULL, "s", must_be=2), PASSES),
        (rule(NOT_NULL, "s", must_be="!= 2"), FAILS | {"message": "2 of 10 rows (20%); must be != 2"}),
        (rule(NOT_NULL, "n", must_be="> 0"), FAILS | {"unexpected_count": 0}),
        (rule(NOT_NULL, "s", must_be="< 1 or > 5"), FAILS),
        (rule(NOT_NULL, "s", must_be="<= 20%", warn={"must_be": "< 20%"}), WARNS),
        (rule(NOT_NULL, "s", must_be="<= 20%", warn={"max_unexpected": 1}), WARNS),
        (rule(NOT_NULL, "s", mostly=0.5, warn={"must_be": "= 0"}), WARNS),
        (rule(IN_SET, "s", value_set=["a"], must_be="<= 50%"), PASSES | {"unexpected_percent": 62.5}),
        (rule(IN_SET, "s", value_set=["a"], must_be="< 50%"), FAILS | {"message": "5 of 10 rows (50%)"}),
        (rule(IN_SET, "s", value_set=["a"], must_be="= 0%", row_condition="n > 99"), PASSES),
        (rule(IN_SET, "s", value_set=["a"], must_be="= 4", **distinct), PASSES | {"unexpected_count": 5}),
        (rule(IN_SET, "pair[]", value_set=["a"], must_be="= 4", **distinct), PASSES),
        (rule(UNIQUE, "s", max_unexpected=2, **distinct), PASSES | {"observed_value": 2, "unexpected_count": 5}),
        (rule(UNIQUE, "s", max_unexpected=1, **distinct), FAILS | {"message": "2 distinct unexpected values, in 5"}),
        (rule(UNIQUE, "n", **distinct), PASSES | {"observed_value": 0}),
        (rule(UNIQUE, "s", must_be="= 20%", **distinct), PASSES),
        (rule(UNIQUE, "s", must_be="= 1", group_by=["odd"], **distinct), FAILS | {"message": "1 of 2 groups"}),
        (rule(COMPOUND, column_list=["s"], ignore_row_if="never", must_be="= 3", **distinct), PASSES),
        (rule("column_values_to_exist_in_table", "s", other_table="known", must_be="= 2", **distinct), PASSES),
        (rule("table_row_count_to_be_between", must_be="!= 10"), FAILS | {"message": "observed 10; must be != 10"}),
        (rule("table_row_count_to_be_between", min_value=1, warn={"must_be": "< 5 or > 20"}), WARNS),
        (rule("column_mean_to_be_between", "n", must_be="= 4.5"), PASSES),
        (rule("column_max_to_be_between", "n", must_be="!= 9", row_condition="n > 99"), FAILS),
        (rule("aggregate_to_be_between", expression="sum(n)", must_be="!= 45"), FAILS),
        (rule("unexpected_rows_expectation", **query, must_be="= 2", warn={"max_unexpected": 1}), WARNS),
    ]
    assert mismatches(session, cases, tables, settings={"allow_sql_queries": True}) == []


@pytest.mark.parametrize(
    ("check", "kwargs", "words"),
    [
        (NOT_NULL, {"must_be": "few"}, "should be comparisons with numbers"),
        (NOT_NULL, {"must_be": True}, "should be comparisons with numbers"),
        (NOT_NULL, {"must_be": "< 1 and > 5"}, "no number meets"),
        (NOT_NULL, {"must_be": "> 1 and < 5%"}, "mixes a percentage with a count"),
        (NOT_NULL, {"must_be": "< 1", "mostly": 0.5}, "keep one"),
        (NOT_NULL, {"must_be": "< 3", "warn": {"must_be": "<3"}}, "not stricter"),
        (UNIQUE, {"count_distinct": True, "mostly": 0.5}, "use max_unexpected or must_be"),
        ("column_mean_to_be_between", {"must_be": "< 5%"}, "write the number itself"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(check, kwargs, words):
    written = Rule(table_name="t", column_name="s", expectation_type=f"expect_{check}", kwargs=kwargs)
    assert words in " ".join(problems_of(written))


def random_limit(chance, unit=""):
    """Return a random `must_be` limit, such as `> 1 and < 50`, and a Python function that accepts the same numbers."""
    ends = [0, 0, 1, 2, 2.5, 50]
    alternatives = [
        [(chance.choice([*SIGNS]), chance.choice(ends)) for _ in range(chance.randint(1, 2))]
        for _ in range(chance.randint(1, 2))
    ]
    text = " or ".join(" and ".join(f"{sign} {end}{unit}" for sign, end in each) for each in alternatives)
    return Limit.parse(text), lambda n: any(all(SIGNS[sign](n, end) for sign, end in each) for each in alternatives)


def test_a_limit_its_text_and_its_opposite_agree_with_python():
    chance = random.Random(1)
    for _ in range(300):
        limit, passes = random_limit(chance)
        for number in (-1, 0, 0.5, 1, 2, 2.25, 2.5, 3, 50, 51):
            assert limit.allows(number) == Limit.parse(limit).allows(number) == passes(number), limit
            assert (~limit).allows(number) != passes(number), limit


def verdict(check, limits, passes):
    severity, kwargs = limits
    written = Rule(table_name="t", column_name="s", expectation_type=f"expect_{check}", kwargs=kwargs)
    assert problems_of(written) == [], kwargs
    if not passes(config_of(written)):
        return "fail" if severity == "critical" else "warn"
    return "warn" if (stricter := warning_rule(written)) and not passes(config_of(stricter)) else "pass"


@pytest.mark.parametrize("units", [("", ""), ("%", "%"), ("", "%"), ("%", "")])
def test_imported_limits_on_a_count_keep_every_verdict(units):
    chance = random.Random(2)
    for _ in range(150):
        (fail, is_no_failure), (warn, is_no_warning) = (random_limit(chance, unit) for unit in units)
        limits = count_limits(fails_unless=fail, warns_unless=warn)
        for count in (0, 1, 2, 3, 4, 5, 6, 50, 51, 100, 101):
            for_fail, for_warn = (Fraction(count, 2) if unit else count for unit in units)
            right = "fail" if not is_no_failure(for_fail) else "pass" if is_no_warning(for_warn) else "warn"
            found = verdict(NOT_NULL, limits, lambda config, count=count: config.share_outcome(200, 0, count).success)
            assert found == right, (str(fail), str(warn), limits, count)


def test_imported_limits_on_a_value_keep_every_verdict():
    chance, table = random.Random(3), type("InUtc", (), {"zone": None})
    for _ in range(300):
        (fail, is_no_failure), (warn, is_no_warning) = random_limit(chance), random_limit(chance)
        if not (fail.ranges and warn.ranges):
            continue
        limits = value_limits(fails_unless=fail, warns_unless=warn)
        for value in (-1, 0, 0.5, 1, 2, 2.25, 2.5, 3, 50, 51):
            right = "fail" if not is_no_failure(value) else "pass" if is_no_warning(value) else "warn"
            found = verdict(
                "column_mean_to_be_between", limits, lambda config, n=value: config.within_limits(n, table).success
            )
            assert found == right, (str(fail), str(warn), limits, value)


def test_imported_limits_use_the_plain_kwargs_where_those_say_the_same():
    none, few = Limit.parse("= 0%"), Limit.parse("< 11")
    assert count_limits(fails_unless=none) == ("critical", {})
    assert count_limits(warns_unless=few) == ("warning", {"max_unexpected": 10})
    assert count_limits(fails_unless=few, warns_unless=none)[1] == {"max_unexpected": 10, "warn": {"max_unexpected": 0}}
    assert value_limits(fails_unless=few)[1] == {"max_value": 11, "strict_max": True}
