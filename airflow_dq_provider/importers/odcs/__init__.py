"""Importing contracts of the Open Data Contract Standard (ODCS), versions 3.0 to 3.2."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.limits import require_few_enough_rules
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions, Unsupported
from airflow_dq_provider.importers.entries import FileEntry
from airflow_dq_provider.importers.odcs import extensions
from airflow_dq_provider.importers.odcs.clauses import Clause, NothingToRun, Row, unknown_keys
from airflow_dq_provider.importers.odcs.contract import VARIABLE, Element, Part, tables_of, with_variables
from airflow_dq_provider.importers.odcs.embedded_soda import soda_rules
from airflow_dq_provider.importers.odcs.properties import keyword_clauses
from airflow_dq_provider.importers.odcs.quality import quality_clauses
from airflow_dq_provider.importers.odcs.queries import PLACEHOLDERS
from airflow_dq_provider.importers.odcs.references import relationship_clauses
from airflow_dq_provider.importers.odcs.service_levels import service_level_clauses
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule

_VERSIONS = ("3.0", "3.1", "3.2")
_KEYS = (
    "apiVersion kind id name version status tenant tags domain dataProduct description context servers schema support "
    "price team roles slaDefaultElement slaProperties authoritativeDefinitions customProperties contractCreatedTs "
    "$schema"
)


def recognises(document: Mapping[Any, Any]) -> bool:
    return document.get("kind") == "DataContract" or {"apiVersion", "schema"} <= document.keys()


def convert(document: Mapping[Any, Any], origin: str, options: ImportOptions) -> Conversion:
    contract = Part(document, origin)
    custom, clauses, owner = contract.custom_properties, clauses_of(contract, options), owner_of(contract)
    conversion = Conversion(
        levels=[FileEntry(each.origin, each.fields) for each in custom.parts(extensions.LEVELS)],
        tables=[FileEntry(each.origin, each.fields) for each in custom.parts(extensions.TABLES)],
        notes=[*_unused_entries(clauses)],
    )
    for clause in clauses:
        if (overridden := extensions.overridden_fields(clause)) is None:
            continue
        if embedded := soda_rules(clause, owner, options):
            for rule in embedded.rules:
                conversion.add_rule(rule)
            conversion.notes += embedded.notes
            continue
        with conversion.converting(clause.part.origin, clause.rule_id, clause.element.table):
            try:
                row = rule_row(clause, owner, options) | overridden
            except NothingToRun as reason:
                conversion.notes.append(f"{clause.part.origin}: {clause.rule_id!r}: {reason}.")
            else:
                conversion.add_rule(Rule.from_row(row, clause.part.origin))
    conversion.rules += [Rule.from_row(rule.fields, rule.origin) for rule in custom.parts(extensions.RULE_SETS)]
    if any("physicalType" in clause.spec for clause in clauses):
        conversion.notes.append(f"{origin}: a physicalType is checked by its family, so INT also passes for BIGINT.")
    if not conversion.rules:
        conversion.notes.append(f"{origin}: the contract promises nothing that a rule could check.")
    return conversion


def clauses_of(contract: Part, options: ImportOptions) -> list[Clause]:
    """Collect each requirement of an ODCS contract, such as `required: true` on a column."""
    clauses = [*_clauses(contract, options)]
    require_few_enough_rules(len(clauses), contract.file)
    return clauses


def _clauses(contract: Part, options: ImportOptions) -> Iterator[Clause]:
    version = (contract.text("apiVersion") or _VERSIONS[-1]).lower().removeprefix("v")
    if ".".join(version.split(".")[:2]) not in _VERSIONS:
        raise UsageError(
            f"{contract.file} is a contract of ODCS {version}, and only 3.0 to 3.2 can be imported. Convert it first."
        )
    tables = tables_of(contract, options.variables)
    whole_contract = Element(contract, "contract", contract, tuple(contract.texts("tags")))
    yield from unknown_keys(whole_contract, contract, _KEYS.split())
    for element in (each for table in tables for each in table.walk()):
        yield from keyword_clauses(element, version)
        yield from relationship_clauses(element, tables)
        yield from quality_clauses(element, options)
    yield from service_level_clauses(whole_contract, tables)


def rule_row(clause: Clause, owner: str | None, options: ImportOptions) -> Row:
    """Convert one requirement of an ODCS contract, such as `required: true` on a column, into the fields of a rule.

    Raises Unsupported if no rule can mean the same, and NothingToRun if the clause is only prose or advice.
    """
    element = clause.element
    # The contract's `${variables}` are filled in everywhere except in a custom rule's `implementation`. That is written
    # for another engine, which has its own meaning for `${...}`.
    spec = {key: each if key == "implementation" else _filled(each, options) for key, each in clause.spec.items()}
    rule_id = shortened(clause.rule_id, MAX_NAME_LENGTH)
    row = {"rule_id": rule_id, "table_name": element.table, "column_name": element.column, "owner": owner}
    tags = [*dict.fromkeys(clause.descriptive_fields.get("tags", element.tags))]
    return row | clause.descriptive_fields | {"tags": tags} | clause.convert(element, spec)


def _unused_entries(clauses: Collection[Clause]) -> Iterator[str]:
    """Yield a note for the user about each entry of `dqRuleFields` that no longer matches anything in the contract.

    `dqRuleFields` is the custom property in which an exported contract keeps rule fields that ODCS lacks, such as
    `rule_level`. An entry is left behind if someone renames or removes the column or quality rule that it belongs to.
    """
    used = {(clause.element.table_part, extensions.entry_name(clause)) for clause in clauses}
    for table in dict.fromkeys(clause.element.table_part for clause in clauses):
        entries = extensions.entries_of(table)
        for name in (name for name in entries.fields if (table, name) not in used):
            yield f"{entries.origin}: {extensions.RULE_FIELDS} names {name!r}, which its object does not have."


def _filled(value: Any, options: ImportOptions) -> Any:
    if isinstance(value, Mapping):
        return {key: _filled(each, options) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, options) for each in value]
    if not isinstance(value, str):
        return value
    text = with_variables(value, {name: each for name, each in options.variables.items() if name not in PLACEHOLDERS})
    if unset := [found["name"] for found in VARIABLE.finditer(text) if found["name"] not in PLACEHOLDERS]:
        raise Unsupported(f"${{{unset[0]}}} is not set; pass --var {unset[0]}=VALUE")
    return text


def owner_of(contract: Part) -> str | None:
    """The owner for a contract's rules: the name of its `team`, or else a current member whose role is owner.

    In ODCS 3.0, `team` is just a list of members, and has no name.
    """
    is_list = isinstance(contract.fields.get("team"), list)
    members = contract.parts("team") if is_list else contract.part("team").parts("members")
    owners = (
        member.text("username")
        for member in members
        if "owner" in (member.text("role") or "").lower() and not member.text("dateOut")
    )
    return (None if is_list else contract.part("team").text("name")) or next(owners, None)
