"""What `dq.yaml` can say."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from airflow_dq_provider.model.errors import UsageError, explain
from airflow_dq_provider.model.placeholders import REFERENCE_DATE
from airflow_dq_provider.model.rule import AnyCase
from airflow_dq_provider.model.run import FailOn
from airflow_dq_provider.model.section import Section, SparkOption, anchored
from airflow_dq_provider.model.sources import Output, Source

DEFAULT_STORE_URL = "sqlite:///dq.db"
MAX_SAMPLE_SIZE = 10_000

# The reference date is filled in when a source is opened.
_VARIABLE = re.compile(rf"\$\{{(?!{REFERENCE_DATE}\}})(\w+)\}}")


class StoreSettings(Section):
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


class SampleSettings(Section):
    """Failing rows to keep. They go to `dq_errors`, or to the folder `path` if that is given."""

    enabled: bool = False
    size: int = Field(default=100, ge=0, le=MAX_SAMPLE_SIZE)  # For each rule.
    path: str | None = None

    def starting_at(self, folder: Path) -> Self:
        return self.model_copy(update={"path": self.path and anchored(self.path, folder)})


class LakeSettings(Section):
    """Tables of the Spark catalog."""

    rules_table: str | None = None
    results_table: str | None = None


class Settings(Section):
    application_name: str = "dq"
    store: StoreSettings | None = StoreSettings()
    fail_on: Annotated[FailOn, AnyCase] = FailOn.CRITICAL
    sources: dict[str, Source] = {}
    time_zone: str = "UTC"
    reference_date_format: str = "%Y-%m-%d"
    hold_back: Annotated[Literal["level", "table"], AnyCase] = "level"
    drop_threshold: float | None = Field(default=None, ge=0, le=100)  # Per cent of a table's rows.
    output_partitions: int | None = Field(default=None, ge=1)
    samples: SampleSettings = SampleSettings()
    lake: LakeSettings = LakeSettings()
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
        """Tables given by path. One that is already a source keeps its other settings."""
        sources = dict(self.sources)
        for name, path in paths.items():
            earlier = sources.get(name)
            try:
                given = Source.model_validate(path).starting_at(Path.cwd())
            except ValidationError as error:
                raise UsageError(f"table {name!r}: {'; '.join(explain(error))}") from None
            sources[name] = earlier.moved_to(given) if earlier else given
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
            sections = (Settings, StoreSettings, SampleSettings, LakeSettings, Source, Output)
            keys = [field.alias or name for section in sections for name, field in section.model_fields.items()]
            raise UsageError("\n".join(f"{self.origin}: {line}" for line in explain(error, keys))) from None
        places = {
            "samples": settings.samples.starting_at(self.folder),
            "store": settings.store and settings.store.starting_at(self.folder),
            "sources": {name: source.starting_at(self.folder) for name, source in settings.sources.items()},
        }
        return settings.model_copy(update=places)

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
