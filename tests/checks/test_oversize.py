"""Tests that one very long, wide or deeply nested rule does not cost the other rules their results.

A stack overflow that is not prevented kills the Spark session that all tests share, so later tests then fail too.
"""

import operator
import random
import re
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider.checks import BaseRowCheck, BaseRowCheckConfig, register_check_config
from airflow_dq_provider.checks.sql.regex_depth import shape_of
from tests.support.checking import PASSED, error, frame, mismatches, rule, unexpected

WORDS = r"^(\w|\s)*$"
COLUMNS = [f"c{place}" for place in range(600)]
BYSTANDER = (rule("table_row_count_to_equal", value=2), PASSED)


class Words(BaseRowCheck):
    def passes(self, columns):
        return columns["s"].rlike(WORDS)


@register_check_config("custom-words")
class WordsConfig(BaseRowCheckConfig):
    check_class = Words


class Total(BaseRowCheck):
    def passes(self, columns):
        return reduce(operator.add, (columns[name] for name in COLUMNS)) == 600


@register_check_config("custom-total")
class TotalConfig(BaseRowCheckConfig):
    check_class = Total


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    path = tmp_path_factory.mktemp("oversize") / "t.parquet"
    texts = ["ab c" * 1000, "ab c" * 50_000 + "!"]
    columns = {name: [1, place] for place, name in enumerate(COLUMNS)}
    long_words = ["a" * 2000 + " b", "a" * 2000 + "  b"]
    pq.write_table(pa.table({**columns, "s": texts, "items": [[text] for text in texts], "few": long_words}), path)
    return {"t": path}


def test_a_repeated_group_is_judged_on_long_text(spark, tables):
    regexes = [WORDS, r"^(\w+\s?)*$", r"(?i)^(?:[A-C]| )+?\z", r"^(?=a)(.|\n)*c$", r"^(ab c|x){1,}$"]
    cases = [
        *((rule("column_values_to_match_regex", "s", regex=regex), unexpected(1)) for regex in regexes),
        (rule("column_values_to_not_match_regex_list", "s", regex_list=[WORDS, "x"]), unexpected(1)),
        (rule("column_values_to_match_regex", "items", regex=WORDS, each_element=True), unexpected(1)),
        (rule("column_values_to_match_regex", "few", regex="^[a-z]+( [a-z]+)*$"), unexpected(1)),
    ]
    assert mismatches(spark, cases, tables, settings={"samples": {"enabled": True}}) == []


def test_a_regex_that_cannot_be_judged_costs_only_its_own_rule(spark, tables):
    test = f"s RLIKE r'{WORDS}'"
    rules = [
        rule("column_values_to_match_regex", "s", regex=r"^(?:(\w)\1?| )*$"),
        rule("rows_to_satisfy", expression=test),
        rule("column_values_to_not_be_null", "c0", row_condition=r"regexp_extract(s, '(\\w|\\s)+', 0) = ''"),
        rule("aggregate_to_satisfy", expression=f"every({test})"),
        rule("unexpected_rows_expectation", unexpected_rows_query=f"SELECT * FROM {{batch}} WHERE {test}"),
        rule("custom-words"),
    ]
    cases = [
        *((each, error("repeat a class")) for each in rules),
        (rule("column_values_to_match_regex", "s", regex="a?" * 20_000), error("too long")),
        (rule("column_values_to_match_like_pattern", "s", like_pattern="_" * 20_000), error("wildcards")),
        (rule("rows_to_satisfy", expression=f"string(c0) RLIKE r'{WORDS}'"), PASSED),
        BYSTANDER,
    ]
    assert mismatches(spark, cases, tables, settings={"allow_sql_queries": True}) == []


def test_rules_over_600_columns_are_judged(spark, tables):
    cases = [
        (rule("multicolumn_sum_to_equal", column_list=COLUMNS, sum_total=600), unexpected(1)),
        (rule("select_column_values_to_be_unique_within_record", column_list=COLUMNS), unexpected(1)),
    ]
    assert mismatches(spark, cases, tables) == []


