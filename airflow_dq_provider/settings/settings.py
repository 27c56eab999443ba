"""The settings of `dq.yaml`: as written (`SettingsDocument`), and with their variables filled in (`Settings`)."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    model_validator,
)

from airflow_dq_provider.common.durations import BareSeconds, Interval
from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.common.sql_tokens import possible_tables
from airflow_dq_provider.results.run import FailOn
from airflow_dq_provider.rules.rule import AnyCase, Listed, spelling_among, table_key
from airflow_dq_provider.settings.date_formats import DateFormat, TimeZone
from airflow_dq_provider.settings.listeners import BUILT_IN, Entries, PluginEntry
from airflow_dq_provider.settings.section import Section, SparkOption, anchored
from airflow_dq_provider.settings.sources import REFERENCE_DATE, Output, Source
from airflow_dq_provider.settings.streaming import StreamingSettings

DEFAULT_STORE_URL = "sqlite:///dq.db"
MAX_SAMPLE_SIZE = 10_000
# The prefix of variables such as `${conn.ID.FIELD}`, which stand for a field of an Airflow connection.
CONNECTION_PREFIX = "conn."
REDACTED = "***"
SENSITIVE_KEY = (
    r"passw|passphrase|pwd|secret|token|credential|authoriz|jaas|oauthbearer|user\.info|[a-z][._-]?key(?![a-z_])"
)
_SHORTEST_SECRET = 6
# The keys of a source that decide which rows it reads, as its `options` also do. If such a key uses a variable, as
# `path: /data/${region}` does, the results for each value of the variable are kept apart.
_ROW_CHOOSING_KEYS = ("path", "table", "sql", "filter")

# Matches `${NAME}`, except `${reference_date}`, which is filled in later, when a source is opened.
_VARIABLE = re.compile(rf"\$\{{(?!{REFERENCE_DATE}[-}}])(\w[\w-]*|conn\.[\w.-]+)\}}")


class StoreSettings(Section):
    url: str = Field(default=DEFAULT_STORE_URL, repr=False)
    username: str | None = None
    password: SecretStr | None = None
    schema_name: str | None = Field(default=None, alias="schema")
    auto_migrate: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, store: Any) -> Any:
        return {"url": store} if isinstance(store, str) else store

    @property
    def sqlite_file(self) -> str | None:
        found = re.fullmatch(r"sqlite[\w+]*:///([^?]*).*", self.url.strip())
        return found[1] if found else None

    def require_server(self) -> None:
        if self.url.strip().lower().startswith("sqlite"):
            raise UsageError("A driver on another machine cannot reach a SQLite store. Use PostgreSQL or MySQL.")

    def starting_at(self, folder: Path) -> Self:
        relative = re.fullmatch(r"(sqlite[\w+]*:///)([^/:].*)", self.url)
        return self.model_copy(update={"url": f"{relative[1]}{folder / relative[2]}"}) if relative else self


class SampleSettings(Section):
    """Whether and how many failing rows to keep as samples.

    Samples go to the store's table `dq_errors`, or to the folder `path` if that is given.
    """

    enabled: bool = False
    size: int = Field(default=100, ge=0, le=MAX_SAMPLE_SIZE)  # The most samples kept for each rule.
    path: str | None = None

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"path": self.path and anchored(self.path, folder)})


Secret = Annotated[SecretStr, Field(min_length=32)]


class EncryptionSettings(Section):
    secret: Secret | None = None
    old_secrets: tuple[Secret, ...] = ()  # Earlier secrets, which are used only to decrypt.
    key_fields: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Listed] = ()
    encrypt_samples: bool = True

    @model_validator(mode="after")
    def _has_a_secret_if_asked(self) -> Self:
        if self.encrypt_samples and "encrypt_samples" in self.model_fields_set and not self.secret:
            raise ValueError("encrypt_samples needs a secret; add one")
        return self


class LakeSettings(Section):
    """The names of Spark catalog tables that hold rules or receive results."""

    rules_table: str | None = None
    results_table: str | None = None


class Settings(Section):
    application_name: str = "dq"
    product_id: str | None = None  # The product's name in alerts. The default is `application_name`.
    dq_env: str | None = None
    store: StoreSettings | None = StoreSettings()
    fail_on: Annotated[FailOn, AnyCase] = FailOn.CRITICAL
    sources: dict[str, Source] = Field(default={})
    time_zone: TimeZone = "UTC"
    reference_date_format: DateFormat = "%Y-%m-%d"
    execution_date_format: DateFormat = "%Y-%m-%d %H:%M:%S"
    hold_back: Annotated[Literal["level", "table"], AnyCase] = "level"
    timeout: Annotated[Interval, BareSeconds, Field(gt=timedelta(0), le=timedelta(days=365))] | None = None
    # The `drop_threshold` event is sent to listeners if at least this percentage of a table's rows is dropped.
    drop_threshold: float | None = Field(default=None, ge=0, le=100)
    output_partitions: int | None = Field(default=None, ge=1)
    samples: SampleSettings = SampleSettings()
    explain_failures: bool = False  # Whether a run looks for the causes of its failures, and keeps them in its results.
    lake: LakeSettings = LakeSettings()
    case_sensitive: bool = False
    shortcuts: bool = True
    allow_sql_queries: bool = False
    check_modules: tuple[str, ...] = ()
    spark_options: dict[str, SparkOption] = Field(default={}, repr=False)
    encryption: EncryptionSettings = EncryptionSettings()
    listeners: Entries = ()
    allow_notifications: bool = True
    aggregated_kafka_output: bool = False
    streaming: Annotated[StreamingSettings, BeforeValidator(lambda given: given or {})] = StreamingSettings()

    _variable_values: frozenset[str] = PrivateAttr(frozenset())
    _source_variables: dict[str, dict[str, str]] = PrivateAttr({})

    @property
    def listener_modules(self) -> list[str]:
        return [entry.module for entry in self.listeners if isinstance(entry, PluginEntry) and entry.module]

    def secret_values(self) -> list[str]:
        """The values that must be hidden in messages and saved settings, because they may be secrets.

        They are the values of the `${NAME}` variables used anywhere in the settings, except very short ones.
        """
        return [value for value in self._variable_values if len(value) >= _SHORTEST_SECRET]

    def has_secret_in(self, text: str) -> bool:
        return any(value in text for value in self.secret_values())

    def variables_of_source(self, table_name: str) -> dict[str, str]:
        """The variables, from `--var` or a task's `variables`, that decide which data a table's source reads.

        An example is `region` in the path `/data/${region}/orders`. If the source is a query, the variables of the
        sources that it reads count too. Dates are left out, since each day's data belongs to the same table.
        Environment variables are left out, since they differ from machine to machine.
        """
        if not self._source_variables:
            return {}
        source_names = [name for name in self.sources if table_key(name) == table_key(table_name)]
        for name in source_names:
            # Add the other sources that this source's SQL reads. A source counts as read if its name occurs anywhere in
            # the SQL, even in a string or a comment. Do not make this search stricter: past results are filed under the
            # variables of the sources found here, so finding fewer would cut trend rules off from their history.
            sql = self.sources[name].sql or ""
            read = set(map(table_key, [*re.findall(r"[\w.-]+", sql), *possible_tables(sql)]))
            source_names += [other for other in self.sources if table_key(other) in read and other not in source_names]
        used = (pair for name in source_names for pair in self._source_variables.get(name, {}).items())
        return {name: value for name, value in used if not self._is_date(value)}

    def _is_date(self, text: str) -> bool:
        """Whether a variable's value is a date. An id such as `10000101` is none, though it parses as the year 1000."""
        years = set()
        with suppress(ValueError):
            years.add(datetime.fromisoformat(text).year)
        for pattern in (self.reference_date_format, "%Y/%m/%d", "%Y-%m"):
            with suppress(ValueError):
                years.add(datetime.strptime(text, pattern).year)  # noqa: DTZ007
        return not years.isdisjoint(range(1900, 2100))

    def source_name(self, table_name: str) -> str | None:
        """The table's key under `sources`, which may be in another letter case, or None if it is not a source."""
        return spelling_among(table_name, self.sources)

    def with_tables(self, paths: Mapping[str, str]) -> Self:
        """A copy of the settings in which each table in `paths` is read from the given path, as `--table` asks.

        A table that is already a source keeps its other settings, such as its outputs. Its reader's options and schema
        are kept only if the format stays the same.
        """
        sources = dict(self.sources)
        for written, path in paths.items():
            name = self.source_name(written) or written
            earlier = sources.get(name)
            try:
                given = Source.model_validate(path).starting_at(Path.cwd())
            except ValidationError as error:
                raise UsageError(f"table {name!r}: {'; '.join(explain(error))}") from None
            sources[name] = earlier.moved_to(given) if earlier else given
        return self.model_copy(update={"sources": sources})


