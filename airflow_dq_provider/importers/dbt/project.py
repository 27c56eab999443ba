"""The classes that hold a dbt project's tables and tests, whether read from `manifest.json` or `schema.yml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

FRESHNESS = "source freshness"
SINGULAR = "singular test"

Tags = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class Section(BaseModel):
    """The base of the pydantic models that read mappings in dbt's files. A key set to null takes its default."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class Config(Section, extra="allow"):
    tags: Tags = []
    meta: dict[str, Any] = {}
    group: str | None = None


class Labelled(Section):
    """An entry in a dbt file, such as a model, column or test, from which a rule's tags and owner are read.

    It may have `tags`, `meta` and `group` either directly or under its `config`.
    """

    tags: Tags = []
    meta: dict[str, Any] = {}
    group: str | None = None
    config: Config = Config()

    def labels(self, group_owners: Mapping[str, Any]) -> "Labels":
        owner = (self.meta | self.config.meta).get("owner") or group_owners.get(self.config.group or self.group or "")
        return Labels((*self.tags, *self.config.tags), _owner_name(owner))


class Group(Section):
    name: str
    owner: Any = None


def _owner_name(owner: Any) -> str | None:
    """Turn dbt's owner into the single text that a rule's `owner` holds.

    In dbt, an owner may be a name, a list of names, or a mapping with a name and an email address.
    """
    if isinstance(owner, Mapping):
        return _owner_name(owner.get("name") or owner.get("email"))
    if isinstance(owner, list):
        return ", ".join(filter(None, map(_owner_name, owner))) or None
    return str(owner) if owner else None


@dataclass(frozen=True)
class Labels:
    tags: tuple[str, ...] = ()
    owner: str | None = None

    def within(self, parent: "Labels") -> "Labels":
        """Add the tags and owner that a dbt test or column inherits from the column, model or source around it.

        Tags add up. The parent's owner is used only if these labels have none.
        """
        return Labels(tuple(sorted({*self.tags, *parent.tags})), self.owner or parent.owner)


@dataclass(frozen=True)
class Resource:
    """Something in a dbt project that tests can check: a model, a seed, a snapshot or one table of a source."""

    name: str
    source: str | None = None
    package: str | None = None  # The installed dbt package that defines this table, or None if the project itself does.
    version: str | None = None
    is_latest: bool = True  # Whether `ref()` with no version means this version of the model.
    alias: str | None = None
    schema: str | None = None
    database: str | None = None

    @property
    def versioned_name(self) -> str:
        return f"{self.name}_v{self.version.replace('.', '_')}" if self.version else self.name


@dataclass(frozen=True)
class DbtTest:
    name: str  # The test's name, as `dbt test` prints it.
    origin: str
    # The kind of dbt test: a macro's name such as `unique` or `dbt_utils.recency`, FRESHNESS for a source's freshness,
    # or SINGULAR for a test that is a file of SQL.
    macro: str
    resource: Resource | None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    labels: Labels = Labels()
    description: str | None = None
    mistake: str | None = None  # An error message, if the test's declaration already shows that it cannot be imported.


@dataclass
class Project:
    resources: list[Resource] = field(default_factory=list)
    tests: list[DbtTest] = field(default_factory=list)
    adapter: str | None = None  # The project's dbt adapter, such as `snowflake`. Only a manifest says which it is.
    # The numbers of disabled tests, unit tests and constraints in the dbt project. None of these is imported, because
    # `dbt test` does not run them on a table's data. They are counted so that a note can tell the user so.
    disabled_tests: int = 0
    unit_tests: int = 0
    constraints: int = 0


def start_of_generated_name(macro: str, resource: Resource) -> str:
    """How dbt starts the name of a test that the user has not named, such as `not_null_orders_`."""
    package, _, test = macro.rpartition(".")
    version = resource.version and f"v{resource.version}"
    words = [package, resource.source and "source", test, resource.source, resource.name, version]
    return "_".join(filter(None, words)) + "_"


def freshness_test(resource: Resource, origin: str, settings: Mapping[str, Any], labels: Labels) -> list[DbtTest]:
    """Make the test for a dbt source table's freshness, from `warn_after` and `error_after` in `settings`.

    Returns a list with that one test, or an empty list if neither limit is set.
    """
    limits = {key: settings.get(key) for key in ("warn_after", "error_after")}
    unset = [key for key, age in limits.items() if not age or (isinstance(age, dict) and not any(age.values()))]
    if len(unset) == len(limits):
        return []
    arguments = {key: value for key, value in settings.items() if key not in unset and value is not None}
    name = f"source_freshness_{resource.source}_{resource.name}"
    return [DbtTest(name, origin, FRESHNESS, resource, arguments, labels=labels)]
