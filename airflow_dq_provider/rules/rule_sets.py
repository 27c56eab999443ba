"""Turning the rules as written into the rules that run.

A rule set, which is a group of rules for many tables, is copied onto each of its tables. Monitors are added, owners are
filled in, and so are the variables in names such as `${env}.orders`. The variables never come from the environment,
which may hold secrets that a rule's author must not read.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.rules.monitors import monitor_rules
from airflow_dq_provider.rules.rule import Rule, TableOptions, table_key
from airflow_dq_provider.rules.rulebook import RuleBook, id_on_table

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TABLE_KWARGS = ("other_table", "other_table_name", "comparison_data_source_name")


def expanded(
    book: RuleBook,
    known_tables: Iterable[str] = (),
    variables: Mapping[str, Any] | None = None,
    *,
    every_table: bool = True,
) -> RuleBook:
    """Turn the rules as written in `book` into the rules that run.

    The rules of a rule set, such as `@ids`, are copied onto each table that lists the set in `dq_tables`. A set that is
    named by a pattern, such as `@sales.*`, is copied onto each matching table. Monitors are added, and a rule with no
    owner gets its table's owner.

    `variables` fill each `${name}` in a table's name, unless the argument is None. Pass `every_table=False` if `book`
    and `known_tables` may not name all tables, or else a pattern that matches no table is refused.
    """
    book = book if variables is None else _with_variables(book, variables)
    known_tables = list(known_tables)
    if every_table and (idle := idle_globs(book, known_tables)):
        raise UsageError(idle[0])
    sets = _rules_by_set(book)
    rules = [rule for rule in book if not rule.rule_set]
    overrides = {(table_key(rule.table_name), rule.rule_id.lower()) for rule in rules}
    tables = _table_names(book, known_tables)
    options = {table_key(table): book.options_of(table) for table in tables}
    patterns = [name for name in sets if "*" in name]
    for table in tables:
        by_pattern = (name for name in patterns if set_covers(name, table))
        for name in dict.fromkeys([*map(_set_name, options[table_key(table)].rule_sets), *by_pattern]):
            for rule in sets[name]:
                rule_id = id_on_table(table, rule.rule_id)
                if (table_key(table), rule_id.lower()) not in overrides:
                    rules.append(rule.model_copy(update={"rule_id": rule_id, "table_name": table}))
    written_ids = {rule.rule_id.lower() for rule in rules}
    rules += (rule for rule in monitor_rules(book, tables) if rule.rule_id.lower() not in written_ids)
    return RuleBook(
        (_with_table_owner(rule, options.get(table_key(rule.table_name))) for rule in rules), book.levels, book.tables
    )


def idle_globs(book: RuleBook, known_tables: Iterable[str]) -> list[str]:
    """An error message for each pattern, such as `sales.*`, that applies a rule set but matches no known table."""
    tables = _table_names(book, known_tables)
    patterns = dict.fromkeys(rule.rule_set for rule in book if rule.enabled and rule.rule_set and "*" in rule.rule_set)
    return [
        f"The rule set @{name} matches no known table: the catalog is not searched. Name its tables as sources, in the "
        "selection or in dq_tables."
        for name in patterns
        if not any(set_covers(name, table) for table in tables)
    ] + [
        f"The tables {row.table_name!r} have rule sets, but no table of that pattern is known: the catalog is not "
        "searched. Give each a row of its own in dq_tables, or name it as a source or in the selection."
        for row in book.tables
        if row.rule_sets and row.is_glob and not any(map(row.matches, tables))
    ]


def _with_variables(book: RuleBook, variables: Mapping[str, Any]) -> RuleBook:
    tables = [table_with(variables, row) for row in book.tables]
    for row in tables:
        if mistake := unset_variable(row):
            raise UsageError(f"The table {row.table_name!r} of dq_tables: {mistake}.")
    return RuleBook((_filled(rule, variables) if unset_variable(rule) else rule for rule in book), book.levels, tables)


def _filled(written: Rule, variables: Mapping[str, Any]) -> Rule:
    rule = rule_with(variables, written)
    field = "table_name" if "${" in rule.table_name else "kwargs"
    return rule.with_mistakes({field: f"{field}: {mistake}"}) if (mistake := unset_variable(rule)) else rule


def _rules_by_set(book: RuleBook) -> dict[str, list[Rule]]:
    sets = defaultdict(list)
    for rule in book:
        if rule.rule_set:
            sets[_set_name(rule.rule_set)].append(rule)
    for row in book.tables:
        for name in map(_set_name, row.rule_sets):
            if name not in sets:
                raise UsageError(
                    f"The table {row.table_name!r} lists the rule set {name!r}, which has no rules"
                    f"{suggest(name, sets) or f'; add some with the table_name @{name}'}"
                )
    return sets


def set_covers(set_name: str, table_name: str) -> bool:
    """Whether a rule set that is named by globs, such as `sales.*, !*_tmp`, applies to a table.

    The table must match one of the globs, and none of those that start with `!`.
    """
    globs = [table_key(glob.strip()) for glob in set_name.split(",")]
    matching = [glob for glob in globs if fnmatchcase(table_key(table_name), glob.removeprefix("!"))]
    return bool(matching) and not any(glob.startswith("!") for glob in matching)


def _set_name(written: str) -> str:
    return written.removeprefix("@").strip().lower()


def _table_names(book: RuleBook, known_tables: Iterable[str]) -> list[str]:
    """Every table that is named in `book`'s rules and table options or in `known_tables`, once each.

    A name keeps the letter case of its first mention.
    """
    names = [
        *(row.table_name for row in book.tables if not row.is_glob),
        *(rule.table_name for rule in book if not rule.rule_set and "table_name" not in rule.unreadable),
        *known_tables,
    ]
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(table_key(name), name)
    return list(spellings.values())


def _with_table_owner(rule: Rule, options: TableOptions | None) -> Rule:
    return rule.model_copy(update={"owner": options.owner}) if options and options.owner and not rule.owner else rule


def rule_with(variables: Mapping[str, Any], rule: Rule) -> Rule:
    """A copy of the rule with `variables` filled into its table names, such as `${env}.orders`.

    Variables that are not given stay as written. The rule's id is filled in too, because an id such as
    `${env}.orders:not_null` contains the table's name.
    """
    if not unset_variable(rule):
        return rule
    kwargs = {key: _with_values(name, variables) for key, name in other_tables(rule).items()}
    names = {"rule_id": _with_values(rule.rule_id, variables), "table_name": _with_values(rule.table_name, variables)}
    return rule.model_copy(update={**names, "kwargs": rule.kwargs | kwargs})


def table_with(variables: Mapping[str, Any], row: TableOptions) -> TableOptions:
    return row.model_copy(update={"table_name": _with_values(row.table_name, variables)})


def unset_variable(row: Rule | TableOptions) -> str | None:
    """An error message if a table name in the row still contains a `${variable}`, or else None."""
    others = other_tables(row).values() if isinstance(row, Rule) else ()
    found = _VARIABLE.search(" ".join([row.table_name, *others]))
    return found and f"{found[0]} is not set; pass --var {found[1]}=VALUE, or give it in `variables`"


def other_tables(rule: Rule) -> dict[str, str]:
    """The kwargs of the rule that name another table."""
    return {key: name for key in _TABLE_KWARGS if isinstance(name := rule.kwargs.get(key), str)}


def _with_values(text: str, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), text)
