"""The rules and their current states, as the pages show them to one user."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache

from sqlalchemy import Connection

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.health import Audience, Definition, ResultPoint, worst_first
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.slices import ends, has_read_the_data, is_table_fault
from airflow_dq_provider.rules.monitors import CATALOG_SEARCH, MONITOR_CHECK, table_of_monitor, with_checked_tables
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Rule, TableOptions, table_key
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store.mutes import open_mutes
from airflow_dq_provider.store.newest import as_seen_by, latest_points
from airflow_dq_provider.store.points import definitions
from airflow_dq_provider.store.rules import control_cells, read_rules
from airflow_dq_provider.web.edits import edited_fields

# The pages cannot list Spark's catalog, and so cannot see that a table was dropped. A table that only a monitored glob
# finds there counts as existing for this long after its monitors last ran.
_MONITORED_FOR = timedelta(days=31)


@dataclass(frozen=True, eq=False)
class _RuleBooks:
    stored: RuleBook
    running: RuleBook  # With the rule sets expanded and the monitors added.
    mistake: str | None = None  # The error that prevents the expansion.


# A cache of the last rules that were read, as validating thousands of them takes longer than the rest of a page.
_last_read: dict[tuple[object, ...], _RuleBooks] = {}


def _rule_books(connection: Connection, sources: list[str]) -> _RuleBooks:
    cells = (*sources, *control_cells(connection))
    if found := _last_read.get(cells):
        return found
    book = read_rules(connection)
    try:
        found = _RuleBooks(book, expanded(book, sources, every_table=False))
    except UsageError as error:  # The pages must still open, because they are where a user corrects the rules.
        found = _RuleBooks(book, book, str(error))
    _last_read.clear()
    _last_read[cells] = found
    return found


@lru_cache(maxsize=16)
def _rules_by_id(books: _RuleBooks, monitored_tables: frozenset[str]) -> Mapping[str, Rule]:
    """The stored and the running rules. The pages cannot list the catalog, so `monitored_tables` stand in for it."""
    # A monitored glob that matches none of `monitored_tables` is shown as it is written. It is not marked as a mistake,
    # because a run may yet find tables for it in the catalog.
    searches = {rule.rule_id: rule for rule in books.running if rule.expectation_type == CATALOG_SEARCH}
    running = with_checked_tables(books.running, monitored_tables)
    return {rule.rule_id: searches.get(rule.rule_id, rule) for rule in [*books.stored, *running]}


class Catalogue:
    """The stored rules, the rules that run once rule sets are expanded and monitors added, and the open mutes."""

    def __init__(self, connection: Connection, sources: list[str], monitored_tables: Iterable[str] = ()) -> None:
        books = _rule_books(connection, sources)
        self.book, self.mistake = books.stored, books.mistake
        self.written = {rule.rule_id: rule for rule in self.book}
        self.rules = _rules_by_id(books, frozenset(monitored_tables))
        self.mutes = sorted(open_mutes(connection).values(), key=lambda mute: mute.until)

    def source_of(self, rule: Rule) -> Rule | None:
        """The stored rule behind `rule`: the rule itself, or the rule of a rule set that it was expanded from."""
        return self.written.get(rule.rule_id) or self.written.get(rule.rule_id.removeprefix(f"{rule.table_name}:"))

    def is_turned_off(self, rule: Rule | Result | ResultPoint) -> bool:
        """Whether the rule is a monitor of a table that `dq_tables` has, but does not watch any more."""
        if rule.expectation_type != MONITOR_CHECK or rule.rule_id in self.rules or not table_of_monitor(rule.rule_id):
            return False
        is_listed = any(row.matches(rule.table_name) for row in self.book.tables)
        return is_listed and not self.book.monitoring_of(rule.table_name)

    def mutes_of(self, rule: Rule | Result | ResultPoint) -> list[Mute]:
        """Every mute that covers the rule. There can be one of its own, and one of its table."""
        return [mute for mute in self.mutes if mute.covers(rule.rule_id, rule.table_name)]

    def owner_of(self, result: Rule | Result | ResultPoint) -> str | None:
        """Who owns the result's rule now. The result itself has the owner at the time of its run."""
        rule = self.rules.get(result.rule_id)
        return (rule and rule.owner) or result.owner

    def edits_since(self, result: Result | Definition) -> list[str]:
        """The rule's fields and kwargs that were edited after this result. Empty if the store lacks the rule."""
        rule = self.rules.get(result.rule_id)
        return edited_fields(rule, result, self.book) if rule else []


@dataclass(frozen=True)
class Overdue:
    table_name: str
    checked_at: datetime | None
    owner: str | None


