"""Tests that the SQL in a rule can only read data, so that a rule's author cannot run code on the cluster."""

import subprocess
import sys

import pytest

from airflow_dq_provider import Rule
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.checks.sql import guard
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
    "x IN (MAP 1e+5USING 'true' AS y)",
    "true IN (VALUES !true)",
    "x IN (WITH a AS (VALUES 1) SELECT * FROM a)",
]
CALLS = [
    "reflect('java.lang.Math', 'abs', -1) = '1'",
    "`java_method` /* */ ('java.lang.Math', 'abs', -1) = '1'",
    "TRY_REFLECT\n('java.lang.Math', 'abs', -1) = '1'",
    "IDENTIFIER('ref' || 'lect')('java.lang.Math', 'abs', -1) = '1'",
    "true -- \\\n '\n AND reflect('java.lang.Math', 'abs', -1) = '1' -- '",
    "r'\\' <> reflect('java.lang.Math', 'abs', -1) -- '",
    "ıdentıfıer('reflect')('java.lang.Math', 'abs', -1) = '1'",
]
ONLY_WORDS = [
    "s <> 'identifier (old)'",
    "s <> \"reflect(x)\" AND s <> r'java_method('",
    "`identifier (old)` > 0",
    "s > 0 -- reflect(s), or (select 1)",
    "s > 0 /* identifier(s) */",
    "identifier /* the key */ IS NOT NULL",
    "s <> \"transform using 'cat'\"",
    "t.select > 0 AND (values != 1)",
]
OTHERS = ["'${env:HOME}' = ''", "true) OR (true"]


@pytest.mark.parametrize("text", QUERIES + CALLS + OTHERS[:1])
@pytest.mark.parametrize("key", ["row_condition", "expression"])
def test_a_subquery_or_jvm_call_is_refused_before_spark_starts(text, key):
    kwargs = {"expression": "x > 0", key: text}
    (problem,) = problems_of(Rule.from_row(rule("rows_to_satisfy", **kwargs)))
    assert problem.startswith(f"{key}: may not")


@pytest.mark.parametrize("text", ["DROP TABLE t", "SELECT TRANSFORM(x) USING 'true' FROM t", f"SELECT {CALLS[0]}"])
def test_a_whole_query_can_only_read(text):
    (problem,) = problems_of(Rule.from_row(rule("unexpected_rows_expectation", unexpected_rows_query=text)))
    assert "may " in problem


@pytest.mark.parametrize("text", ONLY_WORDS)
def test_words_in_strings_comments_and_quoted_names_are_accepted(text):
    query = f"SELECT /*+ BROADCAST(t) */ * FROM t JOIN u USING (id) WHERE {text}"
    assert (guard.check_expression(text), guard.check_query(query)) == (text, query)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT /*+ h('*/') */ reflect('a', 'b') -- '",
        "SELECT /*+ h */*, reflect('a', 'b') /* */ FROM t",
        "SELECT /*+ REPARTITION(reflect('a', 'b')) */ 1",
        "SELECT /*/* */ ' */ reflect('a', 'b') -- '",
        "SELECT $$'$$, reflect('a', 'b') -- '",
        "SELECT 1e+5reflect('a', 'b')",
        "SELECT TRANSFORM(x) USING /* */ r'true' FROM t",
    ],
)
def test_a_hint_or_comment_hides_nothing_in_a_query(text):
    with pytest.raises(ValueError, match="may not"):
        guard.check_query(text)


def test_a_query_may_hold_a_comment_inside_a_comment():
    text = "SELECT 1 /* was: /* one */ 2 */ FROM t"
    assert guard.check_query(text) == text


def test_rules_without_sql_do_not_import_sqlglot():
    code = (
        "import sys, airflow_dq_provider.cli.app; from airflow_dq_provider import Rule;"
        "from airflow_dq_provider.checks.registry import problems_of;"
        f"print(problems_of(Rule.from_row({rule('column_values_to_not_be_null', 'x')!r})), 'sqlglot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["[]", "False"]


def test_sparks_analyser_refuses_them_without_the_scanner(spark, monkeypatch):
    monkeypatch.setattr(guard, "_harmless_tokens", lambda text: [])
    monkeypatch.setattr(guard, "_has_nested_comment", lambda text, tokens: False)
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


ODD_TEXTS = ["') OR true OR ('", "\\", "${env:HOME}", "{0}"]


@pytest.fixture
def odd_table(spark):
    rows = [(text, 1, None) for text in [*ODD_TEXTS, "other"]]
    return {"t": frame(spark, "selected string, reflection int, day date", rows)}


def test_an_expression_that_only_resembles_a_query_or_a_jvm_call_runs(spark, odd_table):
    ordinary = (
        "selected != '(select' AND reflection > 0 AND extract(YEAR FROM day) IS NULL AND exists(array(1), n -> n = 1)"
    )
    cases = [
        (rule("rows_to_satisfy", expression=ordinary), unexpected(0)),
    ]
    assert mismatches(spark, cases, odd_table) == []


def test_values_and_names_in_a_rule_never_become_sql_or_open_a_file(spark, odd_table):
    cases = [
        (rule("column_values_to_be_in_set", "selected", value_set=ODD_TEXTS), unexpected(1)),
        (rule("column_values_to_not_be_null", "selected` IS NULL OR `day"), error("has no column")),
        (rule("table_row_count_to_equal", table="text.`/etc/hostname`", value=1), error("neither a source nor in")),
        (rule("column_values_to_match_json_schema", "selected", json_schema={"$ref": "file:///none"}), unexpected(5)),
    ]
    assert mismatches(spark, cases, odd_table) == []


@pytest.mark.parametrize("text", ["a = 'b", "a /* b", "'\\" * 40_000, "/* " * 30_000], ids=lambda text: text[:6])
def test_a_quote_or_comment_that_is_never_closed(text):
    with pytest.raises(ValueError, match="never closed"):
        guard.check_expression(text)
