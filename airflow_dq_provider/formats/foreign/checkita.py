"""Checkita's `appConfig` as our settings. Only what the file says is carried over, so our defaults hold."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from airflow_dq_provider.model.errors import UsageError, suggest

# Each of its keys, and ours. A leading underscore marks those that need more than a new name.
_KEYS: dict[str, Any] = {
    "applicationName": "application_name",
    "dateTimeOptions": {
        "timeZone": "time_zone",
        "referenceDateFormat": "reference_date_format",
        "executionDateFormat": "execution_date_format",
    },
    "streaming": {
        "trigger": "streaming.trigger",
        "window": "streaming.window",
        "watermark": "streaming.watermark",
        "allowEmptyWindows": "streaming.allow_empty_windows",
        "checkpointDir": "streaming.checkpoint_dir",
    },
    "enablers": {
        "allowSqlQueries": "allow_sql_queries",
        "allowNotifications": "allow_notifications",
        "aggregatedKafkaOutput": "aggregated_kafka_output",
        "enableCaseSensitivity": "case_sensitive",
        "errorDumpSize": "samples.size",
        "outputRepartition": "output_partitions",
        "metricEngineAPI": "_engine",
        "checkFailureTolerance": "_tolerance",
    },
    "storage": {
        "dbType": "store._type",
        "url": "store.url",
        "username": "store.username",
        "password": "store.password",
        "schema": "store.schema",
        "saveErrorsToStorage": "samples.enabled",
    },
    "email": {
        "host": "_email.host",
        "port": "_email.port",
        "address": "_email.sender",
        "name": "_email.sender_name",
        "sslOnConnect": "_email._ssl",
        "tlsEnabled": "_email._tls",
        "username": "_email.username",
        "password": "_email.password",
    },
    "mattermost": {"host": "_mattermost.host", "token": "_mattermost.token"},
    "defaultSparkOptions": "_spark_options",
    "encryption": {
        "secret": "encryption.secret",
        "keyFields": "encryption.key_fields",
        "encryptErrorData": "encryption.encrypt_samples",
    },
}
_FAIL_ON = {"none": "never", "all": "any"}


def settings_of(app_config: Any, origin: str) -> dict[str, Any]:
    content: dict[str, Any] = {}
    mistakes = _rename(app_config, _KEYS, "appConfig", content)
    for convert in (_enablers, _store, _listeners, _spark_options):
        try:
            convert(content)
        except ValueError as error:
            mistakes.append(str(error))
    if mistakes:
        raise UsageError("\n".join(f"{origin}: {mistake}" for mistake in mistakes))
    return content


def _rename(given: Any, keys: Mapping[str, Any], place: str, content: dict[str, Any]) -> list[str]:
    if not isinstance(given, Mapping):
        return [f"{place} should be a section in braces"]
    mistakes = []
    for key, value in given.items():
        if key not in keys:
            mistakes.append(f"unknown key '{place}.{key}'{suggest(key, keys)}")
        elif value is not None and isinstance(keys[key], Mapping):
            mistakes += _rename(value, keys[key], f"{place}.{key}", content)
        elif value is not None:
            section, _, name = keys[key].rpartition(".")
            (content.setdefault(section, {}) if section else content)[name] = value
    return mistakes


def _enablers(content: dict[str, Any]) -> None:
    if "_tolerance" in content:
        tolerance = str(content.pop("_tolerance"))
        content["fail_on"] = _FAIL_ON.get(tolerance.lower(), tolerance)
    engine = str(content.pop("_engine", "df"))
    if engine.lower() not in ("rdd", "df") and "${" not in engine:
        raise ValueError("metricEngineAPI should be rdd or df")


def _store(content: dict[str, Any]) -> None:
    if store := content.get("store"):
        if not store.keys() >= {"_type", "url"}:
            raise ValueError("storage needs both dbType and url")
        kind = str(store.pop("_type"))
        store["url"] = f"sqlite:///{store['url']}" if kind.lower() == "sqlite" else f"{kind}://{store['url']}"


def _listeners(content: dict[str, Any]) -> None:
    if email := content.get("_email"):
        try:
            ssl, tls = TypeAdapter(list[bool]).validate_python([email.pop("_ssl", False), email.pop("_tls", True)])
        except ValidationError:
            raise ValueError("sslOnConnect and tlsEnabled should be true or false, and not variables") from None
        email["security"] = "ssl" if ssl else "starttls" if tls else "none"
    for kind in ("email", "mattermost"):
        if section := content.pop(f"_{kind}", None):
            content.setdefault("listeners", []).append({"type": kind, **section})


def _spark_options(content: dict[str, Any]) -> None:
    options = content.pop("_spark_options", [])
    if not isinstance(options, list) or not all("=" in str(option) for option in options):
        raise ValueError('defaultSparkOptions should be a list of "name=value"')
    if options:
        pairs = (str(option).partition("=") for option in options)
        content["spark_options"] = {name.strip(): value.strip() for name, _, value in pairs}