class RuleStates(Catalogue):
    """The rules together with their latest results, as far as one user may see those."""

    def __init__(
        self,
        connection: Connection,
        sources: list[str],
        audience: Audience,
        rule_id: str | None = None,
        table_name: str | None = None,
    ) -> None:
        """With `rule_id` or `table_name`, only the results of that rule or that table are kept."""
        self._unfiltered_points = latest_points(connection, rule_id)
        seen, since = as_seen_by(connection, self._unfiltered_points, audience), datetime.now(UTC) - _MONITORED_FOR
        monitors = (point for point in seen if point.expectation_type == MONITOR_CHECK and point.execution_date > since)
        tables = {point.table_name for point in monitors} | {table_of_monitor(rule_id or "")}
        super().__init__(connection, sources, filter(None, tables))
        shown = (point for point in seen if table_name is None or table_key(point.table_name) == table_key(table_name))
        self._points = list(filter(self._still_applies, shown))
        # A rule that runs on several sources is shown as failing if it fails on any of them.
        self.latest = {point.rule_id: point for point in sorted(self._points, key=lambda point: point.is_bad)}

    def _still_applies(self, point: ResultPoint) -> bool:
        """Whether a latest result still applies.

        A fault of a whole table, such as being empty, ends when a later run checks that data and does not find the
        fault. A rule that was moved to another table loses its old result once it has run on the new table. The error
        of a monitored glob that matched no table ends when a later run checks a table that it matches.
        """
        if point.expectation_type == CATALOG_SEARCH:
            later = (each for each in self._unfiltered_points if each.execution_date > point.execution_date)
            return not any(map(TableOptions(table_name=point.table_name).matches, {each.table_name for each in later}))
        if is_table_fault(point):
            return not any(ends(check, point) for check in self._checks.get(table_key(point.table_name), ()))
        rule = self.rules.get(point.rule_id)
        if not rule or table_key(rule.table_name) == table_key(point.table_name):
            return True
        checks = self._checks.get(table_key(rule.table_name), ())
        return not any(each.rule_id == rule.rule_id and each.execution_date > point.execution_date for each in checks)

    def current(self, since: datetime) -> list[ResultPoint]:
        """The latest results that the overview shows.

        A disabled rule is left out, and so is a monitor that was turned off. A rule that is not in the store is shown
        only if it ran after `since`. The same goes for a fault of a whole table, such as being empty, if the store has
        no enabled rule for that table.
        """

        def counts(point: ResultPoint) -> bool:
            if is_table_fault(point):
                return table_key(point.table_name) in self._tables or point.execution_date >= since
            rule = self.rules.get(point.rule_id)
            return rule.enabled if rule else point.execution_date >= since and not self.is_turned_off(point)

        return list(filter(counts, self._points))

    def failing(self, since: datetime) -> list[ResultPoint]:
        bad = (point for point in self.current(since) if point.is_bad)
        return sorted(bad, key=lambda point: (bool(self.mutes_of(point)), worst_first(point)))

    def failures_of(self, rule_id: str) -> list[ResultPoint]:
        """The rule's latest result on each source where it does not pass, worst first."""
        return sorted((point for point in self._points if point.rule_id == rule_id and point.is_bad), key=worst_first)

    def changed(self, connection: Connection, rules: Iterable[Rule]) -> set[str]:
        """The ids of those `rules` that have been edited since their latest result."""
        points = [self.latest[rule.rule_id] for rule in rules if rule.rule_id in self.latest]
        return {each.rule_id for each in definitions(connection, points) if self.edits_since(each)}

    def overdue(self, stale_before: datetime, since: datetime) -> list[Overdue]:
        """The tables that no run has read since `stale_before`.

        First come those that have enabled rules and no result at all, and then the others, longest unchecked first.
        """
        in_sight = {table_key(point.table_name): point for point in self.current(since)}
        never = [
            Overdue(rule.table_name, None, rule.owner)
            for name, rule in sorted(self._tables.items())
            if name not in self._checks and name not in in_sight and "${" not in name
        ]
        dates = {name: max(point.execution_date for point in checks) for name, checks in self._checks.items()}
        return never + [
            Overdue(point.table_name, dates.get(name), point.owner)
            for name, point in sorted(in_sight.items(), key=lambda pair: dates.get(pair[0], since))
            if name not in dates or dates[name] < stale_before
        ]

    @cached_property
    def _checks(self) -> dict[str, list[ResultPoint]]:
        """For each table, the latest results of the rules that really read its data."""
        checks = defaultdict(list)
        for point in filter(has_read_the_data, self._unfiltered_points):
            checks[table_key(point.table_name)].append(point)
        return dict(checks)

    @cached_property
    def _tables(self) -> dict[str, Rule]:
        return {table_key(rule.table_name): rule for rule in self.rules.values() if rule.enabled and not rule.rule_set}
