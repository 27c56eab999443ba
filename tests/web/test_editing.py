from datetime import timedelta
from decimal import Decimal

import pytest
import yaml

from airflow_dq_provider.checks.registry import config_of, registered_checks
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Sync
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.web.rule_form import RuleForm
from tests.support import shop
from tests.support.databases import sql
from tests.support.processes import ROOT
from tests.support.results import NOW

BETWEEN, IN_SET = "expect_column_values_to_be_between", "expect_column_values_to_be_in_set"
REGEX, REGEXES = "expect_column_values_to_match_regex", "expect_column_values_to_match_regex_list"


def stored(store, rule_id):
    return next(rule for rule in store.read_rules() if rule.rule_id == rule_id)


def changes(store):
    found = store.read(lambda connection: recent_changes(connection, 99))
    return [(change.changed_by, change.event, change.differences) for change in found]


def test_the_form_of_every_check_reads_back_what_it_shows():
    listed = yaml.safe_load((ROOT / "tests/data/every_check.yaml").read_text())
    assert len(listed) > 60
    for check, column, kwargs in listed:
        name = check if check in registered_checks() else f"expect_{check}"
        rule = Rule(table_name="t", column_name=column, expectation_type=name, kwargs=kwargs)
        form = RuleForm(rule.expectation_type)
        read, mistakes = form.read(form.texts(rule), None)
        assert (config_of(read), mistakes) == (config_of(rule), [])


@pytest.mark.parametrize(
    ("check", "key", "typed", "value"),
    [
        (IN_SET, "value_set", 'EWR\n 007 \n\n1\n"1"\na, b', ["EWR", "007", 1, "1", "a, b"]),
        (IN_SET, "value_set", '["a", 2]', ["a", 2]),
        (IN_SET, "value_set", '"a, b"', ["a, b"]),
        (IN_SET, "value_set", "[]", []),
        (BETWEEN, "min_value", " 0.12345678901234567890123", Decimal("0.12345678901234567890123")),
        (BETWEEN, "min_value", "2024-01-31", "2024-01-31"),
        (BETWEEN, "min_value", '{"$PARAMETER": "low"}', {"$PARAMETER": "low"}),
        (REGEX, "regex", "[0] ", "[0] "),
        (REGEXES, "regex_list", "[0]", ["[0]"]),
    ],
)
def test_typed_kwargs(check, key, typed, value):
    form = RuleForm(check)
    rule, mistakes = form.read({"table_name": "t", "column_name": "c", f"kwargs.{key}": typed}, None)
    assert (rule.kwargs, mistakes) == ({key: value}, [])
    assert form.read(form.texts(rule), None)[0] == rule