_SECTIONS: tuple[type[Section], ...] = (
    *(Settings, StoreSettings, SampleSettings, LakeSettings, EncryptionSettings, StreamingSettings),
    *(Source, Output),
    *BUILT_IN.values(),
)


def _row_choosing_variables(source: Any) -> set[str]:
    """The names of the variables that decide which rows a source reads. `source` is as written in the settings file.

    Variables such as `${conn.ID.password}`, and those in options that look like credentials, are left out, because a
    source reads the same rows after its password has changed.
    """
    written = source if isinstance(source, Mapping) else {"path": source}
    options = [text for key, text in written.get("options", {}).items() if not _is_sensitive(key)]
    in_options = {name for name in _VARIABLE.findall(repr(options)) if not _is_sensitive(name)}
    names = {*in_options, *_VARIABLE.findall(repr([written.get(key) for key in _ROW_CHOOSING_KEYS]))}
    return {name for name in names if not name.startswith(CONNECTION_PREFIX)}


def may_be_secret(name: str, value: str) -> bool:
    """Whether a variable may hold a secret, because its value is long enough or its name suggests one."""
    return len(value) >= _SHORTEST_SECRET or _is_sensitive(name)


def _is_sensitive(name: object) -> bool:
    return bool(re.search(SENSITIVE_KEY, str(name), re.IGNORECASE))


