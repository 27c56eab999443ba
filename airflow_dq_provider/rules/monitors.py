"""Turning `monitor: true` in `dq_tables` into rules, so that monitors are selected, muted and stored like any rule."""

from collections.abc import Callable, Collection, Iterable, Sequence
from enum import StrEnum

from airflow_dq_provider.rules.rule import Rule, Severity, TableOptions, table_key
from airflow_dq_provider.rules.rulebook import RuleBook, id_on_table

MONITOR_CHECK = "expect_table_to_look_as_usual"
# To monitor a glob such as `sales.*`, the catalog must be listed, which needs Spark. Until Spark has started, one
# placeholder rule of this type stands for the monitors of all matching tables.
CATALOG_SEARCH = "monitor_matching_tables"

_INFIX = ":monitor:"


class Monitor(StrEnum):
    FRESHNESS = "freshness"
    SCHEMA = "schema"
    REPEATS = "repeats"
    DAY_END = "day_end"
    VOLUME = "volume"
    NULLS = "nulls"
    VALUES = "values"
    MIX = "mix"
    SCALE = "scale"


_DESCRIPTIONS = {
    Monitor.FRESHNESS: "Checks that new data has arrived",
    Monitor.SCHEMA: "Checks that no column was added, removed, renamed or retyped",
    Monitor.REPEATS: "Checks that keys and whole rows repeat no more than usual",
    Monitor.DAY_END: "Checks that the data reaches as late into the day as usual",
    Monitor.VOLUME: "Checks that the number of rows is as usual",
    Monitor.NULLS: "Checks that each column has its usual share of nulls",
    Monitor.VALUES: "Checks that no value has vanished from or appeared in a column of few values",
    Monitor.MIX: "Checks that each column of few values has its usual mix",
    Monitor.SCALE: "Checks that each column's numbers are of their usual size",
}


def monitor_rules(book: RuleBook, tables: Sequence[str]) -> list[Rule]:
    """The monitor rules for those of `tables` that have `monitor: true` in `dq_tables`.

    Each monitored glob, such as `sales.*`, also gets a placeholder rule, which is later replaced by the monitors of the
    catalog's matching tables.
    """
    globs = [row for row in book.tables if row.monitor and row.is_glob]
    patterns = {table_key(row.table_name) for row in globs}
    watched = [table for table in tables if table_key(table) not in patterns and book.monitoring_of(table)]
    rules = [rule for table in watched for rule in _monitors_of(book, table)]
    for row in globs:
        search = _rule(row, row.table_name, "tables", CATALOG_SEARCH)
        known = [table for table in watched if row.matches(table)]
        rules.append(search.model_copy(update={"kwargs": {"known_tables": known}, "owner": row.owner}))
    return rules


def with_catalog_tables(book: RuleBook, search: Callable[[TableOptions], Iterable[str]]) -> RuleBook:
    """Replace the placeholder rule of each monitored glob, such as `sales.*`, with its tables' monitors.

    `search` lists the tables that match a glob. If a glob matches no table at all, its placeholder is kept and marked
    as invalid, so that the run reports an error. If that leaves the run nothing to check, the error is critical.
    """
    if not needs_the_catalog(book):
        return book
    rules = []
    for rule in book:
        if rule.expectation_type != CATALOG_SEARCH:
            rules.append(rule)
            continue
        row = next(row for row in book.tables if row.table_name == rule.table_name)
        found, known = list(search(row)), set(map(table_key, rule.kwargs["known_tables"]))
        for table in found:
            if table_key(table) not in known and book.monitoring_of(table) is row:
                rules += _monitors_of(book, table)
        if not found and not known:
            mistake = "no source or table of the catalog matches this glob; correct it in dq_tables"
            rules.append(rule.with_mistakes({"expectation_type": mistake}))
    if all(rule.expectation_type == CATALOG_SEARCH for rule in rules):
        rules = [rule.model_copy(update={"severity": Severity.CRITICAL}) for rule in rules]
    return RuleBook(rules, book.levels, book.tables, book.left_out)


def with_checked_tables(book: RuleBook, checked: Collection[str]) -> RuleBook:
    """Replace each monitored glob, such as `sales.*`, with the monitors of the matching tables in `checked`.

    `checked` names tables that runs have already checked, so no Spark is needed to list the catalog.
    """
    return with_catalog_tables(book, lambda glob: sorted(set(filter(glob.matches, checked)) - {glob.table_name}))


def needs_the_catalog(book: RuleBook) -> bool:
    return any(rule.expectation_type == CATALOG_SEARCH for rule in book)


def is_monitor(rule: Rule) -> bool:
    return rule.expectation_type in (MONITOR_CHECK, CATALOG_SEARCH)


def monitors_judge_emptiness(rules: Sequence[Rule]) -> bool:
    """Whether an empty table is left to the monitor `freshness`, instead of the built-in check `<table>:empty`.

    `rules` are all of a run's rules for one table. If any is not a monitor, the critical built-in check stays, because
    such rules would pass on no rows.
    """
    return all(map(is_monitor, rules)) and any(rule.kwargs.get("monitor") == Monitor.FRESHNESS for rule in rules)


def table_of_monitor(rule_id: str) -> str | None:
    """The table in an id such as `orders:monitor:volume`, or None if the id does not have that form."""
    table, _, what = rule_id.rpartition(_INFIX)
    return table if table and what in list(Monitor) else None


def _monitors_of(book: RuleBook, table: str) -> list[Rule]:
    if not (row := book.monitoring_of(table)):
        return []
    narrowing = {"columns": row.monitor_columns, "ignored_columns": row.monitor_ignore}
    kwargs = {key: list(patterns) for key, patterns in narrowing.items() if patterns}
    owner = book.options_of(table).owner
    return [
        _rule(row, table, monitor, MONITOR_CHECK).model_copy(
            update={"kwargs": {"monitor": monitor.value, **kwargs}, "description": description, "owner": owner}
        )
        for monitor, description in _DESCRIPTIONS.items()
    ]


def _rule(row: TableOptions, table: str, what: str, check: str) -> Rule:
    rule_id = id_on_table(table, f"monitor:{what}")
    return Rule(
        rule_id=rule_id, table_name=table, expectation_type=check, severity=row.monitor_severity, tags=("monitor",)
    )