@pytest.mark.slow
class TestPages:
    def test_a_rule_is_added_once_it_is_valid(self, store, editor):
        assert "add up to exactly sum_total ." in editor.get("add").text
        (link,) = (link for link in editor.get("add").links if link.endswith(IN_SET))
        typed = {"table_name": "orders", "kwargs.value_set": "a, b", "kwargs.mostly": "95", "rule_level": "one"}
        refused = editor.get(link).send(typed, status=422)
        for mistake in ("a line of its own", "mostly: should be less", "rule_level: should", "column_name is required"):
            assert mistake in refused.text
        assert typed.items() <= refused.fields.items()

        mended = {"column_name": "note", "kwargs.value_set": "a\r\nb", "kwargs.mostly": "0.95", "rule_level": "2"}
        assert "is taken" in refused.send(mended | {"rule_id": "amount"}, status=422).text
        assert "row_condition:" in refused.send(mended | {"kwargs.row_condition": "id IN (SELECT 1)"}, status=422).text
        assert len(store.read_rules()) == 3
        assert "The rule is saved" in refused.send(mended).text
        rule = stored(store, "orders.note.column_values_to_be_in_set")
        assert (rule.rule_level, rule.kwargs) == (2, {"value_set": ["a", "b"], "mostly": 0.95})

    def test_an_edit_changes_only_what_was_typed_and_is_recorded(self, store, editor):
        kwargs = {"column": "c", "value_set": [" a", "\r", "1", 1.0, None], "mostly": None, "meta": {"k": [1]}}
        odd = shop.rule("odd", column=None, expectation_type=IN_SET, kwargs=kwargs, tags=["x,y"], description="a\r\nb")
        store.import_rules(RuleBook([odd]), by="importer")
        before = stored(store, "odd")
        editor.get("edit", id="odd").send()
        editor.get("edit", id="odd").send({"severity": "warning", "rule_id": "renamed"})
        assert stored(store, "odd") == before.model_copy(update={"severity": "warning"})
        assert changes(store)[0] == ("editor", "edited", [("severity", "critical", "warning")])
        assert changes(store)[1][:2] == ("importer", "added")
        assert "editor Airflow odd Edited severity: critical → warning" in editor.get("changes").text
        with pytest.raises(UsageError, match="edited in the table"):
            store.import_rules(RuleBook([odd]), sync=Sync())

    def test_two_editors_do_not_overwrite_each_other(self, store, login):
        first, second = (login(name).get("edit", id="amount") for name in ("first", "second"))
        first.send({"owner": "sales", "kwargs.mostly": "0.9"})
        refused = second.send({"severity": "info"}, status=409)
        assert "by first" in refused.text
        assert "owner: (none) → sales" in refused.text
        assert stored(store, "amount").severity == "critical"
        refused.send()
        rule = stored(store, "amount")
        assert (rule.owner, rule.kwargs, rule.severity) == ("sales", {"mostly": 0.9}, "info")

    def test_another_check_shows_its_fields_before_anything_is_saved(self, store, editor):
        page = editor.get("edit", id="amount").send({"expectation_type": BETWEEN, "owner": "sales"})
        assert stored(store, "amount").expectation_type == shop.NOT_NULL
        page.send({"kwargs.min_value": "0"})
        rule = stored(store, "amount")
        assert (rule.expectation_type, rule.kwargs, rule.owner) == (BETWEEN, {"min_value": 0}, "sales")

    def test_a_broken_row_is_disabled_and_mended(self, store, editor, sqlite_url):
        sql(sqlite_url, "UPDATE dq_rules SET kwargs = '{mostly: 1' WHERE rule_id = 'amount'")
        page = editor.get("rule", id="amount").send(to="switch")
        assert "not valid JSON" in page.text
        assert sql(sqlite_url, "SELECT kwargs FROM dq_rules WHERE NOT enabled") == [("{mostly: 1",)]
        page.send(to="switch")
        editor.get("edit", id="amount").send({"kwargs.mostly": "0.5"})
        assert [event for _, event, _ in changes(store)[:3]] == ["edited", "enabled", "disabled"]
        assert ("kwargs", "{mostly: 1", None) in changes(store)[0][2]

    def test_a_rule_that_clashes_with_another_is_refused(self, store, editor):
        store.import_rules(RuleBook([shop.rule("late", 2, stage="output")]))
        refused = editor.get("edit", id="amount").send({"action": "drop"}, status=422)
        assert "level" in refused.text.partition("Correct this")[2].partition("What it checks")[0]
        assert (stored(store, "amount").action, changes(store)[0][1]) == ("report", "added")

    def test_own_checks_have_a_form(self, store, editor, settings_file):
        shop.lay_out(settings_file.parent).write_text(shop.OWN_CHECKS)
        assert "kwargs.hang_after_touching" in editor.get("add", check="expect_odd").fields

    def test_muting_and_unmuting(self, store, editor, settings_file):
        settings_file.write_text("time_zone: Asia/Tokyo")
        form = editor.get("mute", rule_id="amount", table="orders")
        assert "'reason' is required" in form.send(status=422).text
        assert "has passed" in form.send({"reason": "Late", "until": "2020-01-01T00:00"}, status=422).text
        end = (NOW + timedelta(days=2)).replace(hour=0, minute=0, second=0)
        page = form.send({"reason": "Late", "target": "table", "until": f"{end:%Y-%m-%d}T09:00"})
        assert [(m.table_name, m.until, m.muted_by) for m in store.open_mutes()] == [("orders", end, "editor")]
        editor.get(next(link for link in page.links if "unmute" in link)).send()
        assert store.open_mutes() == []
        assert [change[:2] for change in changes(store)[:2]] == [("editor", "unmuted"), ("editor", "muted")]
