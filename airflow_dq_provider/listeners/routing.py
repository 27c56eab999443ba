"""Who hears of which rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from airflow_dq_provider.model.listeners import Entry
from airflow_dq_provider.model.outcomes import TABLE_FAULTS
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rule import Rule
from airflow_dq_provider.model.run import Report
from airflow_dq_provider.model.selection import Selection
from airflow_dq_provider.model.streaming import Unjudged

Addresses = tuple[str, ...]
R = TypeVar("R", Rule, Result)

FAULTS = {*TABLE_FAULTS, *Unjudged}  # Of a table as a whole. They have a result only where they occur.


def fault_of(rule: Rule | Result) -> str | None:
    fault = rule.rule_id.rpartition(":")[2]
    return fault if fault in FAULTS and ":" in rule.rule_id and not (rule.column_name or rule.kwargs) else None


class _Interest(Selection):
    """As a run's selection, but a name that no rule has is no mistake."""

    def matcher(self) -> Callable[[Any], bool]:
        """For a rule, or for its result."""
        filters = [(set(values), values_of) for _, values, values_of in self._filters()]
        return lambda rule: all(not wanted.isdisjoint(values_of(rule)) for wanted, values_of in filters)


class Routes:
    """Of one listener."""

    def __init__(self, entry: Entry) -> None:
        self._selects = _Interest(
            levels=entry.rule_level, tables=entry.tables, rule_ids=entry.rule_ids, tags=entry.tags, owners=entry.owners
        ).matcher()
        self._addresses = cache(entry.addresses)

    def by_addresses(self, rules: Iterable[R]) -> dict[Addresses, list[R]]:
        """The selected ones. A fault of a table as a whole goes to its owner, and to all who have a rule on it."""
        shares: dict[Addresses, list[R]] = defaultdict(list)
        on_table: dict[str, set[Addresses]] = defaultdict(set)
        faults = []
        for rule in rules:
            if fault_of(rule):
                faults.append(rule)
            elif self._selects(rule):
                to = self._addresses(rule.owner)
                shares[to].append(rule)
                on_table[rule.table_name.lower()].add(to)
        for fault in faults:
            told = set(on_table[fault.table_name.lower()])
            if self._selects(fault) and (fault.owner or not told):
                told.add(self._addresses(fault.owner))
            for to in told:
                shares[to].append(fault)
        return shares

    def shares(self, report: Report) -> dict[Addresses, Report]:
        """A run that failed as a whole concerns the fallback, whatever it selects."""
        found = self.by_addresses(report.results)
        if report.run.error or not report.results:
            found.setdefault(self._addresses(), [])
        return {to: share_of(report, results) for to, results in found.items()}


def share_of(report: Report, results: list[Result]) -> Report:
    tables, rule_ids = {result.table_name.lower() for result in results}, {result.rule_id for result in results}
    stats = [each for each in report.stats if each.table_name.lower() in tables]
    return Report(report.run, results, stats, [each for each in report.samples if each.rule_id in rule_ids])


def table_names(rules: Iterable[Rule | Result]) -> list[str]:
    return list({rule.table_name.lower(): rule.table_name for rule in rules}.values())
