"""Tests of importing dbt's data tests as rules. test_dbt_parity.py compares the verdicts with those of dbt itself."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common import user_files
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.importers.conversion import ImportOptions
from airflow_dq_provider.rule_files.loading import read_rule_file, read_rule_files
from airflow_dq_provider.rule_files.review import valid_files
from benchmarks.parity.comparison import verdict_of
from tests.support.commands import dqctl

DBT_UTILS = Path(__file__).parents[3] / "shared/cases/dbt-utils"
NOW = datetime(2024, 1, 10, tzinfo=UTC)
ORDERS = """
SELECT * FROM VALUES
  (1, 'a', 1, double('NaN'), DATE '2024-01-01', TIMESTAMP '2024-01-06 00:00:00Z'),
  (2, 'a', 1, 0.5D, DATE '2024-01-02', TIMESTAMP '2024-01-08 06:00:00Z'),
  (3, 'A', 2, 1.0D, DATE '2024-01-04', NULL),
  (4, 'b', 2, NULL, NULL, TIMESTAMP '2024-01-01 00:00:00Z'),
  (6, 'b', 2, NULL, NULL, NULL),
  (NULL, NULL, NULL, NULL, NULL, TIMESTAMP '2999-01-01 00:00:00Z')
AS t(id, code, qty, score, day, seen)
"""
OTHER = "SELECT * FROM VALUES (1, 'a'), (2, 'b'), (3, 'b'), (NULL, NULL), (NULL, NULL) AS t(id, code)"
# Each entry is a dbt test, its arguments, and the number of failures that its dbt macro finds in ORDERS. `U.` stands
# for `dbt_utils.`, and `E.` for `dbt_expectations.expect_`.
FAILURES = [
    ("not_null", "column_name: id + qty", 1),
    ("unique", "column_name: qty", 2),
    ("dbt.unique", "column_name: qty", 2),
    ("unique", "column_name: lower(code)", 2),
    ("unique", "column_name: qty, fail_calc: sum(n_records)", 5),
    ("unique", "column_name: qty, limit: 1", 1),
    ("accepted_values", "column_name: code, values: [a]", 2),
    ("accepted_values", "column_name: qty, values: [id], quote: false", 2),
    ("relationships", "column_name: id, to: ref('other'), field: id", 2),
    ("relationships", "column_name: id + 2, to: ref('other'), field: id", 4),
    ("U.relationships_where", "column_name: id, to: ref('other'), field: id, to_condition: code = 'b'", 3),
    ("U.accepted_range", "column_name: score, min_value: 1", 1),
    ("U.accepted_range", "column_name: id, max_value: qty, inclusive: false", 5),
    ("U.expression_is_true", "column_name: id, expression: '> 2', where: qty = 1 or id = 3", 2),
    ("U.unique_combination_of_columns", "combination_of_columns: [score, day]", 1),
    ("U.at_least_one", "column_name: score, group_by_columns: [code]", 2),
    ("U.not_constant", "column_name: qty, group_by_columns: [code]", 3),
    ("U.not_null_proportion", "column_name: id, at_least: 1, where: id > 9", 0),
    ("U.recency", "field: seen, datepart: day, interval: 2, group_by_columns: [code]", 2),
    ("U.recency", "field: day, datepart: hour, interval: 130, ignore_time_component: true", 0),
    ("U.sequential_values", "column_name: day", 1),
    ("U.equal_rowcount", "compare_model: ref('other'), group_by_columns: [code]", 1),
    ("U.fewer_rows_than", "compare_model: ref('other'), group_by_columns: [code]", 2),
    ("U.cardinality_equality", "column_name: code, to: ref('other'), field: code", 5),
    ("U.equality", "compare_model: ref('other'), compare_columns: [id, code]", 8),
    ("E.column_values_to_be_in_set", "column_name: code, value_set: [a, b]", 2),
    ("E.column_values_to_match_regex", r"column_name: code, regex: '^\\w$', row_condition: id > 1", 0),
    ("E.column_values_to_not_match_regex_list", "column_name: code, regex_list: [A, '[a-z]'], flags: i", 3),
    ("E.column_values_to_be_increasing", "column_name: qty, sort_column: id", 3),
    ("E.column_values_to_be_decreasing", "column_name: id, sort_column: -id", 0),
    ("dbt_expectations.equal_expression", "expression: count(id), compare_expression: count(*)", 1),
    ("E.column_distinct_count_to_equal_other_table", "column_name: code, compare_column_name: qty", 1),
    ("U.expression_is_true", """expression: "seen < {{ dbt.dateadd('day', 6, 'day') }}" """, 1),
    ("E.column_distinct_values_to_equal_set", "column_name: code, value_set: [a, b, c]", 3),
    ("E.column_median_to_be_between", "column_name: id, max_value: 1.5, group_by: [qty]", 1),
    ("E.column_most_common_value_to_be_in_set", "column_name: qty, value_set: [1], top_n: 1", 1),
    ("E.column_most_common_value_to_be_in_set", "column_name: code, value_set: [b], top_n: 1", 0),
    (
        "E.table_aggregation_to_equal_other_table",
        "expression: max(id), compare_model: ref('other'), group_by: [code]",
        3,
    ),
    ("E.row_values_to_have_recent_data", "column_name: seen, datepart: day, interval: 1", 1),
    ("E.row_values_to_have_data_for_every_n_datepart", "date_col: day", 1),
    ("E.row_values_to_have_data_for_every_n_datepart", "date_col: day, test_start_date: 2023-12-30", 3),
    ("dbt_expectations.expression_is_true", "expression: max(id), test_condition: '< 3'", 1),
    ("dbt_expectations.expression_between", "expression: id * 2, max_value: 4", 3),
]


def entry(macro, arguments=""):
    name = macro.replace("U.", "dbt_utils.").replace("E.", "dbt_expectations.expect_")
    return f"{{{name}: {{{arguments}}}}}"


@pytest.fixture
def schema(write):
    """Give a function that writes a dbt schema.yml with the given tests on the model `orders`, and returns its path."""
    return lambda *tests: write("schema.yml", f"models:\n- name: orders\n  data_tests: [{', '.join(tests)}]")


def verdicts(rules, session, tables=None):
    tables = tables or {"orders": session.sql(ORDERS), "other": session.sql(OTHER)}
    report = validate(rules, tables, spark=session, reference_date=NOW)
    return {each.rule_id.rpartition(".")[2]: (str(verdict_of(each)), each.message) for each in report.results}


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_rule_counts_as_many_failures_as_its_macro(request, engine, schema):
    tests = [
        entry(macro, f"{arguments}, name: t{place}, error_if: '!= {count}', warn_if: '< 0'")
        for place, (macro, arguments, count) in enumerate(FAILURES)
    ]
    found = verdicts(load_rules(schema(*tests)), request.getfixturevalue(engine))
    assert len(found) == len(FAILURES)
    assert [(FAILURES[int(name[1:])], each) for name, each in found.items() if each[0] != "pass"] == []


def test_with_default_thresholds_any_failure_fails_the_rule(sail, schema):
    tests = [entry(macro, f"{arguments}, name: t{place}") for place, (macro, arguments, _) in enumerate(FAILURES)]
    found = {name: verdict for name, (verdict, _) in verdicts(load_rules(schema(*tests)), sail).items()}
    assert found == {f"t{place}": "fail" if count else "pass" for place, (*_, count) in enumerate(FAILURES)}


@pytest.mark.parametrize(
    ("macro", "arguments"),
    [("not_null", "column_name: day"), ("U.not_constant", "column_name: qty, group_by_columns: [code]")],
)
def test_severity_and_thresholds_decide_the_verdict_on_three_failures(sail, schema, macro, arguments):
    expected = {
        "severity: WARN": "warn",
        "severity: warn, error_if: '>1', warn_if: '>3'": "pass",
        "error_if: '>3'": "warn",
        "error_if: '>3', warn_if: '>3'": "pass",
        "warn_if: '>3'": "fail",
        "error_if: not between 1 and 3, warn_if: 'in (3, 4)'": "warn",
        "error_if: '>2', limit: 2": "warn",
        "error_if: '>2', warn_if: '!= 2', limit: 1": "warn",
    }
    tests = [entry(macro, f"{arguments}, name: t{n}, config: {{{each}}}") for n, each in enumerate(expected)]
    found = verdicts(load_rules(schema(*tests)), sail)
    assert [found[f"t{place}"][0] for place in range(len(expected))] == [*expected.values()]


@pytest.mark.skipif(not DBT_UTILS.exists(), reason="needs the folder shared/cases/dbt-utils")
def test_every_test_of_dbt_utils_own_project_passes_as_it_does_in_dbt(sail):
    rules = [rule for path in DBT_UTILS.rglob("schema.yml") for rule in load_rules(path)]
    seeds = {path.stem: path for path in DBT_UTILS.rglob("*.csv")}
    people = sail.sql("SELECT 'a' AS first_name, 'b' AS last_name, 'c' AS email, true AS is_active")
    recent = "SELECT 1 AS col1, 2 AS col2, TIMESTAMP '{}' AS created_at"
    models = {
        "data_people": people,
        "test_equal_column_subset": people.drop("is_active"),
        "recency_time_included": sail.sql(recent.format(NOW + timedelta(hours=-22))),
        "recency_time_excluded": sail.sql(recent.format(NOW + timedelta(days=-1))),
        "test_equal_rowcount": seeds["data_test_equal_rowcount"],
        "test_fewer_rows_than": seeds["data_test_fewer_rows_than_table_1"],
        "equality_less_columns": sail.sql("SELECT * FROM VALUES (1, 1), (1, 2), (2, 3) AS t(col_a, col_b)"),
    }
    report = validate(rules, seeds | models, spark=sail, reference_date=NOW + timedelta(hours=1))
    assert [(each.rule_id, each.message) for each in report.results if each.status != "passed"] == []
    assert len(report.results) == 47


def test_the_old_and_the_new_spellings_give_one_rule_under_dbts_name(write):
    spellings = [
        "tests: [{accepted_values: {values: [a, 1], where: id > 1, severity: warn}}]",
        "data_tests: [{accepted_values: {arguments: {values: [a, 1]}, config: {where: id > 1, severity: warn}}}]",
        "data_tests: [{test_name: accepted_values, values: [a, 1], config: {where: id > 1, severity: warn}}]",
    ]
    files = (write("schema.yml", f"seeds: [{{name: t, columns: [{{name: c, {each}}}]}}]") for each in spellings)
    [rule] = {rule for file in files for rule in load_rules(file)}
    assert (rule.rule_id, rule.severity, rule.scope) == ("accepted_values_t_c__a__1", "warning", "table")
    assert rule.kwargs == {"value_set": ["a", 1], "row_condition": "id > 1"}


@pytest.mark.parametrize(
    "tests",
    [
        [entry("U.expression_is_true", f"expression: id {sign} 0") for sign in "<>"],
        [entry("U.accepted_range", f"column_name: id, {end}_value: 0") for end in ("min", "max")],
        [entry("not_null", f"column_name: {column}") for column in ("имя", "код")],
        [entry("not_null", f"column_name: {column}, name: is_filled") for column in ("id", "qty")],
    ],
)
def test_a_test_keeps_its_id_when_another_of_its_name_is_added(schema, tests):
    alone = [load_rules(schema(test))[0].rule_id for test in tests]
    assert [rule.rule_id for rule in load_rules(schema(*tests))] == alone


def test_unquoted_values_are_read_as_dbt_reads_them(schema):
    [rule] = load_rules(
        schema(entry("accepted_values", "column_name: c, values: [yes, Off, 'no', 010, 08, 1.50, 1e3]"))
    )
    assert rule.kwargs["value_set"] == ["True", "False", "no", 8, "08", "1.5", "1e3"]


@pytest.mark.parametrize(
    ("warehouse", "arguments", "failures"),
    [
        ("duckdb", "regex: '^a$', flags: i", 2),
        ("postgres", "regex: '^a$', flags: i", 3),
        ("databricks", "regex: '^a$', flags: i", 3),
        ("duckdb", "regex: 'a*'", 0),
        ("databricks", "regex: 'a*'", 3),
    ],
)
def test_a_regex_test_counts_as_the_macro_for_its_warehouse_does(schema, sail, warehouse, arguments, failures):
    path = schema(entry("E.column_values_to_match_regex", f"column_name: code, {arguments}"))
    rules = read_rule_file(path, ImportOptions(dialect=warehouse)).book
    assert validate(rules, {"orders": sail.sql(ORDERS)}, spark=sail).results[0].unexpected_count == failures


def test_tags_add_up_and_the_innermost_owner_counts(write):
    text = """
    groups: [{name: money, owner: {name: finance, email: f@example.com}}]
    models:
    - name: orders
      config: {tags: daily, group: money}
      columns:
      - {name: id, tags: [key], data_tests: [unique, {not_null: {config: {tags: [nulls], meta: {owner: ingest}}}}]}
    """
    found = [(rule.tags, rule.owner) for rule in load_rules(write("schema.yml", text))]
    assert found == [(("daily", "key"), "finance"), (("daily", "key", "nulls"), "ingest")]


def test_each_version_of_a_model_is_a_table_with_its_own_columns(write):
    text = """
    models:
    - name: orders
      columns:
      - {name: id, data_tests: [{relationships: {to: ref('orders'), field: id}}]}
      - {name: old-code, quote: true, data_tests: [unique]}
      versions: [{v: 1}, {v: 2, columns: [{include: all, exclude: [old-code]}]}]
    """
    rules = load_rules(write("schema.yml", text))
    assert [(rule.table_name, rule.column_name, rule.kwargs.get("other_table")) for rule in rules] == [
        ("orders_v1", "id", "orders_v2"),
        ("orders_v1", "old-code", None),
        ("orders_v2", "id", "orders_v2"),
    ]


def test_a_table_inherits_and_overrides_its_sources_freshness(write, sail):
    text = """
    sources:
    - name: raw
      loaded_at_field: day
      freshness: {warn_after: {count: 1, period: day}, error_after: {count: 5, period: day}}
      tables:
      - {name: stale}
      - {name: late, config: {freshness: {error_after: {count: 144, period: hour}}}}
      - {name: lenient, freshness: {error_after: null}}
      - {name: future, loaded_at_field: "cast(seen as timestamp)"}
      - {name: filtered, loaded_at_field: seen, freshness: {filter: id < 3}}
      - {name: unwatched, freshness: null}
    """
    rules = load_rules(write("sources.yml", text))
    found = verdicts(rules, sail, {rule.table_name: sail.sql(ORDERS) for rule in rules})
    expected = {"stale": "fail", "late": "warn", "lenient": "warn", "future": "pass", "filtered": "warn"}
    assert {name.removeprefix("source_freshness_raw_"): each[0] for name, each in found.items()} == expected


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        (entry("is_even", "column_name: id"), "the test is_even has no counterpart"),
        (entry("E.column_values_to_be_within_n_moving_stdevs"), "write it as a rule"),
        (entry("not_nul", "column_name: id"), "did you mean 'not_null'"),
        (entry("accepted_values", "column_name: id, value: [1]"), "unknown argument 'value'; did you mean 'values'"),
        (entry("accepted_values", "column_name: id"), "values: is required"),
        (entry("unique", "column_name: id, config: {sevrity: warn}"), "did you mean 'severity'"),
        (entry("unique", "column_name: id, severity: fatal"), "severity: should be"),
        (entry("unique", "column_name: id, error_if: '> 5%'"), "error_if should compare"),
        (entry("unique", "column_name: id, fail_calc: max(n_records)"), "fail_calc"),
        (entry("unique", """column_name: id, where: '"code" = 1'"""), "--dialect"),
        (entry("unique", """column_name: id, where: "id in (select id from {{ ref('x') }})" """), "another table"),
        (entry("unique", """column_name: id, where: "id > {{ var('least') }}" """), "--var least=VALUE"),
        (entry("unique", """column_name: id, where: "{{ env_var('PATH') }}" """), "--var PATH=VALUE"),
        (entry("unique", """column_name: id, where: "{{ ''.__class__ }}" """), "only dbt can work out"),
        (entry("unique", """column_name: id, where: "{{ 9 ** (9 ** 99) }}" """), "only dbt can work out"),
        (entry("unique", """column_name: id, where: "{% for i in x %}{% endfor %}" """), "block"),
        (entry("unique", """column_name: id, enabled: "{{ target.name == 'prod' }}" """), "only dbt can work out"),
        (entry("U.expression_is_true", "expression: id > lag(id) over ()"), "window"),
        (entry("U.expression_is_true", "expression: 'id > 1) or (true'"), "brackets"),
        (entry("U.recency", "field: seen, datepart: eon, interval: 1"), "datepart 'eon'"),
        (entry("E.table_columns_to_match_set", "column_list: [id], error_if: '>1'"), "cannot count"),
        ("{unique: null, where: id > 1}", "indented"),
    ],
)
def test_a_test_that_cannot_keep_its_meaning_is_refused_with_the_reason(schema, test, reason):
    [rule] = load_rules(schema(test))
    assert reason in "; ".join(problems_of(rule))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("models: [{name: t, columns: [{name: c, test: [unique]}]}]", "did you mean 'tests'"),
        ("models: [{name: t, colums: []}]", "did you mean 'columns'"),
        ("models: [{name: t, data_tests: unique}]", "models.0.data_tests: should be a valid list"),
        ("sources: [{name: s, tables: [t]}]", "sources.0.tables.0: should be a mapping"),
    ],
)
def test_a_file_whose_structure_would_hide_tests_is_refused(write, text, reason):
    with pytest.raises(UsageError, match=reason):
        load_rules(write("schema.yml", text))


def test_a_projects_whole_folder_is_refused_with_one_remedy(write, tmp_path):
    write("dbt_project.yml", "name: shop\nprofile: shop")
    write("packages.yml", "packages: []")
    with pytest.raises(UsageError, match=r"1 mistake:\n.*import target/manifest.json"):
        valid_files([tmp_path], ImportOptions())


def test_variables_come_from_the_command_line_or_their_default_with_a_note(schema):
    test = entry("accepted_values", """column_name: id, values: "{{ var('ids') }}", where: "id > {{ var('n', 5) }}" """)
    file = read_rule_file(schema(test), ImportOptions(variables={"ids": "[1, 2]"}))
    assert file.book[0].kwargs == {"value_set": [1, 2], "row_condition": "id > 5"}
    assert "took their defaults; pass --var if dbt sets them: n." in file.notes[0]


@pytest.mark.parametrize(
    ("declared", "given", "least"),
    [
        ("{n: 7}", {}, 7),
        ("{n: 7, shop: {n: 8}, a_package: {n: 1}}", {}, 8),
        ("{n: 7}", {"n": "9"}, 9),
        ("""{n: "{{ env_var('N', 6) }}"}""", {}, 6),
        ("{a_package: {n: 1}}", {}, 5),
    ],
)
def test_a_variable_of_the_project_file_wins_over_the_default_but_not_over_the_command_line(
    schema, write, declared, given, least
):
    write("dbt_project.yml", f"name: shop\nvars: {declared}")
    test = entry("unique", """column_name: id, where: "id > {{ var('n', 5) }}" """)
    file = read_rule_file(schema(test), ImportOptions(variables=given))
    assert file.book[0].kwargs == {"row_condition": f"id > {least}"}


def test_a_type_is_named_as_the_warehouse_or_dbts_macro_names_it(schema, sail):
    types = {"id": "number", "seen": "timestamp", "code": '"{{ dbt.type_string() }}"', "score": "number"}
    tests = [entry("E.column_values_to_be_of_type", f"column_name: {c}, column_type: {t}") for c, t in types.items()]
    table = sail.sql(f"SELECT id, code, score, CAST(seen AS TIMESTAMP_NTZ) AS seen FROM ({ORDERS})")
    found = verdicts(load_rules(schema(*tests)), sail, {"orders": table})
    assert [verdict for verdict, _ in found.values()] == ["pass", "pass", "pass", "fail"]


def test_sql_is_translated_from_the_dialect_that_the_user_names(schema):
    test = entry("U.expression_is_true", """column_name: '"a b"', expression: '> "c"::int', where: '"d" = 1'""")
    [rule] = read_rule_file(schema(test), ImportOptions(dialect="postgres")).book
    assert rule.kwargs == {"expression": "(`a b` > CAST(`c` AS INT)) IS NOT FALSE", "row_condition": "`d` = 1"}


MANIFEST = """
metadata: {dbt_schema_version: https://schemas.getdbt.com/dbt/manifest/v12.json, project_name: p, adapter_type: spark}
sources:
  source.p.raw.orders:
    {resource_type: source, name: orders, source_name: raw, identifier: ORDERS_RAW, schema: landing, package_name: p,
     source_meta: {owner: ingest}, loaded_at_field: null, freshness: {warn_after: {count: null, period: null}}}
nodes:
  model.p.orders: {resource_type: model, name: orders, alias: fct_orders, schema: marts, package_name: p, tags: [daily]}
  test.p.linked:
    resource_type: test
    name: linked
    depends_on: {nodes: [model.p.orders, source.p.raw.orders]}
    test_metadata:
      name: relationships
      kwargs: {column_name: id, field: id, to: ref('orders'),
               model: "{{ get_where_subquery(source('raw', 'orders')) }}"}
  test.p.filled:
    resource_type: test
    name: filled
    attached_node: model.p.orders
    config: {severity: ERROR, where: null, limit: null, fail_calc: count(*), warn_if: "!= 0", error_if: "> 10"}
    test_metadata: {name: not_null, kwargs: {column_name: id}}
  test.p.no_refunds:
    resource_type: test
    name: no_refunds
    depends_on: {nodes: [model.p.orders]}
    raw_code: "{{ config(tags=[x]) }} select * from {{ ref('orders') }} where id < 0"
"""


@pytest.fixture
def manifest(write):
    def written(change=lambda nodes: None, **more):
        document = yaml.safe_load(MANIFEST) | more
        change(document["nodes"])
        return write("manifest.json", json.dumps(document))

    return written


def test_a_source_table_keeps_its_prefix_only_beside_a_model_of_its_name(manifest):
    linked, filled, singular = load_rules(manifest())
    assert (linked.table_name, linked.kwargs["other_table"], linked.owner) == ("raw.orders", "orders", "ingest")
    assert (filled.kwargs, filled.tags) == ({"max_unexpected": 10, "warn": {"max_unexpected": 0}}, ("daily",))
    assert singular.kwargs == {"expression": "(id < 0) IS NOT TRUE"}


def test_a_singular_test_that_does_more_than_filter_or_group_its_table_stays_a_query(manifest):
    query = "select * from {{ ref('orders') }} join {{ source('raw', 'orders') }} using (id)"
    *_, singular = load_rules(manifest(lambda nodes: nodes["test.p.no_refunds"].update(raw_code=query)))
    assert singular.kwargs == {"unexpected_rows_query": "select * from {orders} join {raw.orders} using (id)"}


@pytest.mark.parametrize("keys", ["1", "all"])
def test_a_singular_test_with_having_counts_its_groups_under_default_settings(manifest, sail, keys):
    rows = "{{ ref('orders') }} o where id < 6"
    query = f"-- Why.\nselect code, count(o.id) n from {rows} group by {keys} having n > 1"
    test = {"raw_code": query, "config": {"error_if": "> 1", "warn_if": "= 1"}}
    *_, singular = load_rules(manifest(lambda nodes: nodes["test.p.no_refunds"].update(test)))
    assert verdicts([singular], sail)["no_refunds"][0] == "warn"


def test_a_source_table_and_a_model_of_one_name_stay_apart_when_their_files_are_imported_together(write):
    link = "{relationships: {column_name: id, field: id, to: \"source('raw', 'orders')\"}}"
    paths = [
        write("sources.yml", "sources: [{name: raw, tables: [{name: orders, tests: [unique: {column_name: id}]}]}]"),
        write("models.yml", f"models: [{{name: orders, tests: [{link}]}}]"),
    ]
    (unique,), (linked,) = (file.book for file in read_rule_files(paths, ImportOptions()))
    assert (unique.table_name, linked.table_name, linked.kwargs["other_table"]) == (
        "raw.orders",
        "orders",
        "raw.orders",
    )


def test_a_pattern_names_the_tables_as_the_catalog_does(manifest):
    linked, *_ = load_rules(manifest(), table="{schema}.{alias}")
    assert (linked.table_name, linked.kwargs["other_table"]) == ("landing.ORDERS_RAW", "marts.fct_orders")


def test_a_test_whose_macro_the_project_replaces_is_refused(manifest):
    path = manifest(lambda nodes: nodes["test.p.filled"].update(depends_on={"macros": ["macro.p.test_not_null"]}))
    assert "macro.p.test_not_null defines this test" in problems_of(load_rules(path)[1])[0]


def test_sync_follows_a_project_as_its_tests_change(manifest, tmp_path):
    def sync(path):
        return dqctl("rules", "import", path, "--sync", "--store", f"sqlite:///{tmp_path}/dq.db").splitlines()[-1]

    def edit(nodes):
        del nodes["test.p.linked"]
        nodes["test.p.filled"]["config"]["error_if"] = "> 20"

    assert sync(manifest()).endswith("3 added, 0 changed, 0 unchanged, 0 retired.")
    assert sync(manifest()).endswith("0 added, 0 changed, 3 unchanged, 0 retired.")
    assert sync(manifest(edit)).endswith("0 added, 1 changed, 1 unchanged, 1 retired.")


def test_a_manifest_has_a_higher_limit_on_its_size_than_other_files(manifest, monkeypatch):
    monkeypatch.setattr(user_files, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(user_files, "MAX_MANIFEST_BYTES", 2**20)
    assert len(load_rules(manifest(docs="x" * 10_000))) == 3
    with pytest.raises(UsageError, match="is larger than 1 MiB"):
        load_rules(manifest(docs="x" * 2**20))
