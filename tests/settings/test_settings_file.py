import pytest

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.files import read_settings_document


def test_without_a_path_it_is_the_folders_file_or_the_defaults(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_settings_document(None).resolve({}).fail_on == "critical"
    write("dq.yaml", "fail_on: never")
    assert read_settings_document(None).resolve({}).fail_on == "never"


def test_nulls_booleans_and_spark_options_arrive_as_written(write):
    text = "store: null\nallow_sql_queries: true\nsources:\n  a: {path: a.csv, options: {nullValue: -9.90}}"
    settings = read_settings_document(write("other.yaml", text)).resolve({})
    assert (settings.store, settings.allow_sql_queries) == (None, True)
    assert settings.sources["a"].options == {"nullValue": "-9.90"}


def test_a_relative_path_starts_at_the_settings_file(write, tmp_path):
    settings = read_settings_document(write("other.yaml", "sources: {a: {path: a.csv}}")).resolve({})
    assert settings.sources["a"].path == f"{tmp_path}/a.csv"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- store", "should be a mapping"),
        ("store: {url: 'db://me:hunter2@host'", "not valid YAML"),
        ("fail_on: any\nstore:\xa0null\nsources: {}", "Line 2 has a no-break space"),
        ("sources:\n  orders:\n", "sources.orders: is empty"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_it(write, text, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        read_settings_document(write("dq.yaml", text)).resolve({})
    assert "hunter2" not in str(refusal.value)


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(UsageError, match="Cannot read"):
        read_settings_document(tmp_path / "dq.yaml")
