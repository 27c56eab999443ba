"""Tests of explaining rules that have `group_by`, and of the setting that adds causes to results and alerts."""

import json

import numpy as np
import pytest

from airflow_dq_provider.engine.explaining import explanation
from airflow_dq_provider.listeners.view import _rule_view
from airflow_dq_provider.store import Store
from tests.explaining.orders import SOURCE, orders, save
from tests.support.checking import rule
from tests.support.commands import dqctl


def test_a_grouped_rule_is_explained_in_its_worst_group_or_across_the_groups_that_failed(project):
    by_country = {"group_by": ["country"]}
    rules = {
        "one": rule("column_values_to_not_be_null", "vat", **by_country),
        "all": rule("column_values_to_not_be_null", "email", **by_country),
        "rows": rule("table_row_count_to_be_between", min_value=900, **by_country),
    }
    project.set_up(SOURCE, rules, "day")
    good, frame = orders("2024-01-08"), orders()
    frame = frame[(frame.country != "US") | (frame.app != "5.3.0")]
    has_no_vat, is_new = (frame.country == "DE") & (frame.shop == 3), frame.app == "5.4.0"
    save(good.assign(vat="x", email="x"), "2024-01-08")
    save(frame.assign(vat=np.where(has_no_vat, None, "x"), email=np.where(is_new, None, "x")))
    project.run("2024-01-08", status=0)
    project.run()

    assert project.explain("one")["summary"].startswith("The worst group is country = DE. ")
    assert project.causes("one") == [("shop", 3, has_no_vat.sum(), has_no_vat.sum())]
    assert project.causes("all") == [("app", "5.4.0", is_new.sum(), is_new.sum())]
    assert project.causes("rows") == [("app", "5.3.0", 0, ((good.country == "US") & (good.app == "5.3.0")).sum())]


def test_a_group_is_itself_the_cause_if_nothing_in_it_stands_out_and_the_other_groups_are_well(project):
    by_country = {"group_by": ["country"]}
    rules = {
        "gone": rule("metric_to_follow_trend", metric="row_count", **by_country),
        "nulls": rule("column_values_to_not_be_null", "vat", **by_country),
        "even": rule("column_values_to_not_be_null", "email", max_unexpected=10, **by_country),
        "maximum": rule("column_max_to_be_between", "cents", max_value=10, **by_country),
        "doubled": rule("column_mean_to_be_between", "fee", max_value=1, **by_country),
    }
    project.set_up(SOURCE, rules, "day")
    good, frame = orders("2024-01-08"), orders()
    frame = frame[frame.country != "US"]
    is_german = frame.country == "DE"
    # Every country has 10 nulls in `email`, which the rule allows. Germany has 11, too few more to count as a cause.
    has_no_email = frame.groupby("country").cumcount() < 10 + is_german
    save(good.assign(vat="x", email="x", fee=1, cents=1), "2024-01-08")
    frame = frame.assign(cents=np.where(is_german, 100, 1))
    save(frame.assign(vat=np.where(is_german, None, "x"), email=np.where(has_no_email, None, "x"), fee=2))
    project.run("2024-01-08", status=0)
    project.run()

    usual = (good.country == "US").sum()
    assert project.causes("gone") == [("country", "US", 0, usual)]
    assert project.explain("gone")["causes"][0]["text"] == f"country = US: 0 rows, usually {usual:,}"
    assert project.causes("nulls") == project.causes("maximum") == [("country", "DE", is_german.sum(), is_german.sum())]
    assert project.causes("even") == project.causes("doubled") == []
    assert "groups failed: country = US" in dqctl("rows", "2024-01-09", "gone", status=2)


@pytest.mark.parametrize(("app", "shown"), [("", '""'), ("null", '"null"'), ("a\0\nb", r'"a\u0000\nb"')])
def test_a_cause_quotes_text_that_could_be_misread(project, app, shown):
    frame = orders()
    is_new = frame.app == "5.4.0"
    save(frame.assign(app=frame.app.mask(is_new, app), email=np.where(is_new, None, "x")))
    project.set_up(SOURCE, {"email": rule("column_values_to_not_be_null", "email")}, "day")
    project.run()

    assert f"have app = {shown}, which" in project.explain("email")["causes"][0]["text"]


def test_causes_reach_results_and_alerts_only_if_the_setting_asks(project, monkeypatch, caplog):
    rules = {"email": rule("column_values_to_not_be_null", "email"), "id": rule("column_values_to_not_be_null", "id")}
    frame = orders()
    save(frame.assign(email=np.where(frame.app == "5.4.0", None, "x")))
    project.set_up(SOURCE, rules, "day")
    assert "5.4.0" not in json.dumps(project.run())

    project.set_up(SOURCE, rules, "day", explain_failures=True)
    printed = project.run()["results"]
    failed, passed = Store("sqlite:///dq.db").named_report("2024-01-09").results
    assert failed.causes == printed[0]["causes"] == project.explain("email")["causes"]
    assert passed.causes is None
    words = "Likely cause: 100% of the nulls have app = 5.4.0"
    assert words in _rule_view(failed, is_stored=True)["finding"]
    dqctl("report", "2024-01-09", "--output", "report.html")
    assert words in (project.folder / "report.html").read_text()

    monkeypatch.setattr(explanation, "find", lambda *_, **__: 1 / 0)
    assert [(each["status"], each["causes"]) for each in project.run()["results"]] == [
        ("failed", None),
        ("passed", None),
    ]
    assert "ZeroDivisionError" in caplog.text
