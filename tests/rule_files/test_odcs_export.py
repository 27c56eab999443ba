"""Tests of exporting rules as a data contract in the Open Data Contract Standard (ODCS).

test_odcs_parity.py validates such contracts against the standard's JSON schema.
"""

from pathlib import Path

import pytest
import yaml

from airflow_dq_provider import Rule, load_rules, validate
from airflow_dq_provider.common.exact_json import dumps
from airflow_dq_provider.importers.conversion import ImportOptions
from airflow_dq_provider.rule_files.export import exported
from airflow_dq_provider.rule_files.loading import read_rule_file
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.rule_files.test_export import BOOK as ODD_VALUES
from tests.support.commands import dqctl


def rule(check, column=None, table="orders", fields=None, **kwargs):
    name = check if check.startswith("unexpected") else f"expect_{check}"
    return Rule(table_name=table, column_name=column, expectation_type=name, kwargs=kwargs, **fields or {})


WARNS = {"severity": "warning", "description": "Why.", "tags": ["a"], "runbook_url": "https://wiki.invalid/a"}
# Each of these rules can be written with the contract standard's own keywords, with no need for a custom check.
STANDARD = RuleBook(
    [
        rule("column_values_to_be_of_type", "id", type_="IntegerType"),
        rule("column_values_to_not_be_null", "id", fields={"rule_level": 2, "action": "drop"}),
        rule("column_values_to_be_unique", "id"),
        rule("column_values_to_not_be_null", "qty", mostly=0.75),
        rule("column_values_to_not_be_null", "qty", mostly=0.8),
        rule("column_values_to_not_be_null", "day", max_unexpected=1),
        rule("column_values_to_be_unique", "day", fields=WARNS),
        rule("column_values_to_be_between", "qty", min_value=0, strict_min=True),
        rule("column_values_to_be_between", "qty", min_value=0, max_value=5, fields=WARNS),
        rule("column_values_to_match_regex", "code", regex="^[A-Z]+$"),
        rule("column_values_to_match_regex", "code", regex="A", must_be="<= 25%"),
        rule("column_value_lengths_to_be_between", "code", max_value=2),
        rule("column_values_to_be_in_set", "code", value_set=["AB", "it's"], max_unexpected=1),
        rule("column_values_to_not_be_in_set", "qty", value_set=[5]),
        rule("column_values_to_not_be_in_set", "qty", value_set=[5], mostly=0.75),
        rule("compound_columns_to_be_unique", column_list=["id", "day"]),
        rule("compound_columns_to_be_unique", column_list=["id", "code"], ignore_row_if="any_value_is_missing"),
        rule("column_values_to_exist_in_table", "id", other_table="customers"),
        rule("column_values_to_exist_in_table", "qty", other_table="customers", other_column="id", fields=WARNS),
        rule("column_values_to_be_of_logical_type", "id", "customers", types=["integer"]),
        rule("table_row_count_to_be_between", min_value=1, max_value=4),
        rule("table_row_count_to_be_between", min_value=4, max_value=9, strict_min=True),
        rule("table_row_count_to_be_between", min_value=4, strict_min="false"),
        rule("table_row_count_to_equal", value=4),
        rule("column_mean_to_be_between", "qty", max_value=2),
        rule("rows_to_satisfy", expression="qty >= id"),
        rule("column_to_be_fresh", "day", max_age="36h"),
    ]
)
EVERY_CHECK = yaml.safe_load((Path(__file__).parents[1] / "data/every_check.yaml").read_text())
AWKWARD = [
    rule("column_values_to_not_be_null", "id", "@ids", {"rule_id": "has_id"}),
    rule("column_values_to_not_be_null", "key", "${env}.Orders", {"rule_id": "has_id", "owner": "sales"}),
    rule("column_values_to_be_between", "id", "a b.c", {"enabled": False}, min_value=1),
    rule("column_values_to_be_between", "id", "a b.c", {"rule_id": "exists"}, min_value=1.0, max_value=2**70),
    rule("column_values_to_be_between", "x", min_value={"$PARAMETER": "least"}),
    rule("column_values_to_be_between", "net price", min_value=0, warn={"min_value": 1}),
    rule("column_values_to_be_multiple_of", "net price", "sales.lines", step=0.01),
    rule("column_values_to_exist_in_table", "id", "a b.c", other_table="sales.lines", other_column="net price"),
    rule("column_values_to_match_regex", "`a.b`[].c['d']", regex=r"\p{L}++"),
    rule("column_values_to_be_in_set", "kind", value_set=["${unset}", "${x:-y}"]),
    rule("column_values_to_be_in_set", "flag", value_set=[True, 1, None]),
    rule("rows_to_satisfy", expression='code = "AB" -- text'),
    rule("column_values_to_exist_in_table", "id", other_table=1.5),
    rule("column_to_be_fresh", "day", "x, y", max_age="1d"),
    rule("column_values_to_be_of_logical_type", "lines", types=["array"]),
    rule("column_values_to_be_of_logical_type", "lines[]", types=["object"]),
    rule("column_values_to_be_of_logical_type", "lines[].at", types=["date", "string"], strftime_format="%dT%m'%Y"),
    rule("column_values_to_be_of_logical_type", "lines[].sku", types=["string"], fields=WARNS),
    rule("column_values_to_not_be_null", "lines[].sku", ignore_null_parent=True, fields={"scope": "table"}),
]
BOOKS = {
    "standard": STANDARD,
    "every check": RuleBook(rule(check, column, **kwargs) for check, column, kwargs in EVERY_CHECK),
    "odd values": ODD_VALUES,
    "awkward": RuleBook(
        AWKWARD,
        [Level(rule_level=2, name="007", depends_on=[1])],
        [TableOptions(table_name="sales.*", partition_column="day", rule_sets=["ids"])],
    ),
}


