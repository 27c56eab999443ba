"""The listener that posts alerts to Mattermost, through its API with a bot's token."""

import ssl
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.listeners.attachments import attachments
from airflow_dq_provider.listeners.base import Event, ListenerError
from airflow_dq_provider.listeners.rendering import ChatListener
from airflow_dq_provider.settings.listeners import MattermostEntry

_LONGEST_POST = 16_000
_REMEDIES = {401: "Check the token", 403: "Give the bot the right to post there", 404: "Check host and the recipient"}


class Mattermost(ChatListener):
    entry: MattermostEntry

    def notify(self, event: Event) -> None:
        text, values = self.fitted(event, "markdown", "mattermost.md", _LONGEST_POST)
        files = attachments(event, self.entry.attach, is_cut=values["more_rules"] > 0)
        (recipient,) = event.to
        with self._client() as client:
            _Bot(client).post(recipient, text, files)
        self.renderer.raise_mistakes()

    def _client(self) -> httpx.Client:
        entry = self.entry
        host = entry.host if "://" in entry.host else f"https://{entry.host}"
        return httpx.Client(
            base_url=f"{host.rstrip('/').removesuffix('/api/v4')}/api/v4",
            headers={"Authorization": f"Bearer {entry.token.get_secret_value().strip()}"},
            verify=ssl.create_default_context(cafile=entry.ca_file),
            timeout=entry.seconds,
        )


class _Bot:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def post(self, recipient: str, text: str, files: dict[str, bytes]) -> None:
        name = recipient.lstrip("@#~").lower()
        channel = self._direct_channel(name) if recipient.startswith("@") else self._channel(name)
        file_ids, refusal = [], None
        try:
            for file_name, content in files.items():
                place = {"channel_id": channel, "filename": file_name}
                file_ids.append(self._ask("POST", "/files", params=place, content=content)["file_infos"][0]["id"])
        # The server may forbid uploads. The text is posted anyway, and the refusal is reported afterwards.
        except ListenerError as error:
            refusal = error
        self._ask("POST", "/posts", json={"channel_id": channel, "message": text, "file_ids": file_ids})
        if refusal:
            raise ListenerError(str(refusal), was_sent=True)

    @cached_property
    def _id(self) -> str:
        return str(self._ask("GET", "/users/me")["id"])

    @cached_property
    def _channels(self) -> list[dict[str, str]]:
        return list(self._ask("GET", f"/users/{self._id}/channels"))

    def _channel(self, name: str) -> str:
        if "/" in name:
            team, channel = (quote(part, safe="") for part in name.split("/", 1))
            return str(self._ask("GET", f"/teams/name/{team}/channels/name/{channel}")["id"])
        found = [each["id"] for each in self._channels if each["name"] == name]
        if len(found) > 1:
            raise ListenerError(f"several teams have a channel {name!r}. Write it as #team/{name}")
        if not found:
            near = suggest(name, (each["name"] for each in self._channels))
            raise ListenerError(f"the bot is in no channel {name!r}, so add it there{near}")
        return found[0]

    def _direct_channel(self, username: str) -> str:
        if not (users := self._ask("POST", "/users/usernames", json=[username])):
            raise ListenerError(f"Mattermost has no user {username!r}. Correct the name")
        return str(self._ask("POST", "/channels/direct", json=[self._id, users[0]["id"]])["id"])

    def _ask(self, method: str, path: str, **content: Any) -> Any:
        try:
            answer = self._client.request(method, path, **content)
            if answer.is_success:
                return answer.json()
        except (httpx.HTTPError, ValueError) as error:
            raise ListenerError(f"no answer from Mattermost's API ({error}). Check host and ca_file") from None
        remedy = _REMEDIES.get(answer.status_code, "See the server's log")
        raise ListenerError(f"Mattermost answered {answer.status_code} to {method} {path}. {remedy}")
