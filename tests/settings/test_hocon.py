from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import make_url

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.files import read_settings_document
from airflow_dq_provider.settings.settings import SettingsDocument
from airflow_dq_provider.store.database import full_url

SAMPLES = Path(__file__).parent / "samples"
VARIABLES = {"DQ_HOST": "db", "DQ_PASSWORD": "p@ss/w:rd%", "dqMattermostToken": "bot-token"}


def test_every_checkita_setting_reaches_its_equal(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    document = read_settings_document(SAMPLES / "application.conf", VARIABLES)
    assert document.variable_names() == set(VARIABLES)
    settings = document.resolve(VARIABLES)
    email = {"type": "email", "host": "smtp.example.com", "port": 465, "security": "ssl", "sender": "dq@example.com"}
    login = {"sender_name": "Data quality", "username": "mailer", "password": "mail-password"}
    ours = {
        "application_name": "Payments checks",
        "time_zone": "Etc/GMT-3",
        "reference_date_format": "%d.%m.%Y",
        "execution_date_format": "%Y-%m-%d-%H-%M-%S",
        "streaming": {
            "trigger": timedelta(seconds=0.5),
            "window": timedelta(hours=1),
            "watermark": timedelta(seconds=90),
            "allow_empty_windows": True,
            "checkpoint_dir": "state",
        },
        "allow_sql_queries": True,
        "allow_notifications": False,
        "aggregated_kafka_output": True,
        "case_sensitive": True,
        "samples": {"enabled": True, "size": 500},
        "output_partitions": 4,
        "fail_on": "any",
        "spark_options": {"spark.sql.autoBroadcastJoinThreshold": "-1", "spark.executor.extraJavaOptions": "-Da=b"},
        "store": {
            "url": "postgres://db:5432/lake",
            "username": "checker",
            "password": "p@ss/w:rd%",
            "schema": "quality",
        },
        "listeners": [
            {**email, **login, "to": "team@example.com"},
            {"type": "email", "host": "other", "sender": "a@example.com", "to": "b@example.com"},
            {"type": "mattermost", "host": "https://chat.example.com", "token": "bot-token", "to": []},
        ],
        "encryption": {"secret": "an-example-secret-of-thirty-two-characters", "key_fields": ["username", "url"]},
        "sources": {"orders": "orders.csv"},
    }
    assert dict(settings) == dict(SettingsDocument(content=ours, folder=SAMPLES).resolve({}))
    assert make_url(full_url(settings.store)).password == "p@ss/w:rd%"
    assert [secret for secret in ("p@ss", "bot-token", "mail-password", "an-example") if secret in repr(settings)] == []


def test_where_the_file_is_silent_our_defaults_hold(write, tmp_path):
    settings = read_settings_document(write("application.conf", "appConfig { enablers {} }")).resolve({})
    assert settings == SettingsDocument(folder=tmp_path).resolve({})
    assert settings.fail_on == "critical"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("appConfig.enablers.allowSqlQuery: true", "did you mean 'allowSqlQueries'"),
        ("appConfig.enablers.metricEngineAPI: sql", "rdd or df"),
        ("appConfig.enablers.errorDumpSize: 10001", "samples.size"),
        ("appConfig.storage.password: hunter2", "dbType and url"),
        ("appConfig.storage: hunter2", "should be a section"),
        ('appConfig.defaultSparkOptions: ["hunter2"]', "name=value"),
        ("appConfig.mattermost: {host: h, token: ${dqAbsent}}", "--var dqAbsent=VALUE"),
        ('appConfig { storage { password: "hunter2 }', "not valid HOCON"),
        ("appconfig { applicationName: x }", "unknown key 'appconfig'"),
        ("[1]", "not valid HOCON"),
    ],
)
def test_a_mistake_is_named_without_its_value(write, text, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        read_settings_document(write("application.conf", text)).resolve({})
    assert "hunter2" not in str(refusal.value)
