"""Exporting rules as an ODCS contract that gives the same rules when it is imported again.

A rule is written with the standard's own keys where those mean the same, and otherwise as a custom rule. The resulting
draft contract is then imported, and any field that comes back different from the original rule, such as `rule_level`,
is recorded in the contract's `customProperties`.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.odcs import clauses_of, extensions, owner_of, rule_row
from airflow_dq_provider.importers.odcs.clauses import NothingToRun, Row
from airflow_dq_provider.importers.odcs.contract import Part
from airflow_dq_provider.importers.odcs.export_forms import (
    PLAIN_NAME,
    ExportForm,
    ForeignKey,
    Keywords,
    Latency,
    Quality,
    column_of,
    export_forms_of,
    possible_types,
    stated_types,
)
from airflow_dq_provider.importers.odcs.quality import OUR_ENGINE, RUNBOOK
from airflow_dq_provider.importers.odcs.service_levels import in_largest_unit
from airflow_dq_provider.rules.rule import Rule, Severity

_HEAD = {
    "apiVersion": "v3.1.0",
    "kind": "DataContract",
    "id": "data-quality-rules",
    "version": "1.0.0",
    "status": "active",
}
# When a rule is exported as an ODCS custom rule, these fields stay out of its `implementation`. The contract holds them
# elsewhere, except `origin`, which is not exported.
_IN_THE_CONTRACT = {"rule_id", "table_name", "severity", "description", "owner", "tags", "runbook_url", "origin"}
# An exported column needs a `logicalType`. If no rule checks its type, the type is inferred: each key is the set of
# types on which all the column's rules make sense, and its value is the type to write.
_IMPLIED_TYPES = {
    frozenset({"number", "integer"}): "number",
    frozenset({"string"}): "string",
    frozenset({"string", "array"}): "string",
    frozenset({"array"}): "array",
}


def contract_of(rules: Sequence[Rule], levels: list[Row], tables: list[Row]) -> Row:
    """Build the ODCS contract for these rules. `levels` and `tables` are the rows of `dq_levels` and `dq_tables`."""
    forms = {rule.rule_id: export_forms_of(rule) for rule in rules if not rule.rule_set}
    contract, lost = _with_rule_fields(_Draft(rules, forms))
    if lost:
        contract, _ = _with_rule_fields(_Draft(rules, forms | {rule_id: [] for rule_id in lost}))
    rule_sets = [rule.model_dump(exclude_defaults=True, exclude={"origin"}) for rule in rules if rule.rule_set]
    ours = {extensions.RULE_SETS: rule_sets, extensions.LEVELS: levels, extensions.TABLES: tables}
    return _through_json(contract | _custom_properties(ours))


def _through_json(contract: Row) -> Row:
    """Pass the contract through JSON, so that its values have the types they will have when the file is imported."""
    return dict(exact_json.loads(exact_json.dumps(contract)))


def _custom_properties(values: Row) -> Row:
    listed = [{"property": name, "value": value} for name, value in values.items() if value]
    return {"customProperties": listed} if listed else {}


def _stable_id(name: str) -> str:
    """Turn a name into an ODCS `id`, which may have only letters, digits, `_` and `-`.

    A name that has to be changed gets a short hash at its end, so that two names do not end up with one id.
    """
    allowed = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return name if allowed == name else f"{allowed[:200]}-{exact_json.digest(name, 6)}"


class _Table:
    """One table in the schema of the contract that is being exported.

    A column is listed among its `properties` only if the rules reveal the column's type. ODCS 3.2 requires a
    `logicalType` on each property, and a guessed type would promise something that may be false.
    """

    def __init__(self, name: str, types: dict[str, str]) -> None:
        self.object: Row = {"name": name, "logicalType": "object"}
        self.properties: dict[str, Row] = {}
        # The rules exported for this table. Each key, such as `qty.required` or a quality rule's `id`, names the place
        # in the contract that states the rule. The custom property `dqRuleFields` uses the same keys.
        self.rules: dict[str, Rule] = {}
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
        """Reserve a place in the contract for the rule, and return False if another rule already has that place.

        For example, a column has only one `pattern`, so a second regex rule on it must be written in another way.
        """
        return self.rules.setdefault(entry_name, rule) is rule

    def reference(self, column: str) -> str:
        """The text with which an ODCS foreign key refers to a column of this table, such as `orders.id`.

        Names with unusual characters cannot be written like that, so the table and the column get an `id` to refer to.
        """
        if all(map(PLAIN_NAME.fullmatch, (self.object["name"], column))):
            return f"{self.object['name']}.{column}"
        self.object["id"], self.properties[column]["id"] = _stable_id(self.object["name"]), _stable_id(column)
        return f"schema/{self.object['id']}/properties/{self.properties[column]['id']}"


class _Draft:
    """An exported contract in the making, with each rule written in the first ODCS form that fits it.

    It still lacks the `customProperties` that hold the rule fields which ODCS cannot express, such as `rule_level`.
    """

    def __init__(self, rules: Sequence[Rule], forms: dict[str, list[ExportForm]]) -> None:
        rules = [rule for rule in rules if not rule.rule_set]
        self.tables = {name: _Table(name, types) for name, types in _types_by_table(rules, forms).items()}
        self.service_levels: list[Row] = []
        for rule in rules:
            if not any(self._try_to_write(rule, form) for form in forms[rule.rule_id]):
                fields = rule.model_dump(exclude_defaults=True, exclude=_IN_THE_CONTRACT)
                spec = {"type": "custom", "engine": OUR_ENGINE, "implementation": fields}
                self._try_to_write(rule, Quality(spec, rule.column_name in self.tables[rule.table_name].properties))
        self.owners = {rule.owner for rule in rules}

    def contract(self) -> Row:
        team = {"team": {"name": owner}} if len(self.owners) == 1 and (owner := next(iter(self.owners))) else {}
        levels = {"slaProperties": self.service_levels} if self.service_levels else {}
        schema = [table.object for table in self.tables.values()]
        return _through_json(_HEAD | team | {"schema": schema} | levels)

    def _try_to_write(self, rule: Rule, form: ExportForm) -> bool:
        """Try to write the rule into the contract in the form `form`, such as a column's key or a quality rule.

        Returns False if that form cannot be used, for example because the column's `pattern` is already taken.
        """
        table, column = self.tables[rule.table_name], column_of(rule) or ""
        own = table.properties.get(column)
        match form:
            case Quality(spec, is_of_property):
                holder = own if is_of_property else table.object
                if holder is None or _repeats_a_metric(holder, spec) or not table.claim(_stable_id(rule.rule_id), rule):
                    return False
                holder.setdefault("quality", []).append(
                    {"id": _stable_id(rule.rule_id), **spec, **_descriptive_fields(rule)}
                )
            case _ if rule.severity is not Severity.CRITICAL:
                return False
            case Keywords(name, fields, options, types):
                if not own or (types and own["logicalType"] not in types) or not table.claim(f"{column}.{name}", rule):
                    return False
                own |= fields | ({"logicalTypeOptions": own.get("logicalTypeOptions", {}) | options} if options else {})
                # The keys `quality`, `properties` and `items` hold long nested content. They are moved to the end of
                # the column's mapping, so that a person reading the contract sees its short keys first.
                own |= {key: own.pop(key) for key in ("quality", "properties", "items") if key in own}
            case Latency(seconds):
                if not PLAIN_NAME.fullmatch(column) or not table.claim(f"{column}.latency", rule):
                    return False
                amount, unit = in_largest_unit(seconds)
                level = {"property": "latency", "value": amount, "unit": unit}
                self.service_levels.append(level | {"element": f"{rule.table_name}.{column}"})
            case ForeignKey():
                return self._try_to_write_foreign_key(table, rule, form)
        return True

    def _try_to_write_foreign_key(self, table: _Table, rule: Rule, key: ForeignKey) -> bool:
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


def _repeats_a_metric(holder: Row, spec: Row) -> bool:
    """Whether `holder`, a column or table of the contract, already has a quality rule with the `metric` in `spec`.

    The export avoids a second rule with the same metric, because datacontract-cli, a common tool for testing contracts,
    cannot run it.
    """
    return "metric" in spec and any(each.get("metric") == spec["metric"] for each in holder.get("quality", []))


def _are_columns(names: Collection[str], table: _Table) -> bool:
    return all(name in table.properties and not re.search(r"[.\[]", name) for name in names)


def _types_by_table(rules: Sequence[Rule], forms: dict[str, list[ExportForm]]) -> dict[str, dict[str, str]]:
    """The ODCS `logicalType` of each column, by table, as far as the rules reveal it.

    A type that a rule checks outright wins over one that is inferred, as `string` is from a regex rule.
    """
    possible: dict[tuple[str, str], set[str]] = {}
    for rule in rules:
        for column, types in possible_types(rule, forms[rule.rule_id]).items():
            possible[rule.table_name, column] = possible.get((rule.table_name, column), types) & types
    by_table: dict[str, dict[str, str]] = {rule.table_name: {} for rule in rules}
    for (table, column), types in possible.items():
        if implied := _IMPLIED_TYPES.get(frozenset(types)):
            by_table[table][column] = implied
    for rule in reversed(rules):
        by_table[rule.table_name] |= stated_types(rule, forms[rule.rule_id])
    return by_table


def _descriptive_fields(rule: Rule) -> Row:
    descriptive_fields = {
        "severity": "error" if rule.severity is Severity.CRITICAL else rule.severity,
        "description": rule.description,
        "tags": rule.tags,
        "authoritativeDefinitions": rule.runbook_url and [{"type": RUNBOOK, "url": rule.runbook_url}],
    }
    return {key: value for key, value in descriptive_fields.items() if value}


def _with_rule_fields(draft: _Draft) -> tuple[Row, set[str]]:
    """Finish an exported contract, so that importing it gives back the original rules.

    The draft is imported here, and each field that differs from the original rule is recorded in the custom property
    `dqRuleFields`. Returns the finished contract, and the ids of the rules that the import did not give back at all.
    """
    contract, options = draft.contract(), ImportOptions()
    whole = Part(contract, "The exported contract")
    owner = owner_of(whole)
    rules_of = {id(each): table.rules for each, table in zip(contract["schema"], draft.tables.values(), strict=True)}
    entries: dict[int, dict[str, Any]] = {key: {} for key in rules_of}
    lost = {rule.rule_id for rules in rules_of.values() for rule in rules.values()}
    for clause in clauses_of(whole, options):
        table, name = id(clause.element.table_part.fields), extensions.entry_name(clause)
        if table not in rules_of:
            continue
        if not (rule := rules_of[table].get(name)):
            entries[table][name] = extensions.entry_for_no_rule(clause)
            continue
        try:
            imported = Rule.from_row(rule_row(clause, owner, options))
        except (Unsupported, NothingToRun):
            continue
        lost.discard(rule.rule_id)
        if entry := extensions.entry_for(rule.to_row(), imported.to_row(), clause):
            entries[table][name] = entry
    for each in contract["schema"]:
        each |= _custom_properties({extensions.RULE_FIELDS: entries[id(each)]})
    return contract, lost
