"""Settings in HOCON: Checkita's `appConfig`, and our own keys beside it."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from dateutil.relativedelta import relativedelta
from pyhocon import ConfigFactory, ConfigParser
from pyhocon.exceptions import ConfigException
from pyparsing import ParseBaseException

from airflow_dq_provider.formats.files import read_text
from airflow_dq_provider.formats.foreign import checkita
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.settings import Settings

_SUBSTITUTION = re.compile(r"\$\{(\??)\s*([\w.-]+)\s*\}")


def read_hocon_settings(path: Path, variables: Collection[str]) -> dict[str, Any]:
    """What the file does not define stays `${NAME}`, so that no secret becomes part of the document."""
    text = read_text(path)
    used = _SUBSTITUTION.findall(text)
    try:
        tree = ConfigFactory.parse_string(text, basedir=str(path.parent), resolve=False)
        for optional, name in used:
            if name.partition(".")[0] not in tree.keys() - {"conn"} and (name in variables or not optional):
                tree.put(name, f"${{{name}}}")
        ConfigParser.resolve_substitutions(tree)
        content: dict[str, Any] = _as_text(tree.as_plain_ordered_dict())
    # The parser's own messages quote the line, which may hold a password.
    except ParseBaseException as error:
        raise UsageError(
            f"{path}, line {error.lineno}, column {error.col}: not valid HOCON. "
            'Close each brace, and put text with symbols in "quotes".'
        ) from None
    except (ConfigException, AttributeError, OSError, RecursionError):
        raise UsageError(
            f"{path}: not valid HOCON settings. Start it with `appConfig: {{`, and check each ${{...}} and include."
        ) from None
    converted = checkita.settings_of(content.pop("appConfig", {}), str(path))
    helpers = {name.partition(".")[0] for _, name in used} - Settings.model_fields.keys()
    if "listeners" in converted:
        content["listeners"] = _on_servers(content.get("listeners"), converted["listeners"], path)
    for key in content.keys() - helpers:
        both = isinstance(content[key], dict) and isinstance(converted.get(key), dict)
        converted[key] = converted[key] | content[key] if both else content[key]
    return converted


def _on_servers(entries: Any, servers: list[dict[str, Any]], path: Path) -> list[dict[str, Any]]:
    """`appConfig` names the mail and Mattermost servers, and `listeners` beside it says who hears what there."""
    entries = [entries] if isinstance(entries, Mapping) else entries or []
    if not isinstance(entries, list) or not all(isinstance(entry, Mapping) for entry in entries):
        raise UsageError(f"{path}: listeners should be a list of entries, such as [{{type: email, to: ...}}].")
    by_type = {server["type"]: server for server in servers}
    types = [str(entry.get("type")).lower() for entry in entries]
    # One with a host of its own must not get the other server's password.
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
    if isinstance(value, timedelta | relativedelta):  # The parser reads an unquoted 10m.
        start = datetime(2000, 1, 1, tzinfo=UTC)
        return f"{(start + value - start) // timedelta(milliseconds=1)}ms"
    return value if value is None else str(value).lower() if isinstance(value, bool) else str(value)
