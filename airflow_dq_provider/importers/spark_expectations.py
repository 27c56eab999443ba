"""Importing Spark Expectations rules, from rows of its rule table or from its YAML and JSON files."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ValidationError

from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.importers import spark_expectations_sql as sql
from airflow_dq_provider.importers.entries import Check, FileEntry, listed_entries, with_id_prefix
from airflow_dq_provider.rules.rule import AnyCase, ControlRow, Rule, Severity, Stage, filled_cells, table_key


class _Row(ControlRow):
    product_id: str | None = None
    table_name: str
    rule_type: Annotated[Literal["row_dq", "agg_dq", "query_dq"], AnyCase]
    rule: str
    column_name: str | None = None
    expectation: str
    action_if_failed: Annotated[Literal["ignore", "drop", "fail"], AnyCase] = "ignore"
    tag: str | None = None
    description: str | None = None
    enable_for_source_dq_validation: bool = True
    enable_for_target_dq_validation: bool = True
    is_active: bool = True
    enable_error_drop_alert: bool = False
    query_dq_delimiter: str = "@"
    priority: str | None = None
    # These columns are accepted and ignored: they affect only Spark Expectations' own notifications and reports.
    error_drop_threshold: Any = None
    enable_querydq_custom_output: Any = None
    id_hash: Any = None
    expectation_hash: Any = None

    @property
    def severity(self) -> Severity:
        if self.action_if_failed == "fail":
            return Severity.CRITICAL
        return Severity.WARNING if self.action_if_failed == "drop" or self.enable_error_drop_alert else Severity.INFO

    @property
    def stages(self) -> list[Stage]:
        if self.rule_type == "row_dq":
            return [Stage.SOURCE]
        flags = {Stage.SOURCE: self.enable_for_source_dq_validation, Stage.OUTPUT: self.enable_for_target_dq_validation}
        return [stage for stage, enabled in flags.items() if enabled]


COLUMNS = frozenset(_Row.model_fields)


def document_entries(document: Mapping[str, Any], origin: str, variables: Mapping[str, str]) -> list[FileEntry]:
    """The rules in a Spark Expectations YAML or JSON file, each filled in with the values that the file shares.

    Those values are the file's top-level keys, its `defaults`, and the environment under `dq_env` that the user chose
    with `--var env=NAME`.
    """
    shared = FileEntry(origin, document).as_typed(but=["rules"])
    rules, defaults, environments = shared.pop("rules", None), shared.pop("defaults", None), shared.pop("dq_env", None)
    chosen = None
    if isinstance(environments, Mapping):
        name = variables.get("env", "")
        chosen = {key.lower(): value for key, value in environments.items()}.get(name.lower())
        if chosen is None:
            raise UsageError(f"{origin} has a dq_env. Choose one with --var env=NAME{suggest(name, environments)}")
    if not all(isinstance(part, Mapping | None) for part in (defaults, environments, chosen)):
        raise UsageError(f"{origin}: defaults, dq_env and each environment should be mappings.")
    shared |= {**(defaults or {}), **(chosen or {})}
    return [
        FileEntry(rule.origin, shared | rule.as_typed(), rule.faults) for rule in listed_entries(rules, origin, "rule")
    ]


def table_rules(entries: list[FileEntry], table: str | None, variables: Mapping[str, str]) -> list[Rule]:
    """Convert the entries of a Spark Expectations rule table or file into this package's rules.

    A Spark Expectations rule name is unique only within a product and table. So if several products or tables use one
    name, each rule's id gets its product or table as a prefix.
    """
    converted = [
        (str(entry.fields.get("product_id", "")), rule) for entry in entries for rule in _rules(entry, table, variables)
    ]
    scopes: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for product, rule in converted:
        scopes[rule.rule_id].add((product, rule.table_name))
    rules = []
    for product, rule in converted:
        products, tables = map(set, zip(*scopes[rule.rule_id], strict=True))
        parts = [product] * (len(products) > 1) + [rule.table_name] * (len(tables) > 1)
        rules.append(with_id_prefix(rule, parts) if rule.rule_id and parts else rule)
    return rules


def _rules(entry: FileEntry, table: str | None, variables: Mapping[str, str]) -> list[Rule]:
    # When a rule table is exported as text, its empty cells may be written as `null`. Such cells count as empty.
    cells = {key: cell for key, cell in filled_cells(entry.as_typed()).items() if cell not in ("null", "NULL")}
    cells = {"table_name": table, **cells}
    try:
        return [entry.rule(row) for row in _rule_rows(_Row.model_validate(cells), variables)]
    except ValueError as error:
        mistakes = explain(error, COLUMNS) if isinstance(error, ValidationError) else [str(error)]
        known = {"rule_id": cells.get("rule"), "table_name": cells["table_name"] or "?"}
        return [entry.rule(known, expectation_type="; ".join(mistakes))]


def _rule_rows(row: _Row, variables: Mapping[str, str]) -> list[dict[str, Any]]:
    drops = row.action_if_failed == "drop"
    if drops and row.rule_type != "row_dq":
        raise ValueError("only a row_dq rule can drop rows; set action_if_failed to fail or ignore")
    name, table = sql.with_variables(row.rule, variables), sql.with_variables(row.table_name, variables)
    labels = {"product": row.product_id and sql.with_variables(row.product_id, variables), "priority": row.priority}
    shared = {
        "table_name": table,
        "severity": row.severity,
        "action": "drop" if drops else "report",
        "enabled": row.is_active and bool(row.stages),
        "description": row.description,
        "tags": [*filter(None, [row.tag]), *(f"{key}:{label}" for key, label in labels.items() if label)],
    }
    rows: list[dict[str, Any]] = []
    for stage in row.stages or [Stage.SOURCE]:
        check, kwargs = _check(row, table, stage, variables)
        of_stage = {"rule_id": f"{name}.{stage}" if rows else name, "stage": stage, "expectation_type": check}
        rows.append(
            {**shared, **of_stage, "kwargs": kwargs, "column_name": row.column_name if "expression" in kwargs else None}
        )
    return rows


def _check(row: _Row, table: str, stage: Stage, variables: Mapping[str, str]) -> Check:
    # The table names that, in a Spark Expectations rule's SQL, mean the rows being checked. One is `<table>_view`, its
    # name for the rows left after bad rows are dropped. The table's own name counts too if the rule checks the source.
    batch_names = {
        table_key(f"{table.rpartition('.')[2]}_view"),
        *([table_key(table)] if stage == Stage.SOURCE else []),
    }
    if row.rule_type == "query_dq":
        return sql.query_check(row.expectation, row.query_dq_delimiter, variables, batch_names)
    expectation = sql.with_variables(row.expectation, variables)
    if row.rule_type == "agg_dq":
        return sql.aggregate_check(expectation, batch_names)
    return sql.row_check(expectation, batch_names, drops=row.action_if_failed == "drop")
