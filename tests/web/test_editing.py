import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
import yaml

from airflow_dq_provider.checks.registry import config_of, registered_checks
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.reports.differences import differences
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Sync
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.web.merging import merged
from airflow_dq_provider.web.rule_form import RuleForm
from tests.support import shop
from tests.support.databases import sql
from tests.support.processes import ROOT
from tests.support.results import NOW
from tests.web.browsing import on_both_databases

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
        (REGEXES, "regex_list", "^a,\n'b'", ["^a,", "'b'"]),
        (IN_SET, "value_set", "EWR,\nJFK ;\n1,\nO'Hare", ["EWR", "JFK", 1, "O'Hare"]),
        (IN_SET, "value_set", "EWR,", ["EWR"]),
        (IN_SET, "value_set", "'EWR'\n\u2018JFK\u2019,\n\u201cLGA\u201d\n'1'", ["EWR", "JFK", "LGA", "1"]),
        (IN_SET, "value_set", "('EWR', 'a, b',\n \"JFK\")", ["EWR", "a, b", "JFK"]),
        (IN_SET, "value_set", "[\n  'EWR',\n]", ["EWR"]),
        (IN_SET, "value_set", '"EWR,"\n"\'JFK\'"\n,', ["EWR,", "'JFK'", ","]),
        (BETWEEN, "min_value", "'2024-01-31'", "2024-01-31"),
        ("expect_column_proportion_of_unique_values_to_be_between", "min_value", "99,9 %", 0.999),
    ],
)
def test_a_kwarg_is_read_as_typed_and_survives_reopening_the_form(check, key, typed, value):
    form = RuleForm(check)
    rule, mistakes = form.read({"table_name": "t", "column_name": "c", f"kwargs.{key}": typed}, None)
    assert (rule.kwargs, mistakes) == ({key: value}, [])
    assert form.read(form.texts(rule), None)[0] == rule


def test_pairs_are_typed_one_a_line():
    typed = {"kwargs.column_A": "a", "kwargs.column_B": "b", "kwargs.value_pairs_set": '["x", 1],\n["y", 2]'}
    rule, _ = RuleForm("expect_column_pair_values_to_be_in_set").read(typed, None)
    assert rule.kwargs["value_pairs_set"] == [["x", 1], ["y", 2]]


@pytest.mark.parametrize(
    ("typed", "kwargs"),
    [
        ({"mostly": "90%", "warn.mostly": "99.5%"}, {"mostly": 0.9, "warn": {"mostly": 0.995}}),
        ({"group_by": "country,\ncity", "min_group_size": "5"}, {"group_by": ["country", "city"], "min_group_size": 5}),
        ({"mostly": ".9", "warn.mostly": "0,99"}, {"mostly": 0.9, "warn": {"mostly": 0.99}}),
        ({"among": "table"}, {"among": "table"}),
        ({"must_be": "< 2.5%", "count_distinct": "true"}, {"must_be": "< 2.5%", "count_distinct": True}),
    ],
)
def test_the_kwargs_that_many_checks_share_have_fields(typed, kwargs):
    form = RuleForm("expect_column_values_to_be_unique")
    texts = {"table_name": "t", "column_name": "c"} | {f"kwargs.{key}": text for key, text in typed.items()}
    rule, mistakes = form.read(texts, None)
    assert (rule.kwargs, mistakes) == (kwargs, [])
    assert (form.read(form.texts(rule), None)[0], form.texts(rule)["other_kwargs"]) == (rule, "")


