"""Writing rules as an ODCS contract that imports as the same rules.

A rule is written in the standard's own words where they mean the same, and otherwise as a custom rule. The draft is
then imported, and whatever differs from the original rule, such as its level, is kept in `customProperties`.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.odcs import clauses_of, extensions, owner_of, rule_row
from airflow_dq_provider.importers.odcs.clauses import NothingToRun, Row
from airflow_dq_provider.importers.odcs.contract import Part
from airflow_dq_provider.importers.odcs.promises import (
    PLAIN_NAME,
    ForeignKey,
    Keywords,
    Latency,
    Promise,
    Quality,
    column_of,
    possible_types,
    promises_of,
    stated_types,
)
from airflow_dq_provider.importers.odcs.quality import OUR_ENGINE, RUNBOOK
from airflow_dq_provider.rules.rule import Rule, Severity

_HEAD = {
    "apiVersion": "v3.1.0",
    "kind": "DataContract",
    "id": "data-quality-rules",
    "version": "1.0.0",
    "status": "active",
}
# A custom rule's implementation leaves out these fields of the rule, since the contract has keys for them.
_IN_THE_CONTRACT = {"rule_id", "table_name", "severity", "description", "owner", "tags", "runbook_url", "origin"}
# The type that a column gets if no rule states one, by the types on which all of the column's rules make sense.
_IMPLIED_TYPES = {
    frozenset({"number", "integer"}): "number",
    frozenset({"string"}): "string",
    frozenset({"string", "array"}): "string",
    frozenset({"array"}): "array",
}
_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}


def contract_of(rules: Sequence[Rule], levels: list[Row], tables: list[Row]) -> Row:
    """The contract as plain JSON values. `levels` and `tables` are the rows of the other control tables."""
    promises = {rule.rule_id: promises_of(rule) for rule in rules if not rule.rule_set}
    contract, unstated = _settled(_Draft(rules, promises))
    if unstated:
        contract, _ = _settled(_Draft(rules, promises | {rule_id: [] for rule_id in unstated}))
    rule_sets = [rule.model_dump(exclude_defaults=True, exclude={"origin"}) for rule in rules if rule.rule_set]
    ours = {extensions.RULE_SETS: rule_sets, extensions.LEVELS: levels, extensions.TABLES: tables}
    return _as_read(contract | _custom_properties(ours))


def _as_read(contract: Row) -> Row:
    """A copy of the contract in which each value has the type that it will have when the written file is read."""
    return dict(exact_json.loads(exact_json.dumps(contract)))


def _custom_properties(values: Row) -> Row:
    listed = [{"property": name, "value": value} for name, value in values.items() if value]
    return {"customProperties": listed} if listed else {}


def _stable_id(name: str) -> str:
    """The name as an `id`, in which ODCS allows only letters, digits, `_` and `-`."""
    allowed = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return name if allowed == name else f"{allowed[:200]}-{exact_json.digest(name, 6)}"


class _Table:
    """An object of the schema. A column is one of its properties only if the rules tell the column's type.

    The schema of ODCS 3.2 refuses a property without a logicalType, and a guessed type would be a false promise.
    """

    def __init__(self, name: str, types: dict[str, str]) -> None:
        self.object: Row = {"name": name, "logicalType": "object"}
        self.properties: dict[str, Row] = {}
        self.rules: dict[str, Rule] = {}  # By the name that the rule's clause has in dqRuleFields.
        for column in sorted(types):
            self._add_property(column, {"logicalType": types[column]})

    def _add_property(self, column: str, fields: Row) -> None:
        outer, _, name = column.rpartition(".")
        if column.endswith("[]"):
            if (array := self.properties.get(column.removesuffix("[]"), {})).get("logicalType") == "array":
                self.properties[column] = array["items"] = fields
            return
        holder = self.properties.get(outer, {}) if outer else self.object
        if holder.get("logicalType") == "object" and name == name.strip() != "" and not re.search(r"[`\[\]]", name):
            self.properties[column] = {"name": name, **fields}
            holder.setdefault("properties", []).append(self.properties[column])

    def claim(self, entry_name: str, rule: Rule) -> bool:
        """Reserve a clause for the rule, unless another rule has it. A column has only one `pattern`, for example."""
        return self.rules.setdefault(entry_name, rule) is rule

    def reference(self, column: str) -> str:
        """The text by which a relationship names one of the table's own columns."""
        if all(map(PLAIN_NAME.fullmatch, (self.object["name"], column))):
            return f"{self.object['name']}.{column}"
        self.object["id"], self.properties[column]["id"] = _stable_id(self.object["name"]), _stable_id(column)
        return f"schema/{self.object['id']}/properties/{self.properties[column]['id']}"


