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

# How long the pages keep listing a table's monitors after they last ran, if the table was found by a glob such as
# `sales.*`. The pages have no Spark session, so they cannot ask Spark's catalog whether the table still exists.
_MONITORED_FOR = timedelta(days=31)


@dataclass(frozen=True, eq=False)
class _RuleBooks:
    stored: RuleBook
    # The rules as runs use them: the stored rules with each rule set copied to its tables, plus the monitors.
    running: RuleBook
    # The error message if expanding the stored rules into `running` failed. `running` is then just the stored rules.
    mistake: str | None = None


# A cache of the rules that were read last, because validating thousands of rules takes longer than the rest of a page.
# Its key holds the raw values from the store, so any edit misses the cache.
_last_read: dict[tuple[object, ...], _RuleBooks] = {}


def _rule_books(connection: Connection, sources: list[str]) -> _RuleBooks:
    cells = (*sources, *control_cells(connection))
    if found := _last_read.get(cells):
        return found
    book = read_rules(connection)
    try:
        found = _RuleBooks(book, expanded(book, sources, every_table=False))
    except UsageError as error:
        # The stored rules are inconsistent, as with an unknown rule set. The pages must still open, because they are
        # where a user corrects the rules, so the error is kept to be shown.
        found = _RuleBooks(book, book, str(error))
    _last_read.clear()
    _last_read[cells] = found
    return found


@lru_cache(maxsize=16)
def _rules_by_id(books: _RuleBooks, monitored_tables: frozenset[str]) -> Mapping[str, Rule]:
    """Every rule that the pages show, by id: the stored rules, the copies made from rule sets, and the monitors.

    Monitors may be turned on for a glob such as `sales.*`. The pages cannot list Spark's catalog, so they match the
    glob against `monitored_tables`, the tables whose monitors have run lately.
    """
    # If a glob of tables to monitor, such as `sales.*`, matches none of `monitored_tables`, the pages show the glob as
    # it was written. It is not marked as a mistake, because a run may yet find matching tables in Spark's catalog.
    searches = {rule.rule_id: rule for rule in books.running if rule.expectation_type == CATALOG_SEARCH}
    running = with_checked_tables(books.running, monitored_tables)
    return {rule.rule_id: searches.get(rule.rule_id, rule) for rule in [*books.stored, *running]}


class KnownRules:
    """All the rules that the pages know of, and the mutes that are in force.

    Besides the stored rules, there are the monitors, and a copy of each rule set's rules for each table that uses it.
    """

    def __init__(self, connection: Connection, sources: list[str], monitored_tables: Iterable[str] = ()) -> None:
        books = _rule_books(connection, sources)
        self.book, self.mistake = books.stored, books.mistake
        self.written = {rule.rule_id: rule for rule in self.book}
        self.rules = _rules_by_id(books, frozenset(monitored_tables))
        self.mutes = sorted(open_mutes(connection).values(), key=lambda mute: mute.until)

    def source_of(self, rule: Rule) -> Rule | None:
        """The stored rule that `rule` comes from, or None if there is none, as for a monitor.

        That is the rule itself, unless it is one table's copy of a rule in a rule set. Then it is the rule set's rule.
        """
        return self.written.get(rule.rule_id) or self.written.get(rule.rule_id.removeprefix(f"{rule.table_name}:"))

    def is_turned_off(self, rule: Rule | Result | ResultPoint) -> bool:
        """Whether the rule is a monitor that was turned off: its table is in `dq_tables`, but is not monitored."""
        if rule.expectation_type != MONITOR_CHECK or rule.rule_id in self.rules or not table_of_monitor(rule.rule_id):
            return False
        is_listed = any(row.matches(rule.table_name) for row in self.book.tables)
        return is_listed and not self.book.monitoring_of(rule.table_name)

    def mutes_of(self, rule: Rule | Result | ResultPoint) -> list[Mute]:
        """The mutes in force that apply to the rule.

        There can be two: one for the rule, and one for its whole table.
        """
        return [mute for mute in self.mutes if mute.covers(rule.rule_id, rule.table_name)]

    def owner_of(self, result: Rule | Result | ResultPoint) -> str | None:
        """The current owner of a result's rule, or if there is none, the owner that the rule had when it ran."""
        rule = self.rules.get(result.rule_id)
        return (rule and rule.owner) or result.owner

    def edits_since(self, result: Result | Definition) -> list[str]:
        """The names of the rule's fields and kwargs that were edited after this result. Empty for an unknown rule."""
        rule = self.rules.get(result.rule_id)
        return edited_fields(rule, result, self.book) if rule else []


@dataclass(frozen=True)
class Overdue:
    table_name: str
    checked_at: datetime | None
    owner: str | None


class RuleStates(KnownRules):
    """The rules together with their latest results, limited to the results of DAGs that one user may see."""

    def __init__(
        self,
        connection: Connection,
        sources: list[str],
        audience: Audience,
        rule_id: str | None = None,
        table_name: str | None = None,
    ) -> None:
        """Load the rules and their latest results. `rule_id` or `table_name` limits the results to a rule or table."""
        self._unfiltered_points = latest_points(connection, rule_id, table_name)
        # The error that a glob such as `sales.*` matched no table is ended by the results of other tables.
        if (rule_id or table_name) and any(each.expectation_type == CATALOG_SEARCH for each in self._unfiltered_points):
            self._unfiltered_points = latest_points(connection)
        seen, since = as_seen_by(connection, self._unfiltered_points, audience), datetime.now(UTC) - _MONITORED_FOR
        monitors = (point for point in seen if point.expectation_type == MONITOR_CHECK and point.execution_date > since)
        tables = {point.table_name for point in monitors} | {table_of_monitor(rule_id or "")}
        super().__init__(connection, sources, filter(None, tables))
        shown = (point for point in seen if table_name is None or table_key(point.table_name) == table_key(table_name))
        self._points = list(filter(self._still_applies, shown))
        # One latest result for each rule id. A rule that runs on several sources has several, and sorting the failed
        # ones last lets them win, so the rule shows as failing if it fails on any source.
        self.latest = {point.rule_id: point for point in sorted(self._points, key=lambda point: point.is_bad)}

    def _still_applies(self, point: ResultPoint) -> bool:
        """Whether the latest result under a rule id still describes the present, so that the pages should show it.

        Three kinds of result go out of date without being replaced. A fault of a whole table, such as being empty, ends
        when a later run checks that data and does not find the fault. The result of a rule that was moved to another
        table ends once the rule has run on the new table. The error that a glob of tables to monitor, such as
        `sales.*`, matched no table ends when a later run checks a table that the glob matches.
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
        """The rule's latest results that did not pass, worst first. A rule has one for each source that it fails on."""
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
        """For each table, the latest results that show that a run really read the table's data.

        Errors, and the results of rules that were not run, are left out.
        """
        checks = defaultdict(list)
        for point in filter(has_read_the_data, self._unfiltered_points):
            checks[table_key(point.table_name)].append(point)
        return dict(checks)

    @cached_property
    def _tables(self) -> dict[str, Rule]:
        return {table_key(rule.table_name): rule for rule in self.rules.values() if rule.enabled and not rule.rule_set}
