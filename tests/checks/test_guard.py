"""Whoever can edit a rule must not thereby own the cluster."""

import pytest

from airflow_dq_provider import Rule
from airflow_dq_provider.checks import guard
from airflow_dq_provider.checks.registry import problems_of
from tests.support.checking import error, frame, mismatches, rule, unexpected

QUERIES = [
    "x IN (SELECT 1)",
    "x = (/* */ SELECT max(id) FROM range(3))",
    "EXISTS (TABLE t)",
    "x IN (FROM range(3) SELECT id)",
    "x IN (VALUES 1)",
    "EXISTS (FROM`t`)",
    "x > 0 -- \r AND x IN (SELECT 1)",
    "x /* /* */ ' */ IN (SELECT 1) -- '",
    "x IN (MAP 1 USING 'true' AS y)",
    "x IN (WITH a AS (VALUES 1) SELECT * FROM a)",
]
CALLS = [
    "reflect('java.lang.Math', 'abs', -1) = '1'",
    "`java_method` /* */ ('java.lang.Math', 'abs', -1) = '1'",
    "TRY_REFLECT\n('java.lang.Math', 'abs', -1) = '1'",
    "IDENTIFIER('ref' || 'lect')('java.lang.Math', 'abs', -1) = '1'",
]
OTHERS = ["'${env:HOME}' = ''", "true) OR (true"]


@pytest.mark.parametrize("text", QUERIES + CALLS + OTHERS[:1])
@pytest.mark.parametrize("key", ["row_condition", "expression"])
def test_refused_before_spark_starts(text, key):
    kwargs = {"expression": "x > 0", key: text}
    (problem,) = problems_of(Rule.from_row(rule("rows_to_satisfy", **kwargs)))
    assert problem.startswith(f"{key}: may not")


@pytest.mark.parametrize("text", ["DROP TABLE t", "SELECT TRANSFORM(x) USING 'true' FROM t", f"SELECT {CALLS[0]}"])
def test_a_whole_query_can_only_read(text):
    (problem,) = problems_of(Rule.from_row(rule("unexpected_rows_expectation", unexpected_rows_query=text)))
    assert "may " in problem


def test_sparks_analyser_refuses_them_without_the_scanner(spark, monkeypatch):
    monkeypatch.setattr(guard, "_FORBIDDEN", {})
    monkeypatch.setattr(guard, "_SUBQUERY", guard.re.compile("(?!)"))
    texts = [
        *(text for text in QUERIES if "/* /*" not in text),
        *CALLS,
        OTHERS[1],
        "rand() < 2",
        "count(*) OVER () > 0",
        "max(x) > 0",
    ]
    cases = [(rule("rows_to_satisfy", expression=text), error("expression:")) for text in texts]
    cases += [
        (rule("aggregate_to_satisfy", expression="max(x) < (SELECT 5)"), error("may not hold a query")),
        (rule("rows_to_satisfy", expression="length('${env:HOME}') = 11"), unexpected(0)),
    ]
    assert mismatches(spark, cases, {"t": frame(spark, "x int", [(1,)])}) == []


def test_ordinary_rules_and_odd_text_pass(spark):
    odd = ["') OR true OR ('", "\\", "${env:HOME}", "{0}"]
    table = frame(spark, "selected string, reflection int, day date", [(text, 1, None) for text in [*odd, "other"]])
    ordinary = (
        "selected != '(select' AND reflection > 0 AND extract(YEAR FROM day) IS NULL AND exists(array(1), n -> n = 1)"
    )
    cases = [
        (rule("rows_to_satisfy", expression=ordinary), unexpected(0)),
        (rule("column_values_to_be_in_set", "selected", value_set=odd), unexpected(1)),
        (rule("column_values_to_not_be_null", "selected` IS NULL OR `day"), error("has no column")),
        (rule("table_row_count_to_equal", table="text.`/etc/hostname`", value=1), error("neither a source nor in")),
        (rule("column_values_to_match_json_schema", "selected", json_schema={"$ref": "file:///none"}), unexpected(5)),
    ]
    assert mismatches(spark, cases, {"t": table}) == []


@pytest.mark.parametrize("text", ["a = 'b", "a /* b", "'\\" * 40_000, "/* " * 30_000], ids=lambda text: text[:6])
def test_a_quote_or_comment_that_is_never_closed(text):
    with pytest.raises(ValueError, match="never closed"):
        guard.check_expression(text)
