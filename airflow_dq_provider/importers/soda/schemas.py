"""Converting Soda's check `schema`, whose conditions, such as `when wrong column type`, become separate rules."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dialects import spark_types
from airflow_dq_provider.importers.soda.check import (
    ALERTS,
    Draft,
    SodaCheck,
    require_known,
    require_mapping,
    require_texts,
)
from airflow_dq_provider.rules.monitors import MONITOR_CHECK, Monitor

_REQUIRED, _FORBIDDEN = "when required column missing", "when forbidden column present"
_TYPES, _INDEXES = "when wrong column type", "when wrong column index"
_MISMATCHING, _OPTIONAL = "when mismatching columns", "with optional columns"
_CHANGES = "when schema changes"
_KINDS_OF_CHANGE = {
    "column add": "added",
    "column delete": "removed",
    "column type change": "retyped",
    "column index change": "moved",
}


def schema_check(check: SodaCheck, _: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys(*ALERTS)
    alerts = alerts_of(check, [_REQUIRED, _FORBIDDEN, _TYPES, _INDEXES, _MISMATCHING, _OPTIONAL, _CHANGES])
    for alert, validations in alerts.items():
        for part, name, column, kwargs in _rules(check, validations):
            yield Draft(name, kwargs | {"exact_case": True}, column, ALERTS[alert], f"{alert}.{part}")
        if _CHANGES in validations:
            kwargs = {"monitor": Monitor.SCHEMA.value, "changes": _changes(validations[_CHANGES])}
            yield Draft(MONITOR_CHECK, kwargs, None, ALERTS[alert], f"{alert}.changes")


def _changes(given: Any) -> list[str]:
    listed = [*_KINDS_OF_CHANGE] if given == "any" else require_texts(given, _CHANGES)
    require_known(listed, _KINDS_OF_CHANGE)
    return [_KINDS_OF_CHANGE[each] for each in listed]


def alerts_of(check: SodaCheck, known: list[str]) -> dict[str, Mapping[str, Any]]:
    """The conditions of a Soda check, such as `when required column missing`, under `fail` and under `warn`."""
    alerts = {key: require_mapping(check.config[key], key) for key in ALERTS if key in check.config}
    if not alerts:
        raise Unsupported("it has neither `fail` nor `warn`; add one")
    for validations in alerts.values():
        require_known(validations, known)
    return alerts


def _rules(check: SodaCheck, given: Mapping[str, Any]) -> Iterator[tuple[str, str, str | None, dict[str, Any]]]:
    """Convert the conditions of a Soda `schema` check, such as `when wrong column type`, into rules.

    Each rule is yielded as a tuple: the suffix of its id, its check's name, its column and its kwargs.
    """
    required = require_texts(given[_REQUIRED], _REQUIRED) if _REQUIRED in given else []
    if _OPTIONAL in given and _MISMATCHING not in given:
        raise Unsupported(f"`{_OPTIONAL}` is only for `{_MISMATCHING}`; remove it")
    if _MISMATCHING in given:
        # Under `when mismatching columns`, Soda does not report a column as extra if the check also lists it as
        # required.
        columns = dict.fromkeys(required) | _types(check, given, _MISMATCHING)
        optional = {"optional": require_texts(given[_OPTIONAL], _OPTIONAL)} if given.get(_OPTIONAL) else {}
        yield "columns", "expect_table_schema_to_match", None, {"columns": columns, **optional}
    elif required:
        yield "required", "expect_table_columns_to_match_set", None, {"column_set": required, "exact_match": False}
    if _TYPES in given:
        kwargs = {"columns": _types(check, given, _TYPES), "exact_match": False}
        yield "types", "expect_table_schema_to_match", None, kwargs
    if _FORBIDDEN in given:
        # Soda matches a forbidden name against the start of a column's name, so `ssn` also forbids `ssn_hash`.
        names = [
            name.replace(".*", "*").replace("%", "*").rstrip("*") + "*"
            for name in require_texts(given[_FORBIDDEN], _FORBIDDEN)
        ]
        if regex := next((name for name in names if re.search(r"[\\^$|?+()\[\]{}]", name)), None):
            raise Unsupported(f"Soda reads the name {regex[:-1]!r} as a regex; use only the wildcards % and *")
        yield "forbidden", "expect_table_columns_to_not_be_named", None, {"names": names}
    for name, index in require_mapping(given[_INDEXES], _INDEXES).items() if _INDEXES in given else ():
        yield f"index.{name}", "expect_column_to_exist", name, {"column_index": index}


def _types(check: SodaCheck, given: Mapping[str, Any], key: str) -> dict[str, Any]:
    dialect = check.file.options.dialect
    return {
        name: named and _spark_type(str(named), dialect) for name, named in require_mapping(given[key], key).items()
    }


def _spark_type(written: str, dialect: str | None) -> str | list[str]:
    if not (types := spark_types(written, dialect)):
        raise Unsupported(f"Spark has no type {written!r}; name the type that Spark reads the column as")
    return types if types[1:] else types[0]
