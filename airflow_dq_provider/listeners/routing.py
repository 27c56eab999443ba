"""Deciding which of a listener's recipients are told about which rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.rule_results import TABLE_FAULTS
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.listeners import ListenerEntry
from airflow_dq_provider.settings.streaming import Unjudged

Addresses = tuple[str, ...]
R = TypeVar("R", Rule, Result)

# The problems of a whole table that a run finds without any rule, such as `empty` and `malformed`. When one occurs, the
# run adds a result with an id such as `orders:empty`.
FAULTS = {*TABLE_FAULTS, *Unjudged}


def fault_of(rule: Rule | Result) -> str | None:
    fault = rule.rule_id.rpartition(":")[2]
    return fault if fault in FAULTS and ":" in rule.rule_id and not (rule.column_name or rule.kwargs) else None


class _ListenerFilter(Selection):
    """A listener's filters, which select the rules that it is told about.

    Unlike in a run's selection of rules, a name that matches no rule is not an error.
    """

    def matcher(self) -> Callable[[Any], bool]:
        """A function that tells whether a rule, or a rule's result, is selected."""
        filters = [(set(values), values_of) for _, values, values_of in self._filters()]
        return lambda rule: all(not wanted.isdisjoint(values_of(rule)) for wanted, values_of in filters)


class Routes:
    """Divides rules and results among the recipients of one listener."""

    def __init__(self, entry: ListenerEntry) -> None:
        self._selects = _ListenerFilter(
            levels=entry.rule_level, tables=entry.tables, rule_ids=entry.rule_ids, tags=entry.tags, owners=entry.owners
        ).matcher()
        self._addresses = cache(entry.addresses)

    def by_addresses(self, rules: Iterable[R]) -> dict[Addresses, list[R]]:
        """The rules or results that the listener selects, grouped by their recipients.

        A problem of a whole table, such as `orders:empty`, goes to everyone who has a selected rule on that table. If
        the listener's filters select the problem itself, it also goes to the table's owner or, when there is no owner
        and nobody else gets it, to the default recipients.
        """
        shares: dict[Addresses, list[R]] = defaultdict(list)
        on_table: dict[str, set[Addresses]] = defaultdict(set)
        faults = []
        for rule in rules:
            if fault_of(rule):
                faults.append(rule)
            elif self._selects(rule):
                to = self._addresses(rule.owner)
                shares[to].append(rule)
                on_table[table_key(rule.table_name)].add(to)
        for fault in faults:
            recipients = set(on_table[table_key(fault.table_name)])
            if self._selects(fault) and (fault.owner or not recipients):
                recipients.add(self._addresses(fault.owner))
            for to in recipients:
                shares[to].append(fault)
        return shares

    def shares(self, report: Report) -> dict[Addresses, Report]:
        """Split the report by recipients: for each group of addresses, a report with only the results routed to it.

        If the run crashed or has no results, the listener's default recipients get a report too, whichever rules the
        listener selects.
        """
        found = self.by_addresses(report.results)
        if report.run.error or not report.results:
            found.setdefault(self._addresses(), [])
        return {to: share_of(report, results) for to, results in found.items()}


def share_of(report: Report, results: list[Result]) -> Report:
    """The report with only these results, the statistics of their tables, and the samples of their rules."""
    tables, rule_ids = {table_key(result.table_name) for result in results}, {result.rule_id for result in results}
    stats = [each for each in report.stats if table_key(each.table_name) in tables]
    return Report(report.run, results, stats, [each for each in report.samples if each.rule_id in rule_ids])


def table_names(rules: Iterable[Rule | Result]) -> list[str]:
    return list({table_key(rule.table_name): rule.table_name for rule in rules}.values())
