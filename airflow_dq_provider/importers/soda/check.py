"""One check of a SodaCL file with what its section gives it, and the drafts of the rules that it becomes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.user_files import read_text
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.plain_queries import PlainQuery, plain_query
from airflow_dq_provider.importers.soda import templates
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.rules.rule import Scope, Severity, table_key

# These keys label a check or choose its samples, and have no part in its verdict.
SAMPLE_KEYS = ("samples limit", "samples columns", "collect failed rows")
LABELS = ("name", "identity", "attributes", *SAMPLE_KEYS)
ALERTS = {"fail": Severity.CRITICAL, "warn": Severity.WARNING}


@dataclass(frozen=True)
class Draft:
    """A rule without its id, table and labels."""

    check: str
    kwargs: dict[str, Any]
    column: str | None = None
    severity: Severity = Severity.CRITICAL
    part: str = ""  # The end of the rule's id, for a SodaCL check that becomes several rules.
    query: PlainQuery | None = None  # The query that the rule replaces.

    def in_place_of(self, query: PlainQuery) -> "Draft":
        """The rule on only those rows that the query's WHERE keeps."""
        rows = {"row_condition": query.condition} if query.condition else {}
        return replace(self, kwargs=self.kwargs | rows, query=query)

    @property
    def scope(self) -> Scope:
        """A query that names its table reads every partition, and so must the rule that replaces it."""
        return Scope.TABLE if self.query and self.query.table != templates.EACH_DATASET else Scope.PARTITION


@dataclass(frozen=True)
class SodaFile:
    """What all the checks of a file share."""

    path: Path
    options: ImportOptions
    variables: dict[str, str]
    filters: dict[tuple[str, str], Any] = field(default_factory=dict)  # Each `where`, by dataset and filter name.
    # The missing and valid settings of `configurations for`, by dataset and column.
    configurations: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path}: {text}.")


@dataclass(frozen=True)
class Check:
    file: SodaFile
    origin: str
    line: str  # Such as `missing_count(email) = 0`.
    config: Mapping[str, Any]  # The keys under the line.
    table: str | None  # None in the section `checks`, whose queries name their own tables.
    filter_name: str | None = None  # The `daily` of `checks for orders [daily]`.
    attributes: Mapping[str, Any] = field(default_factory=dict)  # Those that the section gives all its checks.
    aliases: Mapping[str, str] = field(default_factory=dict)  # The dataset that `T` is in `for each dataset T`.
    group: "Check | None" = None  # The `group by` check under which this one stands.
    mistake: str = ""  # What is wrong with the check's YAML.

    def note(self, text: str) -> None:
        self.file.notes.append(f"{self.origin}: {text}.")

    def allow_keys(self, *keys: str) -> None:
        if "filter" in self.config and "filter" not in keys:
            raise Unsupported(
                "Soda Core takes no `filter` in this kind of check; use a section `filter DATASET [NAME]`"
            )
        require_known(self.config, [*keys, *LABELS])

    def with_values(self, text: str) -> str:
        return templates.with_values(text, {**self.file.variables, **self.aliases})

    def filled(self, text: str) -> str:
        return templates.require_filled(self.with_values(text))

    def sql(self, given: Any, key: str) -> str:
        """The SQL that the file has under `key`, as Spark SQL."""
        if not isinstance(given, str | bool) or not str(given).strip():
            raise Unsupported(f"{key} should be SQL; write it as text")
        text = templates.with_stand_ins(self.with_values(str(given).strip().rstrip("; \n")))
        self.file.options.require_one_meaning(text)
        return self.file.options.spark_sql(text)

    def query(self, prefix: str) -> str | None:
        """The query under the key `<prefix> query`, or in the file that `<prefix> sql_file` names."""
        if f"{prefix} query" in self.config:
            return self.sql(self.config[f"{prefix} query"], f"{prefix} query")
        if (key := f"{prefix} sql_file") not in self.config:
            return None
        folder = self.file.path.resolve().parent
        path = (folder / str(self.config[key]).strip().replace("\0", "")).resolve()
        # The file's text is stored in the rule, so a check must not be able to name just any file of this machine.
        if path.suffix.lower() != ".sql" or not path.is_relative_to(folder):
            raise Unsupported(f"{key} should be a .sql file in or below the folder of the checks; move it there")
        try:
            return self.sql(read_text(path), key)
        except UsageError as error:
            raise Unsupported(str(error)) from None

    def plain(self, query: str) -> PlainQuery | None:
        """The parts of a query that only filters or aggregates this check's dataset, or None for any other query."""
        found = plain_query(query)
        return found if found and self.is_on_dataset(found) else None

    def is_on_dataset(self, query: PlainQuery) -> bool:
        return table_key(query.table) in (table_key(self.table or query.table), templates.EACH_DATASET)

    def dataset_filter(self, table: str | None, name: str | None) -> str | None:
        if name is None:
            return None
        if (str(table), name) not in self.file.filters:
            raise Unsupported(f"this file has no section `filter {table} [{name}]`; add it")
        return self.sql(self.file.filters[str(table), name], f"the `where` of the filter {name}")

    def rows(self, *more: str | None) -> dict[str, str]:
        """The kwarg `row_condition`, from the section's filter, the check's own filter and any `more` conditions."""
        own = self.sql(self.config["filter"], "filter") if "filter" in self.config else None
        conditions = [each for each in (self.dataset_filter(self.table, self.filter_name), own, *more) if each]
        if len(conditions) > 1:
            return {"row_condition": " AND ".join(map(operand, conditions))}
        return {"row_condition": conditions[0]} if conditions else {}


def operand(sql: str) -> str:
    try:
        return bracketed(sql)
    except ValueError as error:
        raise Unsupported(str(error)) from None


def require_known(given: Collection[str], known: Collection[str]) -> None:
    if unknown := [key for key in given if key not in known]:
        raise Unsupported(f"the key {unknown[0]!r} is not known here{suggest(unknown[0], known) or '; remove it'}")


def mapping(given: Any, key: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not given:
        remedy = "replace its no-break space with a space" if "\xa0" in f"{given}" else "indent them"
        raise Unsupported(f"{key} should have keys under it; {remedy}")
    return given


def texts(given: Any, key: str) -> list[str]:
    if not isinstance(given, list) or not given or any(isinstance(each, list | dict | None) for each in given):
        raise Unsupported(f"{key} should be a list, such as [a, b], with no null in it")
    return [*map(str, given)]
