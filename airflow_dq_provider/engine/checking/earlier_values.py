"""Giving a history to trend rules that have too little, by computing their values on the table's earlier partitions."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from itertools import dropwhile
from typing import Any, NamedTuple

from airflow_dq_provider.checks.catalogue.trends import trend_value
from airflow_dq_provider.checks.grouping.cohorts import Cohorts
from airflow_dq_provider.checks.measures.kinds import Asking, Count, together
from airflow_dq_provider.checks.sql.elements import on_any_element
from airflow_dq_provider.checks.sql.groups import Grouping
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, all_of, present
from airflow_dq_provider.engine.checking.by_partition import (
    as_check,
    in_each_partition,
    logging_failure,
    returned_for_groups,
    scan_partitions,
)
from airflow_dq_provider.engine.checking.group_trends import series_key_of_group
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.checking.trend_history import TrendRule, histories_of
from airflow_dq_provider.engine.reading.several_partitions import (
    PartitionGroups,
    has_other_partitions,
    present_among,
    without_absent_folders,
)
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.groups import GroupKey
from airflow_dq_provider.results.history import History, SeriesPoint, Span, WithEarlierValues
from airflow_dq_provider.results.result import EarlierValue
from airflow_dq_provider.rules.partitions import DatedPartition, Partition, earlier_partitions
from airflow_dq_provider.rules.rule import TableOptions

_log = logging.getLogger("airflow_dq_provider.progress")


class _Measured(NamedTuple):
    """A trend rule's value in one partition, or in one group of that partition."""

    value: float | None
    group_key: GroupKey | None = None
    row_count: int | None = None


class _InPartition(NamedTuple):
    # The trend rule's value for the whole partition, followed by one for each group if the rule has `group_by`.
    values: Sequence[_Measured]
    # False if the column that the rule measures is null in every row of the partition, as before it was added.
    has_column: bool


@dataclass(frozen=True)
class _Need:
    """A trend rule whose history is too short, with the values that it has so far."""

    rule: TrendRule
    known: Sequence[SeriesPoint]  # The values that are already in the rule's history.

    def choose(self, partitions: Sequence[DatedPartition]) -> list[DatedPartition]:
        """Choose the partitions to measure: those inside the rule's window that have no value in its history yet.

        Only partitions from before the rule's first run are chosen, so days on which nobody ran it are not filled in.
        """
        window = self.rule.request.window
        first_run = min((each.reference_date for each in self.known if each.is_of_a_run), default=window.moment)
        dates = {each.partition_value: each.reference_date for each in self.known}
        new = [each for each in partitions if each.reference_date < first_run and each.partition.value not in dates]
        start = window.reach([*dates.values(), *(each.reference_date for each in new)])
        return [each for each in new if start is None or each.reference_date >= start]


def with_earlier_values(
    rules: Sequence[Prepared], tables: Tables, options: TableOptions, history: History | None, run_id: str
) -> tuple[list[Prepared], list[EarlierValue]]:
    """Give trend rules that have too little history the values of their table's earlier partitions.

    Returns the rules with their histories completed, and the newly measured values, which are to be stored.
    """
    short, name = [each.short_of_history for each in rules if each.short_of_history], rules[0].rule.table_name
    if not short or not has_other_partitions(tables, name):
        return [*rules], []
    periods = earlier_partitions(options, tables.reference_date, tables.settings.time_zone)
    values: list[EarlierValue] = []
    if periods and (needs := _needs_of(short, history, periods)):
        with logging_failure(name):
            measured, periods = _measure(tables, name, needs, periods)
            for need in needs:
                values += _values_of(need, measured[need.rule.rule_id], periods, run_id)
    if not values:
        return [*rules], []
    count = len({each.partition_value for each in values})
    _log.info("%s: history was measured on %d earlier partition%s", name, count, "s" * (count != 1))
    helped = {each.rule_id for each in values}
    completed = histories_of([each for each in short if each.rule_id in helped], WithEarlierValues(history, values))
    return [each.with_history(found) if (found := completed.get(each.rule.rule_id)) else each for each in rules], values


def _needs_of(rules: Sequence[TrendRule], history: History | None, periods: Sequence[DatedPartition]) -> list[_Need]:
    """Of these trend rules, those that have an earlier partition to measure, each with its stored values."""
    span = Span(rules[0].request.window.moment.astimezone(UTC))
    stored = history.read({each.request.series_key: [span] for each in rules}) if history else {}
    needs = (_Need(each, each.request.past(stored.get(each.request.series_key, ()), ()).measured) for each in rules)
    return [need for need in needs if need.choose(periods)]


