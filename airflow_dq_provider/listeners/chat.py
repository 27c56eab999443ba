"""What the listeners of chat services share: a message that fits."""

from typing import Any

from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, Listener
from airflow_dq_provider.listeners.rendering import Dialect, Renderer
from airflow_dq_provider.listeners.view import cut, view
from airflow_dq_provider.model.listeners import MessageEntry
from airflow_dq_provider.model.settings import Settings

_RULES_SHOWN = (10, 5, 3, 2, 1, 0)


class Chat(Listener):
    takes_one_address = True

    def __init__(self, entry: MessageEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        self.renderer = Renderer(entry.folder)

    @property
    def shows_listener_errors(self) -> bool:
        return not self.entry.template

    def fitted(self, event: Event, dialect: Dialect, default: str, length: int) -> tuple[str, dict[str, Any]]:
        """The message with as many rules as fit, and its values."""
        own = None if event.name == LISTENER_ERROR else self.entry.template
        for most in _RULES_SHOWN:
            values = view(event, self.settings, most)
            if len(text := self.renderer.render(dialect, own, default, values)) <= length:
                break
        return cut(text, length), values