@pytest.mark.parametrize("kind", ["odcs.yaml", "odcs.json"])
@pytest.mark.parametrize("name", BOOKS)
def test_a_contract_imports_as_exactly_the_exported_rules(name, kind, write):
    def exactly(book):
        rules = {each.rule_id: dumps(each.to_row() | {"kwargs": sorted(each.kwargs.items())}) for each in book}
        return rules, set(book.levels), set(book.tables)

    file = read_rule_file(write(f"rules.{kind}", exported(BOOKS[name], kind)), ImportOptions())
    assert exactly(file.book) == exactly(BOOKS[name])


def test_the_standards_words_alone_give_each_rules_verdict(sail, write):
    """An exported contract must mean the same without its `customProperties`, which other tools do not read.

    Each rule is exported, stripped of those properties, imported again, and run beside the original.
    """
    orders = """SELECT id, qty, code, CAST(day AS DATE) AS day FROM VALUES (1, 0, 'AB', '2024-01-09'),
        (2, 5, 'abc', NULL), (2, NULL, 'AB', NULL), (3, 1, NULL, '2024-01-01') AS t(id, qty, code, day)"""
    types = [each for each in STANDARD if "type" in each.expectation_type]
    restated = []
    for number, original in enumerate(each for each in STANDARD if each not in types):
        contract = yaml.safe_load(exported(RuleBook([*types, original]), "odcs.yaml"))
        assert "'custom'" not in str(contract), original.rule_id
        for table in contract["schema"]:
            table.pop("customProperties", None)
        imported = load_rules(write(f"{number}.yaml", yaml.safe_dump(contract)))
        [same] = [each for each in imported if not each.rule_id.endswith((".exists", ".type"))]
        restated += [original, same.model_copy(update={"rule_id": f"{original.rule_id} restated"})]
    tables = {"orders": sail.sql(orders), "customers": sail.sql("SELECT * FROM VALUES (1), (2), (3) AS t(id)")}
    report = validate(restated, tables, spark=sail, reference_date="2024-01-10", settings={"allow_sql_queries": True})
    verdicts = {result.rule_id: (result.status, result.severity) for result in report.results}
    originals = {each.rule_id: verdicts[each.rule_id] for each in restated[::2]}
    assert {name: verdicts[f"{name} restated"] for name in originals} == originals
    assert {status for status, _ in originals.values()} == {"passed", "failed"}


def test_an_edit_of_the_standards_words_wins_over_the_kept_rule(write):
    kept = RuleBook([rule("column_values_to_match_regex", "code", fields={"rule_level": 3}, regex="^A$")])
    edited = exported(kept, "odcs.yaml").decode().replace("pattern: ^A$", "pattern: B")
    [imported] = load_rules(write("edited.yaml", edited))
    assert (imported.rule_id, imported.rule_level, imported.kwargs) == (kept[0].rule_id, 3, {"regex": "B"})


def test_kept_fields_of_a_renamed_property_get_a_note(write):
    kept = RuleBook([rule("column_values_to_match_regex", "code", regex="A")])
    renamed = exported(kept, "odcs.yaml").decode().replace("name: code", "name: sku")
    notes = read_rule_file(write("renamed.yaml", renamed), ImportOptions()).notes
    assert any("dqRuleFields names 'code.pattern'" in note for note in notes)


def test_the_command_exports_a_store_that_then_imports_unchanged(write, tmp_path):
    store = ("--store", f"sqlite:///{tmp_path}/dq.db")
    dqctl("rules", "import", write("rules.yaml", exported(STANDARD, "yaml")), *store)
    printed = dqctl("rules", "export", "--format", "odcs", *store)
    dqctl("rules", "export", tmp_path / "named.odcs.json", *store)
    assert yaml.safe_load((tmp_path / "named.odcs.json").read_text()) == yaml.safe_load(printed)
    imported = dqctl("rules", "import", write("contract.yaml", printed), "--sync", *store)
    assert f"0 added, 0 changed, {len(STANDARD)} unchanged, 0 retired" in imported