def _measure(
    tables: Tables, name: str, needs: Sequence[_Need], periods: Sequence[DatedPartition]
) -> tuple[dict[str, dict[Partition, _InPartition]], list[DatedPartition]]:
    """Compute the trend rules' values in earlier partitions, to fill their histories.

    Returns the values by rule id and partition, and `periods` without those that turned out to have no partition. For a
    window of seven runs, the seven latest periods are read first. If two of them have no partition, a second query
    reads two older ones.
    """
    askers = {need.rule.rule_id: partial(_by_partition, need.rule) for need in needs}

    def wanted(among: Sequence[DatedPartition]) -> list[Partition]:
        chosen = {each for need in needs for each in need.choose(among)}
        return [each.partition for each in among if each in chosen]

    def only(partitions: Collection[Partition]) -> list[DatedPartition]:
        return [each for each in periods if each.partition in partitions]

    periods = only({*without_absent_folders(tables, name, [each.partition for each in periods])})
    measured = scan_partitions(tables, name, tried := wanted(periods), askers)
    found = {partition for of_rule in measured.values() for partition in of_rule}
    untried = {each.partition for each in periods}.difference(tried)
    if set(wanted(only(found | untried))) - found:
        with logging_failure(name):
            periods = only(found.union(present_among(tables, name, [each.partition for each in only(untried)])))
            older = scan_partitions(tables, name, [each for each in wanted(periods) if each not in found], askers)
            measured = {rule_id: of_rule | older[rule_id] for rule_id, of_rule in measured.items()}
    return measured, periods


def _values_of(
    need: _Need, measured: Mapping[Partition, _InPartition], periods: Sequence[DatedPartition], run_id: str
) -> list[EarlierValue]:
    """The values from earlier partitions that are added to one trend rule's history, oldest first."""
    chosen = [each for each in reversed(need.choose(periods)) if each.partition in measured]
    if need.known or any(measured[each.partition].has_column for each in chosen):
        # Partitions from before the rule's column was added to the table read as all null. They are skipped, because a
        # run at that time would have stored no value.
        chosen = [*dropwhile(lambda each: not measured[each.partition].has_column, chosen)]
    rule_id, of_rule, values = need.rule.rule_id, need.rule.request.series_key, []
    for date, partition in chosen:
        for found in measured[partition].values:
            series_key = of_rule if found.group_key is None else series_key_of_group(of_rule, found.group_key)
            values.append(EarlierValue(run_id, rule_id, series_key, date, partition.value, *found))
    return [each for each in values if each.metric_value is not None or each.row_count]


def _by_partition(rule: TrendRule, groups: PartitionGroups) -> Asking[dict[Partition, _InPartition]]:
    """Compute a trend rule's values in each partition that has rows, and whether its column is all null there."""
    askings: list[Asking[dict[Partition, Any]]] = [
        in_each_partition(partial(_has_column, rule))(groups),
        _by_group(rule, groups) if rule.group_by else in_each_partition(partial(_whole, rule))(groups),
    ]
    has_column, values = yield from together(askings)
    # With `group_by`, the rule's own value is its number of groups. That is 0 in a partition where no row meets
    # `row_condition`.
    otherwise = [_Measured(0)] if rule.group_by else []
    return {each: _InPartition(values.get(each, otherwise), has_column[each]) for each in has_column}


def _has_column(rule: TrendRule, table: Table) -> Asking[bool]:
    columns = [table.column(name) for name in rule.config.judged_columns if not table.is_in_array(name)]
    (count,) = yield (Count(all_of(*map(present, columns))),)
    return bool(count)


def _value(rule: TrendRule, table: Table) -> Asking[float | None]:
    return trend_value((yield from rule.config.measure(table)))


def _whole(rule: TrendRule, table: Table) -> Asking[list[_Measured]]:
    return [_Measured((yield from _value(rule, table)))]


def _by_group(rule: TrendRule, groups: PartitionGroups) -> Asking[dict[Partition, list[_Measured]]]:
    """Measure a trend rule with `group_by` in each partition: first the number of groups, then each group's value.

    A group that an older partition had, and this one lacks, is measured as having no rows, as a real run would do.
    """
    assert rule.group_by
    table, outer, condition = groups.table, groups.grouping, rule.config.row_condition
    inner, evaluate = Grouping.of(table, rule.group_by.group_by), as_check(partial(_value, rule))
    cohorts = Cohorts(table, Grouping((*outer.keys, *inner.keys), (*outer.names, *inner.names)))
    sizes = yield from cohorts.sizes(evaluate, on_any_element(condition.test(table)) if condition else TRUE)
    # Rows are grouped by partition and by `group_by` together, so each id is the partition's id, a comma, and the
    # group's own id. The two are split apart here.
    inner_ids = defaultdict(set)
    for group in sizes:
        *of_partition, of_group = group.split(",", len(outer.keys))
        inner_ids[",".join(of_partition)].add(of_group)
    outer_ids = {groups.partition_of(group): group for group in inner_ids}
    members: dict[str, tuple[Partition, str]] = {}
    seen: set[str] = set()
    for partition in filter(outer_ids.__contains__, reversed(groups.partitions)):
        seen |= inner_ids[outer_ids[partition]]
        members |= {f"{outer_ids[partition]},{group}": (partition, group) for group in seen}
    values = returned_for_groups((yield from cohorts.verdicts(dict.fromkeys(members, evaluate))))
    found = defaultdict(list)
    for group, (partition, own_id) in members.items():
        found[partition].append(_Measured(values.get(group), inner.key_of(own_id, table.zone), sizes.get(group, 0)))
    return {partition: [_Measured(len(each)), *each] for partition, each in found.items()}
