"""Loading and calling a listener plugin, with a timeout. Its errors are collected, with known secrets removed."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any
from urllib.parse import unquote

from pydantic import SecretStr

from airflow_dq_provider.common.background import waited_for
from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.listeners.base import Listener, ListenerError, RowSender
from airflow_dq_provider.listeners.routing import Routes
from airflow_dq_provider.reports.console import printable
from airflow_dq_provider.settings import listeners as entries
from airflow_dq_provider.settings.listeners import ENTRY_POINT_GROUP, ListenerEntry
from airflow_dq_provider.settings.settings import REDACTED, SENSITIVE_KEY, Settings

THREAD_PREFIX = "dq listener"

_MOST_TIMEOUTS = 2
_LONGEST_ERROR = 600
_SHORTEST_SECRET = 4
_SHORTEST_PART_OF_A_URL = 8

# The class of each built-in listener, as `module:Class`. Names are used so that a run imports only the libraries of the
# listeners that it uses.
_BUILT_IN = {
    entries.EmailEntry: "mail:Email",
    entries.MattermostEntry: "mattermost:Mattermost",
    entries.AppriseEntry: "services:AppriseListener",
    entries.KafkaEventsEntry: "kafka:KafkaEvents",
    entries.KafkaErrorsEntry: "kafka:KafkaErrors",
}


class GuardedPlugin:
    """Wraps one listener plugin, so that each call to it has a timeout, and its errors are collected, never raised."""

    def __init__(self, entry: ListenerEntry, settings: Settings) -> None:
        self.entry = entry
        self.routes = Routes(entry)
        self.plugin: Listener | RowSender | None = None
        self.errors: list[str] = []
        self._settings = settings
        self._timeouts = 0

    def load(self) -> None:
        self.call("loading", lambda: setattr(self, "plugin", load(self.entry, self._settings)))

    def call(self, doing: str, work: Callable[[], None]) -> bool:
        """Run `work`, a call to the plugin, with the listener's timeout. Returns whether the plugin's message was sent.

        A failure is added to `errors`, with `doing` as the name of the step, such as "loading". A plugin that has timed
        out twice is not called again.
        """
        if self._timeouts >= _MOST_TIMEOUTS:
            return False
        outcome = waited_for(work, self.entry.seconds, f"{THREAD_PREFIX} {self.entry.name}")
        if not outcome.done():
            self._timeouts += 1
            late = f"timed out after {self.entry.seconds:g} s. Check its server, or raise its timeout"
            self.note(doing, ListenerError(late))
            return False
        if (error := outcome.exception()) is not None:
            self.note(doing, error)
        return error is None or (isinstance(error, ListenerError) and error.was_sent)

    def note(self, doing: str, error: BaseException) -> None:
        self.errors.append(f"Listener {self.entry.name!r} failed on {doing}: {self._cause(error).rstrip('.')}.")

    def _cause(self, error: BaseException) -> str:
        text = str(error)
        # The message of a UnicodeEncodeError is replaced, because it quotes a character, which may be from a password.
        if isinstance(error, UnicodeEncodeError):
            text = f"some text is not {error.encoding}. Look for accents in its token, login and addresses"
        elif not isinstance(error, DQError):
            # An unexpected exception is shown with its type. For a plugin that sends failing rows, the text is left
            # out, because it may quote a row.
            text = type(error).__name__ + ("" if isinstance(self.plugin, RowSender) else f": {text}")
        text = re.sub(r"(://)[^\s/@]*@", rf"\1{REDACTED}@", text)
        secrets = {*_secrets(self.entry.model_dump()), *self._settings.secret_values()}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return printable(text)[:_LONGEST_ERROR]


def _secrets(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, key)
    elif isinstance(value, SecretStr) or (isinstance(value, str) and re.search(SENSITIVE_KEY, key, re.IGNORECASE)):
        secret = value if isinstance(value, str) else value.get_secret_value()
        if len(secret) >= _SHORTEST_SECRET:
            yield secret
        # A library's error may quote only a piece of a secret URL, such as the token in its path. So each longer piece
        # of the URL counts as a secret too.
        parts = re.split(r"[/:@?&=]", secret.partition("://")[2])
        yield from (form for part in parts if len(part) >= _SHORTEST_PART_OF_A_URL for form in (part, unquote(part)))


def load(entry: entries.ListenerEntry, settings: Settings) -> Listener | RowSender:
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
