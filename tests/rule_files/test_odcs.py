"""Tests of importing data contracts in the Open Data Contract Standard (ODCS) as rules.

test_odcs_parity.py compares many more verdicts with those of the tool datacontract-cli.
"""

from datetime import UTC, datetime
from pathlib import Path
from textwrap import indent

import pytest

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.importers.conversion import ImportOptions
from airflow_dq_provider.rule_files.review import valid_files
from tests.support.commands import dqctl

EXAMPLES = Path(__file__).parents[3] / "shared/cases/odcs"
NOW = datetime(2024, 1, 10, tzinfo=UTC)
ORDERS = """
SELECT *, CASE id WHEN 1 THEN '01/02/2024' WHEN 2 THEN '31/12/2023' END AS typed FROM VALUES
  (1, 'a', 'x@y.z', 2.50, DATE '2024-01-01', TIMESTAMP '2024-01-06 00:00:00Z', '08:30:00', array(1, 1), true),
  (2, 'a', 'x@y', 0.25, DATE '2024-01-02', TIMESTAMP '2024-01-08 00:00:00Z', '23:00:00', array(1), true),
  (3, 'a', NULL, 1.00, NULL, NULL, NULL, NULL, true),
  (300, 'b\\n', NULL, NULL, NULL, NULL, NULL, array(2), false),
  (NULL, 'b\\n', NULL, NULL, NULL, NULL, NULL, array(3), NULL)
AS t(id, code, email, price, day, seen, clock, sizes, paid)
"""
SQL = "quality: [{type: sql, query: '%s', mustBe: %s}]"
# Each entry is a column, the YAML that a contract has for it, and the status and number of unexpected rows that the
# last rule imported from that YAML should get on ORDERS.
PROPERTIES = [
    ("id", "logicalType: string", "failed", 4),
    ("price", "logicalType: integer", "failed", 2),
    ("id", "physicalType: NUMBER(38)", "passed", 0),
    ("id", "logicalTypeOptions: {format: u8}", "failed", 1),
    ("id", "logicalTypeOptions: {minimum: 1, exclusiveMinimum: true, exclusiveMaximum: false}", "failed", 1),
    ("id", "logicalTypeOptions: {exclusiveMinimum: 1, minimum: 0, exclusiveMaximum: 300}", "failed", 2),
    ("price", "logicalTypeOptions: {multipleOf: 0.5}", "failed", 1),
    ("email", "logicalTypeOptions: {format: email}", "failed", 1),
    ("code", "logicalTypeOptions: {pattern: '^[ab]$'}", "failed", 2),
    ("day", "logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy, minimum: 02/01/2024}", "failed", 1),
    ("clock", "logicalType: time, logicalTypeOptions: {minimum: '08:30:00', exclusiveMaximum: '23:00'}", "failed", 1),
    ("typed", "logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy, minimum: 02/01/2024}", "failed", 1),
    ("sizes", "items: {unique: true}", "failed", 1),
    ("code", "enum: [{value: a}]", "failed", 2),
    ("email", "quality: [{metric: nullValues, mustBeBetween: [3, 5]}]", "failed", 3),
    ("email", "quality: [{metric: nullValues, mustNotBeBetween: [3, 5]}]", "passed", 3),
    ("email", "quality: [{metric: nullValues, mustBeGreaterThan: 0, mustBeLessThan: 3}]", "failed", 3),
    ("email", "quality: [{metric: nullValues, mustBe: 60, unit: percent}]", "passed", 3),
    ("code", "quality: [{metric: duplicateValues, mustBe: 40, unit: percent}]", "passed", 5),
    ("code", "quality: [{rule: duplicateCount, mustBeLessThan: 3}]", "passed", 5),
    ("code", "quality: [{rule: validValues, validValues: [a]}]", "failed", 2),
    ("code", "quality: [{metric: invalidValues, arguments: null, pattern: a, mustBe: 2}]", "passed", 2),
    ("id", SQL % ("select count(*) n from {object} o where o.{property} > 2", 0), "failed", 2),
    ("id", SQL % ("SELECT count(*) > 4 FROM ${schema}.${table};", "true"), "passed", None),
    (
        "code",
        SQL % ("SELECT count(*) FROM (SELECT code FROM {object} GROUP BY 1 HAVING count(*) > 1) d", 2),
        "passed",
        None,
    ),
    ("id", SQL % ("SELECT count(*) FROM (SELECT id + 1 FROM {object} WHERE id > 2)", 0), "failed", 2),
    (
        "id",
        "quality: [{type: custom, engine: soda, implementation: 'checks for orders: [missing_count(id) = 0]'}]",
        "failed",
        1,
    ),
    ("id", "quality: [{type: custom, engine: soda, implementation: '- missing_count(id) = 1'}]", "passed", 1),
    ("paid", SQL % ("SELECT bool_and({property}) FROM {object}", "false"), "passed", None),
    (
        "id",
        "quality: [{type: custom, engine: greatExpectations, "
        "implementation: '{type: expect_column_values_to_be_between, kwargs: {maxValue: 2}}'}]",
        "failed",
        2,
    ),
]


