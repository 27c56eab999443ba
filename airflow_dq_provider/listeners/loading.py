"""From an entry of the settings to its plugin."""

import sys
from importlib.metadata import entry_points
from pkgutil import resolve_name

from airflow_dq_provider.listeners.base import Listener, ListenerError, RowSender
from airflow_dq_provider.model import listeners as entries
from airflow_dq_provider.model.listener_list import ENTRY_POINT_GROUP
from airflow_dq_provider.model.settings import Settings

# By name, so that a run imports only the libraries of the listeners that it has.
_BUILT_IN = {
    entries.EmailEntry: "mail:Email",
    entries.MattermostEntry: "mattermost:Mattermost",
    entries.AppriseEntry: "services:Services",
    entries.KafkaEventsEntry: "kafka:KafkaEvents",
    entries.KafkaErrorsEntry: "kafka:KafkaErrors",
}


def load(entry: entries.Entry, settings: Settings) -> Listener | RowSender:
    if isinstance(entry, entries.PluginEntry):
        plugin = _users_class(entry)
    else:
        plugin = resolve_name(f"{__package__}.{_BUILT_IN[type(entry)]}")
    if not (isinstance(plugin, type) and issubclass(plugin, Listener | RowSender)):
        raise ListenerError(f"{entry.type} should be a subclass of Listener or RowSender, from {__package__}")
    return plugin(entry, settings)


def _users_class(entry: entries.PluginEntry) -> object:
    if str(entry.folder) not in sys.path:
        sys.path.append(str(entry.folder))
    try:
        if entry.module:
            return resolve_name(entry.type)
        return entry_points(group=ENTRY_POINT_GROUP)[entry.type].load()
    except (ImportError, AttributeError) as error:
        raise ListenerError(
            f"cannot import {entry.type} ({error}). Put its module beside the settings file, or install it"
        ) from None
