import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.runner.request import new_run
from airflow_dq_provider.settings.settings import _SECTIONS, Settings, SettingsDocument
from airflow_dq_provider.settings.sources import Output, Source
from tests.support.processes import ROOT


@pytest.mark.parametrize(("zone", "hours"), [("GMT+3", 3), ("UTC-05:00", -5), ("+0530", 5.5), ("Etc/GMT+3", -3)])
def test_an_offset_becomes_a_zone_of_that_offset(zone, hours):
    assert datetime(2024, 7, 1, tzinfo=ZoneInfo(Settings(time_zone=zone).time_zone)).utcoffset() == timedelta(
        hours=hours
    )


@pytest.mark.parametrize(
    ("pattern", "typed", "meant"),
    [
        ("dd.MM.yyyy", "31.01.2024", (2024, 1, 31)),
        ("dd.MM.yyyy", "2024-01-31T06:00", (2024, 1, 31, 6)),
        ("yyyy-MM-dd'T'HH:mm:ss.SSS", "2024-01-31T06:07:08.120", (2024, 1, 31, 6, 7, 8, 120_000)),
        ("yyyyMMddHH", "2024013106", (2024, 1, 31, 6)),
        ("yyyyMMddHH", "20240131", (2024, 1, 31)),
        ("yyyy-MM-dd hh 'o''clock' a", "2024-01-31 06 o'clock PM", (2024, 1, 31, 18)),
        ("%d/%m/%Y", "01/02/2024", (2024, 2, 1)),
    ],
)
def test_a_reference_date_is_iso_or_in_the_configured_format(pattern, typed, meant):
    run = new_run(Settings(reference_date_format=pattern, time_zone="GMT+3"), typed)
    assert run.reference_date == datetime(*meant, tzinfo=UTC) - timedelta(hours=3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"time_zone": "GMT+3:10"}, "unknown time zone"),
        ({"reference_date_format": "YYYY-MM-DD"}, "'YYYY' has no equal"),
        ({"encryption": {"secret": "hunter2"}}, "at least 32"),
        ({"encryption": {"encrypt_samples": True}}, "needs a secret"),
        ({"streaming": {"window": "1mo"}}, "fixed length"),
        ({"streaming": {"watermak": "1m"}}, "did you mean 'watermark'"),
        ({"listeners": [{"type": "mattermost", "host": "h", "tokn": "hunter2"}]}, "did you mean 'token'"),
        ({"listeners": {"type": "emial"}}, "did you mean 'email'"),
        ({"listeners": [{"to": "hunter2"}]}, "'type' is required; use one of: email"),
        ({"listeners": "email"}, "should be a list of entries"),
        ({"listeners": [{"type": "slack"}]}, "'listeners.0.to' is required"),
        ({"listeners": [{"type": "slack", "to": None}]}, "in quotes"),
        ({"listeners": [{"type": "slack", "to": "hunter2", "events": "failed"}]}, "'failure'"),
        ({"listeners": [{"type": "slack", "to": "hunter2", "owners": {"a": "hunter2"}}]}, "under to_owners"),
        ({"listeners": [{"type": "email", "to": "a@b.c\nBcc: hunter2@b.c"}]}, "should be a mail address"),
        ({"listeners": [{"type": "email", "to": "a@b.c"}]}, "give host and sender"),
        ({"listeners": [{"type": "kafka", "bootstrap_servers": "k"}]}, "give topic"),
        ({"listeners": [{"type": "kafka_errors", "bootstrap_servers": "k", "topic": "t", "format": "avro"}]}, "needs"),
        ({"store": {"password": "${conn.dq.password}"}}, "Run it from Airflow"),
    ],
)
def test_a_mistake_is_named_without_its_value(content, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        SettingsDocument(content=content).resolve({})
    assert "hunter2" not in str(refusal.value)


def test_the_docs_list_every_setting():
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("settings", "alerts", "kafka", "streams"))
    sections = (section for section in _SECTIONS if section not in (Source, Output))
    keys = {field.alias or name for section in sections for name, field in section.model_fields.items()}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.]", text)} == set()


@pytest.mark.parametrize(
    ("query", "variables"),
    [
        ("SELECT * FROM `Raw`", {"REGION": "eu"}),
        ("SELECT * FROM other JOIN {raw} USING (id)", {"REGION": "eu"}),
        # A source's name counts even in a string or a comment, because release 0.1.0 stored trend histories on that
        # basis.
        ("SELECT 'raw' AS raw FROM other -- not from raw", {"REGION": "eu"}),
        ("SELECT 'unclosed FROM raw", {"REGION": "eu"}),
        ("SELECT raw_id FROM other", {}),
    ],
)
def test_a_query_has_the_variables_of_the_sources_that_it_names(query, variables):
    sources = {"raw": "${REGION}.csv", "other": "other.csv", "t": {"sql": query}}
    settings = SettingsDocument(content={"sources": sources}).resolve({"REGION": "eu"})
    assert settings.variables_of_source("t") == variables


@pytest.mark.parametrize(
    ("value", "is_kept"),
    [("10000101", True), ("90210314", True), ("100112", True), ("20240131", False), ("2024/01/31", False)],
)
def test_an_id_that_parses_as_an_unlikely_date_still_keeps_sources_apart(value, is_kept):
    content = {"sources": {"orders": "${shop}.csv"}, "reference_date_format": "%Y%m%d"}
    settings = SettingsDocument(content=content).resolve({"shop": value})
    assert settings.variables_of_source("orders") == ({"shop": value} if is_kept else {})