@pytest.fixture
def contract(write):
    def written(body, version="v3.1.0"):
        return write("contract.yaml", f"apiVersion: {version}\nkind: DataContract\nid: c\n{body}")

    return written


def orders_with(*properties):
    return "schema:\n- name: orders\n  properties:\n" + indent("\n".join(f"- {{{each}}}" for each in properties), "  ")


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_each_keyword_and_metric_has_the_standards_verdict_under_default_settings(contract, engine, request):
    session, rules, expected = request.getfixturevalue(engine), [], {}
    for column, keys, status, unexpected in PROPERTIES:
        last = load_rules(contract(orders_with(f"name: {column}, {keys}")))[-1]
        rules.append(last.model_copy(update={"rule_id": f"{column}: {keys}"}))
        expected[rules[-1].rule_id] = (status, unexpected)
    ages = """
slaProperties:
- {id: just_fresh, property: latency, value: 2, unit: d, element: orders.seen}
- {id: stale, property: ly, value: PT47H59M, element: seen}
- {id: kept, property: retention, value: 1, unit: m, element: orders.day}
- {id: too_old, property: retention, value: 8, unit: days, element: orders.day}
"""
    rules += load_rules(contract("schema: [{name: orders}]" + ages))
    expected |= dict.fromkeys(("orders.seen.just_fresh", "orders.day.kept"), ("passed", None))
    expected |= dict.fromkeys(("orders.seen.stale", "orders.day.too_old"), ("failed", None))
    results = validate(rules, {"orders": session.sql(ORDERS)}, spark=session, reference_date=NOW).results
    assert {result.rule_id: (result.status, result.unexpected_count) for result in results} == expected


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("requird: true", "did you mean 'required'"),
        ("isNullable: false", "`required` with the opposite value"),
        ("relationships: [{to: orders.di}]", "is no property of the contract"),
        ("logicalType: strnig", "no logicalType 'strnig'"),
        ("logicalTypeOptions: {minLenght: 1}", "did you mean 'minLength'"),
        ("quality: [{metric: nullValues}]", "no operator"),
        ("quality: [{metric: nulValues, mustBe: 0}]", "did you mean 'nullValues'"),
        ("quality: [{metric: nullValues, mustBe: 0, mustBeLessThen: 4}]", "did you mean 'mustBeLessThan'"),
        ("quality: [{metric: nullValues, mustBe: 0, unit: days}]", "use rows or percent"),
        ("quality: [{metric: nullValues, mustBeBetween: [1, 1]}]", "excludes both ends"),
        ("quality: [{metric: invalidValues, mustBe: 0}]", "needs validValues or a pattern"),
        ("quality: [{type: custom, engine: soda, implementation: x}]", "the engine 'soda'"),
        ("""quality: [{type: sql, query: 'SELECT max("a") FROM {object}', mustBe: 0}]""", "--dialect"),
        ("quality: [{type: sql, query: 'SELECT max(${limit}) FROM {object}', mustBe: 0}]", "--var limit="),
        ("relationships: [{to: 'other.yaml#/schema/a/properties/b'}]", "another contract"),
    ],
)
def test_what_cannot_keep_its_meaning_is_refused_with_its_line_and_reason(contract, keys, reason):
    with pytest.raises(UsageError, match=r"contract.yaml, line 7: rule 'orders\.id\.") as refusal:
        valid_files([contract(orders_with(f"name: id, {keys}"))], ImportOptions())
    assert reason in str(refusal.value)


def test_a_contract_of_version_2_is_refused(contract):
    with pytest.raises(UsageError, match=r"ODCS 2\.2\.2, and only 3\.0 to 3\.2"):
        load_rules(contract("dataset: []", "v2.2.2"))


def test_prose_is_a_note_and_stops_no_import(contract):
    prose = contract(orders_with("name: id, quality: [{id: checked, type: text, description: Someone looked.}]"))
    [file] = valid_files([prose], ImportOptions())
    assert [rule.rule_id for rule in file.book] == ["orders.id.exists"]
    assert file.notes == [f"{prose}, line 7: 'orders.id.checked': it is text for people, and has nothing to run."]