def test_sql_that_is_too_deep_costs_only_its_own_rule(spark, tables):
    cases = [
        (rule("rows_to_satisfy", expression=" + ".join(COLUMNS) + " = 600"), {"status": "error"}),
        (rule("rows_to_satisfy", expression=" + ".join(COLUMNS[:260]) + " = 260"), error("operators deep")),
        (rule("rows_to_satisfy", expression=" AND ".join(f"{name} - 1 = 0" for name in COLUMNS[:300])), unexpected(1)),
        (rule("rows_to_satisfy", expression="(" * 3000 + "true" + ")" * 3000), {"status": "error"}),
        (rule("custom-total"), {"status": "error"}),
        (rule("column_values_to_match_like_pattern_list", "s", like_pattern_list=["a"] * 70_000), error("terms")),
        BYSTANDER,
    ]
    assert mismatches(spark, cases, tables) == []


def test_many_cells_of_a_row_are_compared_as_a_few_are(spark):
    filler = range(100, 112)
    rows = [(0.0, -0.0, 1, "2"), (1.0, 2.0, 3, "3.0"), (None, 2.0, None, "x"), (float("nan"),) * 2 + (1, "2")]
    ddl = "a double, b double, c int, d string, " + ", ".join(f"n{n} bigint" for n in filler)
    table = frame(spark, ddl, [(*row, *filler) for row in [*rows, (1.0, None, 3, "x")]])
    cases = [
        (rule("select_column_values_to_be_unique_within_record", column_list=names), unexpected(len(rows)))
        for names in (table.columns[:4], table.columns)
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_a_large_set_of_pairs_is_joined(spark):
    table = frame(spark, "n int, s string", [(1, "1"), (2, None), (3, "4")])
    pairs = [[2, None], [1, "1"], *([n, n] for n in range(50_000))]
    cases = [
        (rule("column_pair_values_to_be_in_set", column_A="n", column_B="s", value_pairs_set=pairs), unexpected(1))
    ]
    assert mismatches(spark, cases, {"t": table}) == []


def test_a_cell_that_reads_like_a_crash_costs_only_its_own_rule(spark):
    table = frame(spark, "s string", [("java.lang.OutOfMemoryError",), ("FileNotFoundException",)]).repartition(1)
    cases = [(rule("rows_to_satisfy", expression="int(s) > 0"), error("CAST_INVALID_INPUT")), BYSTANDER]
    assert mismatches(spark, cases, {"t": table}) == []


def test_the_stand_ins_for_a_regex_never_contradict_it():
    pick = random.Random(17)

    def regex(depth):
        def part():
            if depth and pick.random() < 0.5:
                return f"{pick.choice(['(', '(?:', '(?:', '(?!', '(?>'])}{regex(depth - 1)})"
            return pick.choice(["a", "b", "c"])

        def sequence():
            return "".join(
                part() + pick.choice(["", "", "*", "+", "?", "+?", "{2}"]) for _ in range(pick.randint(1, 2))
            )

        return "|".join(sequence() for _ in range(pick.randint(1, 2)))

    def in_python(java):
        return re.compile(
            re.sub(r"\\x\{(\w\w)\}", r"\\x\1", java).replace("(?:", "(").replace("(", "(?:").replace("(?:?", "(?")
        )

    shapes = {whole: shape_of(whole) for whole in (f"^(?:{regex(2)})$" for _ in range(500))}
    shapes = {whole: shape for whole, shape in shapes.items() if shape.loops and shape.can_be_simplified}
    for whole, shape in shapes.items():
        patterns = [*map(in_python, (shape.narrow, whole, shape.wide))]
        for text in ("".join(pick.choices("abc", k=pick.randint(0, 5))) for _ in range(30)):
            answers = [bool(pattern.search(text)) for pattern in patterns]
            assert answers == sorted(answers), (whole, text)
    assert len(shapes) > 100
