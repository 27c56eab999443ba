"""The listener that sends alerts to webhooks and, through the library apprise, to Slack, Teams, PagerDuty and more."""

import html
import logging
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Any

import httpx
from apprise import Apprise, NotifyFormat, NotifyType
from apprise.common import OverflowMode
from apprise.plugins.pagerduty import NotifyPagerDuty

from airflow_dq_provider.listeners.base import Event, ListenerError
from airflow_dq_provider.listeners.pagerduty import LONGEST_SUMMARY, page
from airflow_dq_provider.listeners.plugin_calls import THREAD_PREFIX
from airflow_dq_provider.listeners.rendering import ChatListener, Dialect
from airflow_dq_provider.settings.listeners import AppriseEntry

_LONGEST_MESSAGE = 4000
_ROOM_FOR_ESCAPES = 0.85
_TYPES = {"bad": NotifyType.FAILURE, "warn": NotifyType.WARNING, "good": NotifyType.SUCCESS, "plain": NotifyType.INFO}
# The names of apprise's modules for services that render every message as Markdown. Apprise does not escape the plain
# text that it sends them, so the text is escaped here.
_READING_MARKDOWN = ("discord", "guilded", "fluxer", "mattermost", "zulip", "revolt", "ryver", "nextcloudtalk")

# httpx logs the URL of each request, and a webhook's URL is a secret. So drop what httpx logs from listeners' threads.
logging.getLogger("httpx").addFilter(lambda record: not str(record.threadName).startswith(THREAD_PREFIX))


class AppriseListener(ChatListener):
    entry: AppriseEntry

    def notify(self, event: Event) -> None:
        (url,), entry = event.to, self.entry
        # The title holds no text from a rule or the data, because apprise does not escape titles.
        title = f"Data quality: {event.name.replace('_', ' ')}"
        is_plain_webhook = entry.type == "webhook" and url.strip().lower().startswith(("http://", "https://"))
        if problem := (self._post if is_plain_webhook else self._send)(url.strip(), title, event):
            urls = [each for owner in (None, *entry.to_owners) for each in entry.addresses(owner)]
            raise ListenerError(f"URL {urls.index(url) + 1}: {problem}")
        self.renderer.raise_mistakes()

    def _post(self, url: str, title: str, event: Event) -> str | None:
        """Post to a webhook in apprise's JSON format. Returns what went wrong, or None.

        Apprise itself is not used, because it would rewrite the URL, which breaks a URL that holds a signature.
        """
        text, values = self.fitted(event, "chat", "chat.txt", _LONGEST_MESSAGE - len(title))
        body = {"version": "1.0", "title": title, "message": text, "attachments": [], "type": _TYPES[values["tone"]]}
        try:
            answer = httpx.post(url, json=body, timeout=self.entry.seconds, verify=ssl.create_default_context())
        except httpx.InvalidURL:
            return "it is no valid address. Check its host and port"
        except httpx.HTTPError as error:
            return f"no answer ({error}). Check the address"
        return None if answer.is_success else f"it answered {answer.status_code}. Check the address"

    def _send(self, url: str, title: str, event: Event) -> str | None:
        """Send the message through apprise. Returns what went wrong, or None."""
        service: Any = Apprise.instantiate(url)
        if service is None:
            return "apprise knows no such service. Write it as its documentation does, or use type: webhook"
        dialect, escape = _escaping(service)
        longest = LONGEST_SUMMARY if isinstance(service, NotifyPagerDuty) else service.body_maxlen
        length = min(longest if longest > 0 else _LONGEST_MESSAGE, _LONGEST_MESSAGE)
        text, values = self.fitted(event, dialect, "chat.txt", int(length * _ROOM_FOR_ESCAPES) - len(title))
        kind = _TYPES[values["tone"]]
        if isinstance(service, NotifyPagerDuty):
            return page(service, event, text, kind, values)
        service.overflow_mode = OverflowMode.TRUNCATE
        with _apprises_warnings() as warnings:
            result = Apprise(service).notify(escape(text), title, kind, NotifyFormat.TEXT)
        if result:
            return None
        # Find out why the message was not sent. Apprise 2 returns its warnings in the result. Apprise 1 returns only
        # False, so the warnings that it logged are used.
        causes = [each.message for each in result.logs()] if hasattr(result, "logs") else warnings
        return " ".join(causes) or "it was not delivered"


def _escaping(service: Any) -> tuple[Dialect, Callable[[str], str]]:
    """Decide how to escape a message for an apprise service, so that its text is not taken for markup.

    Returns the dialect in which to escape the template's values, and a function that escapes the whole message. Apprise
    2 itself escapes plain text for Slack and for services that it knows to read Markdown. Apprise 1, the version in
    Airflow's constraints files, does not. With Apprise 1, a Slack `service` is also switched to plain text here.
    """
    name = type(service).__module__.rpartition(".")[2]
    if hasattr(service, "resolve_format"):
        is_unescaped = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
        return "markdown" if is_unescaped and name in _READING_MARKDOWN else "chat", str
    if name == "slack":
        service.notify_format = NotifyFormat.TEXT
        return "chat", partial(html.escape, quote=False)
    return "markdown" if service.notify_format == NotifyFormat.MARKDOWN or name in _READING_MARKDOWN else "chat", str


@contextmanager
def _apprises_warnings() -> Iterator[list[str]]:
    """Collect the warnings that apprise logs in this thread."""
    warnings: list[str] = []
    thread = get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    logger = logging.getLogger("apprise")
    logger.addFilter(note)
    try:
        yield warnings
    finally:
        logger.removeFilter(note)
