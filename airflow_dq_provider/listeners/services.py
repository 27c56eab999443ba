"""Slack, Teams, PagerDuty, webhooks and the other services of apprise."""

from typing import Any
from urllib.parse import urlsplit

from apprise import Apprise, NotifyFormat, NotifyType
from apprise.common import OverflowMode
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

from airflow_dq_provider.listeners.base import Event, ListenerError
from airflow_dq_provider.listeners.chat import Chat
from airflow_dq_provider.model.listeners import AppriseEntry

_LONGEST_MESSAGE = 4000
_ROOM_FOR_ESCAPES = 0.85
_TYPES = {"bad": NotifyType.FAILURE, "warn": NotifyType.WARNING, "good": NotifyType.SUCCESS, "plain": NotifyType.INFO}
_NO_REASON_TO_PAGE = ("start", "checkpoint", "completion")


class Services(Chat):
    entry: AppriseEntry

    def notify(self, event: Event) -> None:
        problems = [
            f"URL {place}: {problem}" for place, url in enumerate(event.to, 1) if (problem := self._send(url, event))
        ]
        if problems:
            raise ListenerError("; ".join(problems), was_sent=len(problems) < len(event.to))
        self.renderer.raise_mistakes()

    def _send(self, url: str, event: Event) -> str | None:
        """What went wrong, if anything."""
        service: Any = Apprise.instantiate(_as_json_url(url) if self.entry.type == "webhook" else url.strip())
        if service is None:
            return "apprise knows no such service. Write it as its documentation does, or use type: webhook"
        # Apprise does not escape a title, so it holds no text of a rule.
        title = f"Data quality: {event.name.replace('_', ' ')}"
        length = min(service.body_maxlen if service.body_maxlen > 0 else _LONGEST_MESSAGE, _LONGEST_MESSAGE)
        text, values = self.fitted(event, "chat", "chat.txt", int(length * _ROOM_FOR_ESCAPES) - len(title))
        service.overflow_mode = OverflowMode.TRUNCATE
        if isinstance(service, NotifyPagerDuty):
            if event.name in _NO_REASON_TO_PAGE:
                return None
            title = ""
            service.action = PagerDutyAction.RESOLVE if event.name == "recovery" else PagerDutyAction.TRIGGER
            service.dedup = service.dedup or event.incident or f"dq {event.name} {values['title']}"[:255]
            service.click = service.click or values["task_url"]
        result = Apprise(service).notify(text, title, _TYPES[values["tone"]], NotifyFormat.TEXT)
        return None if result else " ".join(each.message for each in result.logs()) or "it was not delivered"


def _as_json_url(url: str) -> str:
    """Apprise passes on only the parameters that start with a dash."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https"):
        return url
    query = "&".join(f"-{pair}" for pair in parts.query.split("&") if pair)
    return parts._replace(scheme=parts.scheme.replace("http", "json"), query=query).geturl()
