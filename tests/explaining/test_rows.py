"""Tests that `dqctl explain` finds the column values in which a rule's failing rows are concentrated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.explaining.orders import SOURCE, orders, save
from tests.support.checking import rule
from tests.support.commands import dqctl


def not_null(column, **more):
    return rule("column_values_to_not_be_null", column, **more)


def nulls_where(is_null):
    return np.where(is_null, None, "x")


def test_a_value_a_pair_and_an_hour_are_named_with_exact_counts_and_an_even_spread_is_not(on_both):
    frame = orders()
    is_new, is_pair = frame.app == "it's \\ {new}", (frame.country == "DE") & (frame.shop == 3)
    is_late, is_unlucky = frame.placed.dt.hour == 23, frame.chance < 0.01
    has_no_email = (is_new & (frame.chance < 0.6)) | is_unlucky
    faults = {"email": has_no_email, "vat": is_pair, "city": is_late, "zip": frame.id % 17 == 0}
    on_both.set_up(SOURCE, {name: not_null(name) for name in faults}, "day", time_zone="Asia/Tokyo")
    save(frame.assign(**{name: nulls_where(rows) for name, rows in faults.items()}))
    on_both.run()
    stored = Path("dq.db").read_bytes()

    assert on_both.causes("email") == [("app", "it's \\ {new}", is_new.sum(), (is_new & has_no_email).sum())]
    assert on_both.causes("vat") == [(["country", "shop"], ["DE", 3], is_pair.sum(), is_pair.sum())]
    assert on_both.causes("city") == [("hour(placed)", 8, is_late.sum(), is_late.sum())]
    assert dqctl("explain", "2024-01-09", "zip") == (
        "236 of 4,000 rows are unexpected. They are spread evenly: no value, pair of values, file or hour stands out.\n"
    )
    assert Path("dq.db").read_bytes() == stored


@pytest.mark.parametrize("file_format", ["parquet", "csv", "json"])
def test_the_source_file_is_named(on_both, file_format):
    Path("t").mkdir()
    for number in range(3):
        frame = pd.DataFrame({"id": range(number * 50, number * 50 + 50), "paid": -1 if number == 1 else 1})
        options = {"orient": "records", "lines": True} if file_format == "json" else {"index": False}
        getattr(frame, f"to_{file_format}")(f"t/shop {number}.{file_format}", **options)
    rules = {"paid": rule("column_values_to_be_between", "paid", min_value=0)}
    on_both.set_up({"path": "t", "format": file_format, "filter": "id != 60"}, rules)
    on_both.run()
    assert on_both.causes("paid") == [("dq_file", f"file://{on_both.folder}/t/shop 1.{file_format}", 49, 49)]


def test_malformed_records_are_traced_to_their_file(project):
    Path("t").mkdir()
    for name, cell in (("a", "1"), ("b", "one"), ("c", "1")):
        Path("t", f"{name}.csv").write_text("id,n\n" + f"7,{cell}\n" * 30)
    project.set_up({"path": "t", "format": "csv", "schema": "id INT, n INT"}, {"id": not_null("id")})
    project.run()
    assert project.causes("t:malformed") == [("dq_file", f"file://{project.folder}/t/b.csv", 30, 30)]


def test_each_kind_of_row_rule_is_explained_within_the_rows_that_it_judges(project):
    frame = orders()
    is_german, is_third = frame.country == "DE", frame.shop == 3
    frame.loc[is_third, "amount"] = 1000
    frame["key"] = frame.id.mask(is_german, 0)
    frame["score"] = np.where(is_german, np.where(frame.shop == 5, 9, 1), np.nan)
    rules = {
        "expression": rule("rows_to_satisfy", expression="amount < 100", row_condition="country = 'FR'"),
        "maximum": rule("column_max_to_be_between", "amount", max_value=100),
        "warning": rule("column_max_to_be_between", "amount", max_value=10**6, warn={"max_value": 100}),
        "z": rule("column_value_z_scores_to_be_less_than", "amount", threshold=2, double_sided=True),
        "unique": rule("column_values_to_be_unique", "key"),
        "score": rule("column_values_to_be_between", "score", max_value=5),
        "drop": rule("column_values_to_be_between", "shop", min_value=1, fields={"action": "drop"}),
        "kept": rule("column_values_to_be_unique", "key", fields={"stage": "output"}),
    }
    project.set_up(SOURCE, rules, "day")
    save(frame)
    project.run()

    def all_of(rows):
        return rows.sum(), rows.sum()

    assert project.causes("expression") == [("shop", 3, *all_of(is_third & (frame.country == "FR")))]
    assert project.causes("maximum") == project.causes("z") == [("shop", 3, *all_of(is_third))]
    assert project.causes("warning") == project.causes("maximum")
    assert project.causes("unique")[0] == ("country", "DE", *all_of(is_german))
    # All bad scores are German, but only German rows have a score at all, so the country must not be named as a cause.
    assert project.causes("score") == [("shop", 5, (frame.shop == 5).sum(), (is_german & (frame.shop == 5)).sum())]
    assert project.causes("kept")[0] == ("country", "DE", *all_of(is_german & (frame.shop > 0)))


def test_several_causes_come_largest_first_and_a_null_beside_the_nulls_hides_none(project):
    frame = orders()
    is_bad = (frame.shop == 3) | (frame.country == "DE")
    project.set_up(SOURCE, {"email": not_null("email")}, "day")
    save(frame.assign(email=nulls_where(is_bad), phone=nulls_where(is_bad)))
    project.run()
    assert [each[:2] for each in project.causes("email")] == [("phone", None), ("country", "DE"), ("shop", 3)]


def test_a_wide_table_with_many_values_takes_two_scans(project, sail, monkeypatch):
    random, count = np.random.default_rng(0), 20_000
    frame = pd.DataFrame({f"c{place}": random.integers(5 * place + 2, size=count) for place in range(150)})
    is_bad, first = frame.c149 == 7, frame.c0
    frame = frame.drop(columns="c0").copy()
    nested = [{"a.b": bool(each), "tags": ["x"]} for each in first]
    project.set_up(SOURCE, {"email": not_null("email"), "phone": not_null("phone")}, "day")
    save(frame.assign(id=frame.index.astype(str), s=nested, email=nulls_where(is_bad), phone=nulls_where(first)))
    project.run()
    frame_class, scans = type(sail.range(1)), []
    collect = frame_class.collect
    monkeypatch.setattr(frame_class, "collect", lambda self: scans.append(self) or collect(self))

    assert project.causes("email") == [("c149", 7, is_bad.sum(), is_bad.sum())]
    assert len(scans) == 2
    assert project.causes("phone")[0][:2] == ("s.`a.b`", True)


def test_what_cannot_be_explained_says_why(project):
    rules = {
        "one": rule("column_values_to_be_between", "id", min_value=1),
        "all": rule("column_values_to_be_between", "id", max_value=-1),
        "passed": not_null("id"),
        "broken": not_null("nothing"),
        "schema": rule("column_to_exist", "nothing"),
        "query": rule("unexpected_rows_expectation", unexpected_rows_query="SELECT id FROM {batch}"),
    }
    project.set_up(SOURCE, rules, "day", allow_sql_queries=True)
    save(orders(count=100))
    project.run()
    for rule_id, words in {"one": "too few to tell", "all": "No row passes"}.items():
        found = project.explain(rule_id)
        assert (found["causes"], words in found["summary"]) == ([], True)
    refusals = {"passed": "it passed", "broken": "no column", "schema": "not about the values", "query": "dqctl rows"}
    for rule_id, words in {**refusals, "on": "did you mean 'one'"}.items():
        assert words in dqctl("explain", "2024-01-09", rule_id, status=2)

    save(orders(count=100)[1:])
    assert project.explain("one")["summary"] == "0 of 99 rows are unexpected now; the run found 1."


def test_a_reconciliation_is_explained_on_the_side_that_has_most_of_the_differences(project):
    frame = orders()
    is_german, is_third = frame.country == "DE", frame.shop == 3
    frame.rename(columns={"id": "number"}).to_parquet("source.parquet", index=False, coerce_timestamps="us")
    frame[~is_german].to_parquet("short.parquet", index=False, coerce_timestamps="us")
    frame.assign(amount=frame.amount + is_third)[1:].to_parquet("changed.parquet", index=False, coerce_timestamps="us")
    options = {"other_table": "source", "key_columns": ["id"], "column_map": {"id": "number"}}
    rules = {name: rule("table_rows_to_match_other_table", table=name, **options) for name in ("short", "changed")}
    project.set_up(None, rules, sources={name: f"{name}.parquet" for name in ("source", *rules)})
    project.run()

    assert project.causes("short") == [("country", "DE", is_german.sum(), is_german.sum())]
    assert project.causes("changed") == [("shop", 3, is_third[1:].sum(), is_third[1:].sum())]
    assert project.explain("short")["summary"].endswith(f"{is_german.sum():,} of 4,000 rows are unexpected.")
