"""Translate the benchmark's rules into the SQL that a person would write, in a form that Spark and DuckDB both run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.work import Answers, Rule

STATISTICS = {
    "expect_column_min_to_be_between": "min",
    "expect_column_max_to_be_between": "max",
    "expect_column_sum_to_be_between": "sum",
    "expect_column_mean_to_be_between": "avg",
    "expect_column_stdev_to_be_between": "stddev_samp",
}
_OVER_KEY_COUNTS = {
    "expect_column_values_to_be_unique": "sum(CASE WHEN n > 1 THEN n ELSE 0 END)",
    "expect_compound_columns_to_be_unique": "sum(CASE WHEN n > 1 THEN n ELSE 0 END)",
    "expect_column_unique_value_count_to_be_between": "count(*)",
    "expect_column_proportion_of_unique_values_to_be_between": "count(*) / sum(n)",
}


def answers_by_sql(rules: list[Rule], first_row: Callable[[str], Sequence[Any]]) -> Answers:
    """Compute each rule's answer in SQL, with one query for all the rules that read the same rows.

    `first_row` runs a query on the engine in question, and returns its first row.
    """
    by_source: dict[str, dict[str, str]] = defaultdict(dict)
    for rule in rules:
        source, aggregate = _source_and_aggregate(rule)
        by_source[source][rule["rule_id"]] = aggregate
    answers: Answers = {}
    for source, aggregates in by_source.items():
        row = first_row(f"SELECT {', '.join(aggregates.values())} FROM {source}")
        answers |= dict(zip(aggregates, map(float, row), strict=True))
    return answers


def unexpected(rule: Rule) -> str:
    """Return a SQL condition that is true for a row that breaks the rule.

    The rule's `row_condition` is not included.
    """
    column, kwargs = rule["column_name"], rule["kwargs"]
    match rule["expectation_type"]:
        case "expect_column_values_to_not_be_null":
            return f"{column} IS NULL"
        case "expect_column_values_to_be_between":
            return f"{column} < {kwargs['min_value']!r} OR {column} > {kwargs['max_value']!r}"
        case "expect_column_value_lengths_to_be_between":
            return f"length({column}) NOT BETWEEN {kwargs['min_value']} AND {kwargs['max_value']}"
        case "expect_column_values_to_be_in_set":
            return f"{column} NOT IN ({', '.join(map(repr, kwargs['value_set']))})"
        case "expect_column_values_to_match_regex":
            return f"NOT regexp_like({column}, {kwargs['regex']!r})"
        case "expect_column_pair_values_a_to_be_greater_than_b":
            return f"{kwargs['column_A']} <= {kwargs['column_B']}"
    raise ValueError(f"No SQL is written for {rule['expectation_type']}; add it here.")


def _source_and_aggregate(rule: Rule) -> tuple[str, str]:
    table, column, kind, kwargs = rule["table_name"], rule["column_name"], rule["expectation_type"], rule["kwargs"]
    if kind in STATISTICS:
        return table, f"{STATISTICS[kind]}({column})"
    if kind in _OVER_KEY_COUNTS:
        key = ", ".join(kwargs.get("column_list", [column]))
        return f"(SELECT count(*) AS n FROM {table} GROUP BY {key})", _OVER_KEY_COUNTS[kind]
    if kind == "expect_table_row_count_to_be_between":
        return table, "count(*)"
    if kind == "expect_column_values_to_exist_in_table":
        return f"{table} ANTI JOIN {kwargs['other_table']} ON {column} = {kwargs['other_column']}", f"count({column})"
    if kind == "expect_table_rows_to_match_other_table":
        sides = f"(SELECT *, 1 AS here FROM {table}) a FULL JOIN (SELECT *, 1 AS there FROM {kwargs['other_table']}) b"
        differs = [
            f"abs(a.{name} - b.{name}) > {most}"
            if (most := kwargs["tolerance"].get(name))
            else f"a.{name} IS DISTINCT FROM b.{name}"
            for name in kwargs["column_list"]
        ]
        wrong = " OR ".join(["here IS NULL", "there IS NULL", *differs])
        return f"{sides} USING ({', '.join(kwargs['key_columns'])})", f"count_if({wrong})"
    condition = f"({kwargs['row_condition']}) AND " if "row_condition" in kwargs else ""
    return table, f"count_if({condition}({unexpected(rule)}))"