class SettingsDocument(BaseModel):
    """The settings as the user wrote them, with the `${NAME}` variables not yet filled in.

    Secrets given as variables are therefore absent, so this form can be handed to a Spark driver.
    """

    model_config = ConfigDict(frozen=True)

    content: dict[str, Any] = Field(default={}, repr=False)
    folder: Path = Field(default_factory=Path.cwd)
    origin: str = "settings"

    def resolve(self, given: Mapping[str, str], environment: Mapping[str, str] | None = None) -> Settings:
        """Fill in variables, validate, and resolve relative paths against the folder of the settings file."""
        variables = {**(environment or {}), **given}
        try:
            settings = Settings.model_validate(self.filled(self.content, variables))
        except ValidationError as error:
            keys = [field.alias or name for section in _SECTIONS for name, field in section.model_fields.items()]
            lines = explain(error, keys, "a table goes under sources, indented")
            raise UsageError("\n".join(f"{self.origin}: {line}" for line in lines)) from None
        settings._variable_values = frozenset(variables[name] for name in self.variable_names() & variables.keys())
        settings._source_variables = {
            name: {variable: given[variable] for variable in used & given.keys()}
            for name, source in self.content.get("sources", {}).items()
            if (used := _row_choosing_variables(source))
        }
        places = {
            "streaming": settings.streaming.starting_at(self.folder),
            "listeners": tuple(entry.starting_at(self.folder) for entry in settings.listeners),
            "samples": settings.samples.starting_at(self.folder),
            "store": settings.store and settings.store.starting_at(self.folder),
            "sources": {name: source.starting_at(self.folder) for name, source in settings.sources.items()},
        }
        return settings.model_copy(update=places)

    def replacing(self, **keys: Any) -> Self:
        return self.model_copy(update={"content": {**self.content, **keys}})

    def only(self, *keys: str) -> Self:
        """A copy with only these top-level keys, which can be resolved without the variables of the other keys."""
        return self.model_copy(update={"content": {key: value for key, value in self.content.items() if key in keys}})

    def variable_names(self) -> set[str]:
        return set(_VARIABLE.findall(repr(self.content)))

    def filled(self, value: Any, variables: Mapping[str, str]) -> Any:
        """A value from the settings file with each `${NAME}` replaced, also inside lists and mappings.

        Raises UsageError if a variable is not set.
        """
        if isinstance(value, Mapping):
            return {key: self.filled(item, variables) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item, variables) for item in value]
        if not isinstance(value, str):
            return value
        if unset := [name for name in _VARIABLE.findall(value) if name not in variables]:
            remedy = "Run it from Airflow" if unset[0].startswith(CONNECTION_PREFIX) else "Export it"
            raise UsageError(f"{self.origin}: ${{{unset[0]}}} is not set. {remedy}, or pass --var {unset[0]}=VALUE.")
        return _VARIABLE.sub(lambda found: variables[found[1]], value)
