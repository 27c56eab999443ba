"""Tests of alerts by email. Each mail is sent to a real SMTP server on loopback, and read back from there."""

import csv
import sys
from dataclasses import replace

import pytest

from airflow_dq_provider.launchers.archives import write_code_archive
from airflow_dq_provider.listeners.summaries import FIELDS
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.runner import runner
from tests.listeners import servers
from tests.listeners.runs import HOSTILE, finding, many_failures, report_of, settings_of, tell

MEAN = {"expectation_type": "expect_column_mean_to_be_between", "found": {"element_count": None}}
TASK = "https://airflow.example.com/dags/shop/runs/r/tasks/dq?try_number=1"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_the_certificate_and_the_login_are_checked(security, tmp_path):
    with servers.smtp_server(security, tmp_path) as inbox:
        entry = {**inbox.entry, "sender_name": "Qualité, data", "to": ["Team <team@example.com>", "nobody@example.com"]}
        listeners = [entry, {**entry, "ca_file": None}, {**entry, "password": "wrong-hunter2"}]
        errors = tell(settings_of(*listeners), finding("a")).run.listener_errors
    (mail,) = inbox
    assert (mail["From"], mail.recipients) == ('"Qualité, data" <dq@example.com>', ["team@example.com"])
    remedies = ["refused nobody@example.com", "authority in ca_file", "Check username and password"]
    assert [remedy in error for remedy, error in zip(remedies, errors, strict=True)] == [True] * 3
    assert "hunter2" not in str(errors)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("not_offered", ["PLAIN", "LOGIN"])
def test_a_password_need_not_be_ascii(not_offered, tmp_path):
    with servers.smtp_server("starttls", tmp_path, "pässwörd", auth_exclude_mechanism=[not_offered]) as inbox:
        (error,) = tell(settings_of(inbox.entry, inbox.entry | {"password": "wröng"}), finding("a")).run.listener_errors
    assert (inbox.subjects[0], "Check username and password" in error) == ("Failed: a on orders (3 rows)", True)


def test_the_name_before_an_address_is_free_text(inbox):
    names = ["DQ [prod]", "Data: EU", "Doe, Jo", "Jörg (Ö"]
    to = [f"{name} <{place}@example.com>" for place, name in enumerate(names)] + ['"Doe, Al" <4@example.com>']
    tell(settings_of(inbox.entry | {"to": to, "sender": "DQ [prod] <dq@example.com>"}), finding("a"))
    (mail,) = inbox
    assert mail.recipients == [f"{place}@example.com" for place in range(5)]
    assert [each.display_name for each in mail["To"].addresses] == [*names, "Doe, Al"]
    assert mail["From"] == '"DQ [prod]" <dq@example.com>'


def test_padding_hides_no_formula_in_an_attachment(inbox):
    tell(settings_of(inbox.entry | {"attach": "results"}), finding("a", found={"message": " \t=1+1"}))
    assert inbox[0].files["results.csv"].endswith(b",' \t=1+1\r\n")


def test_by_default_nothing_is_sent_in_the_clear(inbox):
    entry = {key: value for key, value in inbox.entry.items() if key != "security"}
    assert "STARTTLS" in tell(settings_of(entry), finding("a")).run.listener_errors[0]
    assert inbox == []


def test_a_failure_mail_says_what_how_many_whose_and_where_next(inbox, store):
    rule = finding("order_id", owner="payments", runbook_url="https://wiki.example.com/ids")
    subject = {"subject": "{{ product_id }}/{{ dq_env }}: {{ table_name }} {{ status }}"}
    settings = settings_of(inbox.entry, inbox.entry | subject, product_id="shop", dq_env="prod")
    tell(settings, rule, finding("fine", "passed"), store=store, run_id="r", task_url=TASK)
    assert inbox.subjects == ["[shop prod] Failed: order_id on orders (3 rows)", "shop/prod: orders failed"]
    for part in (inbox[0].text, inbox[0].html):
        facts = ["3 of 1,000 rows", "payments", "dqctl rows r order_id", TASK, "https://wiki.example.com/ids"]
        assert ([fact for fact in facts if fact not in part], "fine" in part) == ([], False)


@pytest.mark.parametrize("kind", ["basic", "report", "custom"])
def test_a_rules_text_stays_text(inbox, kind):
    rule = finding(HOSTILE, table=HOSTILE, owner=HOSTILE, description=HOSTILE, runbook_url="javascript:alert(1)")
    entry = {**inbox.entry, "kind": kind, "events": "failure", "attach": "results"}
    assert tell(settings_of(entry), rule, finding("=1+1", table=HOSTILE)).run.listener_errors is None
    (mail,) = inbox
    assert (mail["Bcc"], mail.recipients, "\n" in mail["Subject"]) == (None, ["team@example.com"], False)
    assert ("&lt;script&gt;" in mail.html, "<script" in mail.html, 'href="java' in mail.html) == (True, False, False)
    assert "<script>" in mail.text
    assert b"\r\n'=1+1," in mail.files["results.csv"]


def test_five_thousand_failures_are_one_short_mail_of_each_kind(inbox):
    kinds = [{**inbox.entry, "kind": kind, "events": "failure"} for kind in ("basic", "report", "custom")]
    tell(settings_of(*kinds), *many_failures())
    assert inbox.subjects == ["Failed: 5,000 rules on table_0, table_1, table_2 and 297 more"] * 3
    assert max(len(mail.html) for mail in inbox) < 100_000  # Gmail clips a mail whose HTML is longer than about 100 kB.
    assert len(list(csv.DictReader(inbox[0].files["results.csv"].decode().splitlines()))) == 5000


