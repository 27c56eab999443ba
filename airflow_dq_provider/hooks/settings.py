"""A task's settings: the settings file, with the store's connection on top."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from airflow.sdk.log import mask_secret

from airflow_dq_provider.formats.settings_file import read_settings_document
from airflow_dq_provider.hooks.connections import MissingConnectionError
from airflow_dq_provider.hooks.store import DEFAULT_CONNECTION, DQStoreHook
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import FailOn
from airflow_dq_provider.model.selection import Selection
from airflow_dq_provider.model.settings import Settings, SettingsDocument, StoreSettings
from airflow_dq_provider.model.spec import STORE_URL_SECRET
from airflow_dq_provider.store import Store


@dataclass(frozen=True)
class TaskSettings:
    """Only what the worker itself needs is filled in: the other secrets may be known to the cluster alone."""

    document: SettingsDocument  # Without its store.
    variables: dict[str, str]
    store_settings: StoreSettings = field(repr=False)
    fail_on: FailOn
    time_zone: str

    @classmethod
    def read(cls, config: Path | None, dq_conn_id: str | None, variables: Mapping[str, str]) -> Self:
        document = read_settings_document(config) if config else SettingsDocument()
        values = {**os.environ, **variables}
        mask_secret({name: values.get(name) for name in document.variable_names()})
        own = _resolved(document, values, _entries(document, "fail_on", "time_zone"))
        store = _store_settings(document, values, dq_conn_id)
        return cls(document.replacing(store=None), dict(variables), store, own.fail_on, own.time_zone)

    @property
    def store(self) -> Store:
        return Store.from_settings(self.store_settings)

    def read_rules(self, selection: Selection) -> RuleBook:
        """The rules that a run with this selection would check."""
        return selection.choose(self.store.read_rules(), self.document.content.get("sources") or (), self.variables)

    def in_full(self) -> Settings:
        return self.document.resolve({**os.environ, **self.variables})

    def only(self, *keys: str) -> Settings:
        return _resolved(self.document, {**os.environ, **self.variables}, _entries(self.document, *keys))

    def secrets(self) -> dict[str, str]:
        """What a driver needs from this worker's environment, and the store."""
        names = self.document.variable_names() - self.variables.keys()
        return {name: os.environ[name] for name in names & os.environ.keys()} | {
            STORE_URL_SECRET: self.store_settings.url
        }


def _entries(document: SettingsDocument, *keys: str) -> dict[str, object]:
    return {key: value for key, value in document.content.items() if key in keys}


def _resolved(document: SettingsDocument, values: Mapping[str, str], content: Mapping[str, object]) -> Settings:
    return document.model_copy(update={"content": content}).resolve(values)


def _store_settings(document: SettingsDocument, values: Mapping[str, str], dq_conn_id: str | None) -> StoreSettings:
    written = document.content.get("store")
    section = dict(written) if isinstance(written, Mapping) else {"url": written}
    url = section.pop("url", None)
    try:
        connected = DQStoreHook(dq_conn_id).get_settings() if dq_conn_id is not None else None
    except MissingConnectionError:
        if dq_conn_id != DEFAULT_CONNECTION:
            raise
        connected = None
    if not connected and not url:
        # The default SQLite file would be a new, empty one on each worker.
        raise UsageError(
            f"There is no store. Create the Airflow connection {DEFAULT_CONNECTION!r}, pass dq_conn_id, "
            "or name store.url in the settings."
        )
    own = _resolved(document, values, {"store": section if connected else written}).store
    assert own
    if not connected:
        return own
    return own.model_copy(update={"url": connected.url, "auto_migrate": own.auto_migrate and connected.auto_migrate})