def test_physical_names_tags_severity_and_the_team_carry_over(contract):
    body = """
tags: [sales]
team: {name: billing}
schema:
- name: Orders
  physicalName: ${env}.orders
  properties:
  - name: Id
    physicalName: order_id
    quality: [{id: has_id, metric: nullValues, mustBe: 0, severity: Low, dimension: cp}]
"""
    rule = load_rules(contract(body), variables={"env": "prod"})[-1]
    assert (rule.rule_id, rule.table_name, rule.column_name) == (
        "prod.orders.order_id.has_id",
        "prod.orders",
        "order_id",
    )
    assert (rule.severity, rule.owner, rule.tags) == ("warning", "billing", ("sales", "completeness"))


def test_a_relationship_may_name_a_table_that_the_contract_does_not_list(contract):
    rule = load_rules(contract(orders_with("name: customer, relationships: [{to: crm.customers.id}]")))[-1]
    assert (rule.table_name, rule.kwargs) == ("orders", {"other_table": "crm.customers", "other_column": "id"})


def test_each_check_in_a_custom_rule_for_soda_gets_that_rules_id_and_severity(contract):
    sodacl = "checks for orders: [row_count > 0, max(id) < 9]"
    quality = f"quality: [{{id: old, type: custom, engine: soda, severity: low, implementation: '{sodacl}'}}]"
    rules = load_rules(contract(f"schema: [{{name: orders, {quality}}}]"))
    assert {rule.rule_id: rule.severity for rule in rules} == {
        "old.orders.row_count.at_least": "warning",
        "old.orders.max_id": "warning",
    }


def test_a_named_dialect_is_translated(contract):
    query = """'SELECT COUNT(*) FROM {object} WHERE "net price"::int < 0'"""
    path = contract(orders_with(f"name: id, quality: [{{type: sql, query: {query}, mustBe: 0}}]"))
    [file] = valid_files([path], ImportOptions(dialect="postgres"))
    assert file.book[-1].kwargs == {"expression": "(CAST(`net price` AS INT) < 0) IS NOT TRUE"}


def test_an_aggregate_is_kept_as_it_is_written(contract):
    median = "percentile_cont(0.5) WITHIN GROUP (ORDER BY %sid)"
    query = f"SELECT {median % 'o.'} AS middle FROM orders o WHERE o.id in (1, 2);"
    rule = load_rules(contract(orders_with(f"name: id, {SQL % (query, 2)}")))[-1]
    assert (rule.kwargs["expression"], rule.kwargs["row_condition"]) == (median % "", "id in (1, 2)")


def test_a_rules_id_does_not_depend_on_the_other_rules(contract):
    def ids(*rules):
        properties = (f"name: {column}, quality: [{{{rule}}}]" for column, rule in rules)
        return [each.rule_id for each in load_rules(contract(orders_with(*properties))) if "exists" not in each.rule_id]

    alike = [
        ("a", "id: filled, metric: nullValues, mustBe: 0"),
        ("b", "id: filled, metric: nullValues, mustBe: 0"),
        ("a", "metric: nullValues, mustBe: 0"),
        ("a", "metric: nullValues, mustBe: 0, severity: warning"),
        ("a", "metric: nullValues, mustBeGreaterThan: 0"),
        ("a", "metric: invalidValues, mustBe: 0, arguments: {validValues: [x]}"),
        ("a", "metric: invalidValues, mustBe: 0, arguments: {pattern: x}"),
    ]
    assert ids(*alike) == [ids(rule)[0] for rule in alike]


def test_a_sync_after_reordering_and_editing_changes_only_the_edited_rule(contract, tmp_path):
    store, code = ("--store", f"sqlite:///{tmp_path}/dq.db"), "name: code, required: true"
    warns, fails = "{metric: nullValues, mustBe: 0, severity: warning}", "{metric: nullValues, mustBeLessThan: %d}"
    dqctl("rules", "import", contract(orders_with(f"name: id, quality: [{warns}, {fails % 5}]", code)), *store)
    edited = contract(orders_with(code, f"name: id, quality: [{fails % 9}, {warns}]"))
    assert "0 added, 1 changed, 4 unchanged, 0 retired" in dqctl("rules", "import", edited, "--sync", *store)


@pytest.mark.skipif(not EXAMPLES.exists(), reason="The standard's example contracts are not in ../shared.")
def test_the_standards_examples_import_with_a_reason_for_each_rule_left_out():
    paths = sorted(EXAMPLES.rglob("*.odcs.yaml"))
    files = [valid_files([path], ImportOptions(), skip_unsupported=True)[0] for path in paths]
    left_out = {path.name: file.left_out for path, file in zip(paths, files, strict=True) if file.left_out}
    assert (len(files), left_out) == (18, {"full-example.odcs.yaml": 2, "column-custom.odcs.yaml": 2})
    assert [rule for file in files for rule in file.book if problems_of(rule)] == []
