"""Base classes of the listeners that write to people: with templates, and for chat with a limit on the length."""

from typing import Any

from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, Listener
from airflow_dq_provider.listeners.rendering import Dialect, Renderer
from airflow_dq_provider.listeners.view import cut, view, with_fewer_rules
from airflow_dq_provider.settings.listeners import MessageEntry
from airflow_dq_provider.settings.settings import Settings

_RULES_SHOWN = (10, 5, 3, 2, 1, 0)


class Messenger(Listener):
    def __init__(self, entry: MessageEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        self.renderer = Renderer(entry.folder)

    @property
    def shows_listener_errors(self) -> bool:
        return not self.entry.template


class Chat(Messenger):
    takes_one_address = True

    def fitted(self, event: Event, dialect: Dialect, default: str, length: int) -> tuple[str, dict[str, Any]]:
        """Render a message with as many rules as fit into `length`. Returns it, and the values of its template."""
        user_template = None if event.name == LISTENER_ERROR else self.entry.template
        values = view(event, self.settings, _RULES_SHOWN[0])
        for most in _RULES_SHOWN:
            values = with_fewer_rules(values, most)
            if len(text := self.renderer.render(dialect, user_template, default, values)) <= length:
                break
        return cut(text, length), values
