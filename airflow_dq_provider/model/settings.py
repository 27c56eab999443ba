"""What `dq.yaml` can say."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from airflow_dq_provider.model.errors import UsageError, explain
from airflow_dq_provider.model.rule import AnyCase
from airflow_dq_provider.model.run import FailOn

DEFAULT_STORE_URL = "sqlite:///dq.db"

_FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".orc": "orc",
    "": "parquet",
}
_COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate")
_VARIABLE = re.compile(r"\$\{(\w+)\}")

SparkOption = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)


class Source(_Section):
    """Files that rules know by a table name."""

    path: str = Field(min_length=1)
    format: Annotated[str, AnyCase]
    options: dict[str, SparkOption] = Field(default={}, repr=False)
    declared_schema: str | None = Field(None, alias="schema")

    @model_validator(mode="before")
    @classmethod
    def _format_from_extension(cls, source: Any) -> Any:
        if isinstance(source, str):
            source = {"path": source}
        if not isinstance(source, Mapping) or "format" in source:
            return source
        path = PurePosixPath(str(source.get("path", "")).lower())
        extension = (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix
        if extension not in _FORMATS and "=" not in path.name:
            raise ValueError(f"cannot tell the format of a {extension} file; name it as a source with a `format`")
        return {**source, "format": _FORMATS.get(extension, "parquet")}

    def starting_at(self, folder: Path) -> Self:
        is_uri = re.match(r"[A-Za-z][\w+.-]*:/", self.path)
        return self if is_uri else self.model_copy(update={"path": str(folder / Path(self.path).expanduser())})


class StoreSettings(_Section):
    url: str = Field(default=DEFAULT_STORE_URL, repr=False)
    auto_migrate: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, store: Any) -> Any:
        return {"url": store} if isinstance(store, str) else store

    def require_server(self) -> None:
        if self.url.strip().lower().startswith("sqlite"):
            raise UsageError("A driver on another machine cannot reach a SQLite store. Use PostgreSQL or MariaDB.")

    def starting_at(self, folder: Path) -> Self:
        relative = re.fullmatch(r"(sqlite[\w+]*:///)([^/:].*)", self.url)
        return self.model_copy(update={"url": f"{relative[1]}{folder / relative[2]}"}) if relative else self


class Settings(_Section):
    store: StoreSettings | None = StoreSettings()
    fail_on: Annotated[FailOn, AnyCase] = FailOn.CRITICAL
    sources: dict[str, Source] = {}
    time_zone: str = "UTC"
    case_sensitive: bool = False
    allow_sql_queries: bool = False
    check_modules: tuple[str, ...] = ()
    spark_options: dict[str, SparkOption] = Field(default={}, repr=False)

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("unknown time zone; use a name such as Europe/Paris") from None
        return name

    def with_tables(self, paths: Mapping[str, str]) -> Self:
        """Tables given by path. One that is already a source keeps its options, if its format stays."""
        sources = dict(self.sources)
        for name, path in paths.items():
            earlier = sources.get(name)
            try:
                given = Source.model_validate(path).starting_at(Path.cwd())
            except ValidationError as error:
                raise UsageError(f"table {name!r}: {'; '.join(explain(error))}") from None
            is_alike = earlier is not None and earlier.format == given.format
            sources[name] = earlier.model_copy(update={"path": given.path}) if earlier and is_alike else given
        return self.model_copy(update={"sources": sources})


class SettingsDocument(BaseModel):
    """Settings as written, with `${NAME}` still standing for each secret, so that they can be handed to a driver."""

    model_config = ConfigDict(frozen=True)

    content: dict[str, Any] = Field(default={}, repr=False)
    folder: Path = Field(default_factory=Path.cwd)
    origin: str = "settings"

    def resolve(self, variables: Mapping[str, str]) -> Settings:
        """Fill in variables, validate, and start relative paths at the document's folder."""
        try:
            settings = Settings.model_validate(self._filled(self.content, variables))
        except ValidationError as error:
            keys = [*Settings.model_fields, *StoreSettings.model_fields, "path", "format", "options", "schema"]
            raise UsageError("\n".join(f"{self.origin}: {line}" for line in explain(error, keys))) from None
        anchored = {
            "store": settings.store and settings.store.starting_at(self.folder),
            "sources": {name: source.starting_at(self.folder) for name, source in settings.sources.items()},
        }
        return settings.model_copy(update=anchored)

    def replacing(self, **keys: Any) -> Self:
        return self.model_copy(update={"content": {**self.content, **keys}})

    def variable_names(self) -> set[str]:
        return set(_VARIABLE.findall(repr(self.content)))

    def _filled(self, value: Any, variables: Mapping[str, str]) -> Any:
        if isinstance(value, Mapping):
            return {key: self._filled(item, variables) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item, variables) for item in value]
        if not isinstance(value, str):
            return value
        if unset := [name for name in _VARIABLE.findall(value) if name not in variables]:
            raise UsageError(f"{self.origin}: ${{{unset[0]}}} is not set. Export it, or pass --var {unset[0]}=VALUE.")
        return _VARIABLE.sub(lambda found: variables[found[1]], value)
