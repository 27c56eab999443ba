"""Reading an Airflow task's settings from its settings file. An Airflow connection can replace the store's URL."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from airflow.sdk.log import mask_secret

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.bundles import require_outside_bundles
from airflow_dq_provider.hooks.connections import MissingConnectionError, find_connection, with_smtp_connection
from airflow_dq_provider.hooks.store import DEFAULT_CONNECTION, DQStoreHook
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner.request import STORE_URL_SECRET
from airflow_dq_provider.settings.files import read_settings_document
from airflow_dq_provider.settings.listeners import ListenerEntry, with_unique_names
from airflow_dq_provider.settings.section import anchored
from airflow_dq_provider.settings.settings import (
    CONNECTION_PREFIX,
    SENSITIVE_KEY,
    LakeSettings,
    Settings,
    SettingsDocument,
    StoreSettings,
)
from airflow_dq_provider.settings.source_labels import source_labels
from airflow_dq_provider.settings.sources import Source
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.database import full_url

_FOR_THE_WORKER = ("fail_on", "hold_back", "time_zone", "reference_date_format")
_FOR_MESSAGES = (
    *("application_name", "product_id", "dq_env", "allow_notifications", "aggregated_kafka_output"),
    *("time_zone", "reference_date_format", "execution_date_format"),
)
_CONNECTION_FIELDS = ("password", "login", "host", "port", "schema")
# Matches a Spark option whose name or value may hold a secret: a sensitive word such as "password", a login in a URL,
# or the `sig=` of an Azure signature. Every `spark.executorEnv.` and `spark.sql.catalog.` option matches too, because
# users choose those names, so a secret cannot be told by its name.
_SECRET_OPTION = re.compile(
    rf"{SENSITIVE_KEY}|://[^/]*:[^/]*@|\bsig=|^spark\.(executorEnv|sql\.catalog)\.", re.IGNORECASE
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskSettings:
    """The settings of a task on an Airflow worker.

    `${...}` variables are filled in only in the keys that the worker needs, because the other keys may use secrets that
    only the cluster knows.
    """

    document: SettingsDocument  # The settings file with no variables filled in, and without `store`.
    variables: dict[str, str]
    store_settings: StoreSettings = field(repr=False)
    # The few settings that the Airflow task itself acts on, such as `fail_on` and `time_zone`, with their `${...}`
    # variables filled in.
    own: Settings
    from_connections: dict[str, str] = field(repr=False)

    @classmethod
    def read(cls, config: Path | None, dq_conn_id: str | None, variables: Mapping[str, str], **overrides: str) -> Self:
        return cls.of(_document(config, variables).replacing(**overrides), dq_conn_id, variables)

    @classmethod
    def of(cls, written: SettingsDocument, dq_conn_id: str | None, variables: Mapping[str, str]) -> Self:
        document, connected = _with_connections(written, variables)
        values = {**os.environ, **connected, **variables}
        worker_settings = document.only(*_FOR_THE_WORKER).resolve(values)
        store = _store_settings(document, values, dq_conn_id)
        if store.sqlite_file:
            require_outside_bundles("The SQLite store", store.sqlite_file)
        return cls(document.replacing(store=None), dict(variables), store, worker_settings, connected)

    @property
    def store(self) -> Store:
        return Store.from_settings(self.store_settings)

    @property
    def rules_are_in_lake(self) -> bool:
        lake = self.document.content.get("lake")
        return isinstance(lake, Mapping) and bool(lake.get("rules_table"))

    @property
    def source_names(self) -> list[str]:
        return list(self.document.content.get("sources") or ())

    def for_choosing_rules(self) -> Settings:
        """Settings that hold just enough to select rules on the worker, and so need none of the cluster's secrets.

        They have the keys in `_FOR_THE_WORKER`, the sources' names, and `lake.rules_table`.
        """
        table = str(self.document.content["lake"]["rules_table"]) if self.rules_are_in_lake else None
        sources = dict.fromkeys(self.source_names, Source())
        return self.own.model_copy(update={"sources": sources, "lake": LakeSettings(rules_table=table)})

    def read_rules(self, selection: Selection, written: RuleBook | None = None) -> RuleBook:
        """The rules that `selection` picks from the store, or from `written` if the caller supplies its own rules.

        Raises if the rules are kept in the catalog table `lake.rules_table`, which only Spark can read.
        """
        if self.rules_are_in_lake:
            raise UsageError(
                "Only a Spark driver can read lake.rules_table, and this task has none. Use DQRuleLevelOperator, or a "
                "DQTaskGroup with stages and without publish_assets; or keep the rules in the store."
            )
        return selection.choose(written or self.store.read_rules(), self.source_names, self.variables)

    def in_full(self) -> Settings:
        """All of the settings, with their `${...}` variables filled in. Raises if this worker lacks a variable."""
        return self.document.resolve(self.variables, self._values)

    def only(self, *keys: str) -> Settings:
        return self.document.only(*keys).resolve(self._values)

    def source_labels(self) -> dict[str, str] | None:
        """For each source that uses variables, a label of their values, such as `region=eu`.

        The result is None if no source uses a variable, or if the sources are invalid. The labels are stored with the
        run, to keep each region's results apart. The Airflow worker computes them, because a run may end before Spark
        starts. A variable that only the cluster knows, such as a secret, gets a placeholder value here.
        """
        sources = self.document.only("sources", *_FOR_THE_WORKER)
        stand_ins = dict.fromkeys(sources.variable_names(), "unknown")
        try:
            return source_labels(sources.resolve(self.variables, stand_ins | self._values))
        except UsageError:
            # The sources' settings are invalid. Nothing is raised here, because the Spark driver reads them too and
            # reports the mistake as the run's error.
            return None

    def spark_options(self) -> tuple[dict[str, str], dict[str, str]]:
        """Split the `spark.` keys of `spark_options` into two mappings: plain options, and options that may be secret.

        An option may be secret if it looks like a credential, or takes a value from the environment or from an Airflow
        connection. An option is left out of both mappings if it uses a variable that this worker does not know.
        """
        plain: dict[str, str] = {}
        secret: dict[str, str] = {}
        written = self.document.content.get("spark_options")
        for key, text in written.items() if isinstance(written, Mapping) else ():
            if key.startswith("spark.") and self._if_known(text) is not None:
                one = self.document.only().replacing(spark_options={key: text})
                value = one.resolve(self._values).spark_options[key]
                looks_secret = _SECRET_OPTION.search(f"{key} {value}")
                (secret if looks_secret or one.variable_names() - self.variables.keys() else plain)[key] = value
        return plain, secret

    def output_paths(self) -> dict[str, str]:
        """The folders to which a run writes clean rows, quarantined rows and samples.

        The keys are the settings' names, such as `samples.path`. A path that starts with a variable that this worker
        lacks is left out.
        """
        outputs = [("sources", name, output) for name in self.source_names for output in ("clean", "quarantine")]
        return {".".join(keys): path for keys in [*outputs, ("samples", "path")] if (path := self.path_at(*keys))}

    def with_spark_options(self, options: Mapping[str, Any]) -> Self:
        """A copy of these settings with `options` added to `spark_options`, replacing any of the same name."""
        written = self.document.content.get("spark_options") or {}
        # The user wrote something other than a mapping under `spark_options`. The settings are left as they are, for
        # the Spark driver to report that mistake.
        if not isinstance(written, Mapping):
            return self
        return replace(self, document=self.document.replacing(spark_options={**written, **options}))

    def path_at(self, *keys: str) -> str | None:
        """The absolute path that a setting holds, as `path_at("samples", "path")` gives for `samples.path`.

        The result is None if the setting is absent, or starts with a `${...}` variable that this Airflow worker lacks.
        """
        written: Any = self.document.content
        for key in keys:
            written = written.get(key) if isinstance(written, Mapping) else None
        written = written.get("path") if isinstance(written, Mapping) else written
        if not isinstance(written, str) or (written.startswith("${") and not self._if_known(written.partition("/")[0])):
            return None
        return anchored(self._if_known(written) or written, self.document.folder)

    def _if_known(self, written: object) -> str | None:
        """A value from the settings file with its `${...}` variables filled in, or None if this worker lacks any."""
        with suppress(UsageError):
            return str(self.document.filled(written, self._values))
        return None

    def code_only(self) -> Settings:
        """Settings with only the keys that name the user's Python modules, which must be shipped with the Spark job.

        The keys are `check_modules`, and the `type` of each listener that the user wrote, such as `my_alerts:Pager`.
        """
        entries = (entry for entry in self.document.content.get("listeners") or () if isinstance(entry, Mapping))
        types = [{"type": entry.get("type")} for entry in entries if set(str(entry.get("type"))) & {".", ":"}]
        return self.document.only("check_modules").replacing(listeners=types).resolve(self._values)

    def secrets(self) -> dict[str, str]:
        """The secrets to hand to a Spark driver, by name.

        They are the store's URL, and each variable of the settings that this worker finds in its environment or in an
        Airflow connection.
        """
        values, names = self._values, self.document.variable_names() - self.variables.keys()
        return {name: values[name] for name in names & values.keys()} | {
            STORE_URL_SECRET: full_url(self.store_settings)
        }

    @property
    def _values(self) -> dict[str, str]:
        return {**os.environ, **self.from_connections, **self.variables}


def settings_file(dag_folder: Path, config: str | Path | None) -> Path | None:
    if config is not None:
        return dag_folder / Path(config).expanduser()
    return dag_folder / "dq.yaml" if (dag_folder / "dq.yaml").exists() else None


def for_the_triggerer(
    config: Path | None, dq_conn_id: str | None, variables: Mapping[str, str]
) -> SettingsDocument | None:
    """The part of the settings that a deferred sensor's trigger needs to find the store and its rules.

    The result is None if the settings file holds the store's password as plain text, rather than as a `${...}`
    variable. Airflow saves a trigger's arguments in its database, so a password must not be among them.
    """
    document = _document(config, variables)
    store = _store_section(document)
    if _connected_store(dq_conn_id):
        store = _without_login(store)
    url, password = (re.sub(r"\$\{.*?\}", "", str(store.get(key) or "")) for key in ("url", "password"))
    if password or re.search(r"://[^/:]*:[^@]+@|passw\w*=[^&]", url):
        return None
    sources = dict.fromkeys(document.content.get("sources") or (), "")
    return document.only("lake").replacing(store=store, sources=sources)


def listener_settings(
    config: Path | None, variables: Mapping[str, str], entries: Sequence[Mapping[str, Any]] | None = None
) -> Settings | None:
    """The settings with which this Airflow worker sends alerts itself, or None if it has no usable listener.

    The listeners are `entries`, or by default those of the settings file. A listener that the worker cannot set up, as
    when only the cluster knows its secret, is logged and left out.
    """
    try:
        document = _document(config, variables)
        written = with_unique_names(document.content.get("listeners") if entries is None else entries)
        settings = _on_this_worker(document.only(*_FOR_MESSAGES), variables) if written else None
    except (UsageError, ValueError) as error:
        _log.error("No listener can be told. %s", error)
        return None
    listeners: list[ListenerEntry] = []
    for entry in written:
        try:
            listeners += _on_this_worker(document.only().replacing(listeners=[entry]), variables).listeners
        except UsageError as error:
            _log.error("Listener %r cannot be told from this worker. %s", entry["name"], error)
    return settings.model_copy(update={"listeners": tuple(listeners)}) if settings and listeners else None


def _on_this_worker(document: SettingsDocument, variables: Mapping[str, str]) -> Settings:
    part, connected = _with_connections(document, variables)
    return part.resolve(variables, {**os.environ, **connected})


def _document(config: Path | None, variables: Mapping[str, str]) -> SettingsDocument:
    return read_settings_document(config, {*os.environ, *variables}) if config else SettingsDocument()


def _with_connections(
    document: SettingsDocument, variables: Mapping[str, str]
) -> tuple[SettingsDocument, dict[str, str]]:
    """Look up the Airflow connections that the settings use.

    Returns the settings with each email listener filled in from its SMTP connection, and the values of the
    `${conn.ID.FIELD}` variables by name.
    """
    if listeners := document.content.get("listeners"):
        listed = listeners if isinstance(listeners, list) else [listeners]
        document = document.replacing(listeners=[with_smtp_connection(entry) for entry in listed])
    names = document.variable_names() - variables.keys()
    connected = {name: _connection_field(name) for name in names if name.startswith(CONNECTION_PREFIX)}
    values = {**os.environ, **connected, **variables}
    mask_secret({name: values.get(name) for name in document.variable_names()})
    return document, connected


def _connection_field(name: str) -> str:
    conn_id, _, key = name.removeprefix(CONNECTION_PREFIX).rpartition(".")
    if key not in _CONNECTION_FIELDS or not conn_id:
        raise UsageError(f"Write ${{{name}}} as ${{conn.ID.FIELD}}, with one of {', '.join(_CONNECTION_FIELDS)}.")
    if (value := getattr(find_connection(conn_id), key)) in (None, ""):
        raise UsageError(f"The Airflow connection {conn_id!r} has no {key}. Add it there.")
    return str(value)


def _store_section(document: SettingsDocument) -> dict[str, Any]:
    written = document.content.get("store")
    return dict(written) if isinstance(written, Mapping) else {"url": written}


def _without_login(section: Mapping[str, Any]) -> dict[str, Any]:
    """The `store` section of the settings without the URL, user and password, which an Airflow connection supplies."""
    return {key: value for key, value in section.items() if key not in ("url", "username", "password")}


def _connected_store(dq_conn_id: str | None) -> StoreSettings | None:
    try:
        return DQStoreHook(dq_conn_id).get_settings() if dq_conn_id is not None else None
    except MissingConnectionError:
        if dq_conn_id != DEFAULT_CONNECTION:
            raise
        return None


def _store_settings(document: SettingsDocument, values: Mapping[str, str], dq_conn_id: str | None) -> StoreSettings:
    section, connected = _store_section(document), _connected_store(dq_conn_id)
    if not connected and not section.get("url"):
        # Do not fall back to the default SQLite file, since each worker would create an empty one of its own.
        raise UsageError(
            f"There is no store. Create the Airflow connection {DEFAULT_CONNECTION!r}, pass dq_conn_id, "
            "or pass as `config` a settings file that has store.url."
        )
    from_file = document.only().replacing(store=_without_login(section) if connected else section).resolve(values).store
    assert from_file
    if not connected:
        return from_file
    return from_file.model_copy(
        update={"url": connected.url, "auto_migrate": from_file.auto_migrate and connected.auto_migrate}
    )