@pytest.mark.parametrize(
    ("began_with", "theirs", "own", "expected"),
    [
        ("a b", "a b c", "a b d", "a b c d"),
        ("a b", "b c", "a d", "c d"),
        ("a b", "a b c", "a x b c", "a x b c"),
        ("1", "1 1.0", "1 true", "1 1.0 true"),
        ("a b", "a b c", "b a", None),
    ],
)
def test_two_edits_of_a_list_are_merged_unless_its_order_changed(began_with, theirs, own, expected):
    form = RuleForm(IN_SET)
    first, saved, typed = (
        {"table_name": "t", "expectation_type": IN_SET, "kwargs.value_set": "\n".join(each.split())}
        for each in (began_with, theirs, own)
    )
    merge = merged(first, typed, form.read(saved, None)[0])
    assert merge.texts["kwargs.value_set"].split() == (expected or own).split()
    assert bool(merge.replaced) is (expected is None)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (list(range(999)), [*range(1, 999), "0"], [("x", "0", '"0"', True)]),
        (["a", "b"], ["b", "a"], [("x", '["a", "b"]', '["b", "a"]', False)]),
        ({"a": 1, "b": 2}, {"a": 1, "b": "2"}, [("x.b", "2", '"2"', False)]),
        ("a" * 400 + "> 1", "a" * 400 + "> 2", [("x", f"…{'a' * 38}> 1", f"…{'a' * 38}> 2", False)]),
    ],
)
def test_a_change_is_shown_even_in_a_long_value(old, new, shown):
    assert differences("x", old, new) == shown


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

        mended = {"column_name": "amount", "kwargs.value_set": "a\r\nb", "kwargs.mostly": "0.95", "rule_level": "2"}
        assert "is taken" in refused.send(mended | {"rule_id": "amount"}, status=422).text
        assert "row_condition:" in refused.send(mended | {"kwargs.row_condition": "id IN (SELECT 1)"}, status=422).text
        assert len(store.read_rules()) == 3
        assert "The rule is saved" in refused.send(mended).text
        rule = stored(store, "orders.amount.column_values_to_be_in_set")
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

    def test_an_edit_of_the_same_field_says_what_it_replaces(self, store, login):
        first, second = (login(name).get("edit", id="amount") for name in ("first", "second"))
        first.send({"owner": "sales", "tags": "a"})
        refused = second.send({"owner": "finance", "tags": "b"}, status=409)
        assert "saving replaces theirs: owner: sales → finance The other fields" in refused.text
        assert refused.fields["tags"] == "a, b"

    @on_both_databases
    def test_a_form_that_is_sent_twice_at_once_saves_once(self, store, editor):
        adding, editing = editor.get("add", check=IN_SET, table="orders"), editor.get("edit", id="amount")
        for form, typed in ((adding, {"column_name": "id", "kwargs.value_set": "1"}), (editing, {"owner": "sales"})):
            with ThreadPoolExecutor() as pool:
                assert all("The rule is saved" in page.text for page in pool.map(form.send, [typed] * 3))
        assert [change[:2] for change in changes(store) if change[0] == "editor"] == [
            ("editor", "edited"),
            ("editor", "added"),
        ]

    def test_mistakes_do_not_become_live_rules(self, store, editor):
        shop.record_columns(store, orders=["id", "amount", "origin"])
        form, valid = editor.get("add", check=REGEX, table="orders"), {"column_name": "Origin", "kwargs.regex": "^E"}
        for typed, mistake in [
            ({"table_name": "order"}, "no source, rule or run has the table 'order'; did you mean 'orders'?"),
            ({"column_name": "orgin"}, "found no column 'orgin'; did you mean 'origin'?"),
            ({"table_name": "customers"}, "'Origin' is not known as a column of customers"),
            ({"kwargs.group_by": "country"}, "group_by: the last run of orders found no column 'country'"),
            ({"kwargs.regex": "^[Z-A]{3}$"}, "regex: is not a regular expression (bad character range Z-A"),
            ({"kwargs.regex": "'^E'"}, """punctuation in "'^E'" are taken literally"""),
            ({"kwargs.regex": "^E$ "}, 'punctuation in "^E$ " are taken literally'),
            ({"kwargs.row_condition": "origin = JFK"}, "if it is text, write 'JFK'"),
            ({"kwargs.row_condition": "origin = \u2018JFK\u2019"}, "has a curly quote"),
            ({"kwargs.row_condition": "origin ="}, "ends with '='"),
            ({"kwargs.row_condition": "origin equals 'JFK'"}, "does not look like Spark SQL"),
            ({"kwargs.row_condition": "origin = 'JFK';"}, "does not look like Spark SQL"),
            ({"kwargs.row_condition": "origin != NULL"}, "write IS NULL or IS NOT NULL"),
        ]:
            assert mistake in form.send(valid | typed, status=422).text
        assert len(store.read_rules()) == 3
        sound = "amount > 1 AND exists(split(origin, ','), x -> x != \"a\") AND current_date > date'2020-01-01'"
        assert "The rule is saved" in form.send(valid | {"kwargs.row_condition": sound}).text

    def test_a_confirmed_doubt_is_not_raised_again_and_confirms_no_other(self, store, editor):
        shop.record_columns(store, orders=["id", "amount"])
        asked = editor.get("edit", id="amount").send({"column_name": "to_come"}, status=422)
        confirmed = {"despite": re.search(r'name="despite" value="(\w+)"', asked.html)[1]}
        asked.send(confirmed | {"column_name": "to_cone"}, status=422)
        asked.send(confirmed)
        editor.get("edit", id="amount").send({"owner": "sales"})
        assert (stored(store, "amount").column_name, stored(store, "amount").owner) == ("to_come", "sales")

    def test_the_common_checks_come_first_and_all_can_be_searched(self, store, editor):
        def offered(**query):
            return [link.partition("check=")[2] for link in editor.get("add", **query).links if "check=" in link]

        assert offered()[2] == BETWEEN
        assert sorted(offered()) == sorted(registered_checks())
        assert offered(q="Foreign key", table="orders") == ["expect_column_values_to_exist_in_table&table=orders"]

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


def test_a_check_for_a_pattern_is_not_saved_unasked_without_one(store, editor):
    form = editor.get("add", check="expect_column_values_to_match_regex", table="orders")
    assert "regex: with no pattern, every value passes" in form.send({"column_name": "amount"}, status=422).text