def test_the_report_is_by_rule_and_column(inbox):
    tell(settings_of({**inbox.entry, "kind": "Report"}), finding("b", "passed", column="note"), finding("a"))
    lines = inbox[0].text.splitlines()
    assert inbox.subjects == ["Run failed: 1 of 2 rules passed on orders"]
    assert "expect_column_values_to_not_be_null | 2 | 1 | 1 | 0 | 0" in lines
    assert lines[lines.index("By rule and column") + 2 :][:2] == [
        "a | orders | id | failed | 1000 | 3 | 99.7% valid",
        "b | orders | note | passed | 1000 | 0 | 100% valid",
    ]


def test_the_custom_kind_gives_any_field_for_each_table(inbox):
    body = ",\n ".join(f"'{name}': {{}}" for name in FIELDS)
    findings = [finding("a"), finding("mean", "passed", stage="output", **MEAN), finding("c", table="customers")]
    report = tell(settings_of({**inbox.entry, "kind": "custom", "fields": body}, product_id="shop"), *findings)
    orders, customers = (dict(line.partition(":")[::2] for line in mail.text.splitlines()) for mail in inbox)
    assert orders.keys() >= set(FIELDS)
    assert (orders["table_name"], customers["table_name"], orders["product_id"]) == (" orders", " customers", " shop")
    assert (orders["input_count"], orders["meta_dq_run_id"]) == (" 1,000", f" {report.run_id}")
    assert (orders["final_agg_dq_results"], customers["final_agg_dq_results"]) == (" mean: pass", " none")
    assert "row_dq: Failed; final_agg_dq: Passed" in orders["dq_status"]


def test_a_misspelt_field_is_reported_and_the_mail_still_goes(inbox):
    report = tell(settings_of({**inbox.entry, "kind": "custom", "fields": "input_cont"}), finding("a"))
    assert ("did you mean 'input_count'" in report.run.listener_errors[0], len(inbox)) == (True, 1)


def test_templates_shaped_like_spark_expectations_render(inbox, tmp_path):
    (tmp_path / "dq_templates").mkdir()
    (tmp_path / "dq_templates/rows.html").write_text(
        "{% macro render_table(rows) %}{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}"
        "</tr>{% endfor %}{% endmacro %}<h3>{{ title }}</h3>{{ render_table(rows) }}"
    )
    custom = (
        "<p>{{ product_id }} {{ source_agg_dq_results[0].description }} {{ source_agg_dq_results[0].status }}"
        "[{{ source_agg_dq_results[1].rule }}]{% for item in source_query_dq_results %} {{ item.rule }}{% endfor %}"
        " {{ final_agg_dq_results }}</p>"
    )
    query = {**MEAN, "expectation_type": "unexpected_rows_expectation"}
    listeners = [inbox.entry | {"template": "rows.html"}, inbox.entry | {"kind": "custom", "template": custom}]
    tell(settings_of(*listeners, folder=tmp_path), finding("m", description="a<b", **MEAN), finding("q", **query))
    assert inbox[0].html.startswith("<h3>Failed: 2 rules on orders</h3><tr><td>table_name</td><td>orders</td></tr>")
    assert inbox[1].html.strip() == "<p>dq a&lt;b fail[] q []</p>"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("absent.html", "put it in the folder dq_templates"),
        ("{% if %}", "line 1"),
        ("{{ titel }}", "'titel' is undefined"),
        ("{{ title.__class__ }}", "SecurityError"),
        ("{% include '../dq.yaml' %}", "found no ../dq.yaml"),
    ],
)
def test_a_bad_template_is_reported_and_the_alert_still_goes(inbox, tmp_path, template, cause):
    (tmp_path / "dq_templates").mkdir()
    (tmp_path / "dq.yaml").write_text("secret")
    report = tell(settings_of(inbox.entry | {"template": template}, folder=tmp_path), finding("a"))
    assert cause in report.run.listener_errors[0]
    assert ["3 of 1,000 rows" in mail.html for mail in inbox] == [True]


def test_a_driver_finds_templates_and_plugins_in_the_shipped_archive(inbox, tmp_path, monkeypatch):
    (tmp_path / "dq_templates").mkdir()
    (tmp_path / "dq_templates/mine.html").write_text("<p>Mine: {{ title }}</p>")
    (tmp_path / "own_pager.py").write_text("from tests.listeners.runs import Recorder as Pager")
    listeners = [inbox.entry | {"template": "dq_templates/mine.html"}, {"type": "own_pager:Pager"}]
    write_code_archive(tmp_path / "dq_code.zip", settings_of(*listeners), tmp_path, with_package=False)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "dq_code.zip")])
    assert tell(settings_of(*listeners, folder=tmp_path / "elsewhere"), finding("a")).run.listener_errors is None
    assert inbox[0].html.strip() == "<p>Mine: Failed: a on orders (3 rows)</p>"


@pytest.mark.parametrize(
    ("attach", "encryption", "is_sent"),
    [("samples", {}, True), ([], {}, False), ("samples", {"secret": "s" * 32}, False)],
)
def test_samples_go_only_where_asked_for_and_not_encrypted(inbox, attach, encryption, is_sent):
    sample = Sample(run_id="r", rule_id="a", table_name="orders", row_data={"card": "4111"})
    report = replace(report_of(Run(run_id="r"), [finding("a")]), samples=[sample])
    runner.announce(report, settings_of(inbox.entry | {"attach": attach}, encryption=encryption), None)
    assert ("4111" in f"{inbox[0].files}{inbox[0].text}{inbox[0].html}") == is_sent
