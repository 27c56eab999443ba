"""Reading a settings file in the HOCON format of Checkita, another data-quality tool.

Checkita's `appConfig` section is translated into this project's settings, whose own keys may stand beside that section.
A setting that the file leaves out takes this project's default, not Checkita's.
"""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from dateutil.relativedelta import relativedelta
from pydantic import TypeAdapter, ValidationError
from pyhocon import ConfigFactory, ConfigParser
from pyhocon.exceptions import ConfigException
from pyparsing import ParseBaseException

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.user_files import read_text
from airflow_dq_provider.settings.settings import Settings

_SUBSTITUTION = re.compile(r"\$\{(\??)\s*([\w.-]+)\s*\}")

# Each key of Checkita's `appConfig` section, with the key of `dq.yaml` that it becomes. A name with a leading
# underscore, such as `_tolerance`, has no direct equal in `dq.yaml`. A `_convert_...` function later translates its
# value, or only validates it.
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


def read_hocon_settings(path: Path, variables: Collection[str]) -> dict[str, Any]:
    """Read a HOCON settings file, and return its settings with the same keys as `dq.yaml` has.

    A `${NAME}` that the file does not define is left as it is, so that no secret becomes part of the result.
    """
    text = read_text(path)
    used = _SUBSTITUTION.findall(text)
    try:
        tree = ConfigFactory.parse_string(text, basedir=str(path.parent), resolve=False)
        for optional, name in used:
            if name.partition(".")[0] not in tree.keys() - {"conn"} and (name in variables or not optional):
                tree.put(name, f"${{{name}}}")
        ConfigParser.resolve_substitutions(tree)
        content: dict[str, Any] = _as_text(tree.as_plain_ordered_dict())
    # Report only the position of the mistake. The parser's own message quotes the line, which may hold a password.
    except ParseBaseException as error:
        raise UsageError(
            f"{path}, line {error.lineno}, column {error.col}: not valid HOCON. "
            'Close each brace, and put text with symbols in "quotes".'
        ) from None
    except (ConfigException, AttributeError, OSError, RecursionError):
        raise UsageError(
            f"{path}: not valid HOCON settings. Start it with `appConfig: {{`, and check each ${{...}} and include."
        ) from None
    converted = _from_app_config(content.pop("appConfig", {}), str(path))
    substituted_keys = {name.partition(".")[0] for _, name in used} - Settings.model_fields.keys()
    if "listeners" in converted:
        content["listeners"] = _listeners_with_servers(content.get("listeners"), converted["listeners"], path)
    for key in content.keys() - substituted_keys:
        are_sections = isinstance(content[key], dict) and isinstance(converted.get(key), dict)
        converted[key] = converted[key] | content[key] if are_sections else content[key]
    return converted


def _listeners_with_servers(entries: Any, servers: list[dict[str, Any]], path: Path) -> list[dict[str, Any]]:
    """Complete each entry of `listeners` with the mail or Mattermost server that `appConfig` defines."""
    entries = [entries] if isinstance(entries, Mapping) else entries or []
    if not isinstance(entries, list) or not all(isinstance(entry, Mapping) for entry in entries):
        raise UsageError(f"{path}: listeners should be a list of entries, such as [{{type: email, to: ...}}].")
    by_type = {server["type"]: server for server in servers}
    types = [str(entry.get("type")).lower() for entry in entries]
    # A listener that names its own `host` or `conn_id` takes nothing from `appConfig`, so that the password of the
    # `appConfig` server is not sent to another server.
    filled = [
        {**({} if entry.keys() & {"host", "conn_id"} else by_type.get(kind, {})), **entry}
        for kind, entry in zip(types, entries, strict=True)
    ]
    return [*filled, *({**server, "to": []} for server in servers if server["type"] not in types)]


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key.strip('"'): _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    # pyhocon turns an unquoted `10m` into a duration object. Turn that back into text, in milliseconds.
    if isinstance(value, timedelta | relativedelta):
        start = datetime(2000, 1, 1, tzinfo=UTC)
        return f"{(start + value - start) // timedelta(milliseconds=1)}ms"
    return value if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _from_app_config(app_config: Any, origin: str) -> dict[str, Any]:
    content: dict[str, Any] = {}
    mistakes = _rename(app_config, _KEYS, "appConfig", content)
    for convert in (_convert_enablers, _convert_store, _convert_listeners, _convert_spark_options):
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


def _convert_enablers(content: dict[str, Any]) -> None:
    if "_tolerance" in content:
        tolerance = str(content.pop("_tolerance"))
        content["fail_on"] = _FAIL_ON.get(tolerance.lower(), tolerance)
    engine = str(content.pop("_engine", "df"))
    if engine.lower() not in ("rdd", "df") and "${" not in engine:
        raise ValueError("metricEngineAPI should be rdd or df")


def _convert_store(content: dict[str, Any]) -> None:
    if store := content.get("store"):
        if not store.keys() >= {"_type", "url"}:
            raise ValueError("storage needs both dbType and url")
        kind = str(store.pop("_type"))
        store["url"] = f"sqlite:///{store['url']}" if kind.lower() == "sqlite" else f"{kind}://{store['url']}"


def _convert_listeners(content: dict[str, Any]) -> None:
    if email := content.get("_email"):
        try:
            ssl, tls = TypeAdapter(list[bool]).validate_python([email.pop("_ssl", False), email.pop("_tls", True)])
        except ValidationError:
            raise ValueError("sslOnConnect and tlsEnabled should be true or false, and not variables") from None
        email["security"] = "ssl" if ssl else "starttls" if tls else "none"
    for kind in ("email", "mattermost"):
        if section := content.pop(f"_{kind}", None):
            content.setdefault("listeners", []).append({"type": kind, **section})


def _convert_spark_options(content: dict[str, Any]) -> None:
    options = content.pop("_spark_options", [])
    if not isinstance(options, list) or not all("=" in str(option) for option in options):
        raise ValueError('defaultSparkOptions should be a list of "name=value"')
    if options:
        pairs = (str(option).partition("=") for option in options)
        content["spark_options"] = {name.strip(): value.strip() for name, _, value in pairs}
