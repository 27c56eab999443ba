"""The classes for importing one SodaCL check: the check as written, its file's settings, and its unfinished rules."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.user_files import read_text
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.plain_queries import PlainQuery, plain_query
from airflow_dq_provider.importers.soda import templates
from airflow_dq_provider.importers.sql_text import all_of, bracketed
from airflow_dq_provider.rules.rule import Scope, Severity, table_key

# These keys of a Soda check choose its sample rows or describe it. They do not change whether it passes.
SAMPLE_KEYS = ("samples limit", "samples columns", "collect failed rows")
DESCRIPTIVE_KEYS = ("name", "identity", "attributes", *SAMPLE_KEYS)
# The keys under which a Soda check lists when it fails or warns, each with the severity of a rule made from it.
ALERTS = {"fail": Severity.CRITICAL, "warn": Severity.WARNING}


@dataclass(frozen=True)
class Draft:
    """A rule that a Soda check is being converted to. Its id, table, description and tags are added later."""

    check: str
    kwargs: dict[str, Any]
    column: str | None = None
    severity: Severity = Severity.CRITICAL
    part: str = ""  # A suffix for the rule's id, which tells apart several rules that come from one Soda check.
    query: PlainQuery | None = None  # The Soda check's own SQL query, if this rule replaces it with a built-in check.

    def in_place_of(self, query: PlainQuery) -> "Draft":
        """A copy of this rule that stands in for a Soda check's query, with the query's WHERE as `row_condition`."""
        rows = {"row_condition": query.condition} if query.condition else {}
        return replace(self, kwargs=self.kwargs | rows, query=query)

    @property
    def scope(self) -> Scope:
        """Whether the rule checks the whole table or only the run's partition.

        A Soda query that names its table reads all of that table, so the rule that replaces the query must too.
        """
        return Scope.TABLE if self.query and self.query.table != templates.EACH_DATASET else Scope.PARTITION


@dataclass(frozen=True)
class SodaFile:
    """The settings that all the checks in one SodaCL file share, such as its variables and filters."""

    path: Path
    options: ImportOptions
    variables: dict[str, str]
    # The SQL condition (`where`) of each section `filter DATASET [NAME]`, by the dataset and the filter's name.
    filters: dict[tuple[str, str], Any] = field(default_factory=dict)
    # The settings from the sections `configurations for DATASET`, such as `valid values`, by dataset and column.
    configurations: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path}: {text}.")


@dataclass(frozen=True)
class SodaCheck:
    """One check as it is written in a SodaCL file, with the section that it is in."""

    file: SodaFile
    origin: str
    line: str  # The check's first line in the SodaCL file, such as `missing_count(email) = 0`.
    config: Mapping[str, Any]  # The keys that are indented under the check's first line, such as `filter` or `warn`.
    table: str | None  # The dataset to check. It is None under a bare `checks:`, where each query names its own tables.
    filter_name: str | None = None  # The name of the section's filter, such as `daily` in `checks for orders [daily]`.
    # Soda's `attributes` (key-value labels) that the check's section sets for all its checks.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # Under `for each dataset T`, this maps the variable `T` to the dataset that is being checked.
    aliases: Mapping[str, str] = field(default_factory=dict)
    group: "SodaCheck | None" = None  # The `group by` check that this check is nested in, if there is one.
    mistake: str = ""  # An error message, if the check's YAML is malformed.

    def note(self, text: str) -> None:
        self.file.notes.append(f"{self.origin}: {text}.")

    def allow_keys(self, *keys: str) -> None:
        """Refuse the check if it has a key other than these and those that only describe it."""
        if "filter" in self.config and "filter" not in keys:
            raise Unsupported(
                "Soda Core takes no `filter` in this kind of check; use a section `filter DATASET [NAME]`"
            )
        require_known(self.config, [*keys, *DESCRIPTIVE_KEYS])

    def with_values(self, text: str) -> str:
        """The text with the `${variables}` that are known at the import filled in. Others are left for the run."""
        return templates.with_values(text, {**self.file.variables, **self.aliases})

    def filled(self, text: str) -> str:
        """The text with all its `${variables}` filled in. Raises Unsupported if one is not known at the import."""
        return templates.require_filled(self.with_values(text))

    def sql(self, given: Any, key: str) -> str:
        """Turn SQL from a Soda check into Spark SQL, with its variables filled in. `key` names it in error messages."""
        if not isinstance(given, str | bool) or not str(given).strip():
            raise Unsupported(f"{key} should be SQL; write it as text")
        text = templates.with_stand_ins(self.with_values(str(given).strip().rstrip("; \n")))
        self.file.options.require_one_meaning(text)
        text = self.file.options.spark_sql(text)
        try:
            bracketed(text)  # This raises if a bracket or a quote is not closed.
        except ValueError as error:
            raise Unsupported(f"{key}: {error}") from None
        return text

    def query(self, prefix: str) -> str | None:
        """The check's SQL query, from its key `<prefix> query` or from the file that `<prefix> sql_file` names."""
        if f"{prefix} query" in self.config:
            return self.sql(self.config[f"{prefix} query"], f"{prefix} query")
        if (key := f"{prefix} sql_file") not in self.config:
            return None
        folder = self.file.path.resolve().parent
        path = (folder / str(self.config[key]).strip().replace("\0", "")).resolve()
        # The file's text ends up in a stored rule that others can read. So a Soda check may name only a .sql file in or
        # below its own folder, and not, say, a file of passwords.
        if path.suffix.lower() != ".sql" or not path.is_relative_to(folder):
            raise Unsupported(f"{key} should be a .sql file in or below the folder of the checks; move it there")
        try:
            return self.sql(read_text(path), key)
        except UsageError as error:
            raise Unsupported(str(error)) from None

    def as_plain_query(self, query: str) -> PlainQuery | None:
        """Parse a query that only filters, groups or aggregates this check's dataset. Any other query gives None."""
        found = plain_query(query)
        return found if found and self.is_on_dataset(found) else None

    def is_on_dataset(self, query: PlainQuery) -> bool:
        return table_key(query.table) in (table_key(self.table or query.table), templates.EACH_DATASET)

    def dataset_filter(self, table: str | None, name: str | None) -> str | None:
        """The SQL condition of the section `filter <table> [<name>]`, or None if `name` is None."""
        if name is None:
            return None
        if (str(table), name) not in self.file.filters:
            raise Unsupported(f"this file has no section `filter {table} [{name}]`; add it")
        return self.sql(self.file.filters[str(table), name], f"the `where` of the filter {name}")

    def row_filter(self, *more: str | None) -> dict[str, str]:
        """The kwargs that limit a rule to the rows which the Soda check looks at, or {} if it looks at all rows.

        Their `row_condition` joins the section's filter, the check's own `filter` and any `more` conditions with AND.
        """
        own = self.sql(self.config["filter"], "filter") if "filter" in self.config else None
        condition = all_of(self.dataset_filter(self.table, self.filter_name), own, *more)
        return {"row_condition": condition} if condition else {}


def require_known(given: Collection[str], known: Collection[str]) -> None:
    if unknown := [key for key in given if key not in known]:
        raise Unsupported(f"the key {unknown[0]!r} is not known here{suggest(unknown[0], known) or '; remove it'}")


def require_mapping(given: Any, key: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not given:
        remedy = "replace its no-break space with a space" if "\xa0" in f"{given}" else "indent them"
        raise Unsupported(f"{key} should have keys under it; {remedy}")
    return given


def require_texts(given: Any, key: str) -> list[str]:
    if not isinstance(given, list) or not given or any(isinstance(each, list | dict | None) for each in given):
        raise Unsupported(f"{key} should be a list, such as [a, b], with no null in it")
    return [*map(str, given)]
