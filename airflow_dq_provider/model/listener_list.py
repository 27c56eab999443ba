"""Reading `listeners:` in the settings: each entry gets a name, and the class that its `type` asks for."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from airflow_dq_provider.model.errors import suggest
from airflow_dq_provider.model.listeners import (
    AppriseEntry,
    EmailEntry,
    Entry,
    KafkaErrorsEntry,
    KafkaEventsEntry,
    MattermostEntry,
    PluginEntry,
)

ENTRY_POINT_GROUP = "airflow_dq_provider.listeners"

BUILT_IN: dict[str, type[Entry]] = {
    "email": EmailEntry,
    "mattermost": MattermostEntry,
    **dict.fromkeys(("apprise", "slack", "teams", "pagerduty", "webhook"), AppriseEntry),
    "kafka": KafkaEventsEntry,
    "kafka_errors": KafkaErrorsEntry,
}


def named(entries: Any) -> Any:
    """Each entry as written, with a name of its own: by default its type, as in `email` and `email#2`."""
    entries = [entries] if isinstance(entries, Mapping) else entries or []
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise ValueError("should be a list of entries, such as [{type: email, ...}]")
    uses: Counter[str] = Counter()
    renamed = []
    for entry in entries:
        name = str(entry.get("name") or entry.get("type"))
        uses[name] += 1
        renamed.append({**entry, "name": name if uses[name] == 1 else f"{name}#{uses[name]}"})
    return renamed


def _of_its_type(entry: Mapping[str, Any]) -> Entry:
    kind = str(entry.get("type") or "").strip()
    if kind.lower() in BUILT_IN:
        return BUILT_IN[kind.lower()].model_validate({**entry, "type": kind.lower()})
    if not re.fullmatch(r"[\w.]+[.:]\w+", kind):
        from importlib.metadata import entry_points

        if kind not in (installed := entry_points(group=ENTRY_POINT_GROUP).names):
            problem = f"unknown type {kind!r}" if kind else "'type' is required"
            raise ValueError(f"{problem}{suggest(kind or '?', [*BUILT_IN, *installed])}")
    return PluginEntry.model_validate({**entry, "type": kind})


Entries = Annotated[tuple[Annotated[SerializeAsAny[Entry], BeforeValidator(_of_its_type)], ...], BeforeValidator(named)]
