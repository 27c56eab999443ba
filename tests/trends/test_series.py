"""Tests of which runs share a trend's history. Runs whose variables make a source read other data must not."""

import pytest

from airflow_dq_provider.engine.checking.preparation import prepare
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import SettingsDocument
from tests.trends.series import MONDAY, trend


def key(sources, given, environment=None):
    settings = SettingsDocument(content={"sources": sources}).resolve(given, environment)
    (prepared,) = prepare(Run(), RuleBook([trend()]), Tables(None, settings, MONDAY, {}), given).values()
    return prepared.trend.series_key


@pytest.mark.parametrize(
    "sources",
    [
        {"T": "${v}.csv"},
        {"t": {"table": "${v}.orders"}},
        {"t": {"path": "t.csv", "filter": "region = '${v}'"}},
        {"t": {"format": "jdbc", "options": {"dbtable": "${v}"}}},
        {"t": {"sql": "select * from {mid}"}, "mid": {"sql": "select * from t, `raw`"}, "raw": "${v}.csv"},
    ],
)
def test_each_value_of_a_sources_variable_has_its_own_series(sources):
    assert key(sources, {"v": "eu"}) == key(sources, {"v": "eu", "unused": "1"}) != key(sources, {"v": "us"})


@pytest.mark.parametrize(
    ("sources", "value"),
    [
        ({"t": "t.csv", "other": "${v}.csv"}, "eu"),
        ({"t": {"path": "${reference_date}.csv", "clean": "out/${v}"}}, "eu"),
        ({"t": {"format": "jdbc", "options": {"password": "${v}"}}}, "hunter2"),
        *(({"t": "${v}.csv"}, day) for day in ("2024-01-31", "20240131", "2024/01/31", "2024-01-31T06:00:00+00:00")),
    ],
)
def test_other_variables_and_dates_leave_the_series_as_it_is(sources, value):
    assert key(sources, {"v": value}) == key({}, {})


def test_the_environment_is_no_part_of_a_series():
    assert key({"t": "${ROOT}/t.csv"}, {}, {"ROOT": "/data"}) == key({}, {})
