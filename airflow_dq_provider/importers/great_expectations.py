"""Importing Great Expectations suites, as versions 0.18 and 1.x save them."""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.importers.entries import FileEntry, listed_entries
from airflow_dq_provider.rules.rule import Rule

_BOOKKEEPING = {"id", "ge_cloud_id", "rendered_content", "expectation_context", "success_on_last_run"}
_KWARGS_WITHOUT_EFFECT = {"allow_cross_type_comparisons", "include_config", "output_strftime_format", "profiler_config"}
# Great Expectations' kwarg `parse_strings_as_datetimes` is dropped on import. That is safe only for these checks, which
# parse a text column as dates by themselves when their bounds are dates.
_DATE_PARSING_CHECKS = {f"expect_column_{subject}_to_be_between" for subject in ("values", "min", "max")}


def suite_rules(suite: Mapping[str, Any], origin: str, table: str | None) -> list[Rule]:
    name = suite.get("expectation_suite_name") or suite.get("name")
    shared = {"table_name": table or name, "tags": [f"suite:{name}"] if name else []}
    parameters = suite.get("evaluation_parameters") or suite.get("suite_parameters")
    entries = listed_entries(suite["expectations"], origin, "expectation")
    return [_rule(entry, shared, parameters if isinstance(parameters, Mapping) else {}) for entry in entries]


def _rule(entry: FileEntry, shared: Mapping[str, Any], parameters: Mapping[str, Any]) -> Rule:
    row = {key: value for key, value in entry.fields.items() if key not in _BOOKKEEPING}
    row = {**shared, "expectation_type": row.pop("type", None), **row}
    remarks = {key: remark for key in ("meta", "notes") if (remark := row.pop(key, None))}
    faults = {} if row["table_name"] else {"table_name": "the suite has no name; name its table with --table NAME"}
    given = row.get("kwargs") or {}
    if not isinstance(given, Mapping):
        return entry.rule(row, **faults)
    kwargs = {
        key: _with_parameter_values(value, parameters)
        for key, value in given.items()
        if key not in _KWARGS_WITHOUT_EFFECT
    }
    if kwargs.pop("auto", None):
        faults["auto"] = "auto: bounds are not estimated from the data; write them down and remove `auto`"
    if kwargs.pop("parse_strings_as_datetimes", None) and str(row["expectation_type"]) not in _DATE_PARSING_CHECKS:
        faults["parse_strings_as_datetimes"] = (
            "parse_strings_as_datetimes: this check would compare the text itself; "
            "give the column a date type in the source's schema, and remove the key"
        )
    if kwargs.get("condition_parser") == "pandas":
        del kwargs["condition_parser"]
        if kwargs.get("row_condition"):
            faults["row_condition"] = (
                "row_condition: pandas reads nulls, & and | otherwise than Spark; "
                "write it in Spark SQL, and set condition_parser to spark"
            )
    if isinstance(column := kwargs.get("column"), str) and column == column.strip():
        row["column_name"] = kwargs.pop("column")
    for key in kwargs.keys() & {"severity", "description"}:
        row.setdefault(key, kwargs.pop(key))
    return entry.rule({**row, "kwargs": kwargs | remarks}, **faults)


def _with_parameter_values(value: Any, parameters: Mapping[str, Any]) -> Any:
    """Fill a kwarg of the form `{"$PARAMETER": ...}` with the parameter values saved in a Great Expectations suite.

    A parameter that the suite has no value for stays in place, so that `--var` can give it when the rule runs. Any
    other kwarg is returned unchanged.
    """
    if not isinstance(value, Mapping) or not isinstance(text := value.get("$PARAMETER"), str):
        return value
    if text in parameters:
        return parameters[text]

    def filled(word: re.Match[str]) -> str:
        known = parameters.get(word[0])
        return word[0] if known is None else repr(known) if isinstance(known, str) else f"({known})"

    names = r"""'[^']*'|"[^"]*"|\b[A-Za-z_]\w*\b(?!\s*[=(])"""
    return value.get(f"$PARAMETER.{text}", {"$PARAMETER": re.sub(names, filled, text)})
