"""Importing SparkDQ configs, which are lists of mappings that each have a `check` key."""

from functools import cache
from inspect import signature
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.importers.entries import FileEntry
from airflow_dq_provider.importers.sparkdq_checks import AGGREGATE_CHECKS, ROW_CHECKS, Conversion
from airflow_dq_provider.rules.rule import Rule

_CONVERSIONS = ROW_CHECKS | AGGREGATE_CHECKS
_TEXT_KEYS = {"check_id", "column", "columns", "pattern", "limit", "required_columns", "subset_columns"}


def config_rules(entries: list[FileEntry], origin: str, table: str | None) -> list[Rule]:
    if not table:
        raise UsageError(
            f"{origin} is a SparkDQ config, which names no table. "
            f"Pass one, as in: dqctl rules import {origin} --table NAME"
        )
    return [rule for entry in entries for rule in _rules(entry, table)]


def _rules(entry: FileEntry, table: str) -> list[Rule]:
    typed = entry.as_typed()
    given = {}
    for key, value in entry.fields.items():
        parameter = key.replace("-", "_")
        given[parameter] = typed[key] if parameter in _TEXT_KEYS else value
    name, rule_id, severity = str(given.pop("check", "")), given.pop("check_id", None), given.pop("severity", None)
    row = {"rule_id": rule_id, "table_name": table, "expectation_type": name, "severity": severity}
    if name not in _CONVERSIONS:
        return [_custom_rule(entry, {**row, "kwargs": given})]
    parameters = _parameters_of(_CONVERSIONS[name])
    try:
        checks = _CONVERSIONS[name](**dict(parameters.model_validate(given)))
    except ValueError as error:
        mistakes = explain(error, parameters.model_fields) if isinstance(error, ValidationError) else [str(error)]
        return [entry.rule(row, expectation_type=f"{name}: {'; '.join(mistakes)}")]
    if name in ROW_CHECKS and str(severity or "critical").lower() == "critical":
        row["action"] = "drop"  # SparkDQ's pass_df() leaves out the rows that fail a critical row check.
    rules = []
    for suffix, (check, kwargs) in zip(("", ".not_null"), checks, strict=False):
        ours = {"expectation_type": check, "column_name": kwargs.pop("column", None), "kwargs": kwargs}
        rules.append(entry.rule({**row, **ours, "rule_id": rule_id and f"{rule_id}{suffix}"}))
    return rules


def _custom_rule(entry: FileEntry, row: dict[str, Any]) -> Rule:
    """The rule for a check that is not built into SparkDQ. It is valid if a custom check has the same name."""
    name = row["expectation_type"]
    if name in registered_checks():
        return entry.rule(row)
    remedy = suggest(name, _CONVERSIONS) or "; register it here as a check of your own"
    return entry.rule(row, expectation_type=f"SparkDQ has no check {name!r}{remedy}")


@cache
def _parameters_of(conversion: Conversion) -> type[BaseModel]:
    """A Pydantic model of the conversion's signature, which validates the parameters of a SparkDQ check."""
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in signature(conversion).parameters.items()
    }
    return create_model("Parameters", __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