class _Draft:
    """A contract in which each rule has a clause, and which has no customProperties yet."""

    def __init__(self, rules: Sequence[Rule], promises: dict[str, list[Promise]]) -> None:
        rules = [rule for rule in rules if not rule.rule_set]
        self.tables = {name: _Table(name, types) for name, types in _types_by_table(rules, promises).items()}
        self.service_levels: list[Row] = []
        for rule in rules:
            if not any(self._states(rule, promise) for promise in promises[rule.rule_id]):
                fields = rule.model_dump(exclude_defaults=True, exclude=_IN_THE_CONTRACT)
                words = {"type": "custom", "engine": OUR_ENGINE, "implementation": fields}
                self._states(rule, Quality(words, rule.column_name in self.tables[rule.table_name].properties))
        self.owners = {rule.owner for rule in rules}

    def contract(self) -> Row:
        team = {"team": {"name": owner}} if len(self.owners) == 1 and (owner := next(iter(self.owners))) else {}
        levels = {"slaProperties": self.service_levels} if self.service_levels else {}
        schema = [table.object for table in self.tables.values()]
        return _as_read(_HEAD | team | {"schema": schema} | levels)

    def _states(self, rule: Rule, promise: Promise) -> bool:
        """Write the promise into the contract, or return False if the contract has no place for it."""
        table, column = self.tables[rule.table_name], column_of(rule) or ""
        own = table.properties.get(column)
        match promise:
            case Quality(words, is_of_property):
                holder = own if is_of_property else table.object
                if (
                    holder is None
                    or _repeats_a_metric(holder, words)
                    or not table.claim(_stable_id(rule.rule_id), rule)
                ):
                    return False
                holder.setdefault("quality", []).append({"id": _stable_id(rule.rule_id), **words, **_remarks(rule)})
            case _ if rule.severity is not Severity.CRITICAL:
                return False
            case Keywords(name, fields, options, types):
                if not own or (types and own["logicalType"] not in types) or not table.claim(f"{column}.{name}", rule):
                    return False
                own |= fields | ({"logicalTypeOptions": own.get("logicalTypeOptions", {}) | options} if options else {})
                own |= {key: own.pop(key) for key in ("quality", "properties", "items") if key in own}  # These go last.
            case Latency(seconds):
                if not PLAIN_NAME.fullmatch(column) or not table.claim(f"{column}.latency", rule):
                    return False
                unit = next(unit for unit, length in _UNITS.items() if not seconds % length)
                level = {"property": "latency", "value": seconds // _UNITS[unit], "unit": unit}
                self.service_levels.append(level | {"element": f"{rule.table_name}.{column}"})
            case ForeignKey():
                return self._relates(table, rule, promise)
        return True

    def _relates(self, table: _Table, rule: Rule, key: ForeignKey) -> bool:
        other = self.tables.get(key.other_table)
        if not (other and _are_columns(key.columns, table) and _are_columns(key.other_columns, other)):
            return False
        to, is_single = [*map(other.reference, key.other_columns)], len(key.columns) == 1
        if not table.claim(f"{key.columns[0] if is_single else ''}.references.{'+'.join(to)}", rule):
            return False
        holder = table.properties[key.columns[0]] if is_single else table.object
        ends = {"to": to[0]} if is_single else {"from": [*map(table.reference, key.columns)], "to": to}
        holder.setdefault("relationships", []).append({"type": "foreignKey", **ends})
        return True


def _repeats_a_metric(holder: Row, words: Row) -> bool:
    """Whether a property or object has a rule with this metric already. datacontract-cli cannot run a second one."""
    return "metric" in words and any(each.get("metric") == words["metric"] for each in holder.get("quality", []))


def _are_columns(names: Collection[str], table: _Table) -> bool:
    return all(name in table.properties and not re.search(r"[.\[]", name) for name in names)


def _types_by_table(rules: Sequence[Rule], promises: dict[str, list[Promise]]) -> dict[str, dict[str, str]]:
    """For each table, the logical types that the rules give its columns. A stated type wins over an implied one."""
    possible: dict[tuple[str, str], set[str]] = {}
    for rule in rules:
        for column, types in possible_types(rule, promises[rule.rule_id]).items():
            possible[rule.table_name, column] = possible.get((rule.table_name, column), types) & types
    by_table: dict[str, dict[str, str]] = {rule.table_name: {} for rule in rules}
    for (table, column), types in possible.items():
        if implied := _IMPLIED_TYPES.get(frozenset(types)):
            by_table[table][column] = implied
    for rule in reversed(rules):
        by_table[rule.table_name] |= stated_types(rule, promises[rule.rule_id])
    return by_table


def _remarks(rule: Rule) -> Row:
    remarks = {
        "severity": "error" if rule.severity is Severity.CRITICAL else rule.severity,
        "description": rule.description,
        "tags": rule.tags,
        "authoritativeDefinitions": rule.runbook_url and [{"type": RUNBOOK, "url": rule.runbook_url}],
    }
    return {key: value for key, value in remarks.items() if value}


def _settled(draft: _Draft) -> tuple[Row, set[str]]:
    """The draft's contract with its dqRuleFields, and the ids of the rules whose clauses could not be imported."""
    contract, options = draft.contract(), ImportOptions()
    whole = Part(contract, "The exported contract")
    owner = owner_of(whole)
    rules_of = {id(each): table.rules for each, table in zip(contract["schema"], draft.tables.values(), strict=True)}
    entries: dict[int, dict[str, Any]] = {key: {} for key in rules_of}
    unstated = {rule.rule_id for rules in rules_of.values() for rule in rules.values()}
    for rule_id, clause in clauses_of(whole, options).items():
        table, name = id(clause.element.table_part.fields), extensions.entry_name(clause)
        if table not in rules_of:
            continue
        if not (rule := rules_of[table].get(name)):
            entries[table][name] = extensions.entry_for_no_rule(clause)
            continue
        try:
            imported = Rule.from_row(rule_row(rule_id, clause, owner, options))
        except (Unsupported, NothingToRun):
            continue
        unstated.discard(rule.rule_id)
        if entry := extensions.entry_for(rule.to_row(), imported.to_row(), clause):
            entries[table][name] = entry
    for each in contract["schema"]:
        each |= _custom_properties({extensions.RULE_FIELDS: entries[id(each)]})
    return contract, unstated
