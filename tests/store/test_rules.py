from decimal import Decimal

import pytest

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.rules.rule import Level, TableOptions
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import RuleChanges, Store
from tests.support.databases import sql

INSERT = "INSERT INTO dq_rules (table_name, expectation_type, kwargs) VALUES "


def rule(rule_id, **columns):
    return {"rule_id": rule_id, "table_name": "t", "expectation_type": "expect_x", **columns}


@pytest.fixture
def store(database_url):
    store = Store(database_url)
    assert store.read_rules() == []
    return store


def test_rules_come_back_as_imported(store):
    book = RuleBook(
        [
            rule("a", kwargs={"max": Decimal("0.12345678901234567890123"), "set": ["\0", "🛫", 2**70]}, enabled=False),
            rule("A", description="é" * 70_000, tags=["x,y", "z"], severity="info", rule_level=-3),
            rule("á", tags=["[x"]),
        ],
        [Level(rule_level=0), Level(rule_level=3, name="gold", depends_on=(1, 2))],
        [TableOptions(table_name="raw.*", allow_empty=True)],
    )
    changes = store.import_rules(book)
    assert changes == RuleChanges(list(book), other_changes=["level 0 added", "level 3 added", "table raw.* added"])
    stored = store.read_rules()
    assert (stored, stored.levels, stored.tables) == (book, book.levels, book.tables)
    assert store.import_rules(book) == RuleChanges(unchanged=3)


def test_import_updates_by_id_and_a_dry_run_only_tells(store):
    old = RuleBook([rule("a", kwargs={"value": 1}), rule("kept")], [Level(rule_level=2)])
    new = RuleBook([rule("a", kwargs={"value": True}), rule("b")], [Level(rule_level=2, depends_on=(1,))])
    store.import_rules(old)
    expected = RuleChanges([new[1]], [(old[0], new[0])], 0, ["level 2 changed"])
    assert store.import_rules(new, dry_run=True) == expected
    assert (store.read_rules(), store.read_rules().levels) == (old, old.levels)
    assert store.import_rules(new) == expected
    assert store.read_rules() == [new[0], old[1], new[1]]
    assert store.read_rules()[0].kwargs["value"] is True


def test_a_plain_insert_takes_defaults(store, database_url):
    sql(database_url, INSERT + "('t', 'expect_x', NULL)")
    assert store.read_rules() == RuleBook([rule("t.x")])


def test_a_bad_row_spoils_only_itself(store, database_url):
    sql(database_url, INSERT + "('t', 'expect_x', NULL), ('u', 'expect_x', '{oops')")
    good, bad = store.read_rules()
    assert good == RuleBook([rule("t.x")])[0]
    assert (list(bad.unreadable), bad.origin) == (["kwargs"], "dq_rules id 2")


def test_text_in_a_sqlite_number_column_is_read_as_typed(sqlite_url):
    store = Store(sqlite_url)
    store.import_rules(RuleBook([rule("a"), rule("b")]))
    sql(sqlite_url, "UPDATE dq_rules SET rule_level = 'two' WHERE id = 1", "UPDATE dq_rules SET enabled = 'false'")
    assert [(list(r.unreadable), r.enabled) for r in store.read_rules()] == [(["rule_level"], False), ([], False)]


def test_import_matches_derived_ids_and_keeps_those_of_their_neighbours(store, database_url):
    sql(database_url, INSERT + """('t', 'expect_x', '{"n": 1}'), ('t', 'expect_x', '{"n": 2}')""")
    first, second = store.read_rules()
    edited = first.model_copy(update={"kwargs": {"n": 3}})
    assert store.import_rules(RuleBook([edited])) == RuleChanges(changed=[(first, edited)])
    assert store.read_rules() == [edited, second]


def test_a_bad_level_is_named_and_an_import_repairs_it(store, database_url):
    sql(database_url, "INSERT INTO dq_levels (rule_level, depends_on) VALUES (3, 'one')")
    with pytest.raises(UsageError, match="dq_levels, row 3: depends_on"):
        store.read_rules()
    store.import_rules(RuleBook(levels=[Level(rule_level=3, depends_on=(1,))]))
    assert store.read_rules().levels[0].depends_on == (1,)


def test_an_import_with_an_invalid_rule_stores_nothing(store, database_url):
    with pytest.raises(UsageError, match="rule 'b': severity"):
        store.import_rules(RuleBook([rule("a"), rule("b", severity="huge")]))
    assert store.read_rules() == []


def test_an_import_that_the_database_refuses_stores_nothing(store, database_url):
    sql(database_url, "DROP TABLE dq_tables")
    with pytest.raises(StoreError, match="dq_tables"):
        store.import_rules(RuleBook([rule("a")]))
    assert sql(database_url, "SELECT count(*) FROM dq_rules") == [(0,)]
